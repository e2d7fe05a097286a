"""Advantage actor-critic (Mnih et al., 2016). The asynchronous part is `training/trainers/threads.py`."""

from typing import Any

import tensorflow as tf

from ..networks import FeatureNet, HiddenState, PolicyNet, RewardNet, ValueNet
from ..networks.distributions import Distribution
from ..networks.memory import Memory
from ..networks.tensors import split_time
from ..settings import Config
from ..specs import EnvSpec
from .base import Agent
from .batches import Decision, Estimates, Inputs, Losses, Minibatch, Outputs
from .losses import policy_gradient_loss, squared_loss
from .parts.imitation import BehaviourCloning
from .parts.reward_prediction import RewardPrediction
from .schedule import Schedule
from .style import make_style


class A3C(Agent):
    """A policy and a value network on one body.

    Args:
        spec, feature, memory: as for `Agent`.
        policy, value: the heads. Without `value`, advantages are plain returns.
        entropy: the weight of the entropy bonus.
        entropy_start, entropy_steps: a higher weight at first, and the steps until it is `entropy`.
        value_weight: the weight of the value loss.
        reward: an auxiliary head that predicts the immediate reward.
        options: the other keywords of `Agent`.
    """

    def __init__(
        self,
        spec: EnvSpec,
        feature: FeatureNet,
        policy: PolicyNet,
        value: ValueNet | None,
        memory: HiddenState | None = None,
        *,
        entropy: float = 0.01,
        entropy_start: float = 0.0,
        entropy_steps: int = 1,
        value_weight: float = 0.5,
        reward: RewardNet | None = None,
        **options: Any,
    ) -> None:
        heads = {"policy": policy} if value is None else {"policy": policy, "value": value}
        super().__init__(spec, feature, memory, heads, **options)
        self.policy, self.value, self.noise_size = policy, value, policy.noise_size
        self._entropy, self._value_weight = entropy, value_weight
        self.reward, self._extra_entropy = reward, max(0.0, entropy_start - entropy)
        self._run_left = Schedule(1.0, 0.0, entropy_steps)
        self.add_part(BehaviourCloning())
        if reward is not None:
            self.add_part(RewardPrediction(reward))
        self.has_values = value is not None and not spec.state
        self.scores_name = {"box": "action_means", "mixed": "scores"}.get(spec.action.kind, "probabilities")
        # Where states look alike and nothing is remembered, the best policy may have to toss a coin.
        is_sure = bool(self.state_sizes) or spec.action.kind == "box"
        self.deterministic_by_default = is_sure and not spec.is_game  # In a game, it may have to bluff.

    @classmethod
    def arguments(cls, config: Config, spec: EnvSpec) -> dict[str, Any]:
        style = make_style(config)
        return super().arguments(config, spec) | {
            "policy": PolicyNet(spec.action, config.head_hidden, style=style),
            "value": ValueNet(config.head_hidden, style=style) if config.baseline else None,
            "reward": RewardNet(spec.action, config.head_hidden, style=style) if config.reward_head else None,
            "entropy": config.entropy,
            "entropy_start": config.entropy_start,
            "entropy_steps": config.schedule_steps or config.steps,
            "value_weight": config.value_weight,
        }

    def _heads(
        self, hidden: tf.Tensor, inputs: Inputs, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The policy's outputs and the values, as `[T, B, ...]`."""
        outputs = split_time(self.policy(hidden, training=training), inputs.first.shape[0])
        if self.value is None:
            return outputs, tf.zeros_like(outputs[..., 0])
        values = self.value(self.for_critic(hidden, inputs), training=training)
        return outputs, split_time(values, inputs.first.shape[0])

    def decide(self, hidden: tf.Tensor, mask: tf.Tensor, noise: tf.Tensor) -> Decision:
        outputs = self.policy(hidden)
        policy = self.policy.distribution(outputs, mask)
        values = (
            self.value(self.without_items(hidden))
            if self.value and self.has_values
            else tf.zeros_like(outputs[:, 0])
        )
        return Decision(policy.sample(noise), policy.summary(), values)

    def bootstrap(self, hidden: tf.Tensor, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        outputs, values = self._heads(hidden, inputs)
        log_probs = self.policy.distribution(outputs[:-1], inputs.mask[:-1]).log_prob(actions)
        return Estimates(values[1:], (), values[:-1], log_probs)

    def policy_loss(self, policy: Distribution, values: tf.Tensor, batch: Minibatch) -> tf.Tensor:
        advantages = (batch.targets - values) / self.scale.unit()
        return policy_gradient_loss(policy.log_prob(batch.actions), advantages)

    def run_heads(self, hidden: tf.Tensor, batch: Minibatch, training: bool) -> Outputs:
        """The `policy`, as a distribution, and the `values`."""
        outputs, values = self._heads(hidden, batch.inputs, training)
        policy = self.policy.distribution(outputs, batch.inputs.mask)
        return Outputs(hidden, {"policy": policy, "values": values}, training)

    def main_losses(self, outputs: Outputs, batch: Minibatch) -> Losses:
        policy, values = outputs.heads["policy"], outputs.heads["values"]
        td_errors, entropy, terms = batch.targets - values, policy.entropy(), {}
        if batch.imitation is None:  # A policy gradient holds only on the policy's own actions.
            # Squared, so that much of the run is left for the policy to settle at the last weight.
            weight = self._entropy + self._extra_entropy * tf.square(self._run_left(self.clock()))
            terms = {"policy": self.policy_loss(policy, values, batch), "entropy": -weight * entropy}
        if self.value is not None:
            terms["value"] = self._value_weight * squared_loss(td_errors / self.scale.unit())
            if batch.imitation is not None:  # The demonstrator's values matter less and less.
                terms["value"] *= batch.imitation
        return Losses(terms, td_errors, {"entropy": entropy})
