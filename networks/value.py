"""The value network."""

from collections.abc import Sequence

import tensorflow as tf
from tf_keras import layers

from .layers import LayerStyle, mlp, output_layer


class ValueNet(layers.Layer):
    """From `[N, hidden]` to values `[N]`. Its `readout` holds weights in units of reward."""

    def __init__(self, hidden: Sequence[int] = (), *, style: LayerStyle | None = None) -> None:
        super().__init__(autocast=False)
        self.hidden = mlp(hidden, style or LayerStyle())
        self.readout = output_layer(1)

    def call(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.readout(self.hidden(hidden, training=training))[:, 0]
