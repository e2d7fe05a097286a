"""The heads of soft actor-critic."""

import math
from collections.abc import Sequence

import tensorflow as tf
from tf_keras import layers

from ..errors import UsageError
from ..specs import ActionSpec
from .distributions import SquashedGaussian
from .layers import Head, LayerStyle

_LOWEST_LOG_STD, _HIGHEST_LOG_STD = -5.0, 2.0


class SquashedPolicyNet(Head):
    """From `[N, hidden]` to a squashed Gaussian, whose spread depends on the state too.

    Args:
        actions: the `action` of an `EnvSpec`: continuous, with bounds.
        hidden: the sizes of its own dense layers.
        style: how those are made.
    """

    def __init__(
        self, actions: ActionSpec, hidden: Sequence[int] = (), *, style: LayerStyle | None = None
    ) -> None:
        if actions.kind != "box":
            raise UsageError(
                f"sac needs continuous actions only, but these are: {actions}. Use ppo, or dqn for choices."
            )
        if None in (*actions.low, *actions.high):
            raise UsageError(
                "sac needs finite bounds to explore between, but one here is infinite or beyond ±1e30, "
                "which means no limit. Give the Box the range in which good actions lie, or use ppo."
            )
        super().__init__(hidden, 2 * actions.width, style)
        self.noise_size = 2 * actions.width

    def call(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.readout(self.hidden(hidden, training=training))

    @staticmethod
    def distribution(outputs: tf.Tensor) -> SquashedGaussian:
        means, spreads = tf.split(outputs, 2, axis=-1)
        start = math.log(-_LOWEST_LOG_STD / _HIGHEST_LOG_STD)  # An output of 0 gives a deviation of 1.
        log_stds = _LOWEST_LOG_STD + (_HIGHEST_LOG_STD - _LOWEST_LOG_STD) * tf.sigmoid(spreads + start)
        return SquashedGaussian(means, log_stds)


class TwinQNet(Head):
    """From `[N, hidden]` and actions to two independent Q-values `[N, 2]` (Fujimoto et al., 2018).

    Args:
        hidden: the sizes of each twin's dense layers.
        emphasis: scale the actions up, since beside a wide hidden vector a few would hardly count.
        style: how those are made.
    """

    def __init__(
        self, hidden: Sequence[int] = (64, 64), *, emphasis: bool = True, style: LayerStyle | None = None
    ) -> None:
        if not hidden:
            raise UsageError(
                "sac's critics need a layer that mixes state and action. Give --head-hidden a size."
            )
        super().__init__(hidden, 1, style)
        self.twin, self._has_emphasis = Head(hidden, 1, style), emphasis

    def weights_in_units(self) -> dict[str, list[tf.Variable]]:
        return {"value": [*self.readout.weights, *self.twin.readout.weights]}

    def call(self, hidden: tf.Tensor, actions: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self._has_emphasis:
            actions *= max(1.0, math.sqrt(hidden.shape[-1] / actions.shape[-1]) / 3)
        inputs = tf.concat([hidden, tf.cast(actions, hidden.dtype)], axis=-1)
        return tf.concat(
            [net.readout(net.hidden(inputs, training=training)) for net in (self, self.twin)], axis=-1
        )


class Temperature(layers.Layer):
    """The one weight that prices entropy, as a logarithm."""

    def __init__(self, start: float) -> None:
        super().__init__()
        self.logarithm = tf.Variable(math.log(start))
