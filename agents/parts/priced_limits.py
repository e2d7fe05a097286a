"""Charging for what `--at-most` limits, as a Lagrange multiplier does (Tessler et al., 2019)."""

from typing import Any

import tensorflow as tf

from ...settings import Config
from ...specs import EnvSpec
from ..batches import Window
from ..scaling.moments import Moments
from .interface import Shaper


class PricedLimits(Shaper):
    """Takes each step's costs off its reward, at the present prices. Replay and the inputs keep the reward.

    `training/pricing.py` moves the `multipliers`, and keeps its own state in `controller`.
    """

    is_shipped = True

    def __init__(self, count: int, reward_norm: float) -> None:
        self._reward_norm, self._costs = reward_norm, Moments(count)
        self.multipliers = tf.Variable(tf.zeros([count], tf.float64), trainable=False)
        self.controller = tf.Variable(tf.zeros([5, count], tf.float64), trainable=False)

    @classmethod
    def from_config(cls, config: Config, spec: EnvSpec) -> "PricedLimits | None":
        return cls(len(config.at_most), config.reward_norm or 1.0) if config.at_most else None

    def build(self) -> None:
        self.agent.limits = self

    def statistics(self) -> dict[str, tf.Variable]:
        named = {"costs": self._costs.sums, "multipliers": self.multipliers, "controller": self.controller}
        return {f"limits/{name}": variable for name, variable in named.items()}

    def prepare(self, session: Any) -> None:
        self._costs.add(session.costs[0], session.valid)

    def prices(self) -> tf.Tensor:
        """The reward charged for a unit of cost. At a multiplier of 1, charges are about as large as rewards.

        A cost's size is its deviation, or its mean if it has never varied.
        """
        mean, std = self._costs.mean_and_std()
        has_varied = std > 1e-5 * tf.abs(mean) + 1e-12
        size = tf.where(has_varied, std, tf.abs(mean))
        return tf.cast(self.multipliers, tf.float32) * tf.math.divide_no_nan(
            self.agent.scaler.reward_size(), size
        )

    def rewards(self, rewards: tf.Tensor, window: Window) -> tf.Tensor:
        if not window.costs:  # Demonstrations have none.
            return rewards
        return rewards - self._reward_norm * tf.reduce_sum(window.costs[0] * self.prices(), axis=-1)
