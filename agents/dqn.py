"""Deep Q-learning (Mnih et al., 2015)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..networks import FeatureNet, HiddenState, QValueNet
from ..networks.distributions import select
from ..networks.memory import Memory
from ..networks.memory.recall import ActionRecall
from ..networks.qvalue import JointActions
from ..networks.tensors import merge_time, split_time
from ..settings import Config
from ..settings.parts import has_slots
from ..specs import EnvSpec
from .base import Agent
from .batches import Decision, Estimates, Inputs, Losses, Minibatch, Outputs
from .exploration import best_choices, explores, random_choice
from .losses import best_legal, double_q_value, huber_loss, squared_loss
from .parts import Shaper
from .parts.gap_boost import GapBoost
from .parts.imitation import LargeMargin
from .parts.rare_epsilon import RareEpsilon
from .parts.reward_prediction import RewardPrediction
from .schedule import Schedule
from .style import make_style

_ERROR_LOSSES: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {"huber": huber_loss, "mse": squared_loss}


class DQN(Agent):
    """Learns Q-values from targets that a slow copy of its networks gives, and acts epsilon-greedily.

    Args:
        spec, feature, memory, n_step: as for `Agent`.
        qvalue: the head.
        double: the online network picks the action that the target network scores.
        loss: "mse" or "huber", on TD errors in value units. The Huber loss underrates rare large rewards.
        target_period: steps between moves of the target network; 0 for every minibatch.
        target_tau: the share of the way to the online network that it moves.
        epsilon_start, epsilon_end, epsilon_steps: the chance of a random action falls in a line.
        explore_rare: raise that chance where the observation is rare.
        gap_boost: the α of advantage learning, which keeps close actions apart; 0 for none.
        options: the other keywords of `Agent`.
    """

    scores_name = "qvalues"

    def __init__(
        self,
        spec: EnvSpec,
        feature: FeatureNet,
        qvalue: QValueNet,
        memory: HiddenState | None = None,
        *,
        double: bool = True,
        loss: str = "mse",
        target_period: int = 0,
        target_tau: float = 0.02,
        epsilon_start: float = 1.0,
        epsilon_end: float = 0.02,
        epsilon_steps: int = 100_000,
        explore_rare: bool = False,
        gap_boost: float = 0.0,
        n_step: int | None = 1,
        **options: Any,
    ) -> None:
        super().__init__(spec, feature, memory, {"qvalue": qvalue}, n_step=n_step, **options)
        self.qvalue, self.double = qvalue, double
        self._error_loss = _ERROR_LOSSES[loss]
        self.noise_size = qvalue.actions.count + 1
        self._epsilon = Schedule(epsilon_start, epsilon_end, epsilon_steps)
        self.target = target = self.add_target(("feature", "memory", "qvalue"), target_period, target_tau)
        self._target_body = dataclasses.replace(self.body, feature=target["feature"], memory=target["memory"])
        self.add_part(LargeMargin())
        if qvalue.reward_readout is not None:
            self.add_part(RewardPrediction())
        if explore_rare:
            self.add_part(RareEpsilon())
        if gap_boost:
            self.add_part(GapBoost(gap_boost))

    @classmethod
    def arguments(cls, config: Config, spec: EnvSpec) -> dict[str, Any]:
        arguments, actions = super().arguments(config, spec), JointActions(spec.action)
        recall_size = config.recall_size if has_slots(config, spec) else 0
        if recall_size:
            arguments["memory"] = ActionRecall(arguments["memory"], actions, recall_size)
        qvalue = QValueNet(
            spec.action,
            config.head_hidden,
            dueling=config.dueling,
            reward_head=config.reward_head,
            recall_size=recall_size,
            style=make_style(config),
        )
        return arguments | {
            "qvalue": qvalue,
            "double": config.double,
            "loss": config.loss,
            "target_period": config.target_period,
            "target_tau": config.target_tau,
            "epsilon_start": config.epsilon_start,
            "epsilon_end": config.epsilon_end,
            "epsilon_steps": config.epsilon_steps,
            "explore_rare": config.explore_rare,
            "gap_boost": config.gap_boost,
        }

    def epsilon(self) -> tf.Tensor:
        return self._epsilon(self.clock())

    def _whole_q(self, rewards: tf.Tensor | None, outputs: tf.Tensor) -> tf.Tensor:
        values = self.scale.from_output(outputs)
        return values if rewards is None else rewards + values

    def _plain(self, q: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        for shaper in reversed(self.parts_of(Shaper)):
            q = shaper.plain_qvalues(q, legal)
        return q

    def decide(self, hidden: tf.Tensor, mask: tf.Tensor, noise: tf.Tensor) -> Decision:
        q, legal = self._whole_q(*self.qvalue.parts(hidden)), self.qvalue.actions.legal(mask)
        ranks = self.support.preferences(hidden, q, legal) if self.support else q
        greedy = best_choices(ranks, legal)  # Ties break at random.
        best = best_legal(q, greedy)
        allowed = (legal & explores(noise, self.epsilon())) | greedy
        return Decision(
            self.qvalue.actions.action(random_choice(allowed, noise)), self._plain(q, legal), best
        )

    def bootstrap(self, hidden: tf.Tensor, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        """Shapers get the target network's values of each step as `extras["target_qvalues"]`."""
        (length, batch), legal = actions.shape[:2], self.qvalue.actions.legal(inputs.mask[1:])
        target_hidden, _ = self._target_body(inputs, memory)
        target_q = split_time(self._whole_q(*self.target["qvalue"].parts(target_hidden)), length + 1)
        scoring_q = picking_q = self._plain(target_q[1:], legal)
        if self.double:
            picking_q = split_time(self._whole_q(*self.qvalue.parts(hidden[batch:])), length)
        taken = self.qvalue.actions.number(tf.concat([actions[1:], actions[-1:]], axis=0))
        extras = {"target_qvalues": target_q[:-1]}
        next_values = double_q_value(scoring_q, picking_q, legal)
        if self.support:
            logits = self.support.preferences(hidden[batch:], merge_time(picking_q), merge_time(legal))
            next_values = tf.reduce_sum(split_time(tf.nn.softmax(logits), length) * scoring_q, axis=-1)
        if self.mixer:
            next_values = self.mixer.next_values(next_values, target_hidden, inputs)
        extras["next_is_greedy"] = select(picking_q, taken) >= best_legal(picking_q, legal)
        unused = tf.zeros_like(next_values)
        return Estimates(next_values, (), unused, unused, extras)

    def run_heads(self, hidden: tf.Tensor, batch: Minibatch, training: bool) -> Outputs:
        """`qvalues` of all actions. Of the one taken: `taken`, and the head's `output` and `rewards`."""
        length, numbers = batch.actions.shape[0], self.qvalue.actions.number(batch.actions)
        rewards, outputs = self.qvalue.parts(hidden, training)
        q = split_time(self._whole_q(rewards, outputs), length)
        heads = {
            "qvalues": q,
            "taken": select(q, numbers),
            "output": select(split_time(outputs, length), numbers),
        }
        if rewards is not None:
            heads["rewards"] = select(split_time(rewards, length), numbers)
        if self.mixer:
            heads["taken"] = self.mixer.values(heads["taken"], hidden, batch)
            heads["output"] = self.scale.to_output(heads["taken"])
        return Outputs(hidden, heads, training)

    def main_losses(self, outputs: Outputs, batch: Minibatch) -> Losses:
        heads, q = outputs.heads, outputs.heads["qvalues"]
        # With a reward head, the other output learns only what follows the reward.
        targets = batch.targets - batch.rewards if "rewards" in heads else batch.targets
        errors = (self.scale.to_output(targets) - heads["output"]) / self.scale.unit()
        diagnostics = {
            "q_mean": tf.reduce_mean(q, axis=-1),
            "q_spread": tf.reduce_max(q, axis=-1) - tf.reduce_min(q, axis=-1),
            "epsilon": self.epsilon() + tf.zeros_like(batch.targets),
        }
        return Losses({"q": self._error_loss(errors)}, batch.targets - heads["taken"], diagnostics)
