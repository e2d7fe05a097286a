"""A running mean and deviation, kept as sums so that what several workers saw can be merged by adding."""

import tensorflow as tf

from ...networks.tensors import where

USUAL_REACH = 10.0  # Scaled inputs up to this size are not compressed.


def compressed(values: tf.Tensor) -> tf.Tensor:
    """Beyond ±10, values grow with their logarithm: too slowly to upset a network, yet still distinct."""
    sizes = tf.minimum(tf.abs(values), 1e38)
    beyond = tf.math.log(tf.maximum(sizes, USUAL_REACH) / USUAL_REACH)
    return tf.sign(values) * (tf.minimum(sizes, USUAL_REACH) + beyond / 4)


class Moments:
    """Count, sum and sum of squares for each of `size` channels. `decay` forgets old batches."""

    def __init__(self, size: int = 1, decay: float = 1.0) -> None:
        self.sums = tf.Variable(tf.zeros([3, size], tf.float64), trainable=False)
        self.decay = decay

    def add(self, values: tf.Tensor, counted: tf.Tensor) -> None:
        """`values` is `[..., size]`, and `counted` covers its leading axes."""
        size = self.sums.shape[1]
        sums = [tf.reduce_sum(tf.reshape(x, [-1, size]), axis=0) for x in self.terms(values, counted)]
        self.sums.assign(self.decay * self.sums + tf.stack(sums))

    @staticmethod
    def terms(values: tf.Tensor, counted: tf.Tensor) -> list[tf.Tensor]:
        """What each value adds to the three sums."""
        ones = where(~counted, 0.0, tf.ones_like(values, tf.float64))
        values = where(~counted, 0.0, tf.cast(values, tf.float64))
        return [ones, values, values * values]

    def mean_and_std(self) -> tuple[tf.Tensor, tf.Tensor]:
        """0 and 1 until something is counted."""
        count, total, squares = tf.unstack(self.sums)
        mean, mean_square = (x / tf.maximum(count, 1e-30) for x in (total, squares))
        # The floor is float32's resolution around the mean.
        variance = tf.maximum(mean_square - mean * mean, 1e-12 * mean_square + 1e-30)
        return tf.cast(mean, tf.float32), tf.where(count > 0, tf.cast(tf.sqrt(variance), tf.float32), 1.0)

    def standardised(self, values: tf.Tensor, frames: int, floor: float = 0.0) -> tf.Tensor:
        """`values` holds `frames` stacked frames. No deviation counts as below `floor` times the largest."""
        mean, std = (tf.tile(x, [frames]) for x in self.mean_and_std())
        std = tf.maximum(std, floor * tf.reduce_max(std)) if floor else std
        return compressed((values - mean) / std)

    def rms(self) -> tf.Tensor:
        """The first channel's root mean square; 0 until something is counted."""
        return tf.cast(tf.sqrt(self.sums[2, 0] / tf.maximum(self.sums[0, 0], 1e-30)), tf.float32)
