"""Advantage actor-critic. The asynchronous part is `training/trainers/threads.py`."""

from typing import Any

import tensorflow as tf

from ..networks import FeatureNet, HiddenState, PolicyNet, ValueNet
from ..networks.distributions import Distribution
from ..networks.memory import Memory
from ..networks.tensors import nest_map, split_time
from ..specs import EnvSpec
from .base import Agent
from .batches import Decision, Estimates, Inputs, Losses, Minibatch


class A3C(Agent):
    """A policy and a value network on one body. Other keywords are `Agent`'s."""

    def __init__(
        self,
        spec: EnvSpec,
        feature: FeatureNet,
        policy: PolicyNet,
        value: ValueNet | None,
        memory: HiddenState | None = None,
        *,
        entropy: float = 0.01,
        value_weight: float = 0.5,
        **options: Any,
    ) -> None:
        self.policy, self.value, self.noise_size = policy, value, policy.noise_size
        self._entropy, self._value_weight = entropy, value_weight
        heads = {"policy": policy} if value is None else {"policy": policy, "value": value}
        super().__init__(spec, feature, memory, heads, **options)
        # Where states look alike and nothing is remembered, the best policy may have to toss a coin.
        self.deterministic_by_default = bool(self.body.memory.state_sizes) or spec.action.kind == "box"

    def _heads(self, hidden: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        outputs = self.policy(hidden, training=training)
        if self.value is None:
            return outputs, tf.zeros_like(outputs[:, 0])
        return outputs, self.value(hidden, training=training)

    def _unroll(
        self, inputs: Inputs, memory: Memory, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor, Memory]:
        hidden, memories = self.body(inputs, memory, training=training)
        outputs, values = nest_map(
            lambda x: split_time(x, inputs.first.shape[0]), self._heads(hidden, training)
        )
        return outputs, values, memories

    def decide(self, hidden: tf.Tensor, mask: tf.Tensor, noise: tf.Tensor) -> Decision:
        outputs, values = self._heads(hidden)
        policy = self.policy.distribution(outputs, mask)
        return Decision(policy.sample(noise), policy.summary(), values)

    def estimate(self, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        outputs, values, memories = self._unroll(inputs, memory)
        log_probs = self.policy.distribution(outputs[:-1], inputs.mask[:-1]).log_prob(actions)
        return Estimates(values[1:], memories, values[:-1], log_probs)

    def policy_loss(self, policy: Distribution, values: tf.Tensor, batch: Minibatch) -> tf.Tensor:
        advantages = (batch.targets - tf.stop_gradient(values)) / self.scale.unit()
        return -policy.log_prob(batch.actions) * advantages

    def losses(self, batch: Minibatch, memory: Memory, training: bool = True) -> Losses:
        outputs, values, _ = self._unroll(batch.inputs, memory, training)
        policy = self.policy.distribution(outputs, batch.inputs.mask)
        td_errors, entropy = batch.targets - values, policy.entropy()
        terms = {"policy": self.policy_loss(policy, values, batch), "entropy": -self._entropy * entropy}
        if self.value is not None:
            terms["value"] = self._value_weight * 0.5 * tf.square(td_errors / self.scale.unit())
        return Losses(terms, td_errors, {"entropy": entropy})
