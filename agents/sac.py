"""Soft actor-critic (Haarnoja et al., 2018), with or without a memory."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..networks import FeatureNet, HiddenState, NoBelief, SquashedPolicyNet, TwinQNet
from ..networks.continuous import Temperature
from ..networks.memory import Memory
from ..networks.tensors import merge_time, nest_map, split_time
from ..settings import Config
from ..specs import EnvSpec
from .base import Agent
from .batches import Decision, Estimates, Inputs, Losses, Minibatch
from .configuring import make_feature, make_memory, make_style
from .losses import huber_loss, soft_value, temperature_loss

_ACTOR, _CRITIC = ("feature", "memory", "policy"), ("critic_feature", "critic_memory", "qvalue")


class SAC(Agent):
    """Actor and critics have a body each, so that neither's gradients upset the other (Ni et al., 2022).

    Args:
        spec, feature, memory, td_lambda, n_step: as for `Agent`; `feature` and `memory` are the actor's.
        policy, qvalue: the heads.
        critic_feature, critic_memory: the critics' body, made like the actor's.
        target_entropy: for each dimension of the action, with its bounds at ±1.
        temperature: the price of entropy at the start, in units of the rewards' root mean square.
        target_period, target_tau: as for `DQN`.
        options: the other keywords of `Agent`.
    """

    scores_name = "action_means"

    def __init__(
        self,
        spec: EnvSpec,
        feature: FeatureNet,
        policy: SquashedPolicyNet,
        qvalue: TwinQNet,
        critic_feature: FeatureNet,
        memory: HiddenState | None = None,
        critic_memory: HiddenState | None = None,
        *,
        target_entropy: float = -1.0,
        temperature: float = 0.1,
        target_period: int = 0,
        target_tau: float = 0.01,
        n_step: int | None = 1,
        **options: Any,
    ) -> None:
        super().__init__(
            spec, feature, memory, {"policy": policy, "qvalue": qvalue}, n_step=n_step, **options
        )
        self.policy, self.qvalue, self.noise_size = policy, qvalue, policy.noise_size
        self.critic_body = self.add_body("critic", critic_feature, critic_memory or NoBelief())
        self._temperature = self.add_head("temperature", Temperature(temperature))
        self._target_entropy = target_entropy * spec.action.width
        self.target = target = self.add_target(_CRITIC, target_period, target_tau)
        self._target_body = dataclasses.replace(
            self.body, feature=target["critic_feature"], memory=target["critic_memory"]
        )

    @classmethod
    def arguments(cls, config: Config, spec: EnvSpec) -> dict[str, Any]:
        return super().arguments(config, spec) | {
            "policy": SquashedPolicyNet(spec.action, config.head_hidden, style=make_style(config)),
            "qvalue": TwinQNet(config.head_hidden, style=make_style(config)),
            "critic_feature": make_feature(config, spec),
            "critic_memory": make_memory(config),
            "target_entropy": config.target_entropy,
            "temperature": config.temperature,
            "target_period": config.target_period,
            "target_tau": config.target_tau,
        }

    def temperature(self) -> tf.Tensor:
        """In the rewards' own units, so that those do not matter."""
        return tf.exp(self._temperature.logarithm) * self.scale.reward_size()

    def _draw(self, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        noise = self.random.uniform([outputs.shape[0], self.noise_size])
        return self.policy.distribution(outputs).sample_with_log_prob(noise)

    def decide(self, hidden: tf.Tensor, mask: tf.Tensor, noise: tf.Tensor) -> Decision:
        actor_hidden, critic_hidden = tf.split(hidden, 2, axis=-1)
        policy = self.policy.distribution(self.policy(actor_hidden))
        value = tf.reduce_min(self.qvalue(critic_hidden, policy.summary()), axis=-1)
        return Decision(policy.sample_with_log_prob(noise)[0], policy.summary(), value)

    def estimate(self, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        length, (actor_memory, critic_memory) = actions.shape[0], self.split_memory(memory)
        actor_hidden, actor_memories = self.body(inputs, actor_memory, skip=1)
        next_actions, log_probs = self._draw(self.policy(actor_hidden))
        next_q = self.target["qvalue"](self._target_body(inputs, critic_memory, skip=1)[0], next_actions)
        next_values = split_time(soft_value(next_q, log_probs, self.temperature()), length)
        # A return that looks past a step must earn that step's entropy bonus too.
        later_bonuses = split_time(-self.temperature() * log_probs, length)[:-1]
        bonuses = tf.concat([tf.zeros_like(next_values[:1]), later_bonuses], axis=0)
        memories = (*actor_memories, *self.critic_body(inputs, critic_memory)[1]) if memory else ()
        unused = tf.zeros_like(next_values)
        return Estimates(next_values, memories, unused, unused, {"bonuses": bonuses})

    def targets(
        self, rewards: tf.Tensor, returns: Callable[[tf.Tensor], tf.Tensor], estimates: Estimates
    ) -> tf.Tensor:
        bonuses = estimates.extras["bonuses"]
        return returns(rewards + bonuses) - bonuses

    def losses(self, batch: Minibatch, memory: Memory, training: bool = True) -> Losses:
        (actor_memory, critic_memory), unit = self.split_memory(memory), self.scale.unit()
        actor_hidden, _ = self.body(batch.inputs, actor_memory, training=training)
        critic_hidden, _ = self.critic_body(batch.inputs, critic_memory, training=training)
        taken, outputs = merge_time(batch.actions), self.policy(actor_hidden, training=training)
        q = self.qvalue(critic_hidden, taken, training=training)
        errors = merge_time(batch.targets)[:, None] - q
        actions, log_probs = self._draw(outputs)
        terms = {
            "q": tf.reduce_sum(huber_loss(errors / unit), axis=-1),
            "policy": -soft_value(self.qvalue(critic_hidden, actions), log_probs, self.temperature()) / unit,
            "temperature": temperature_loss(self._temperature.logarithm, log_probs, self._target_entropy),
        }
        if batch.imitation is not None:  # As in TD3+BC (Fujimoto and Gu, 2021).
            misses = tf.square(self.policy.distribution(outputs).summary() - taken)
            terms["imitation"] = merge_time(batch.imitation) * tf.reduce_mean(misses, axis=-1)
        diagnostics = {
            "q_mean": q[:, 0],
            "entropy": -log_probs,
            "temperature": self.temperature() + tf.zeros_like(log_probs),
        }
        flat = (terms, errors[:, 0], diagnostics)
        terms, td_errors, diagnostics = nest_map(lambda x: split_time(x, batch.actions.shape[0]), flat)
        trains = {"q": _CRITIC, "policy": _ACTOR, "imitation": _ACTOR, "temperature": ("temperature",)}
        return Losses(terms, td_errors, diagnostics, trains, actor_hidden)
