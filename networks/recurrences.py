"""Loops over time whose steps are small, each in a form for a CPU and in one for a GPU."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .forms import is_for_gpu
from .tensors import nest_map, scan

_LONGEST_WRITTEN_OUT = 256  # The time to compile grows with the length.


def recur(
    step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, inputs: Any, like: Any, *, reverse: bool = False
) -> tuple[Any, Any]:
    """`scan`. For a GPU the steps are written out, since counting and storing them would take more kernels
    than the steps themselves."""
    length = tf.nest.flatten(inputs)[0].shape[0]
    if not is_for_gpu() or length > _LONGEST_WRITTEN_OUT:
        return scan(step, carry, inputs, like, reverse=reverse)
    rows, outputs = list(zip(*map(tf.unstack, tf.nest.flatten(inputs)), strict=True)), []
    for row in reversed(rows) if reverse else rows:
        carry, output = step(carry, tf.nest.pack_sequence_as(inputs, row))
        outputs.append(output)
    return carry, nest_map(lambda *steps: tf.stack(steps[::-1] if reverse else steps), *outputs)


def linear_scan(keep: tf.Tensor, written: tf.Tensor, start: tf.Tensor, *, reverse: bool = False) -> tf.Tensor:
    """h[t] = keep[t] * h[t - 1] + written[t] along the first axis; with `reverse`, from h[t + 1].

    For a GPU it takes log2(T) rounds, each of which doubles the steps that a row sums up (Hillis and Steele,
    1986).
    """

    def step(before: tf.Tensor, row: Any) -> tuple[tf.Tensor, tf.Tensor]:
        after = row[0] * before + row[1]
        return after, after

    def shifted(values: tf.Tensor, by: int, fill: float) -> tf.Tensor:
        rest, padding = (values[by:], [0, by]) if reverse else (values[:-by], [by, 0])
        return tf.pad(rest, [padding] + [[0, 0]] * (values.shape.rank - 1), constant_values=fill)

    if not is_for_gpu():
        return scan(step, start, (keep, written), start, reverse=reverse)[1]
    for power in range((keep.shape[0] - 1).bit_length()):
        written += keep * shifted(written, 2**power, 0.0)
        keep *= shifted(keep, 2**power, 1.0)
    return keep * start + written
