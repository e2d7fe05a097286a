"""The codec's translations on batches of tensors, for compiled environments and exported models."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ..specs import EnvSpec
from .codec import Codec


def encode_observation(spec: EnvSpec, raw_parts: Sequence[tf.Tensor]) -> tuple[tf.Tensor, ...]:
    encoded = []
    for part, raw in zip(spec.parts, raw_parts, strict=True):
        values = tf.cast(raw, part.dtype)
        if part.channels_first:
            values = tf.transpose(values, [0, 2, 3, 1])
        values = tf.reshape(values, [-1, *part.shape])
        encoded.append(values - part.starts if any(part.starts) else values)
    return tuple(encoded)


def decode_action(spec: EnvSpec, action: tf.Tensor) -> tf.Tensor:
    if spec.action.kind == "box":
        codec = Codec(spec)
        centre, radius, low, high = (
            array.astype(np.float32) for array in (codec.centre, codec.radius, codec.low, codec.high)
        )
        values = tf.clip_by_value(centre + radius * action, low, high)
        if not spec.action.raw_dtype.startswith("float"):
            values = tf.round(values)
    else:
        values = action + spec.action.starts
    return tf.reshape(values, [-1, *spec.action.raw_shape])
