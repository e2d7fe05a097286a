"""The policy network."""

from collections.abc import Sequence

import tensorflow as tf

from ..specs import ActionSpec
from .distributions import Bernoulli, Categorical, Distribution, Gaussian
from .layers import Head, LayerStyle


class PolicyNet(Head):
    """From `[N, hidden]` to the parameters of the distribution that fits the action space.

    Args:
        actions: the `action` of an `EnvSpec`.
        hidden: the sizes of its own dense layers.
        style: how those are made.
    """

    def __init__(
        self, actions: ActionSpec, hidden: Sequence[int] = (), *, style: LayerStyle | None = None
    ) -> None:
        outputs = actions.width if actions.kind in ("box", "multi_binary") else sum(actions.sizes)
        super().__init__(hidden, outputs, style)
        self._actions = actions
        self.noise_size = 2 * outputs if actions.kind == "box" else outputs
        if actions.kind == "box":
            self.log_stds = tf.Variable(tf.fill([outputs], -0.5))

    def call(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.readout(self.hidden(hidden, training=training))

    def distribution(self, outputs: tf.Tensor, mask: tf.Tensor) -> Distribution:
        if self._actions.kind == "box":
            return Gaussian(outputs, self.log_stds + tf.zeros_like(outputs))
        if self._actions.kind == "multi_binary":
            return Bernoulli(outputs, mask)
        return Categorical(outputs, self._actions.sizes, mask)
