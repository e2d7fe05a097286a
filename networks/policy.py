"""The policy network."""

from collections.abc import Sequence

import tensorflow as tf

from ..specs import ActionSpec
from .distributions import Bernoulli, Categorical, Distribution, Gaussian, Mixed
from .layers import Head, LayerStyle
from .sets import ItemScores, split_items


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
        logits = actions.width if actions.kind == "multi_binary" else sum(actions.sizes)
        means = len(actions.low)
        super().__init__(hidden, logits + means, style)
        self._actions, self.noise_size = actions, logits + 2 * means
        if actions.chosen_from is not None:
            self.readout = ItemScores()
        if means:
            self.log_stds = tf.Variable(tf.fill([means], -0.5))

    def call(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        hidden, items = split_items(self._actions, hidden)
        return self.readout(self.hidden(hidden, training=training), *[items] * bool(items))

    def distribution(self, outputs: tf.Tensor, mask: tf.Tensor) -> Distribution:
        if self._actions.kind == "box":
            return Gaussian(outputs, self.log_stds + tf.zeros_like(outputs))
        if self._actions.kind == "mixed":
            sizes = self._actions.sizes
            logits, means = outputs[..., : sum(sizes)], outputs[..., sum(sizes) :]
            values = Gaussian(means, self.log_stds + tf.zeros_like(means))
            return Mixed(Categorical(logits, sizes, mask), values, sizes)
        if self._actions.kind == "multi_binary":
            return Bernoulli(outputs, mask)
        return Categorical(outputs, self._actions.sizes, mask)
