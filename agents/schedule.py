"""Numbers that change over a run, or from one run to the next."""

import math

import tensorflow as tf

from ..settings import Config


class Schedule:
    """A line from `start` to `end` over that many steps, or half a cosine wave; then `end`.

    Its numbers are in a variable, so runs that differ only in them share one compiled program. The variable
    is not saved: the run's settings have them.
    """

    def __init__(self, start: float, end: float, steps: int, is_cosine: bool = False) -> None:
        self._is_cosine = is_cosine
        self._line = tf.Variable([start, end - start, steps], dtype=tf.float32, trainable=False)

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        start, change, steps = tf.unstack(self._line)
        share = tf.minimum(tf.cast(step, tf.float32) / steps, 1.0)
        return start + change * ((1 - tf.cos(math.pi * share)) / 2 if self._is_cosine else share)


def fade_steps(config: Config) -> int:
    """For whatever biases the values. The rest of the run is left for them to end up right."""
    return math.ceil(0.6 * (config.schedule_steps or config.steps))
