"""A memory that is written as one step."""

import abc
from typing import Any

import tensorflow as tf

from ..tensors import nest_map, where
from .interface import HiddenState, Memory


class CellBelief(HiddenState):
    """Set `state_sizes` and write `step`. The resets and the loop over time are supplied."""

    @abc.abstractmethod
    def step(self, features: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        """From one step's features `[B, width]` and the belief, to an output and the next belief."""

    def unroll(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        def advance(before: Any, inputs: Any) -> tuple[tf.Tensor, Memory]:
            (_, states), (step_features, step_first) = before, inputs
            pairs = zip(self.initial_belief(1), states, strict=True)
            output, states = self.step(step_features, tuple(where(step_first, *pair) for pair in pairs))
            return output, tuple(tf.cast(state, tf.float32) for state in states)

        # A step outside the loop builds the cell's layers, and shows the shape of its output.
        start = tuple(tf.cast(state, tf.float32) for state in belief)
        opening = advance((None, start), (features[0], first[0]))
        if first.shape[0] == 1:
            return nest_map(lambda values: values[None], opening)
        return tf.scan(advance, (features, first), (tf.zeros_like(opening[0]), start))
