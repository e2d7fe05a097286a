"""The network that predicts a simulator's hidden state."""

from collections.abc import Sequence

import tensorflow as tf

from .layers import Head, LayerStyle


class StateNet(Head):
    """From `[N, hidden]` to `[N, size]` standardised numbers."""

    def __init__(self, size: int, hidden: Sequence[int], style: LayerStyle) -> None:
        super().__init__(hidden, size, style)

    def call(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.readout(self.hidden(hidden, training=training))
