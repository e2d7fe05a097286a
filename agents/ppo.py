"""Proximal policy optimization (Schulman et al., 2017)."""

from typing import Any

import tensorflow as tf

from ..networks import FeatureNet, HiddenState, PolicyNet, ValueNet
from ..networks.distributions import Distribution
from ..settings import Config
from ..specs import EnvSpec
from .a3c import A3C
from .batches import Minibatch
from .losses import clipped_surrogate_loss, kl_estimate, mean_and_deviation
from .scaling.moments import Moments

# In value units. Once a task is solved only noise is left, and at full size it would wreck the policy.
_LEAST_SPREAD = 0.03


class PPO(A3C):
    """The actor-critic with the clipped objective, which makes several epochs on one session safe.

    Args:
        spec, feature, policy, value, memory, td_lambda: as for `A3C` and `Agent`.
        clip_range: how far a probability ratio may move from 1 and still gain.
        kl_penalty: the price of moving at all. With the clip alone, each session moves the policy equally far
            in the direction of its advantages' sign, so a rare disaster counts no more than a small gain.
        standardise_advantages: by their deviation in recent minibatches.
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
        kl_penalty: float = 0.0,
        standardise_advantages: bool = True,
        td_lambda: float = 0.9,
        **options: Any,
    ) -> None:
        super().__init__(spec, feature, policy, value, memory, td_lambda=td_lambda, **options)
        self._clip_range, self._standardises = clip_range, standardise_advantages
        self._kl_penalty, self._advantages = kl_penalty, Moments(decay=0.999)

    def statistics(self) -> dict[str, tf.Variable]:
        return super().statistics() | {"advantages": self._advantages.sums}

    @classmethod
    def arguments(cls, config: Config, spec: EnvSpec) -> dict[str, Any]:
        own = ("clip_range", "kl_penalty", "standardise_advantages")
        return super().arguments(config, spec) | {name: getattr(config, name) for name in own}

    def policy_loss(self, policy: Distribution, values: tf.Tensor, batch: Minibatch) -> tf.Tensor:
        advantages = (batch.targets - batch.values) / self.scale.unit()
        if self._standardises:
            # By a minibatch's own deviation, a rare disaster would shrink itself, and never count in full.
            advantages -= mean_and_deviation(advantages, batch.weights)[0]
            self._advantages.add(advantages[..., None], batch.weights > 0)
            advantages /= tf.maximum(self._advantages.rms(), _LEAST_SPREAD)
        log_probs = policy.log_prob(batch.actions)
        loss = clipped_surrogate_loss(log_probs, batch.log_probs, advantages, self._clip_range)
        return loss + self._kl_penalty * kl_estimate(log_probs, batch.log_probs)
