"""The LSTM and the GRU."""

import abc
import functools
from typing import Any

import tensorflow as tf
from tf_keras import layers

from ...memory_needs import GATED_NEEDS
from ..layers import LayerStyle
from ..recurrences import recur
from ..tensors import merge_time, nest_map, split_time, where
from .interface import HiddenState, Memory
from .lstm_loop import run_lstm


class _GatedBelief(HiddenState):
    """A recurrence whose gates are an input term plus a recurrent term, followed by an elementwise cell.

    With `skip`, its output is the state joined with the features and normalised, so that what is in view
    need not pass through the memory.
    """

    gates: int
    states: int
    needs = GATED_NEEDS

    def __init__(
        self, size: int = 64, *, skip: bool = True, chrono: bool = True, style: LayerStyle | None = None
    ) -> None:
        style = style or LayerStyle()
        super().__init__(dtype=style.dtype, autocast=False)
        self.size, self.state_sizes = size, (size,) * self.states
        biases = self._biases if chrono else "zeros"
        self.projection = layers.Dense(self.gates * size, bias_initializer=biases, dtype=style.dtype)
        self.normalization = style.normalization() if skip else None

    @abc.abstractmethod
    def cell(self, inputs: tf.Tensor, recurrent: tf.Tensor, belief: Memory) -> Memory:
        """The next belief, whose first tensor is the output."""

    @abc.abstractmethod
    def _biases(self, shape: Any, dtype: Any = None) -> tf.Tensor: ...

    def _keep_biases(self) -> tf.Tensor:
        """Biases for the gate that keeps the state, spread so that units start out remembering for
        2 to 100 steps (Tallec and Ollivier, 2018). Gradients then reach distant cues from the start."""
        return tf.linspace(0.0, tf.math.log(100.0), self.size)

    def build(self, input_shape: tf.TensorShape) -> None:
        shape = [self.size, self.gates * self.size]
        self.kernel = self.add_weight("kernel", shape, initializer="orthogonal")

    def unroll(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        beliefs = self.states_after_each_step(features, first, belief)
        hidden = beliefs[0]
        if self.normalization is not None:
            joined = tf.concat([hidden, tf.cast(features, self.compute_dtype)], axis=-1)
            hidden = split_time(self.normalization(merge_time(joined)), features.shape[0])
        return hidden, tuple(tf.cast(state, tf.float32) for state in beliefs)

    def states_after_each_step(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> Memory:
        dtype = self.compute_dtype
        # One large product outside the loop is much faster than one a step.
        inputs = split_time(self.projection(merge_time(features)), features.shape[0])
        belief = tuple(tf.cast(state, dtype) for state in belief)
        return self._recur(inputs, tf.cast(tf.convert_to_tensor(self.kernel), dtype), belief, first)

    def _recur(self, inputs: tf.Tensor, kernel: tf.Tensor, belief: Memory, first: tf.Tensor) -> Memory:
        """The loop, with backpropagation through time written out.

        TensorFlow's own gradient of a loop is slow to trace, and adds up the kernel's gradient step by
        step where one product does.
        """

        def reset(flags: tf.Tensor, states: Memory) -> Memory:
            return tuple(where(flags, 0.0, state) for state in states)

        def advance(states: Memory, step: Any, kernel: tf.Tensor) -> Any:
            step_inputs, step_first = step
            states = reset(step_first, states)
            recurrent = states[0] @ kernel
            states = self.cell(step_inputs, recurrent, states)
            return states, (states, recurrent)

        if first.shape[0] == 1:  # No loop, so an exported model holds no custom gradient.
            return tuple(state[None] for state in advance(belief, (inputs[0], first[0]), kernel)[0])

        @tf.custom_gradient
        def run(inputs: tf.Tensor, kernel: tf.Tensor, *start: tf.Tensor) -> Any:
            carry, steps = nest_map(tf.stop_gradient, (start, (inputs, first)))
            forward = functools.partial(advance, kernel=tf.stop_gradient(kernel))
            _, (after, recurrents) = recur(forward, carry, steps, like=(start, inputs[0]))
            transposed = tf.transpose(kernel)  # Once, and not in each step's product.

            def backward(carried: Memory, step: Any) -> Any:
                *arguments, step_first, upstream = step
                with tf.GradientTape() as tape:
                    tape.watch(arguments)
                    states = self.cell(*arguments)
                d_inputs, d_recurrent, d_before = tape.gradient(
                    states, arguments, nest_map(tf.add, carried, upstream), unconnected_gradients="zero"
                )
                d_before = (d_before[0] + d_recurrent @ transposed, *d_before[1:])
                return reset(step_first, d_before), (d_inputs, d_recurrent)

            def gradient(*upstream: tf.Tensor) -> Any:
                before = reset(first, nest_map(lambda a, b: tf.concat([a[None], b[:-1]], 0), start, after))
                d_start, (d_inputs, d_recurrents) = recur(
                    backward,
                    nest_map(tf.zeros_like, start),
                    (inputs, recurrents, before, first, upstream),
                    like=(inputs[0], inputs[0]),
                    reverse=True,
                )
                d_kernel = tf.matmul(merge_time(before[0]), merge_time(d_recurrents), transpose_a=True)
                return d_inputs, d_kernel, *d_start

            return after, gradient

        return tuple(run(inputs, kernel, *belief))


class LSTMBelief(_GatedBelief):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997), with a forget gate.

    Belief: output and cell state. Gates: input, forget, candidate, output.

    Args:
        size: the number of units.
        skip: join the features to the output, and normalise both.
        chrono: start with gates that remember for 2 to 100 steps, and not with biases of zero.
        style: its precision; the rest of a style is for dense layers.
    """

    gates, states = 4, 2

    def _biases(self, shape: Any, dtype: Any = None) -> tf.Tensor:
        keep = self._keep_biases()
        # Units that keep for long write less, so that they do not saturate, but enough to catch a cue.
        return tf.concat([-keep / 2, keep, tf.zeros(2 * self.size)], axis=0)

    def cell(self, inputs: tf.Tensor, recurrent: tf.Tensor, belief: Memory) -> Memory:
        write, keep, candidate, show = tf.split(inputs + recurrent, 4, axis=-1)
        state = tf.sigmoid(keep) * belief[1] + tf.sigmoid(write) * tf.tanh(candidate)
        return tf.sigmoid(show) * tf.tanh(state), state

    def _recur(self, inputs: tf.Tensor, kernel: tf.Tensor, belief: Memory, first: tf.Tensor) -> Memory:
        has_own_cell = type(self).cell is not LSTMBelief.cell
        loop = super()._recur if has_own_cell or first.shape[0] == 1 else run_lstm
        return loop(inputs, kernel, belief, first)


class GRUBelief(_GatedBelief):
    """The gated recurrent unit (Cho et al., 2014).

    Belief: the output. Gates: update, reset, candidate; the reset acts after the product.

    Args:
        size: the number of units.
        skip: join the features to the output, and normalise both.
        chrono: start with gates that remember for 2 to 100 steps, and not with biases of zero.
        style: its precision; the rest of a style is for dense layers.
    """

    gates, states = 3, 1

    def _biases(self, shape: Any, dtype: Any = None) -> tf.Tensor:
        return tf.concat([self._keep_biases(), tf.zeros(2 * self.size)], axis=0)

    def cell(self, inputs: tf.Tensor, recurrent: tf.Tensor, belief: Memory) -> Memory:
        keep_in, read_in, candidate_in = tf.split(inputs, 3, axis=-1)
        keep_back, read_back, candidate_back = tf.split(recurrent, 3, axis=-1)
        keep = tf.sigmoid(keep_in + keep_back)
        candidate = tf.tanh(candidate_in + tf.sigmoid(read_in + read_back) * candidate_back)
        return (keep * belief[0] + (1 - keep) * candidate,)
