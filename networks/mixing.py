"""The mixing network of QMIX (Rashid et al., 2018)."""

import tensorflow as tf
from tf_keras import layers

from .layers import Head, LayerStyle

_UNITS, _HYPER_UNITS = 32, 64


class MixingNet(Head):
    """From Q-values `[N, agents]` to the team's `[N]`, by weights that a `context` sets.

    The weights are never negative, so each agent's best action is also the team's. It starts near the sum.
    """

    def __init__(self, agents: int, style: LayerStyle | None = None) -> None:
        super().__init__([_HYPER_UNITS], 1, style)
        self._agents = agents
        self.hyper = layers.Dense((agents + 2) * _UNITS, dtype="float32")

    def weights_in_units(self) -> dict[str, list[tf.Variable]]:
        return {"value": self.readout.weights}

    def call(self, q: tf.Tensor, context: tf.Tensor, unit: tf.Tensor) -> tf.Tensor:
        hidden = self.hidden(context)
        first, bias, second = tf.split(self.hyper(hidden), [self._agents * _UNITS, _UNITS, _UNITS], axis=-1)
        first = tf.reshape(tf.abs(1 + first), [-1, self._agents, _UNITS])
        inner = tf.reduce_sum(first * q[..., None], axis=1) / unit
        # Less its value at zero, so that the result hardly moves when the unit of values does.
        bent = tf.nn.elu(inner + bias) - tf.nn.elu(bias)
        return unit * tf.reduce_mean(tf.abs(1 + second) * bent, axis=-1) + self.readout(hidden)[:, 0]
