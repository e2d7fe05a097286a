"""A saved agent, for use in one's own loop."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..agents import Agent, Belief
from ..agents.batches import Decision
from ..envs.spaces.call_codec import Given, SingleCalls, TeamCalls
from ..envs.spaces.sets import ample_room
from ..errors import TooFewActionsError, TooManyItemsError, UsageError
from ..settings import Config
from ..specs import EnvSpec
from .assemble import make_agent
from .backend.builds import building
from .backend.device import Compiler, choose_device
from .build_keys import build_key
from .players import action_seed
from .storage import checkpoints
from .storage.rundir import Run

__all__ = ["EpisodeBelief", "Policy"]


def _acting_agent(config: Config, spec: EnvSpec, device: str) -> Agent:
    with tf.device(choose_device(device)):
        # The weights are float32 anyway, and one step at a time gains nothing from float16.
        # Prices only matter to training, and `eval` may be given other limits.
        return make_agent(dataclasses.replace(config, precision="float32", at_most=(), curiosity=0.0), spec)


def load_agent(run: Run, checkpoint: str, device: str) -> Agent:
    path, agent = run.checkpoint(checkpoint), _acting_agent(run.config, run.spec, device)
    checkpoints.restore(path, agent.policy_variables())
    checkpoints.require_same_order(path, agent)
    return agent


class EpisodeBelief(NamedTuple):
    """All that a policy carries through an episode. Its arrays are read-only, with a row for each agent."""

    memory: tuple[np.ndarray, ...]
    action: np.ndarray
    frames: tuple[tuple[np.ndarray, ...], ...]
    seed: int  # With `steps`, the key of sampled actions.
    steps: int
    acted: frozenset[int] = frozenset()  # In the last step. Any other agent starts anew when it next acts.


def _frozen(values: Any) -> np.ndarray:
    array = np.array(values)
    array.flags.writeable = False
    return array


def _padded_like(frame: np.ndarray, part: np.ndarray) -> np.ndarray:
    """A belief may be from before a set got more room."""
    return (
        frame
        if frame.shape == part.shape
        else np.pad(frame, [(0, 0), (0, part.shape[1] - frame.shape[1]), (0, 0)])
    )


class Policy:
    """Takes an environment's raw observations, and gives actions that its `step` accepts.

    For a team, it takes and gives dicts by agent, or tuples.
    """

    def __init__(self, agent: Agent, config: Config) -> None:
        self.config = config
        self._use(agent)

    def _use(self, agent: Agent) -> None:
        self.agent = agent
        members = agent.spec.team.members if agent.spec.team else [agent.spec]
        self._calls = TeamCalls(agent.spec) if agent.spec.team else SingleCalls(agent.spec)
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
        reward: Any = None,
        mask: Any = None,
        deterministic: bool | None = None,
        new_episode: bool = False,
    ) -> tuple[Any, EpisodeBelief]:
        """`reward` is what the previous action earned, and 0 on an episode's first step.

        In a trial, `new_episode` marks the first step of each later episode, whose `reward` is the last one
        of the episode before.
        """
        given, _, after = self._decide(observation, belief, reward, mask, deterministic, new_episode)
        memory, actions, _, frames = tf.nest.map_structure(_frozen, tuple(after))
        chosen = given.answer([self._calls.action(row, np.array(actions[row])) for row in given.acting])
        return chosen, EpisodeBelief(
            memory, actions, frames, belief.seed, belief.steps + 1, frozenset(given.acting)
        )

    def predict_qvalues(
        self,
        observation: Any,
        belief: EpisodeBelief,
        reward: Any = None,
        mask: Any = None,
        deterministic: bool | None = None,
        new_episode: bool = False,
    ) -> Any:
        """One for each action, or for each combination with the last dimension counting fastest."""
        if self.agent.scores_name != "qvalues":
            raise UsageError(f"{self.config.agent} has no Q-values; dqn and drqn do. Try predict_values.")
        given, decision, _ = self._decide(observation, belief, reward, mask, deterministic, new_episode)
        return given.answer(
            [self._calls.qvalues(row, np.array(decision.scores)[row]) for row in given.acting]
        )

    def predict_values(
        self,
        observation: Any,
        belief: EpisodeBelief,
        reward: Any = None,
        mask: Any = None,
        deterministic: bool | None = None,
        new_episode: bool = False,
    ) -> Any:
        """The value network's answer, or the best legal action's Q-value.

        With `vdn`, the agents' values add up to the team's. With `qmix` they only rank each agent's actions.
        """
        if not self.agent.has_values:
            cause = "--state, which its critic needs" if self.config.state else "--no-baseline"
            cause = "--team central" if self.config.team == "central" else cause
            raise UsageError(f"{self.config.agent} was trained with {cause}, so it has no values.")
        given, decision, _ = self._decide(observation, belief, reward, mask, deterministic, new_episode)
        return given.answer(np.asarray(decision.value)[given.acting].tolist())

    def _decide(
        self,
        observation: Any,
        belief: EpisodeBelief,
        reward: Any,
        mask: Any,
        deterministic: bool | None,
        new_episode: bool,
    ) -> tuple[Given, Decision, Belief]:
        self._check_inputs(isinstance(belief, EpisodeBelief), reward, mask)
        if new_episode and not self.config.trial_episodes:
            raise UsageError("new_episode is for a run with --trial-episodes. Start from initial_belief().")
        given = self._encoded(observation, reward, mask, new_episode and belief.steps > 0)
        rows = range(self.agent.spec.team_size)
        unpaid = belief.acted.intersection(given.acting) - given.rewards.keys()
        if (team := self.agent.spec.team) and self.config.previous_reward and unpaid:
            raise UsageError(f"{team.names[min(unpaid)]} uses its previous reward, but was given none.")
        rewards = np.array([np.ravel(given.rewards.get(row, 0.0)).item() for row in rows], np.float32)
        if not all(np.isfinite(values).all() for values in (rewards, *given.parts)):
            raise UsageError("The observation or the reward holds NaN or infinity.")
        first = np.array([row not in belief.acted for row in rows])
        noise = np.full((len(first), self.agent.noise_size), 0.5, np.float32)
        if not (self.agent.deterministic_by_default if deterministic is None else deterministic):
            # The same numbers that evaluation draws for this seed and step.
            stream = np.random.PCG64(action_seed(belief.seed)).advance(belief.steps * noise.size)
            noise[:] = np.random.Generator(stream).random(noise.shape)
        frames = tuple(tuple(map(_padded_like, frame, given.parts)) for frame in belief.frames)
        carried = Belief(belief.memory, belief.action, rewards, frames)
        decision, after = self._act(np.int64(belief.steps), given.parts, first, given.legal, carried, noise)
        return given, decision, after

    def _encoded(self, *arguments: Any) -> Given:
        """A set that outgrows its room gets more."""
        try:
            return self._calls.encode(*arguments)
        except TooManyItemsError as error:
            spec = self.agent.spec.with_at_least(ample_room(error.room_needed))
        except TooFewActionsError as error:
            spec = self.agent.spec.with_choices(error.actions_needed)
        larger = _acting_agent(self.config, spec, "cpu")
        weights = self.agent.policy_variables()
        for name, variable in larger.policy_variables().items():
            variable.assign(weights[name])
        self._use(larger)
        return self._encoded(*arguments)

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


def load_policy(run: Run, checkpoint: str) -> Policy:
    with building(build_key("load", run.config, run.spec)):
        return Policy(load_agent(run, checkpoint, "cpu"), run.config)
