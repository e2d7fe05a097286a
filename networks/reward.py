"""The reward network of policy agents."""

from collections.abc import Sequence

import tensorflow as tf

from ..specs import ActionSpec
from .actions import action_features
from .layers import Head, LayerStyle
from .sets import ItemScores, split_items


class RewardNet(Head):
    """From `[N, hidden]` and encoded actions to the immediate reward `[N]`, in the rewards' own units.

    It is an auxiliary task (Jaderberg et al., 2017), which gives the memory a signal without the noise of
    a policy gradient. The prediction is a constant plus one term for each choice or continuous value.

    Args:
        actions: the `action` of an `EnvSpec`.
        hidden: the sizes of its own dense layers.
        style: how those are made.
    """

    def __init__(
        self, actions: ActionSpec, hidden: Sequence[int] = (), *, style: LayerStyle | None = None
    ) -> None:
        chooses_item = actions.chosen_from is not None
        super().__init__(hidden, 1 if chooses_item else 1 + sum(actions.sizes) + len(actions.low), style)
        self._actions, self.item_rewards = actions, ItemScores() if chooses_item else None

    def weights_in_units(self) -> dict[str, list[tf.Variable]]:
        return {
            "reward": self.readout.weights + (self.item_rewards.readout.weights if self.item_rewards else [])
        }

    def call(self, hidden: tf.Tensor, actions: tf.Tensor, training: bool = False) -> tf.Tensor:
        hidden, items = split_items(self._actions, hidden)
        outputs = self.readout(hidden := self.hidden(hidden, training=training))
        terms = self.item_rewards(hidden, items) if self.item_rewards else outputs[:, 1:]
        return outputs[:, 0] + tf.reduce_sum(terms * action_features(self._actions, actions), axis=-1)
