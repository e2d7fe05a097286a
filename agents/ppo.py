"""Proximal policy optimization."""

from typing import Any

import tensorflow as tf

from ..networks import FeatureNet, HiddenState, PolicyNet, ValueNet
from ..networks.distributions import Distribution
from ..specs import EnvSpec
from .a3c import A3C
from .batches import Minibatch

# In value units. Once a task is solved only noise is left, and at full size it would wreck the policy.
_LEAST_SPREAD = 0.03


class PPO(A3C):
    """The actor-critic with the clipped objective, which makes several epochs on one session safe."""

    def __init__(
        self,
        spec: EnvSpec,
        feature: FeatureNet,
        policy: PolicyNet,
        value: ValueNet,
        memory: HiddenState | None = None,
        *,
        clip_range: float = 0.2,
        td_lambda: float = 0.9,
        **options: Any,
    ) -> None:
        self._clip_range = clip_range
        super().__init__(spec, feature, policy, value, memory, td_lambda=td_lambda, **options)

    def policy_loss(self, policy: Distribution, values: tf.Tensor, batch: Minibatch) -> tf.Tensor:
        advantages = _standardised((batch.targets - batch.values) / self.scale.unit(), batch.weights)
        ratio = tf.exp(tf.minimum(policy.log_prob(batch.actions) - batch.log_probs, 20.0))
        clipped = tf.clip_by_value(ratio, 1 - self._clip_range, 1 + self._clip_range)
        return -tf.minimum(ratio * advantages, clipped * advantages)


def _standardised(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    shares = tf.math.divide_no_nan(weights, tf.reduce_sum(weights))
    centred = values - tf.reduce_sum(shares * values)
    return centred / tf.maximum(tf.sqrt(tf.reduce_sum(shares * tf.square(centred))), _LEAST_SPREAD)
