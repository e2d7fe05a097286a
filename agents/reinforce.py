"""REINFORCE (Williams, 1992)."""

from typing import Any

import tensorflow as tf

from ..networks import FeatureNet, HiddenState, PolicyNet, ValueNet
from ..networks.memory import Memory
from ..specs import EnvSpec
from .a3c import A3C
from .batches import Estimates, Inputs, Losses, Minibatch, Outputs


class REINFORCE(A3C):
    """The policy gradient on the returns of whole episodes.

    Args:
        spec, feature, policy, memory: as for `A3C`.
        value: only a baseline, and optional.
        options: the other keywords of `A3C` and `Agent`.
    """

    def __init__(
        self,
        spec: EnvSpec,
        feature: FeatureNet,
        policy: PolicyNet,
        value: ValueNet | None = None,
        memory: HiddenState | None = None,
        **options: Any,
    ) -> None:
        super().__init__(spec, feature, policy, value, memory, **options)

    def bootstrap(self, hidden: tf.Tensor, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        never_bootstraps = tf.zeros(actions.shape[:2])
        return super().bootstrap(hidden, inputs, memory, actions)._replace(next_values=never_bootstraps)

    def main_losses(self, outputs: Outputs, batch: Minibatch) -> Losses:
        losses = super().main_losses(outputs, batch)
        if batch.imitation is not None:  # Demonstrations come in windows, whose returns are cut short.
            losses.terms.pop("value", None)
        return losses
