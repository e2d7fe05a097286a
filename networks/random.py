"""Random numbers that are the same with and without XLA, on any device, and can be checkpointed."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf


class RandomStream:
    """SplitMix64 on a counter.

    TensorFlow's stateful ops ignore their seed under XLA, and its stateless ones add about 0.2 s of
    compilation wherever they are used.
    """

    def __init__(self, *seed: int) -> None:
        start = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0] >> np.uint64(2))
        self.counter = tf.Variable(start, dtype=tf.int64, trainable=False)

    def bits(self, shape: Sequence[int]) -> tf.Tensor:
        count = math.prod(shape)
        z = tf.cast(
            self.counter.assign_add(count) - count + tf.range(1, count + 1, dtype=tf.int64), tf.uint64
        )
        z *= _unsigned(0x9E3779B97F4A7C15)
        z = _fold(z, 30) * _unsigned(0xBF58476D1CE4E5B9)
        z = _fold(z, 27) * _unsigned(0x94D049BB133111EB)
        return tf.reshape(_fold(z, 31), shape)

    def uniform(self, shape: Sequence[int]) -> tf.Tensor:
        """Floats strictly between 0 and 1."""
        return (tf.cast(self._top(shape, 23), tf.float32) + 0.5) / 2**23

    def integers(self, shape: Sequence[int], below: tf.Tensor | int) -> tf.Tensor:
        fraction = tf.cast(self._top(shape, 52), tf.float64) / 2**52
        return tf.cast(fraction * tf.cast(below, tf.float64), tf.int64)

    def _top(self, shape: Sequence[int], bits: int) -> tf.Tensor:
        return tf.cast(tf.bitwise.right_shift(self.bits(shape), _unsigned(64 - bits)), tf.int64)


def _unsigned(value: int) -> tf.Tensor:
    return tf.constant(np.uint64(value))


def _fold(z: tf.Tensor, shift: int) -> tf.Tensor:
    return tf.bitwise.bitwise_xor(z, tf.bitwise.right_shift(z, _unsigned(shift)))
