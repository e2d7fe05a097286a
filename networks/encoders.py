"""The catalog of networks that turn an image or a grid into a vector."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_keras import layers

from ..errors import UsageError
from ..specs import Part
from .layers import Chain, LayerStyle, mlp
from .sets import SetEncoder

# (filters, kernel, stride) of each convolution, then the size of the dense layer.
_STACKS = {
    "nature": (((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512),
    "small": (((16, 8, 4), (32, 4, 2), (32, 3, 1)), 256),
    "two-conv": (((64, 4, 2), (64, 3, 1)), 512),
}
CONVOLUTIONAL = (*_STACKS, "pooled")
_EMBEDDING_SIZE = 32
_TILES = 14  # Along each side of a picture, at most.


class _Patches(layers.Layer):
    """Every square patch as a row. With a Dense layer it is a convolution that XLA runs well on a CPU."""

    def __init__(self, side: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.side, self.stride = side, stride

    def call(self, grids: tf.Tensor) -> tf.Tensor:
        height, width = grids.shape[1] - self.side + 1, grids.shape[2] - self.side + 1
        shifted = [
            grids[:, row : row + height : self.stride, column : column + width : self.stride]
            for row in range(self.side)
            for column in range(self.side)
        ]
        return tf.concat(shifted, axis=-1)


class _Tiles(layers.Layer):
    """Patches that do not overlap, each as a row. Unlike `_Patches`, it copies no pixel twice."""

    def __init__(self, height: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.height, self.width = height, width

    def call(self, pictures: tf.Tensor) -> tf.Tensor:
        rows, columns = pictures.shape[1] // self.height, pictures.shape[2] // self.width
        line = self.width * pictures.shape[3]
        cut = tf.transpose(tf.reshape(pictures, [-1, self.height, columns, line]), [0, 2, 1, 3])
        return tf.reshape(cut, [-1, rows, columns, self.height * line])


class CategoryEmbedding(layers.Layer):
    """A learned vector for each value of each category, in place of a huge one-hot vector."""

    def __init__(self, sizes: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._starts = np.cumsum([0, *sizes[:-1]])
        self.table = tf.Variable(tf.random.normal([sum(sizes), _EMBEDDING_SIZE], stddev=0.3))

    def call(self, indices: tf.Tensor) -> tf.Tensor:
        frames = indices.shape[-1] // len(self._starts)
        return tf.gather(tf.convert_to_tensor(self.table), indices + np.tile(self._starts, frames))


def _padding(part: Part, windows: Sequence[tuple[int, int]], style: LayerStyle) -> list[layers.Layer]:
    """Zeros below and to the right, so that layers of these (kernel, stride) reach every row and column."""

    def missing(side: int) -> int:
        size = side
        for kernel, stride in windows:
            size = max(math.ceil((size - kernel) / stride), 0) + 1
        for kernel, stride in reversed(windows):
            size = (size - 1) * stride + kernel
        return size - side

    rows, columns = map(missing, part.shape[:2])
    if part.cropped or rows == columns == 0:
        return []
    return [layers.ZeroPadding2D(((0, rows), (0, columns)), dtype=style.dtype)]


def make_encoder(name: str, part: Part, style: LayerStyle) -> layers.Layer:
    """The encoder `name` for inputs shaped like `part`."""
    flatten = layers.Flatten(dtype=style.dtype)
    if part.embedded:
        return CategoryEmbedding(part.sizes, dtype=style.dtype)
    if part.kind == "set":
        return SetEncoder(part, style)
    if name == "mlp":
        return flatten
    side = min(part.shape[:2])

    def activated(kind: type[layers.Layer], *sizes: int, **options: Any) -> layers.Layer:
        return kind(*sizes, activation=style.activation, **style.layer_options() | options)

    if name == "grid":
        stride = 1 + (side - 1) // 16
        patch = 3 if part.cropped else max(3, stride)  # A smaller one would skip cells.
        links = [_Patches(patch, stride, dtype=style.dtype), activated(layers.Dense, 16), flatten]
        return Chain([*_padding(part, [(patch, stride)], style), *links, mlp([128], style)], style)
    if name == "patches":
        tile = [math.ceil(length / _TILES) for length in part.shape[:2]]
        missing = [-length % (2 * size) for length, size in zip(part.shape, tile, strict=False)]
        padding = layers.ZeroPadding2D([(0, size) for size in missing], dtype=style.dtype)
        links = [_Tiles(*tile, dtype=style.dtype), activated(layers.Dense, 16)]
        links += [_Tiles(2, 2, dtype=style.dtype), activated(layers.Dense, 32), flatten]
        return Chain([*[padding] * any(missing), *links, mlp([128], style)], style)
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
        if side < 1 and part.kind != "image":
            raise UsageError(f"The {part} is too small for --features {name}. Use grid, or --resize.")
    links = [activated(layers.Conv2D, *convolution) for convolution in convolutions]
    zeros = _padding(part, [convolution[1:] for convolution in convolutions], style)
    return Chain([*zeros, *links, flatten, mlp([dense_size], style)], style)
