"""Actions as inputs of a network."""

import tensorflow as tf

from ..specs import ActionSpec
from .tensors import one_hot


def action_features(spec: ActionSpec, actions: tf.Tensor) -> tf.Tensor:
    """Encoded actions `[N, width]` as floats: one-hot choices, and continuous values within their bounds."""
    if spec.kind == "box":
        return tf.clip_by_value(actions, -1, 1)
    if spec.kind == "mixed":
        choices, values = tf.split(actions, [len(spec.sizes), len(spec.low)], axis=-1)
        return tf.concat(
            [one_hot(tf.cast(choices, tf.int64), spec.sizes), tf.clip_by_value(values, -1, 1)], -1
        )
    return one_hot(actions, spec.sizes)
