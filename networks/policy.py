"""The policy network."""

from collections.abc import Sequence

import tensorflow as tf
from tf_keras import layers

from ..specs import ActionSpec
from .distributions import Bernoulli, Categorical, Distribution, Gaussian
from .layers import LayerStyle, mlp, output_layer


class PolicyNet(layers.Layer):
    """From `[N, hidden]` to the parameters of the distribution that fits the action space."""

    def __init__(
        self, actions: ActionSpec, hidden: Sequence[int] = (), *, style: LayerStyle | None = None
    ) -> None:
        super().__init__(autocast=False)
        self._actions = actions
        outputs = actions.width if actions.kind in ("box", "multi_binary") else sum(actions.sizes)
        self.noise_size = 2 * outputs if actions.kind == "box" else outputs
        self.hidden = mlp(hidden, style or LayerStyle())
        self.readout = output_layer(outputs)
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
