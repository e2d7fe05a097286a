"""The value network."""

from collections.abc import Sequence

import tensorflow as tf

from .layers import Head, LayerStyle


class ValueNet(Head):
    """From `[N, hidden]` to values `[N]`, in the rewards' own units.

    Args:
        hidden: the sizes of its own dense layers.
        style: how those are made.
    """

    def __init__(self, hidden: Sequence[int] = (), *, style: LayerStyle | None = None) -> None:
        super().__init__(hidden, 1, style)

    def weights_in_units(self) -> dict[str, list[tf.Variable]]:
        return {"value": self.readout.weights}

    def call(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.readout(self.hidden(hidden, training=training))[:, 0]
