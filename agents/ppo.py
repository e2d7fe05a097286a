"""Proximal policy optimization (Schulman et al., 2017)."""

from typing import Any

import tensorflow as tf

from ..networks import FeatureNet, HiddenState, PolicyNet, ValueNet
from ..networks.distributions import Distribution
from ..settings import Config
from ..specs import EnvSpec
from .a3c import A3C
from .batches import Minibatch
from .losses import clipped_surrogate_loss, standardised

# In value units. Once a task is solved only noise is left, and at full size it would wreck the policy.
_LEAST_SPREAD = 0.03


class PPO(A3C):
    """The actor-critic with the clipped objective, which makes several epochs on one session safe.

    Args:
        spec, feature, policy, value, memory, td_lambda: as for `A3C` and `Agent`.
        clip_range: how far a probability ratio may move from 1 and still gain.
        standardise_advantages: in each minibatch.
        options: their other keywords.
    """

    def __init__(
        self,
        spec: EnvSpec,
        feature: FeatureNet,
        policy: PolicyNet,
        value: ValueNet,
        memory: HiddenState | None = None,
        *,
        clip_range: float = 0.2,
        standardise_advantages: bool = True,
        td_lambda: float = 0.9,
        **options: Any,
    ) -> None:
        super().__init__(spec, feature, policy, value, memory, td_lambda=td_lambda, **options)
        self._clip_range, self._standardises = clip_range, standardise_advantages

    @classmethod
    def arguments(cls, config: Config, spec: EnvSpec) -> dict[str, Any]:
        own = {"clip_range": config.clip_range, "standardise_advantages": config.standardise_advantages}
        return super().arguments(config, spec) | own

    def policy_loss(self, policy: Distribution, values: tf.Tensor, batch: Minibatch) -> tf.Tensor:
        advantages = (batch.targets - batch.values) / self.scale.unit()
        if self._standardises:
            advantages = standardised(advantages, batch.weights, _LEAST_SPREAD)
        log_probs = policy.log_prob(batch.actions)
        return clipped_surrogate_loss(log_probs, batch.log_probs, advantages, self._clip_range)
