"""Loops over time whose steps are small, each in a form for a CPU and in one for a GPU."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .forms import is_for_gpu
from .tensors import merge_time, nest_map, scan, split_time

_STEPS_IN_A_ROUND = 8  # More would save few launches, and take much longer to compile.

Step = Callable[[Any, Any], tuple[Any, Any]]


def _written_out(step: Step, carry: Any, inputs: Any, reverse: bool) -> tuple[Any, Any]:
    rows, outputs = list(zip(*map(tf.unstack, tf.nest.flatten(inputs)), strict=True)), []
    for row in reversed(rows) if reverse else rows:
        carry, output = step(carry, tf.nest.pack_sequence_as(inputs, row))
        outputs.append(output)
    return carry, nest_map(lambda *steps: tf.stack(steps[::-1] if reverse else steps), *outputs)


def recur(step: Step, carry: Any, inputs: Any, like: Any, *, reverse: bool = False) -> tuple[Any, Any]:
    """`scan`. For a GPU each round of the loop takes several steps, since counting the rounds and storing
    their outputs takes more kernels than a step does."""
    if not is_for_gpu():
        return scan(step, carry, inputs, like, reverse=reverse)
    rounds, left_over = divmod(tf.nest.flatten(inputs)[0].shape[0], _STEPS_IN_A_ROUND)
    if rounds < 2:
        return _written_out(step, carry, inputs, reverse)
    whole = rounds * _STEPS_IN_A_ROUND
    in_rounds, rest = (
        (slice(left_over, None), slice(left_over)) if reverse else (slice(whole), slice(whole, None))
    )
    carry, outputs = scan(
        functools.partial(_written_out, step, reverse=reverse),
        carry,
        nest_map(lambda x: split_time(x[in_rounds], rounds), inputs),
        nest_map(lambda x: tf.TensorSpec([_STEPS_IN_A_ROUND, *x.shape], x.dtype), like),
        reverse=reverse,
    )
    pieces = [nest_map(merge_time, outputs)]
    if left_over:
        carry, outputs = _written_out(step, carry, nest_map(lambda x: x[rest], inputs), reverse)
        pieces.insert(0 if reverse else 1, outputs)
    return carry, nest_map(lambda *each: tf.concat(each, axis=0), *pieces)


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
