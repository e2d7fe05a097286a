"""What every memory offers."""

import abc
from typing import ClassVar

import tensorflow as tf
from tf_keras import layers

from ...memory_needs import MemoryNeeds
from ..tensors import nest_map

Memory = tuple[tf.Tensor, ...]


class HiddenState(layers.Layer, abc.ABC):
    """Maps `(features[T, B], first[T, B], belief)` to `(hidden[T, B], belief)`.

    The belief is a tuple of float32 tensors `[B, size]`, one for each of `state_sizes`. It is reset wherever
    `first` is true, inside the unroll. Acting is the same unroll with `T = 1`, so what is trained is what
    acted.
    """

    state_sizes: tuple[int, ...] = ()
    needs: ClassVar[MemoryNeeds] = MemoryNeeds()
    takes_previous_action: ClassVar[bool] = False  # Encoded, `[T, B, width]`, as the argument after `belief`.

    def initial_belief(self, batch: int) -> Memory:
        return tuple(tf.zeros([batch, size]) for size in self.state_sizes)

    def call(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        hidden, beliefs = self.unroll(features, first, belief)
        return hidden, tuple(steps[-1] for steps in beliefs)

    @abc.abstractmethod
    def unroll(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        """Like a call, but with the belief after every step: `[T, B, size]`."""

    def stored(self, belief: Memory) -> Memory:
        """The part of a belief that replay keeps and recordings show. A burn-in rebuilds the rest."""
        return belief

    def restored(self, stored: Memory) -> Memory:
        """A belief to start a replayed window from."""
        return stored

    def extra_floats(self, length: int) -> int:
        """What training holds for each step of a sequence, beyond its layers' outputs."""
        return 0


class LargeBelief(HiddenState):
    """For a state too large to hold at every step. Write `call`; training never uses `unroll`."""

    @abc.abstractmethod
    def call(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        """The hidden vectors of all steps, and the belief after the last."""

    def unroll(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        steps = []
        for t in range(first.shape[0]):
            hidden, belief = self(features[t : t + 1], first[t : t + 1], belief)
            steps.append((hidden[0], belief))
        return nest_map(lambda *values: tf.stack(values), *steps)


class NoBelief(HiddenState):
    """The empty belief of a feed-forward agent."""

    def __init__(self) -> None:
        super().__init__(autocast=False)

    def unroll(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        return features, ()
