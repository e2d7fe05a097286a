"""The codec's translations on batches of tensors, for compiled environments and exported models."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...specs import ActionSpec, EnvSpec, Part
from .actions import ActionCodec, nest
from .sets import fields_of


def raw_shapes(part: Part) -> dict[str, tuple[tuple[int, ...], str]]:
    """The shape and type of each array that `encode_observation` takes for this part, by name."""
    if part.kind != "set":
        return {part.name: (part.raw_shape, part.dtype)}
    rooms = part.shape[0], part.shape[0] * part.links_per_item
    return {
        name: (() if columns is None else (rooms[of_links], *leaf.raw_shape), leaf.dtype)
        for name, leaf, columns, of_links in fields_of(part)
    }


def _packed(part: Part, arrays: Iterator[tf.Tensor]) -> tf.Tensor:
    tables = []
    for of_links, fields in itertools.groupby(fields_of(part), key=lambda field: field.of_links):
        room, present, columns = part.shape[0] * (part.links_per_item if of_links else 1), None, []
        for field in fields:
            values = tf.cast(next(arrays), tf.float32)
            if field.columns is None:
                present = np.arange(room, dtype=np.float32)[:, None] < values[:, None, None]
            else:
                values = tf.reshape(values, [-1, values.shape[1], *field.leaf.shape])
                values = tf.pad(values, [[0, 0], [0, room - values.shape[1]], [0, 0]])
                columns.append(values - np.array(field.leaf.starts or 0, np.float32))
        if present is None:
            present = tf.reduce_max(tf.abs(columns[0]), axis=-1, keepdims=True) > 0
        rows = tf.where(present, tf.concat([tf.cast(present, tf.float32), *columns], axis=-1), 0.0)
        tables.append(tf.reshape(rows, [-1, part.shape[0], room // part.shape[0] * rows.shape[-1]]))
    return tf.concat(tables, axis=-1)


def encode_observation(spec: EnvSpec, raw_parts: Sequence[tf.Tensor]) -> tuple[tf.Tensor, ...]:
    """A set comes as several arrays; see `raw_shapes`."""
    encoded, arrays = [], iter(raw_parts)
    for part in spec.parts:
        if part.kind == "set":
            encoded.append(_packed(part, arrays))
            continue
        raw = next(arrays)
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
