"""The codec's translations on batches of tensors, for compiled environments and exported models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...specs import ActionSpec, EnvSpec
from .actions import ActionCodec, nest


def encode_observation(spec: EnvSpec, raw_parts: Sequence[tf.Tensor]) -> tuple[tf.Tensor, ...]:
    encoded = []
    for part, raw in zip(spec.parts, raw_parts, strict=True):
        values = tf.cast(raw, part.dtype)
        if part.permutation:
            values = tf.transpose(values, [0, *(axis + 1 for axis in part.permutation)])
        values = tf.reshape(values, [-1, *part.shape])
        encoded.append(values - part.starts if any(part.starts) else values)
    return tuple(encoded)


def mask_in(spec: EnvSpec, parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """For an environment that puts its mask into the observation."""
    return tf.concat([parts[index] for index in spec.action.mask_parts], axis=-1) > 0


def decode_action(spec: EnvSpec, action: tf.Tensor) -> Any:
    """Nested as the action space is."""
    return nest(decode_leaves(spec.action, action))


def decode_leaves(spec: ActionSpec, action: tf.Tensor) -> list[tuple[ActionSpec, tf.Tensor]]:
    if not spec.parts:
        return [(spec, _decode_leaf(spec, action))]
    pieces = tf.split(action, [part.width for part in spec.parts], axis=-1)
    return [(part, _decode_leaf(part, piece)) for part, piece in zip(spec.parts, pieces, strict=True)]


def _decode_leaf(spec: ActionSpec, action: tf.Tensor) -> tf.Tensor:
    if spec.kind == "box":
        codec = ActionCodec(spec)
        centre, radius, low, high = (
            array.astype(np.float32) for array in (codec.centre, codec.radius, codec.low, codec.high)
        )
        # Rounding must not move a float64 bound outwards.
        low = np.where(low < codec.low, np.nextafter(low, np.float32(np.inf)), low)
        high = np.where(high > codec.high, np.nextafter(high, np.float32(-np.inf)), high)
        values = tf.clip_by_value(centre + radius * action, low, high)
        if not spec.raw_dtype.startswith("float"):
            values = tf.round(values)
    else:
        values = tf.cast(action, tf.int64) + spec.starts
    return tf.reshape(values, [-1, *spec.raw_shape])
