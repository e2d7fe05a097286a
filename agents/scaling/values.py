"""The unit of values and rewards."""

import tensorflow as tf

from .moments import Moments
from .outliers import OutlierLimit

_RESCALING_EPSILON = 1e-3


class ValueScale:
    """The unit in which value errors are measured and a value readout's weights are moved.

    Networks predict in the reward's own units, so a change of this unit changes no prediction. With
    `rescaling` they predict h(value) = sign(value) (sqrt(|value| + 1) - 1) + 0.001 value.
    """

    def __init__(
        self, automatic: bool, rescaling: bool = False, outliers: OutlierLimit | None = None
    ) -> None:
        self._automatic, self._rescaling, self._outliers = automatic, rescaling, outliers
        self.targets, self._rewards = Moments(decay=0.99), Moments()

    def variables(self) -> dict[str, tf.Variable]:
        return {"targets": self.targets.sums, "rewards": self._rewards.sums}

    def observe(self, targets: tf.Tensor, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        if not self._automatic:
            return
        if self._outliers:
            limit = self._outliers.limit(rewards, valid)
            rewards = tf.clip_by_value(rewards, -limit, limit)
            # Returns can be far larger than rewards, so their cap also follows recent targets.
            limit = tf.maximum(limit, 4 * self.from_output(self.targets.rms()))
            targets = tf.clip_by_value(targets, -limit, limit)
        self.targets.add(self.to_output(targets)[..., None], valid)
        self._rewards.add(self.to_output(rewards)[..., None], valid & (rewards != 0))

    def unit(self) -> tf.Tensor:
        if not self._automatic:
            return tf.constant(1.0)
        unit = tf.maximum(self.targets.rms(), self._rewards.rms())
        return tf.where(unit > 0, unit, 1.0)

    def value_unit(self) -> tf.Tensor:
        """`unit` in the rewards' own terms, with any rescaling undone."""
        return self.from_output(self.unit())

    def reward_size(self) -> tf.Tensor:
        """The root mean square of the nonzero rewards; 0 until there is one."""
        return self.from_output(self._rewards.rms()) if self._automatic else tf.constant(1.0)

    def reward_unit(self) -> tf.Tensor:
        size = self.reward_size()
        return tf.where(size > 0, size, 1.0)

    def units(self) -> dict[str, tf.Tensor]:
        """Both units, by the names that `Head.weights_in_units` uses."""
        return {"value": self.unit(), "reward": self.reward_unit()}

    def to_output(self, values: tf.Tensor) -> tf.Tensor:
        if not self._rescaling:
            return values
        # Both directions are rearranged so that small values do not cancel in float32.
        return values / (tf.sqrt(tf.abs(values) + 1) + 1) + _RESCALING_EPSILON * values

    def from_output(self, outputs: tf.Tensor) -> tf.Tensor:
        if not self._rescaling:
            return outputs
        slope = 1 + 2 * _RESCALING_EPSILON
        root = 2 * outputs / (slope + tf.sqrt(slope**2 + 4 * _RESCALING_EPSILON * tf.abs(outputs)))
        return root * (tf.abs(root) + 2)
