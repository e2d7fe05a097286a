"""A saved agent, for use in one's own loop."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..agents import Agent, Belief
from ..agents.batches import Decision
from ..envs.spaces.call_codec import Given, SingleCalls, TeamCalls
from ..errors import UsageError
from ..settings import Config
from .assemble import make_agent
from .backend.builds import building
from .backend.device import Compiler, choose_device
from .build_keys import build_key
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


class Policy:
    """Takes an environment's raw observations, and gives actions that its `step` accepts.

    For a team, it takes and gives dicts by agent, or tuples.
    """

    def __init__(self, agent: Agent, config: Config) -> None:
        self.agent, self.config = agent, config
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
    ) -> tuple[Any, EpisodeBelief]:
        """`reward` is what the previous action earned, and 0 on an episode's first step."""
        given, _, after = self._decide(observation, belief, reward, mask, deterministic)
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
    ) -> Any:
        """One for each action, or for each combination with the last dimension counting fastest."""
        if self.agent.scores_name != "qvalues":
            raise UsageError(f"{self.config.agent} has no Q-values; dqn and drqn do. Try predict_values.")
        given, decision, _ = self._decide(observation, belief, reward, mask, deterministic)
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
    ) -> Any:
        """The value network's answer, or the best legal action's Q-value.

        With `vdn`, the agents' values add up to the team's. With `qmix` they only rank each agent's actions.
        """
        if not self.agent.has_values:
            cause = "--state, which its critic needs" if self.config.state else "--no-baseline"
            cause = "--team central" if self.config.team == "central" else cause
            raise UsageError(f"{self.config.agent} was trained with {cause}, so it has no values.")
        given, decision, _ = self._decide(observation, belief, reward, mask, deterministic)
        return given.answer(np.asarray(decision.value)[given.acting].tolist())

    def _decide(
        self, observation: Any, belief: EpisodeBelief, reward: Any, mask: Any, deterministic: bool | None
    ) -> tuple[Given, Decision, Belief]:
        self._check_inputs(isinstance(belief, EpisodeBelief), reward, mask)
        given, rows = self._calls.encode(observation, reward, mask), range(self.agent.spec.team_size)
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
        carried = Belief(belief.memory, belief.action, rewards, belief.frames)
        decision, after = self._act(np.int64(belief.steps), given.parts, first, given.legal, carried, noise)
        return given, decision, after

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
