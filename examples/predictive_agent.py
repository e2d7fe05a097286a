"""Your own part: DRQN with an auxiliary loss, which predicts the next observation.

python run.py --agent examples/predictive_agent.py:PredictiveDRQN --env tf/TMaze-v0 --steps 300000
"""

import math
from typing import Any

import tensorflow as tf
from tf_keras import layers

from beliefrl.agents import DRQN, Loss, Minibatch, Outputs


class NextObservation(Loss):
    """Predicts the next observation. It is for one Box observation, and a Q agent."""

    name = "next-observation"

    def __init__(self, weight: float) -> None:
        self.weight = weight

    def build(self) -> None:
        self.actions = self.agent.qvalue.actions
        self.size = math.prod(self.agent.spec.parts[0].shape) * self.agent.frame_stack
        # One prediction for each action.
        self.predictor = self.agent.add_head("predictor", layers.Dense(self.actions.count * self.size))

    def __call__(self, outputs: Outputs, batch: Minibatch) -> dict[str, tf.Tensor]:
        assert batch.next_inputs is not None
        predictions = tf.reshape(self.predictor(outputs.hidden), [*batch.weights.shape, -1, self.size])
        taken = tf.one_hot(self.actions.number(batch.actions), self.actions.count)
        predicted = tf.reduce_sum(predictions * taken[..., None], axis=-2)
        (seen,) = self.agent.scaler.observation(batch.next_inputs.observation)
        errors = tf.reduce_mean(tf.square(predicted - tf.reshape(seen, predicted.shape)), axis=-1)
        return {"prediction": tf.where(batch.has_next, self.weight * errors, 0.0)}


class PredictiveDRQN(DRQN):
    """Set `weight` with --agent-kwargs '{"weight": 0.3}'."""

    def __init__(self, *args: Any, weight: float = 0.03, **options: Any) -> None:
        super().__init__(*args, **options)
        self.add_part(NextObservation(weight))
