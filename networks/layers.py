"""Building blocks that the networks share."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras import layers

from .forms import is_for_gpu
from .random import RandomStream

_INITIALIZERS = {
    "glorot": "glorot_uniform",
    "he": "he_uniform",
    "lecun": "lecun_uniform",
    "orthogonal": "orthogonal",
}


@dataclass(frozen=True)
class LayerStyle:
    """How hidden layers are made.

    Args:
        activation: the name of a Keras activation.
        initializer: glorot, he, lecun or orthogonal.
        layer_norm: normalise each dense layer before its activation.
        dropout: the share of each dense layer's outputs that training drops.
        mixed: compute in float16, on float32 weights.
    """

    activation: str = "relu"
    initializer: str = "glorot"
    layer_norm: bool = False
    dropout: float = 0.0
    mixed: bool = False

    @property
    def dtype(self) -> str:
        return "mixed_float16" if self.mixed else "float32"

    def layer_options(self) -> dict[str, Any]:
        return {
            "kernel_initializer": _INITIALIZERS[self.initializer],
            # With zero biases, an input of zeros would give no gradient to any layer.
            "bias_initializer": tf_keras.initializers.RandomUniform(-0.1, 0.1),
            "dtype": self.dtype,
        }

    def normalization(self) -> layers.Layer:
        return LayerNormalization(epsilon=1e-5, dtype=self.dtype)


class LayerNormalization(layers.LayerNormalization):
    """Over the last axis (Ba et al., 2016). The gradient of Keras's formula takes several times as long."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        values = tf.cast(inputs, tf.float32)
        centred = values - tf.reduce_mean(values, axis=-1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
        standardized = centred * tf.math.rsqrt(variance + self.epsilon)
        return tf.cast(standardized * self.gamma + self.beta, inputs.dtype)


class Dropout(layers.Layer):
    """Dropout whose random state is a weight, so that a resumed run draws the same masks."""

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate

    def build(self, input_shape: tf.TensorShape) -> None:
        with tf.init_scope():
            self.stream = RandomStream(random.getrandbits(32))
        self.counter = self.stream.counter

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return inputs
        kept = self.stream.uniform(inputs.shape) >= self.rate
        return inputs * tf.cast(kept, inputs.dtype) / (1 - self.rate)


class Chain(layers.Layer):
    """Layers applied in turn. Unlike a Sequential model it may be empty, and is quick to build."""

    def __init__(self, links: Sequence[layers.Layer], style: LayerStyle) -> None:
        super().__init__(dtype=style.dtype)
        self.links = list(links)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        for link in self.links:
            inputs = link(inputs, training=training)
        return inputs


def mlp(sizes: Sequence[int], style: LayerStyle) -> Chain:
    links = []
    for size in sizes:
        links.append(layers.Dense(size, **style.layer_options()))
        if style.layer_norm:
            links.append(style.normalization())
        links.append(layers.Activation(style.activation, dtype=style.dtype))
        if style.dropout:
            links.append(Dropout(style.dropout, dtype=style.dtype))
    return Chain(links, style)


class _Readout(layers.Dense):
    """On a CPU, the gradient of a kernel with few columns takes ten times as long as that of its transpose.

    So minibatches use the transpose. Reversing it and the result keeps XLA from folding it away.
    """

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        is_minibatch = inputs.shape.rank == 2 and (inputs.shape[0] or 0) >= 128
        if is_for_gpu() or not (is_minibatch and 1 < self.units < 16):
            return super().call(inputs)
        rows = tf.reverse(tf.transpose(self.kernel), [0])
        return tf.reverse(tf.matmul(inputs, rows, transpose_b=True), [1]) + self.bias


def output_layer(size: int) -> layers.Layer:
    """Starts at zero, which is right in any unit of reward, and gives a uniform policy."""
    return _Readout(size, kernel_initializer="zeros", dtype="float32")


class Head(layers.Layer):
    """Hidden layers, then a linear `readout` in float32."""

    def __init__(self, hidden: Sequence[int], outputs: int, style: LayerStyle | None) -> None:
        super().__init__(autocast=False)
        self.hidden = mlp(hidden, style or LayerStyle())
        self.readout = output_layer(outputs)

    def weights_in_units(self) -> dict[str, list[tf.Variable]]:
        """Weights that grow with the rewards, by the unit that their steps take: "value" or "reward"."""
        return {}
