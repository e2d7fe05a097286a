"""Users' agents as they were written for commit 8410131. Never change them."""

import math
from typing import Any

import tensorflow as tf
from tf_keras import layers

from beliefrl.agents import DRQN, Losses, Minibatch


class PredictiveDRQN(DRQN):
    """For one Box observation and discrete actions. Set `weight` with --agent-kwargs '{"weight": 0.3}'."""

    def __init__(self, *args: Any, weight: float = 0.03, **options: Any) -> None:
        super().__init__(*args, **options)
        self.weight = weight
        self.size = math.prod(self.spec.parts[0].shape) * self.frame_stack
        # One prediction for each action.
        self.predictor = self.add_head("predictor", layers.Dense(self.qvalue.actions.count * self.size))

    def losses(self, batch: Minibatch, memory: tuple[tf.Tensor, ...], training: bool = True) -> Losses:
        losses = super().losses(batch, memory, training)
        assert batch.next_inputs is not None
        steps = batch.weights.shape
        predictions = tf.reshape(self.predictor(losses.hidden), [*steps, -1, self.size])
        taken = tf.one_hot(self.qvalue.actions.number(batch.actions), self.qvalue.actions.count)
        predicted = tf.reduce_sum(predictions * taken[..., None], axis=-2)
        (seen,) = self.scaler.observation(batch.next_inputs.observation)
        errors = tf.reduce_mean(tf.square(predicted - tf.reshape(seen, predicted.shape)), axis=-1)
        return losses._replace(terms=losses.terms | {"prediction": self.weight * errors})


class TwoTargets(PredictiveDRQN):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.slow = self.add_target(("predictor",), 0, 0.5)

    def estimate(self, inputs, memory, actions):
        estimates = super().estimate(inputs, memory, actions)
        self.slow["predictor"](self.body(inputs, memory)[0])
        return estimates
