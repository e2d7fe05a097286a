"""Who chooses the actions of an evaluation: an agent, or a hand-written controller."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from ..agents import Agent
from ..envs.loading.controllers import find_controller
from ..envs.pools.interface import TimeStep
from ..envs.pools.noise import NoiseStreams
from ..envs.pools.serial import GymPool
from ..envs.pools.vector import VectorPool
from ..envs.spaces.actions import ActionCodec
from ..envs.spaces.sets import choosable
from ..envs.teams.spaces import TeamCodec
from ..errors import UsageError
from .acting import HeldBeliefs
from .backend.device import Compiler


def action_seed(episode_seed: int) -> list[int]:
    """Sampled actions get a stream apart from the environment's."""
    return [episode_seed, 1]


class Move(NamedTuple):
    """Encoded actions `[B, width]`, and what went with them, by their names in a trajectory."""

    actions: np.ndarray
    thoughts: dict[str, Any]


class Player(Protocol):
    def begin(self, seeds: Sequence[int]) -> None:
        """A new episode starts in every slot of the pool."""

    def move(self, step: TimeStep) -> Move: ...


class AgentPlayer:
    """Its attributes say how it plays, and may change between episodes."""

    def __init__(self, agent: Agent, compiler: Compiler, size: int) -> None:
        """`size` counts environments."""
        size *= agent.spec.team_size
        self.agent, self._act = agent, compiler.acting(agent.act, size)
        self.deterministic = agent.deterministic_by_default
        self.wipes_memory, self.sees_rewards = False, True
        self._blank = agent.initial_belief(size)
        self._no_noise = np.full([size, agent.noise_size], 0.5, np.float32)

    def begin(self, seeds: Sequence[int]) -> None:
        self._act.refresh()
        self.belief, self._steps = self._blank, 0
        self._held = HeldBeliefs(self._blank) if self.agent.spec.is_game else None
        self._has_level = bool(self.agent.scaler.level.amount())
        size = self.agent.spec.team_size * self.agent.noise_size
        self._noise = NoiseStreams([action_seed(seed) for seed in seeds], size)

    def next_noise(self) -> np.ndarray:
        return self._no_noise if self.deterministic else next(self._noise).reshape(self._no_noise.shape)

    def move(self, step: TimeStep) -> Move:
        first, steps, before = step.first, np.array([self._steps]), self.belief._replace(reward=step.reward)
        if held := self._held:
            before, first, steps = held.see(step), held.moves == 0, held.moves
        reward = (before.reward if self.sees_rewards else np.zeros_like(step.reward)).astype(np.float32)
        before = before._replace(memory=(self._blank if self.wipes_memory else before).memory, reward=reward)
        decision, self.belief = self._act(step.observation, first, step.mask, before, self.next_noise())
        if held:
            held.keep(step.members[0].acting, self.belief)
        if self._has_level:
            decision = self.agent.with_level(decision, tf.constant(steps))
        self._steps += 1
        thoughts = {
            self.agent.scores_name: decision.scores,
            "beliefs": self.agent.stored_memory(self.belief.memory),
        }
        if self.agent.has_values:
            thoughts["values"] = decision.value
        return Move(np.asarray(decision.action), thoughts)


class ControllerPlayer:
    """Plays a pool's first environment, and any others at random. A class is made anew for each episode."""

    def __init__(self, name: str, pool: GymPool | VectorPool) -> None:
        self._name, self._source, self._pool = name, find_controller(name), pool
        self._codec = ActionCodec(pool.spec.action)
        self._team = TeamCodec(pool.spec) if pool.spec.team else None

    def begin(self, seeds: Sequence[int]) -> None:
        self._random = np.random.default_rng(action_seed(seeds[0]))
        self._controller: Any = self._source() if inspect.isclass(self._source) else self._source

    def move(self, step: TimeStep) -> Move:
        masks = choosable(self._pool.spec, step.observation, step.mask)
        actions = np.array([self._codec.random(self._random, mask) for mask in masks])
        if self._controller is None:
            return Move(actions, {})
        action = self._controller(self._pool.raw_observation(0))
        try:
            if self._team:
                for agent, own in self._team.by_place(action).items():
                    self._team.encode_action(agent, own, actions[agent])
            else:
                actions[0] = self._codec.encode(action)
        except ValueError as error:
            raise UsageError(f"The controller {self._name} does not fit the environment: {error}.") from error
        return Move(actions, {})
