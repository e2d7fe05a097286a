"""Hidden-state networks: what an agent remembers from one step to the next."""

import abc

import tensorflow as tf
from tf_keras import layers

from ..tensors import nest_map

Memory = tuple[tf.Tensor, ...]


class HiddenState(layers.Layer, abc.ABC):
    """Maps `(features[T, B], first[T, B], belief)` to `(hidden[T, B], belief)`.

    The belief is a tuple of float32 tensors `[B, size]`. It is reset wherever `first` is true, inside the
    unroll. Acting is the same unroll with `T = 1`, so what is trained is what acted.
    """

    state_sizes: tuple[int, ...] = ()

    def initial_belief(self, batch: int) -> Memory:
        return tuple(tf.zeros([batch, size]) for size in self.state_sizes)

    def call(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        hidden, beliefs = self.unroll(features, first, belief)
        return hidden, nest_map(lambda steps: steps[-1], beliefs)

    @abc.abstractmethod
    def unroll(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        """Like a call, but with the belief after every step: `[T, B, size]`."""


class NoBelief(HiddenState):
    """The empty belief of a feed-forward agent."""

    def __init__(self) -> None:
        super().__init__(autocast=False)

    def unroll(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        return features, ()
