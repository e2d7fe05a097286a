"""Drawing in proportion to priority, in time that grows with the logarithm of the buffer's size."""

import numpy as np
import tensorflow as tf

from ...networks.random import RandomStream

_FAN = 16


class SumTree:
    """Each node holds the sum of its 16 children. Sums are recomputed, so they cannot drift."""

    def __init__(self, size: int) -> None:
        self.levels: list[tf.Variable] = []  # Leaves first.
        while not self.levels or size > 1:
            size = -(-size // _FAN)
            self.levels.append(tf.Variable(tf.zeros([size * _FAN]), trainable=False))

    @staticmethod
    def _children(level: tf.Variable, parents: tf.Tensor) -> tf.Tensor:
        return level.sparse_read(parents[:, None] * _FAN + tf.range(_FAN, dtype=tf.int64))

    def set(self, nodes: tf.Tensor, values: tf.Tensor) -> None:
        for level in self.levels:
            tf.raw_ops.ResourceScatterUpdate(resource=level.handle, indices=nodes, updates=values)
            nodes //= _FAN
            values = tf.reduce_sum(self._children(level, nodes), axis=1)

    def total(self) -> tf.Tensor:
        return tf.reduce_sum(self.levels[-1])

    def draw(self, count: int, random: RandomStream) -> tuple[tf.Tensor, tf.Tensor]:
        """Leaves and their priorities. A leaf of zero is never drawn while another is above zero."""
        nodes = tf.zeros([count], tf.int64)
        running_sum = np.triu(np.ones((_FAN, _FAN), np.float32))
        for level, noise in zip(
            self.levels[::-1], tf.unstack(random.uniform([len(self.levels), count, 1])), strict=True
        ):
            children = self._children(level, nodes)
            sums = children @ running_sum
            reached = (sums >= noise * sums[:, -1:] * (1 - 1e-6)) & (children > 0)
            nodes = nodes * _FAN + tf.argmax(tf.cast(reached, tf.float32), axis=1)
        return nodes, self.levels[0].sparse_read(nodes)
