"""Running statistics that make learning indifferent to the units of observations and rewards.

All are sums, so what several workers saw can be merged by adding.
"""

import numpy as np
import tensorflow as tf

from ..networks.tensors import one_hot, where
from ..specs import EnvSpec, Part
from .batches import Parts

_CLIP = 10.0
_BIT_VALUES = np.array([1, 2, 4, 8], np.float32)
_CODE_COUNT = 2 ** len(_BIT_VALUES)
_RESCALING_EPSILON = 1e-3


class Moments:
    """Count, sum and sum of squares for each of `size` channels. `decay` forgets old batches."""

    def __init__(self, size: int = 1, decay: float = 1.0) -> None:
        self.sums = tf.Variable(tf.zeros([3, size], tf.float64), trainable=False)
        self.decay = decay

    def add(self, values: tf.Tensor, counted: tf.Tensor) -> None:
        """`values` is `[..., size]`, and `counted` covers its leading axes."""
        size = self.sums.shape[1]
        ones = where(~counted, 0.0, tf.ones_like(values, tf.float64))
        values = where(~counted, 0.0, tf.cast(values, tf.float64))
        sums = [tf.reduce_sum(tf.reshape(x, [-1, size]), axis=0) for x in (ones, values, values * values)]
        self.sums.assign(self.decay * self.sums + tf.stack(sums))

    def mean_and_std(self) -> tuple[tf.Tensor, tf.Tensor]:
        """0 and 1 until something is counted."""
        count, total, squares = tf.unstack(self.sums)
        mean, mean_square = (x / tf.maximum(count, 1e-30) for x in (total, squares))
        # The floor is float32's resolution around the mean.
        variance = tf.maximum(mean_square - mean * mean, 1e-12 * mean_square + 1e-30)
        return tf.cast(mean, tf.float32), tf.where(count > 0, tf.cast(tf.sqrt(variance), tf.float32), 1.0)

    def standardised(self, values: tf.Tensor, frames: int) -> tf.Tensor:
        """`values` holds the channels of `frames` stacked frames."""
        mean, std = (tf.tile(x, [frames]) for x in self.mean_and_std())
        return tf.clip_by_value((values - mean) / std, -_CLIP, _CLIP)

    def rms(self) -> tf.Tensor:
        """Of the first channel; 0 until something is counted."""
        return tf.cast(tf.sqrt(self.sums[2, 0] / tf.maximum(self.sums[0, 0], 1e-30)), tf.float32)


