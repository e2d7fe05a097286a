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
from ..networks.tensors import split_time
from ..settings import Config
from ..specs import EnvSpec
from .base import Agent
from .batches import Belief, Decision, Estimates, Inputs, Losses, Minibatch, Parts
from .configuring import make_style
from .losses import (
    best_legal,
    double_q_value,
    gap_penalty,
    huber_loss,
    large_margin_loss,
    reward_loss,
    squared_loss,
)
from .rarity import Rarity
from .training_ops import anneal

_ERROR_LOSSES: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {"huber": huber_loss, "mse": squared_loss}
_MARGIN = 0.1  # In value units: how far a demonstrated action should lie above the others.
_RECALLED_ACTIONS = range(9, 1025)  # Fewer are easily learned one by one; more would cost too much.
_ALWAYS_EXPLORES = 2.0  # A coin beyond both tails; see `_explores`.


class DQN(Agent):
    """Learns Q-values from targets that a slow copy of its networks gives, and acts epsilon-greedily.

    Args:
        spec, feature, memory, n_step: as for `Agent`.
        qvalue: the head.
        double: the online network picks the action that the target network scores.
        loss: "huber" or "mse", on TD errors in value units.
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
        loss: str = "huber",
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
        self._epsilon_schedule = (epsilon_start, epsilon_end, epsilon_steps)
        self._rarity = Rarity(self.scaler.flat(self.blank_observation(1)).shape[1]) if explore_rare else None
        self._gap_boost = gap_boost
        self.target = target = self.add_target(("feature", "memory", "qvalue"), target_period, target_tau)
        self._target_body = dataclasses.replace(self.body, feature=target["feature"], memory=target["memory"])

    @classmethod
    def arguments(cls, config: Config, spec: EnvSpec) -> dict[str, Any]:
        arguments, actions = super().arguments(config, spec), JointActions(spec.action)
        recall_size = config.recall_size if actions.count in _RECALLED_ACTIONS else 0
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
        start, end, over = self._epsilon_schedule
        return anneal(start, end, self.steps, over)

    def _whole_q(self, rewards: tf.Tensor | None, outputs: tf.Tensor) -> tf.Tensor:
        values = self.scale.from_output(outputs)
        return values if rewards is None else rewards + values

    def act(
        self, observation: Parts, first: tf.Tensor, mask: tf.Tensor, belief: Belief, noise: tf.Tensor
    ) -> tuple[Decision, Belief]:
        if self._rarity:
            epsilon = self._rarity.epsilon(self.scaler.flat(observation), self.epsilon())
            coin = tf.where(_explores(noise, epsilon[:, None]), _ALWAYS_EXPLORES, noise[:, :1])
            noise = tf.concat([coin, noise[:, 1:]], axis=1)
        return super().act(observation, first, mask, belief, noise)

    def decide(self, hidden: tf.Tensor, mask: tf.Tensor, noise: tf.Tensor) -> Decision:
        q, legal = self._whole_q(*self.qvalue.parts(hidden)), self.qvalue.actions.legal(mask)
        best = best_legal(q, legal)
        candidates = legal & (_explores(noise, self.epsilon()) | (q >= best[:, None]))
        choice = tf.argmax(tf.where(candidates, noise[:, 1:], -1.0), axis=-1)  # Ties break at random, too.
        scores = q + gap_penalty(q, best[:, None], self._gap_boost) if self._gap_boost else q
        return Decision(self.qvalue.actions.action(choice), scores, best)

    def estimate(self, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        length, legal = actions.shape[0], self.qvalue.actions.legal(inputs.mask)
        skip = 0 if self._gap_boost else 1  # Only gaps need the first step's values.
        target_hidden, _ = self._target_body(inputs, memory, skip=skip)
        target_q = split_time(self._whole_q(*self.target["qvalue"].parts(target_hidden)), length + 1 - skip)
        next_q = target_q[-length:]
        hidden, memories = self.body(inputs, memory, skip=1)
        picking_q = split_time(self._whole_q(*self.qvalue.parts(hidden)), length) if self.double else next_q
        next_values = double_q_value(next_q, picking_q, legal[1:])
        extras = {}
        if self._gap_boost:
            taken = select(target_q[:-1], self.qvalue.actions.number(actions))
            extras["penalty"] = gap_penalty(taken, best_legal(target_q[:-1], legal[:-1]), self._gap_boost)
        unused = tf.zeros_like(next_values)
        return Estimates(next_values, memories, unused, unused, extras)

    def targets(
        self, rewards: tf.Tensor, returns: Callable[[tf.Tensor], tf.Tensor], estimates: Estimates
    ) -> tf.Tensor:
        return returns(rewards) - estimates.extras.get("penalty", 0.0)

    def losses(self, batch: Minibatch, memory: Memory, training: bool = True) -> Losses:
        length, numbers = batch.actions.shape[0], self.qvalue.actions.number(batch.actions)
        hidden, _ = self.body(batch.inputs, memory, training=training)
        rewards, outputs = self.qvalue.parts(hidden, training)

        def taken(values: tf.Tensor) -> tf.Tensor:
            return select(split_time(values, length), numbers)

        # With a reward head, the other output learns only what follows the reward.
        targets = batch.targets if rewards is None else batch.targets - batch.rewards
        terms = {"q": self._error_loss((self.scale.to_output(targets) - taken(outputs)) / self.scale.unit())}
        if rewards is not None:
            terms["reward"] = reward_loss((batch.rewards - taken(rewards)) / self.scale.reward_unit())
        q = self._whole_q(rewards, outputs)
        if batch.imitation is not None:
            in_units, legal = (
                split_time(q, length) / self.scale.unit(),
                self.qvalue.actions.legal(batch.inputs.mask),
            )
            terms["imitation"] = batch.imitation * large_margin_loss(in_units, legal, numbers, _MARGIN)
        diagnostics = {
            "q_mean": split_time(tf.reduce_mean(q, axis=-1), length),
            "q_spread": split_time(tf.reduce_max(q, axis=-1) - tf.reduce_min(q, axis=-1), length),
            "epsilon": self.epsilon() + tf.zeros_like(batch.targets),
        }
        return Losses(terms, batch.targets - taken(q), diagnostics, hidden=hidden)

    def observe(self, observations: Parts, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        super().observe(observations, rewards, valid)
        if self._rarity:
            frames = (
                tf.reshape(x, [-1, *part.shape])
                for x, part in zip(observations, self.spec.parts, strict=True)
            )
            self._rarity.observe(self.scaler.flat(tuple(frames)), tf.reshape(valid, [-1]))

    def statistics(self) -> dict[str, tf.Variable]:
        return super().statistics() | ({"rarity": self._rarity.counts} if self._rarity else {})


def _explores(noise: tf.Tensor, epsilon: tf.Tensor) -> tf.Tensor:
    """The first number of the noise is a coin. It explores in both tails, and so never at 0.5."""
    return tf.abs(2 * noise[:, :1] - 1) > 1 - epsilon
