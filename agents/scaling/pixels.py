"""Taking the background out of 8-bit pictures, so that what moves stands out."""

import tensorflow as tf

from ...networks.tensors import where
from ...specs import Part

# The deviation's floor, as a share of the contrast. A few small sprites would otherwise become huge inputs.
_LEAST_SPREAD = 1 / 4
_EVERY = 4  # Neighbouring steps look alike, so only some are counted.


def _is_lit(pictures: tf.Tensor) -> tf.Tensor:
    """1 for each channel that is not all black. A black one may be a lost frame, and shows no background."""
    rows = tf.reshape(pictures, [-1, pictures.shape[1] * pictures.shape[2], pictures.shape[3]])
    return tf.cast(tf.reduce_max(tf.cast(rows, tf.float32), axis=1) > 0, tf.float32)[:, None, None]


class Background:
    """Each pixel's running mean, and one deviation for all of them, as sums that workers can add."""

    def __init__(self, part: Part) -> None:
        self._brightest, self._shape = part.brightest, part.shape
        self.pixels = tf.Variable(tf.zeros(part.shape, tf.float64), trainable=False)
        # For each channel: the frames counted, and the sum of their mean squared distances from the mean.
        self.frames = tf.Variable(tf.zeros([2, part.shape[-1]], tf.float64), trainable=False)
        # Sums of those distances to the powers 0, 2 and 4. The root of the last two's ratio is the contrast:
        # the typical distance of the pixels that do differ from the mean.
        self.contrast = tf.Variable(tf.zeros([3], tf.float64), trainable=False)

    def _mean(self) -> tf.Tensor:
        return tf.cast(self.pixels / tf.maximum(self.frames[0], 1), tf.float32)

    def add(self, pictures: tf.Tensor, counted: tf.Tensor) -> None:
        """Count `[T, B, ...]` pictures into the sums."""
        pictures = tf.reshape(pictures[::_EVERY], [-1, *self._shape])
        weights = where(~tf.reshape(counted[::_EVERY], [-1]), 0.0, _is_lit(pictures))
        values, count = tf.cast(pictures, tf.float32), tf.cast(tf.reduce_sum(weights, [0, 1, 2]), tf.float64)
        total = self.pixels.assign_add(tf.cast(tf.reduce_sum(weights * values, axis=0), tf.float64))
        mean = tf.cast(total / tf.maximum(self.frames[0] + count, 1), tf.float32)
        squares = weights * tf.square(values - mean)
        by_channel = tf.reduce_mean(tf.reduce_sum(squares, axis=0), axis=[0, 1])
        self.frames.assign_add(tf.stack([count, tf.cast(by_channel, tf.float64)]))
        powers = [tf.reduce_sum(weights), tf.reduce_sum(squares), tf.reduce_sum(tf.square(squares))]
        self.contrast.assign_add(tf.cast(tf.stack(powers), tf.float64))

    def removed(self, pictures: tf.Tensor, frames: int) -> tf.Tensor:
        """Subtract the background and scale. `pictures` is `[N, ...]`, with `frames` frames as channels.

        A black channel becomes a faint negative of the background. Zeros would look like the bare background.
        """
        count, squares = tf.unstack(tf.cast(tf.reduce_sum(self.frames, axis=1), tf.float32))
        counted, second, fourth = tf.unstack(tf.cast(self.contrast, tf.float32))
        contrast = tf.where(second > 0, tf.sqrt(fourth / tf.maximum(second, 1e-30)), self._brightest / 2)
        spread = tf.maximum(tf.sqrt(squares / tf.maximum(count, 1)), _LEAST_SPREAD * contrast)
        spread = tf.where(count > 0, spread, float(self._brightest))
        mean = tf.tile(self._mean(), [1, 1, frames])
        faint = tf.sign(counted) / tf.maximum(tf.reduce_max(mean), 1.0)
        return (tf.cast(pictures, tf.float32) - mean) * tf.where(_is_lit(pictures) > 0, 1 / spread, faint)
