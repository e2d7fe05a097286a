"""An LSTM's loop over time, and its gradient, in as few kernels a step as possible.

Minibatches are narrow, so a kernel costs more to start than to run. Products that do not wait for the
step before, such as the kernel's gradient, are made once outside the loop.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from ..recurrences import recur
from ..tensors import merge_time, nest_map, where
from .interface import Memory


def _gates(sums: tf.Tensor) -> tf.Tensor:
    """All four activations in one kernel, through sigmoid(x) = (1 + tanh(x / 2)) / 2."""
    halves = np.repeat([0.5, 0.5, 1.0, 0.5], sums.shape[-1] // 4).astype(sums.dtype.as_numpy_dtype)
    return tf.tanh(sums * halves) * halves + (1 - halves)


def _forward(inputs: tf.Tensor, kernel: tf.Tensor, start: Memory, first: tf.Tensor) -> Memory:
    """The gates and the cell state of every step."""

    def step(belief: Memory, now: Any) -> Any:
        (output, state), (step_inputs, step_first) = belief, now
        gates = _gates(step_inputs + where(step_first, 0.0, output @ kernel))
        write, keep, candidate, show = tf.split(gates, 4, axis=-1)
        state = keep * where(step_first, 0.0, state) + write * candidate
        return (show * tf.tanh(state), state), (gates, state)

    return recur(step, start, (inputs, first), like=(inputs[0], start[1]))[1]


def _backward(
    gates: tf.Tensor,
    states_before: tf.Tensor,
    squashed: tf.Tensor,
    kernel: tf.Tensor,
    first: tf.Tensor,
    upstream: Memory,
) -> tuple[tf.Tensor, Memory]:
    """The gradients of every step's sums, and of the first belief.

    A step masks the carry that it receives. Masking what it hands on is simpler, but trains a tenth slower.
    """
    goes_back = tf.cast(~first, gates.dtype)[..., None]
    transposed = tf.transpose(kernel)
    kept = tf.split(gates, 4, axis=-1)[1] * goes_back

    def later(steps: tf.Tensor) -> tf.Tensor:
        return tf.concat([steps[1:], steps[:1]], axis=0)  # The last step's carry is zero.

    def step(carried: Memory, now: Any) -> Any:
        step_gates, state_before, step_squashed, next_goes_back, next_kept, (d_output, d_state) = now
        write, keep, candidate, show = tf.split(step_gates, 4, axis=-1)
        d_output += carried[0] * next_goes_back
        d_state += carried[1] * next_kept + d_output * show * (1 - step_squashed * step_squashed)
        d_gates = [
            d_state * candidate * write * (1 - write),
            d_state * state_before * keep * (1 - keep),
            d_state * write * (1 - candidate * candidate),
            d_output * step_squashed * show * (1 - show),
        ]
        d_sums = tf.concat(d_gates, axis=-1)
        return (d_sums @ transposed, d_state), d_sums

    steps = (gates, states_before, squashed, later(goes_back), later(kept), upstream)
    zero = tf.zeros_like(squashed[0])
    (d_output, d_state), d_sums = recur(step, (zero, zero), steps, like=gates[0], reverse=True)
    return d_sums, (d_output * goes_back[0], d_state * kept[0])


def run_lstm(inputs: tf.Tensor, kernel: tf.Tensor, belief: Memory, first: tf.Tensor) -> Memory:
    """The output and the cell state after each step, from the gates' input terms `[T, B, 4 * size]`."""

    @tf.custom_gradient
    def run(inputs: tf.Tensor, kernel: tf.Tensor, *start: tf.Tensor) -> Any:
        fixed_inputs, fixed_kernel, fixed_start = nest_map(tf.stop_gradient, (inputs, kernel, start))
        gates, states = _forward(fixed_inputs, fixed_kernel, fixed_start, first)
        squashed = tf.tanh(states)
        outputs = gates[..., -squashed.shape[-1] :] * squashed

        def gradient(*upstream: tf.Tensor) -> Any:
            outputs_before, states_before = (
                where(first, 0.0, tf.concat([begin[None], steps[:-1]], axis=0))
                for begin, steps in zip(start, (outputs, states), strict=True)
            )
            d_sums, d_start = _backward(gates, states_before, squashed, kernel, first, upstream)
            d_kernel = tf.matmul(merge_time(outputs_before), merge_time(d_sums), transpose_a=True)
            return d_sums, d_kernel, *d_start

        return (outputs, states), gradient

    return tuple(run(inputs, kernel, *belief))
