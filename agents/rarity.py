"""Spending random actions where the agent seldom is."""

import numpy as np
import tensorflow as tf

_BITS = 10
_HIGHEST_EPSILON = 0.25


class Rarity:
    """Counts observations in the cells of a random hash (SimHash, as in Tang et al., 2017).

    To get down a long corridor, epsilon must be small, and is then almost never spent on the one step at
    its end. Here each kind of observation gets the same number of random actions, however often it is seen.
    """

    def __init__(self, width: int) -> None:
        random = np.random.default_rng(0)
        self._directions = random.normal(size=(width, _BITS)).astype(np.float32)
        self._offsets = random.normal(size=_BITS).astype(np.float32)
        self.counts = tf.Variable(tf.zeros([2**_BITS], tf.float64), trainable=False)

    def _cells(self, observations: tf.Tensor) -> tf.Tensor:
        bits = tf.cast(observations @ self._directions > self._offsets, tf.float32)
        return tf.cast(bits @ 2 ** np.arange(_BITS, dtype=np.float32)[:, None], tf.int64)[:, 0]

    def observe(self, observations: tf.Tensor, counted: tf.Tensor) -> None:
        """`observations` is `[N, width]`, scaled."""
        visits = tf.math.unsorted_segment_sum(
            tf.cast(counted, tf.float64), self._cells(observations), 2**_BITS
        )
        self.counts.assign_add(visits)

    def epsilon(self, observations: tf.Tensor, usual: tf.Tensor) -> tf.Tensor:
        """usual × (mean count of the visited cells) / (this cell's count), up to a bound."""
        counts = tf.cast(self.counts, tf.float32)
        mean = tf.reduce_sum(counts) / tf.maximum(tf.reduce_sum(tf.sign(counts)), 1.0)
        by_cell = tf.minimum(usual * mean / tf.maximum(counts, 1.0), _HIGHEST_EPSILON)
        return tf.gather(by_cell, self._cells(observations))