class OutlierLimit:
    """The size at which a reward is cut off before it enters a statistic. It is never cut for training.

    A rare prize and a one-off fault look alike in a batch. What tells them apart is that the prize comes
    again, so the limit is 8 times the size that rewards have reached in 4 different sessions.
    """

    def __init__(self) -> None:
        self._sizes = 2 ** np.arange(-100, 120, dtype=np.float32)
        self.sessions = tf.Variable(
            tf.zeros(len(self._sizes), tf.float64), trainable=False
        )  # That reached each.

    def observe(self, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        largest = tf.reduce_max(tf.where(valid, tf.abs(rewards), 0.0))
        self.sessions.assign_add(tf.cast(largest >= self._sizes, tf.float64))

    def limit(self, rewards: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
        """Until 4 sessions have had rewards, it is 10 times the geometric mean of these ones."""
        usual = tf.reduce_max(tf.where(self.sessions >= 4, self._sizes, 0.0))
        counted = valid & (rewards != 0)
        logs = tf.math.log(tf.where(counted, tf.abs(rewards), 1.0))
        mean_log = tf.math.divide_no_nan(tf.reduce_sum(logs), tf.reduce_sum(tf.cast(counted, tf.float32)))
        return tf.where(usual > 0, 8 * usual, 10 * tf.exp(mean_log))


def _low_bits(codes: tf.Tensor) -> tf.Tensor:
    """From `[..., size]` to `[..., size * bits]`."""
    shifted = tf.floor(tf.cast(codes, tf.float32)[..., None] / _BIT_VALUES)
    bits = shifted - 2 * tf.floor(shifted / 2)
    return tf.reshape(bits, [-1, *codes.shape[1:-1], codes.shape[-1] * len(_BIT_VALUES)])


class InputScaler:
    """Turns encoded observations into floats near [-1, 1], and the previous reward too."""

    def __init__(
        self, spec: EnvSpec, frame_stack: int, standardise: bool, outliers: OutlierLimit | None
    ) -> None:
        self._parts, self._frames, self._outliers = spec.parts, frame_stack, outliers
        self._moments = {
            part.name: Moments(part.shape[-1])
            for part in spec.parts
            if standardise and part.kind != "category" and not part.brightest
        }
        self._bit_moments = {
            f"{part.name}.bits": Moments(part.shape[-1] * len(_BIT_VALUES))
            for part in spec.parts
            if standardise and part.coded
        }
        self._rewards = Moments()

    def variables(self) -> dict[str, tf.Variable]:
        moments = {**self._moments, **self._bit_moments, "reward": self._rewards}
        return {name: each.sums for name, each in moments.items()}

    def observe(self, observations: Parts, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        for part, values in zip(self._parts, observations, strict=True):
            if part.name in self._moments:
                self._moments[part.name].add(values, valid)
            if moments := self._bit_moments.get(f"{part.name}.bits"):
                moments.add(_low_bits(values), valid)
        if self._outliers:
            limit = self._outliers.limit(rewards, valid)
            rewards = tf.clip_by_value(rewards, -limit, limit)
        self._rewards.add(rewards[..., None], valid & (rewards != 0))

    def observation(self, parts: Parts) -> Parts:
        """Of stacked frames."""
        return tuple(self._scaled(*pair, self._frames) for pair in zip(self._parts, parts, strict=True))

    def low_bits(self, parts: Parts) -> list[tf.Tensor]:
        """Of each coded part. As amounts, the codes 5 and 6 differ too little to be remembered.

        They are standardised too: left as they are, the many that never change would drive units dead.
        A byte that outgrows these bits is an amount, whose low bits are noise, so they are shown as zeros.
        """
        shown = []
        for part, values in zip(self._parts, parts, strict=True):
            if moments := self._bit_moments.get(f"{part.name}.bits"):
                mean, std = self._moments[part.name].mean_and_std()
                is_code = tf.cast(mean * mean + std * std < _CODE_COUNT**2, tf.float32)
                of_codes = tf.reshape(tf.tile(is_code[:, None], [self._frames, len(_BIT_VALUES)]), [-1])
                shown.append(of_codes * moments.standardised(_low_bits(values), self._frames))
        return shown

    def flat(self, parts: Parts) -> tf.Tensor:
        """Single frames `[N, ...]`, scaled and joined as `[N, width]`."""
        scaled = [self._scaled(*pair, frames=1) for pair in zip(self._parts, parts, strict=True)]
        scaled = [
            x if x.dtype.is_floating else tf.sin(tf.cast(x, tf.float32)) for x in scaled
        ]  # Embedded indices.
        return tf.concat(
            [tf.reshape(tf.cast(x, tf.float32), [-1, x.shape[1:].num_elements()]) for x in scaled], axis=1
        )

    def _scaled(self, part: Part, values: tf.Tensor, frames: int) -> tf.Tensor:
        if part.kind == "category":
            return values if part.embedded else one_hot(values, part.sizes * frames)
        values = tf.cast(values, tf.float32)
        if part.name not in self._moments:
            return values * (1 / part.brightest) if part.brightest else values
        return self._moments[part.name].standardised(values, frames)

    def reward(self, rewards: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(rewards / tf.maximum(self._rewards.rms(), 1e-30), -_CLIP, _CLIP)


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
            limit = tf.maximum(
                limit, 4 * self.from_output(self.targets.rms())
            )  # Returns may outgrow rewards.
            targets = tf.clip_by_value(targets, -limit, limit)
        self.targets.add(self.to_output(targets)[..., None], valid)
        self._rewards.add(self.to_output(rewards)[..., None], valid & (rewards != 0))

    def unit(self) -> tf.Tensor:
        if not self._automatic:
            return tf.constant(1.0)
        unit = tf.maximum(self.targets.rms(), self._rewards.rms())
        return tf.where(unit > 0, unit, 1.0)

    def reward_size(self) -> tf.Tensor:
        """The root mean square of the nonzero rewards; 0 until there is one."""
        return self.from_output(self._rewards.rms()) if self._automatic else tf.constant(1.0)

    def reward_unit(self) -> tf.Tensor:
        size = self.reward_size()
        return tf.where(size > 0, size, 1.0)

    def units(self) -> dict[str, tf.Tensor]:
        """By the names that `Head.weights_in_units` uses."""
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
