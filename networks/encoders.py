"""The catalog of networks that turn an image or a grid into a vector."""

from typing import Any

import tensorflow as tf
from tf_keras import layers

from ..errors import UsageError
from ..specs import Part
from .layers import Chain, LayerStyle, mlp

# (filters, kernel, stride) of each convolution, then the size of the dense layer.
_STACKS = {
    "nature": (((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512),
    "small": (((16, 8, 4), (32, 4, 2), (32, 3, 1)), 256),
    "two-conv": (((64, 4, 2), (64, 3, 1)), 512),
}
CONVOLUTIONAL = (*_STACKS, "pooled")


class _Patches(layers.Layer):
    """Every 3x3 patch as a row. With a Dense layer it is a convolution that XLA runs well on a CPU."""

    def __init__(self, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stride = stride

    def call(self, grids: tf.Tensor) -> tf.Tensor:
        height, width = grids.shape[1] - 2, grids.shape[2] - 2
        shifted = [
            grids[:, row : row + height : self.stride, column : column + width : self.stride]
            for row in range(3)
            for column in range(3)
        ]
        return tf.concat(shifted, axis=-1)


def make_encoder(name: str, part: Part, style: LayerStyle) -> layers.Layer:
    """The encoder `name` for inputs shaped like `part`."""
    flatten = layers.Flatten(dtype=style.dtype)
    if name == "mlp":
        return flatten
    side = min(part.shape[:2])

    def activated(kind: type[layers.Layer], *sizes: int, **options: Any) -> layers.Layer:
        return kind(*sizes, activation=style.activation, **style.layer_options() | options)

    if name == "grid":
        patches = _Patches(1 + (side - 1) // 16, dtype=style.dtype)
        return Chain([patches, activated(layers.Dense, 16), flatten, mlp([128], style)], style)
    if name == "pooled":
        same = {"padding": "same", "dtype": style.dtype}
        links = [
            layers.Rescaling(2.0, -1.0, dtype=style.dtype),  # From x / 255 to (x - 127.5) / 127.5.
            activated(layers.Conv2D, 64, 8, 2, **same),
            layers.MaxPool2D(3, **same),
            activated(layers.Conv2D, 64, 4, **same),
            layers.MaxPool2D(3, **same),
            activated(layers.Conv2D, 64, 3, **same),
            layers.GlobalMaxPool2D(dtype=style.dtype),
        ]
        return Chain([*links, mlp([512], style)], style)
    convolutions, dense_size = _STACKS[name]
    for _, kernel, stride in convolutions:
        side = (side - kernel) // stride + 1
        if side < 1:
            raise UsageError(f"The {part} is too small for --features {name}. Use grid, or --resize.")
    links = [activated(layers.Conv2D, *convolution) for convolution in convolutions]
    return Chain([*links, flatten, mlp([dense_size], style)], style)
