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
from .batches import Decision, Estimates, Inputs, Losses, Minibatch, Outputs
from .configuring import make_feature, make_memory
from .losses import soft_value, squared_loss, temperature_loss, twin_value
from .parts.imitation import BehaviourCloning
from .style import make_style

_ACTOR, _CRITIC = ("feature", "memory", "policy"), ("critic_feature", "critic_memory", "qvalue")


class SAC(Agent):
    """Actor and critics have a body each, so that neither's gradients upset the other (Ni et al., 2022).

    Args:
        spec, feature, memory, td_lambda, n_step: as for `Agent`; `feature` and `memory` are the actor's.
        policy, qvalue: the heads.
        critic_feature, critic_memory: the critics' body, made like the actor's.
        target_entropy: for each dimension of the action, with its bounds at ±1.
        temperature: the price of entropy at the start, in units of the rewards' root mean square.
        pessimism: 1 trusts the lower of the twin critics, and 0 their mean.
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
        pessimism: float = 1.0,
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
        self._target_entropy, self._pessimism = target_entropy * spec.action.width, pessimism
        self.target = target = self.add_target(_CRITIC, target_period, target_tau)
        self._target_body = dataclasses.replace(
            self.body, feature=target["critic_feature"], memory=target["critic_memory"]
        )
        self.has_values, self.deterministic_by_default = not spec.state, not spec.is_game
        self.add_part(BehaviourCloning(trains=_ACTOR))

    @classmethod
    def arguments(cls, config: Config, spec: EnvSpec) -> dict[str, Any]:
        return super().arguments(config, spec) | {
            "policy": SquashedPolicyNet(spec.action, config.head_hidden, style=make_style(config)),
            "qvalue": TwinQNet(config.head_hidden, emphasis=config.action_emphasis, style=make_style(config)),
            "critic_feature": make_feature(config, spec),
            "critic_memory": make_memory(config),
            "target_entropy": config.target_entropy,
            "temperature": config.temperature,
            "pessimism": config.pessimism,
            "target_period": config.target_period,
            "target_tau": config.target_tau,
        }

    def temperature(self) -> tf.Tensor:
        """In the rewards' own units, so that those do not matter."""
        return tf.exp(self._temperature.logarithm) * self.scale.reward_size()

    def _soft_value(self, q: tf.Tensor, log_probs: tf.Tensor) -> tf.Tensor:
        return soft_value(q, log_probs, self.temperature(), self._pessimism)

    def _split_hidden(self, hidden: tf.Tensor) -> list[tf.Tensor]:
        """The actor's and the critics'."""
        return tf.split(hidden, 2, axis=-1)

    def _allowed(self, actor_hidden: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return self.support.actions(actor_hidden, actions) if self.support else actions

    def _draw(self, actor_hidden: tf.Tensor, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        noise = self.random.uniform([outputs.shape[0], self.noise_size])
        actions, log_probs = self.policy.distribution(outputs).sample_with_log_prob(noise)
        return self._allowed(actor_hidden, actions), log_probs

    def decide(self, hidden: tf.Tensor, mask: tf.Tensor, noise: tf.Tensor) -> Decision:
        actor_hidden, critic_hidden = self._split_hidden(hidden)
        policy = self.policy.distribution(self.policy(actor_hidden))
        mean = self._allowed(actor_hidden, policy.summary())
        values = self.qvalue(critic_hidden, mean) if self.has_values else tf.zeros_like(mean)
        value = twin_value(values, self._pessimism)
        return Decision(self._allowed(actor_hidden, policy.sample_with_log_prob(noise)[0]), mean, value)

    def bootstrap(self, hidden: tf.Tensor, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        (length, batch), (_, critic_memory) = actions.shape[:2], self.split_memory(memory)
        actor_hidden, _ = self._split_hidden(hidden[batch:])
        next_actions, log_probs = self._draw(actor_hidden, self.policy(actor_hidden))
        critic_hidden, _ = self._target_body(inputs, critic_memory, skip=1)
        critic_hidden = self.for_critic(critic_hidden, nest_map(lambda x: x[1:], inputs))
        next_q = self.target["qvalue"](critic_hidden, next_actions)
        next_values = split_time(self._soft_value(next_q, log_probs), length)
        bonuses = split_time(-self.temperature() * log_probs, length)
        unused = tf.zeros_like(next_values)
        return Estimates(next_values, (), unused, unused, {"bonuses": bonuses})

    def targets(
        self, rewards: tf.Tensor, returns: Callable[[tf.Tensor], tf.Tensor], estimates: Estimates
    ) -> tf.Tensor:
        """An action's value leaves out its own entropy bonus, but a return that looks past it earns that."""
        later = estimates.extras["bonuses"]
        own = tf.concat([tf.zeros_like(later[:1]), later[:-1]], axis=0)
        return returns(rewards + own) - own

    def run_heads(self, hidden: tf.Tensor, batch: Minibatch, training: bool) -> Outputs:
        """The `policy`; the twins' values of the action `taken`, and of one `drawn` with `log_probs`."""
        actor_hidden, critic_hidden = self._split_hidden(hidden)
        critic_hidden = self.for_critic(critic_hidden, batch.inputs)
        outputs = self.policy(actor_hidden, training=training)
        taken = self.qvalue(critic_hidden, merge_time(batch.actions), training=training)
        actions, log_probs = self._draw(actor_hidden, outputs)
        heads = {"taken": taken, "drawn": self.qvalue(critic_hidden, actions), "log_probs": log_probs}
        heads, outputs = nest_map(lambda x: split_time(x, batch.actions.shape[0]), (heads, outputs))
        return Outputs(actor_hidden, heads | {"policy": self.policy.distribution(outputs)}, training)

    def main_losses(self, outputs: Outputs, batch: Minibatch) -> Losses:
        q, log_probs, unit = outputs.heads["taken"], outputs.heads["log_probs"], self.scale.unit()
        errors = batch.targets[..., None] - q
        # Until there is a reward, entropy has no price, and nothing would stop log α from falling.
        is_priced = tf.cast(self.scale.reward_size() > 0, tf.float32)
        tuning = temperature_loss(self._temperature.logarithm, log_probs, self._target_entropy)
        terms = {
            "q": tf.reduce_sum(squared_loss(errors / unit), axis=-1),
            "policy": -self._soft_value(outputs.heads["drawn"], log_probs) / unit,
            "temperature": is_priced * tuning,
        }
        diagnostics = {
            "q_mean": q[..., 0],
            "entropy": -log_probs,
            "temperature": self.temperature() + tf.zeros_like(log_probs),
        }
        trains = {"q": _CRITIC, "policy": _ACTOR, "temperature": ("temperature",)}
        return Losses(terms, errors[..., 0], diagnostics, trains)
