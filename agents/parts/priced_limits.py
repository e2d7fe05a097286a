"""Charging for what `--at-most` limits, as a Lagrange multiplier does (Tessler et al., 2019)."""

import tensorflow as tf

from ..batches import Window
from ..scaling.moments import Moments
from .interface import Shaper


class PricedLimits(Shaper):
    """Takes each step's costs off its reward, at today's prices. Replay and the inputs keep the reward.

    `training/pricing.py` moves the `multipliers`, and keeps its own state in `controller`.
    """

    is_shipped = True

    def __init__(self, count: int, reward_norm: float) -> None:
        self._reward_norm, self._costs = reward_norm, Moments(count)
        self.multipliers = tf.Variable(tf.zeros([count], tf.float64), trainable=False)
        self.controller = tf.Variable(tf.zeros([5, count], tf.float64), trainable=False)

    def statistics(self) -> dict[str, tf.Variable]:
        named = {"costs": self._costs.sums, "multipliers": self.multipliers, "controller": self.controller}
        return {f"limits/{name}": variable for name, variable in named.items()}

    def observe_costs(self, costs: tf.Tensor, valid: tf.Tensor) -> None:
        self._costs.add(costs, valid)

    def prices(self) -> tf.Tensor:
        """In rewards for a unit of cost. At a multiplier of 1, costs and rewards are about equally large."""
        mean, std = self._costs.mean_and_std()
        size = tf.where(
            std > 1e-5 * tf.abs(mean) + 1e-12, std, tf.abs(mean)
        )  # A cost may not have varied yet.
        return tf.cast(self.multipliers, tf.float32) * tf.math.divide_no_nan(
            self.agent.scaler.reward_size(), size
        )

    def rewards(self, rewards: tf.Tensor, window: Window) -> tf.Tensor:
        if not window.costs:  # Demonstrations have none.
            return rewards
        return rewards - self._reward_norm * tf.reduce_sum(window.costs[0] * self.prices(), axis=-1)
