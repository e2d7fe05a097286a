"""Keeping outliers out of the statistics, and one-off faults in the rewards out of training."""

import numpy as np
import tensorflow as tf

from .moments import Moments

# Values fall into bins by their sign and their power of 8, from 1e-9 to 1e12. Zero has the middle bin.
_LOWEST_POWER, _POWERS = -10, 24
_BINS = 2 * _POWERS + 1
_TAIL = 0.1  # The share of values at each end that may be outliers.
_GAP = 30.0  # An outlier lies this many times as far out as the usual values reach.
_LEAST_SHARE = 0.0004  # A bin needs this share of all values to widen the usual range.
_WIDENINGS = 8
_JITTER = 8.0**_LOWEST_POWER  # What a simulator shows for a thing at rest.


class RobustMoments(Moments):
    """The moments of each channel without its outliers, such as a glitch, or -9999 for a missing reading.

    Every value is kept in a histogram, and `sums` is worked out from that again and again. So the order of
    the values does not matter, and those that looked like outliers count in full once they are common.
    """

    def __init__(self, size: int) -> None:
        super().__init__(size, decay=0.0)
        self.histogram = tf.Variable(tf.zeros([_BINS, size, 3], tf.float64), trainable=False)

    def add(self, values: tf.Tensor, counted: tf.Tensor) -> None:
        size = self.sums.shape[1]
        powers = tf.math.log(tf.abs(tf.cast(values, tf.float32))) / np.log(8) - _LOWEST_POWER
        bins = _POWERS + tf.sign(tf.cast(values, tf.float32)) * tf.clip_by_value(powers + 1, 1, _POWERS)
        places = tf.cast(tf.round(bins), tf.int32) * size + tf.range(size)
        terms = tf.stack(self.terms(values, counted), axis=-1)
        added = tf.math.unsorted_segment_sum(
            tf.reshape(terms, [-1, 3]), tf.reshape(places, [-1]), _BINS * size
        )
        histogram = self.histogram.assign_add(tf.reshape(added, self.histogram.shape))
        self.sums.assign(tf.transpose(_total(histogram, _usual_bins(histogram))))


class SparseMoments(RobustMoments):
    """Standardising would turn a reading that is seldom nonzero, such as a contact force, into tall spikes,
    and many of those drown the other inputs. Here such a reading has a size of about 1 when it comes."""

    def mean_and_std(self) -> tuple[tf.Tensor, tf.Tensor]:
        mean, std = super().mean_and_std()
        counts = tf.cast(self.histogram[..., 0], tf.float32)
        nonzero = 1 + tf.reduce_sum(counts[:_POWERS] + counts[_POWERS + 1 :], axis=0)
        return mean, std * tf.sqrt(1 + counts[_POWERS] / nonzero)


def _total(histogram: tf.Tensor, bins: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.where(bins[..., None], histogram, tf.zeros_like(histogram)), axis=0)


def _mean_and_std(histogram: tf.Tensor, bins: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    count, total, squares = tf.unstack(_total(histogram, bins), axis=-1)
    mean, mean_square = tf.math.divide_no_nan(total, count), tf.math.divide_no_nan(squares, count)
    return mean, tf.sqrt(tf.nn.relu(mean_square - mean * mean))


def _central_bins(counts: tf.Tensor) -> tf.Tensor:
    """Those that do not lie wholly in a tail."""
    up_to = np.tri(_BINS) @ counts
    return (up_to > _TAIL * up_to[-1]) & (up_to - counts < (1 - _TAIL) * up_to[-1]) & (counts > 0)


def _usual_bins(histogram: tf.Tensor) -> tf.Tensor:
    """The central bins, and those not separated from them by a wide gap. So a heavy tail counts as usual."""
    counts = histogram[..., 0]
    central = _central_bins(counts)
    mean, std = _mean_and_std(histogram, central)
    # A channel that shows a rare cue is constant in its central bins. Its other values then set the scale.
    is_constant = std <= 1e-6 * tf.abs(mean) + _JITTER
    central |= is_constant & _central_bins(counts * tf.cast(~central, tf.float64))
    mean, reach = _mean_and_std(histogram, central)
    distances = tf.abs(tf.math.divide_no_nan(histogram[..., 1], counts) - mean)
    common = distances * tf.cast(counts > _LEAST_SHARE * tf.reduce_sum(counts, axis=0), tf.float64)
    for _ in range(_WIDENINGS):
        near = common * tf.cast(distances <= _GAP * reach, tf.float64)
        reach = tf.maximum(reach, tf.reduce_max(near, axis=0))
    return central | (distances <= _GAP * reach)


class OutlierLimit:
    """A rare large reward and a one-off fault look alike in a batch, but only the reward comes again.

    So limits are multiples of the *usual* size, which rewards have reached in 3 different sessions.
    """

    def __init__(self) -> None:
        self._sizes = 2 ** np.arange(-100, 120, dtype=np.float32)
        # How many sessions have reached each size.
        self.sessions = tf.Variable(tf.zeros(len(self._sizes), tf.float64), trainable=False)

    def observe(self, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        largest = tf.reduce_max(tf.where(valid, tf.abs(rewards), 0.0))
        self.sessions.assign_add(tf.cast(largest >= self._sizes, tf.float64))

    def _usual(self) -> tf.Tensor:
        return tf.reduce_max(tf.where(self.sessions >= 3, self._sizes, 0.0))

    def capped(self, rewards: tf.Tensor) -> tf.Tensor:
        """Rewards to train on. Gains have a higher cap: the agent retries them, which exposes false ones."""
        usual = self._usual()
        return tf.where(usual > 0, tf.clip_by_value(rewards, -32 * usual, 256 * usual), rewards)

    def limit(self, rewards: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
        """The cap for statistics. Until there is a usual size, 10 times these rewards' geometric mean."""
        usual = self._usual()
        counted = valid & (rewards != 0)
        logs = tf.math.log(tf.where(counted, tf.abs(rewards), 1.0))
        mean_log = tf.math.divide_no_nan(tf.reduce_sum(logs), tf.reduce_sum(tf.cast(counted, tf.float32)))
        return tf.where(usual > 0, 8 * usual, 10 * tf.exp(mean_log))
