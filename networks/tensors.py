"""Loops and nested structures, written so that XLA can compile them."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

nest_map = tf.nest.map_structure


def map_present(function: Callable[[Any], Any], structure: Any) -> Any:
    """`nest_map` that leaves None as it is."""
    return nest_map(lambda value: None if value is None else function(value), structure)


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, inputs: Any, like: Any, *, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `carry, output = step(carry, input)` along the first axis; give the last carry and all outputs.

    `like` has the structure, shapes and types of one step's output.
    """
    length = tf.nest.flatten(inputs)[0].shape[0]
    if length == 1:
        carry, output = step(carry, nest_map(lambda x: x[0], inputs))
        return carry, nest_map(lambda x: x[None], output)

    def body(count: tf.Tensor, carry: Any, arrays: list[tf.TensorArray]) -> Any:
        t = length - 1 - count if reverse else count
        after, output = step(carry, nest_map(lambda x: tf.gather(x, t), inputs))
        after = nest_map(lambda new, old: tf.ensure_shape(new, old.shape), after, carry)
        return count + 1, after, [a.write(t, x) for a, x in zip(arrays, tf.nest.flatten(output), strict=True)]

    arrays = [tf.TensorArray(x.dtype, length, element_shape=x.shape) for x in tf.nest.flatten(like)]
    _, carry, arrays = tf.while_loop(lambda count, *_: count < length, body, (0, carry, arrays))
    stacked = [tf.ensure_shape(array.stack(), [length, *array.element_shape]) for array in arrays]
    return carry, tf.nest.pack_sequence_as(like, stacked)


def repeat(times: tf.Tensor, action: Callable[[], None]) -> None:
    """Run `action`, which works on variables, a number of times that is only known when running."""

    def body(count: tf.Tensor) -> list[tf.Tensor]:
        action()
        return [count + 1]

    tf.while_loop(lambda count: count < times, body, [tf.zeros_like(times)], parallel_iterations=1)


def when(condition: tf.Tensor, action: Callable[[], None]) -> None:
    repeat(tf.cast(condition, tf.int64), action)


def where(condition: tf.Tensor, chosen: Any, otherwise: Any) -> tf.Tensor:
    """`tf.where` with the condition on the leading axes, as `[T, B]` is on `[T, B, ...]`."""
    extra_axes = otherwise.shape.rank - condition.shape.rank
    return tf.where(condition[(..., *[None] * extra_axes)], tf.cast(chosen, otherwise.dtype), otherwise)


def merge_time(values: tf.Tensor) -> tf.Tensor:
    """`[T, B, ...]` to `[T * B, ...]`."""
    return tf.reshape(values, [-1, *values.shape[2:]])


def split_time(values: tf.Tensor, length: int) -> tf.Tensor:
    """`[T * B, ...]` to `[T, B, ...]`."""
    return tf.reshape(values, [length, -1, *values.shape[1:]])


def one_hot(indices: tf.Tensor, sizes: tuple[int, ...]) -> tf.Tensor:
    """`[..., len(sizes)]` to the one-hot vectors laid end to end."""
    if len(set(sizes)) == 1:
        flags = indices[..., None] == tf.range(sizes[0], dtype=indices.dtype)
        return tf.reshape(tf.cast(flags, tf.float32), [-1, *indices.shape[1:-1], sum(sizes)])
    return tf.concat([one_hot(indices[..., i : i + 1], (size,)) for i, size in enumerate(sizes)], axis=-1)
