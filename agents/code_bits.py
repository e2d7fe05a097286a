"""Extra inputs for bytes that may be codes. As amounts, the codes 5 and 6 differ too little to remember."""

import numpy as np
import tensorflow as tf

from ..specs import EnvSpec
from .batches import Parts
from .scaling import InputScaler
from .scaling.moments import Moments

_BIT_VALUES = np.array([1, 2, 4, 8], np.float32)
_CODE_COUNT = 2 ** len(_BIT_VALUES)


def _low_bits(codes: tf.Tensor) -> tf.Tensor:
    """From `[..., size]` to `[..., size * bits]`."""
    shifted = tf.floor(tf.cast(codes, tf.float32)[..., None] / _BIT_VALUES)
    bits = shifted - 2 * tf.floor(shifted / 2)
    return tf.reshape(bits, [-1, *codes.shape[1:-1], codes.shape[-1] * len(_BIT_VALUES)])


class CodeBits:
    """The low bits of each coded part, standardised: the many that never change would drive units dead."""

    def __init__(self, spec: EnvSpec, frame_stack: int, scaler: InputScaler, is_on: bool) -> None:
        self._parts, self._frames, self._scaler = spec.parts, frame_stack, scaler
        self._moments = {
            index: Moments(part.shape[-1] * len(_BIT_VALUES))
            for index, part in enumerate(spec.parts)
            if is_on and part.coded and part.name in scaler.moments
        }

    def variables(self) -> dict[str, tf.Variable]:
        return {f"{self._parts[index].name}.bits": each.sums for index, each in self._moments.items()}

    def observe(self, observations: Parts, valid: tf.Tensor) -> None:
        for index, moments in self._moments.items():
            moments.add(_low_bits(observations[index]), valid)

    def __call__(self, observations: Parts) -> list[tf.Tensor]:
        """A byte that outgrows these bits is an amount, whose low bits are noise, so they show as zeros."""
        shown = []
        for index, moments in self._moments.items():
            mean, std = self._scaler.moments[self._parts[index].name].mean_and_std()
            is_code = tf.cast(mean * mean + std * std < _CODE_COUNT**2, tf.float32)
            of_codes = tf.reshape(tf.tile(is_code[:, None], [self._frames, len(_BIT_VALUES)]), [-1])
            shown.append(of_codes * moments.standardised(_low_bits(observations[index]), self._frames))
        return shown
