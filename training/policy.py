"""A saved agent, for use in one's own loop."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..agents import Agent, Belief
from ..agents.batches import Decision
from ..envs.spaces.codec import Codec
from ..envs.spaces.table_codec import observation_of, own_action
from ..errors import UsageError
from ..settings import Config
from .assemble import make_agent
from .backend.device import Compiler, choose_device
from .players import action_seed
from .storage import checkpoints
from .storage.rundir import Run

__all__ = ["EpisodeBelief", "Policy"]


def load_agent(run: Run, checkpoint: str, device: str) -> Agent:
    path = run.checkpoint(checkpoint)
    with tf.device(choose_device(device)):
        # The weights are float32 anyway, and one step at a time gains nothing from float16.
        # Prices only matter to training, and `eval` may be given other limits.
        agent = make_agent(
            dataclasses.replace(run.config, precision="float32", at_most=(), curiosity=0.0), run.spec
        )
        checkpoints.restore(path, agent.policy_variables())
    checkpoints.require_same_order(path, agent)
    return agent


class EpisodeBelief(NamedTuple):
    """All that a policy carries through an episode. Its arrays are read-only, with a batch axis of 1."""

    memory: tuple[np.ndarray, ...]
    action: np.ndarray
    frames: tuple[tuple[np.ndarray, ...], ...]
    seed: int  # With `steps`, the key of sampled actions.
    steps: int


def _frozen(values: Any) -> np.ndarray:
    array = np.array(values)
    array.flags.writeable = False
    return array


class Policy:
    """Takes an environment's raw observations, and gives actions that its `step` accepts."""

    def __init__(self, agent: Agent, config: Config) -> None:
        self.agent, self.config = agent, config
        members = agent.spec.team.members if agent.spec.team else [agent.spec]
        self._codec = Codec(agent.spec.maskable())  # It obeys a mask, even if it was trained with none.
        self._expects_mask = any(x.action.masked and not x.action.mask_parts for x in members)

        def act(steps: tf.Tensor, *arguments: Any) -> tuple[Decision, Belief]:
            decision, belief = agent.act(*arguments)
            return agent.with_level(decision, steps[None]), belief

        self._act = Compiler(agent)(act)
        self._blank = tf.nest.map_structure(_frozen, agent.initial_belief(agent.spec.team_size))

    def initial_belief(self, seed: int | None = None) -> EpisodeBelief:
        """For the start of each episode. The same `seed` gives the same sampled actions."""
        seed = int(np.random.default_rng().integers(2**31)) if seed is None else seed
        return EpisodeBelief(self._blank.memory, self._blank.action, self._blank.frames, seed, 0)

    def act(
        self,
        observation: Any,
        belief: EpisodeBelief,
        reward: float | None = None,
        mask: Any = None,
        deterministic: bool | None = None,
    ) -> tuple[Any, EpisodeBelief]:
        """`reward` is what the previous action earned, and 0 on an episode's first step."""
        decision, after = self._decide(observation, belief, reward, mask, deterministic)
        chosen = own_action(self._codec.actions.decode(np.asarray(decision.action)[0]), self.agent.spec)
        return chosen, self._carried(after, belief)

    @staticmethod
    def _carried(after: Belief, before: EpisodeBelief) -> EpisodeBelief:
        memory, action, _, frames = tf.nest.map_structure(_frozen, tuple(after))
        return EpisodeBelief(memory, action, frames, before.seed, before.steps + 1)

    def predict_qvalues(
        self,
        observation: Any,
        belief: EpisodeBelief,
        reward: float | None = None,
        mask: Any = None,
        deterministic: bool | None = None,
    ) -> np.ndarray:
        """One for each action, or for each combination with the last dimension counting fastest."""
        self._require_qvalues()
        return np.array(self._decide(observation, belief, reward, mask, deterministic)[0].scores)[0]

    def predict_values(
        self,
        observation: Any,
        belief: EpisodeBelief,
        reward: float | None = None,
        mask: Any = None,
        deterministic: bool | None = None,
    ) -> float:
        """The value network's answer, or the best legal action's Q-value."""
        self._require_values()
        return np.asarray(self._decide(observation, belief, reward, mask, deterministic)[0].value).item()

    def _decide(
        self,
        observation: Any,
        belief: EpisodeBelief,
        reward: float | None,
        mask: Any,
        deterministic: bool | None,
    ) -> tuple[Decision, Belief]:
        self._check_inputs(isinstance(belief, EpisodeBelief), reward, mask)
        parts = self._codec.encode_observation(observation_of(observation, self.agent.spec))
        legal = self._codec.actions.encode_mask(self._codec.mask_in(parts) if mask is None else mask)
        rewards = np.array(0.0 if reward is None else reward, np.float32).reshape(1)
        batch, first = tuple(part[None] for part in parts), np.array([belief.steps == 0])
        return self._run(batch, first, legal[None], rewards, belief, deterministic)

    def _run(
        self,
        parts: tuple[np.ndarray, ...],
        first: np.ndarray,
        legal: np.ndarray,
        rewards: np.ndarray,
        belief: EpisodeBelief,
        deterministic: bool | None,
    ) -> tuple[Decision, Belief]:
        if not all(np.isfinite(values).all() for values in (rewards, *parts)):
            raise UsageError("The observation or the reward holds NaN or infinity.")
        noise = np.full((len(first), self.agent.noise_size), 0.5, np.float32)
        if not (self.agent.deterministic_by_default if deterministic is None else deterministic):
            # The same numbers that evaluation draws for this seed and step.
            stream = np.random.PCG64(action_seed(belief.seed)).advance(belief.steps * noise.size)
            noise[:] = np.random.Generator(stream).random(noise.shape)
        carried = Belief(belief.memory, belief.action, rewards, belief.frames)
        return self._act(np.int64(belief.steps), parts, first, legal, carried, noise)

    def _check_inputs(self, is_a_belief: bool, reward: Any, mask: Any) -> None:
        if not is_a_belief:
            raise UsageError("The belief must come from initial_belief(), or from the previous call of act.")
        if reward is None and self.config.previous_reward:
            raise UsageError("This agent uses its previous reward. Pass reward=, with 0.0 on the first step.")
        if mask is None and self._expects_mask:
            raise UsageError(
                "This agent was trained with action masks, and never learned to avoid illegal actions. "
                "Pass mask=, with all flags true if every action is legal."
            )

    def _require_qvalues(self) -> None:
        if self.agent.scores_name != "qvalues":
            raise UsageError(f"{self.config.agent} has no Q-values; dqn and drqn do. Try predict_values.")

    def _require_values(self) -> None:
        if self.agent.has_values:
            return
        cause = "--state, which its critic needs" if self.config.state else "--no-baseline"
        cause = "--team central" if self.config.team == "central" else cause
        raise UsageError(f"{self.config.agent} was trained with {cause}, so it has no values.")
