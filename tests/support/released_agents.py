"""The user's agent that tests/fixtures/format-2/own-agent was saved with, upgraded as CHANGELOG.md says."""

import math

import tensorflow as tf
from tf_keras import layers

from beliefrl.agents import DRQN


class TwoTargets(DRQN):
    def __init__(self, *args, weight=0.03, **options):
        super().__init__(*args, **options)
        self.weight = weight
        self.size = math.prod(self.spec.parts[0].shape) * self.frame_stack
        self.predictor = self.add_head("predictor", layers.Dense(self.qvalue.actions.count * self.size))
        self.slow = self.add_target(("predictor",), 0, 0.5)

    def main_losses(self, outputs, batch):
        losses = super().main_losses(outputs, batch)
        predictions = tf.reshape(self.predictor(outputs.hidden), [*batch.weights.shape, -1, self.size])
        taken = tf.one_hot(self.qvalue.actions.number(batch.actions), self.qvalue.actions.count)
        predicted = tf.reduce_sum(predictions * taken[..., None], axis=-2)
        (seen,) = self.scaler.observation(batch.next_inputs.observation)
        errors = tf.reduce_mean(tf.square(predicted - tf.reshape(seen, predicted.shape)), axis=-1)
        return losses._replace(terms=losses.terms | {"prediction": self.weight * errors})

    def bootstrap(self, hidden, inputs, memory, actions):
        self.slow["predictor"](hidden)
        return super().bootstrap(hidden, inputs, memory, actions)
