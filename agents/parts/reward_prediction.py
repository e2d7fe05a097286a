"""Predicting the immediate reward, which gives the memory a supervised signal (Jaderberg et al., 2017)."""

import tensorflow as tf

from ...networks import RewardNet
from ...networks.tensors import merge_time, split_time
from ..batches import Minibatch, Outputs
from .interface import Loss


class RewardPrediction(Loss):
    """Trains its own `head`; or without one, the reward output of a Q agent's head."""

    is_shipped = True

    def __init__(self, head: RewardNet | None = None) -> None:
        self._head = head

    def build(self) -> None:
        if self._head is not None:
            self.agent.add_head("reward", self._head)

    def __call__(self, outputs: Outputs, batch: Minibatch) -> dict[str, tf.Tensor]:
        if self._head is None:
            predicted = outputs.heads["rewards"]
        else:
            flat = self._head(outputs.hidden, merge_time(batch.actions), training=outputs.training)
            predicted = split_time(flat, batch.actions.shape[0])
        return {"reward": tf.square((batch.rewards - predicted) / self.agent.scale.reward_unit())}
