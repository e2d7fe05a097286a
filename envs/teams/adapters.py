"""One interface for PettingZoo's environments, and for Gymnasium's that give a list of rewards."""

import abc
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...errors import UsageError
from ...specs import tightest
from ...system.usercode import mismatch
from ..loading.inspection import progress_method, time_limit
from ..loading.masks import mask_in_info, mask_reader
from ..spaces.reading import MASK_KEYS

_EMPTY_STEPS = 50


class Turn(NamedTuple):
    """What a reset or a step gave. Agents are known by their places among the team's `names`."""

    observations: dict[int, Any]
    masks: dict[int, Any]
    info: Mapping[Any, Any]
    staying: set[int]  # Those that the environment still lists; in a turn-based game, the next to move.
    rewards: Mapping[int, Any] = {}
    terminated: frozenset[int] = frozenset()
    truncated: frozenset[int] = frozenset()


class Team(abc.ABC):
    names: tuple[str, ...]
    spaces: list[tuple[spaces.Space, spaces.Space]]  # Each agent's observations and actions.
    is_tuple = False  # Whether the environment takes a tuple of actions, and not a dict.
    takes_turns = False

    def __init__(self, env: Any, most_steps: int | None) -> None:
        self.env, self.unwrapped = env, getattr(env, "unwrapped", env)
        self.metadata = getattr(env, "metadata", {})
        self.time_limit, self.set_progress = tightest(time_limit(env), most_steps), progress_method(env)

    @abc.abstractmethod
    def reset(self, seed: int | None) -> Turn: ...

    @abc.abstractmethod
    def step(self, actions: dict[int, Any]) -> Turn: ...

    @abc.abstractmethod
    def as_given(self, values: dict[int, Any]) -> Any:
        """Values by agent number, as the dict or tuple that the environment uses."""

    def cut_off(self, turn: Turn) -> Turn:
        """The same, as the last before a time limit."""
        return turn._replace(truncated=turn.truncated | turn.staying)

    def state(self) -> np.ndarray | None:
        """The numbers of the environment's `state()`, if it has one."""
        if callable(method := getattr(self.env, "state", None) or getattr(self.unwrapped, "state", None)):
            with contextlib.suppress(NotImplementedError):
                return _numbers(method())
        return None

    def close(self) -> None:
        self.env.close()


def _numbers(state: Any) -> np.ndarray:
    if isinstance(state, Mapping | tuple):
        return np.concatenate([_numbers(x) for x in (state if isinstance(state, tuple) else state.values())])
    return np.asarray(state, np.float32).ravel()


class PettingZooTeam(Team):
    def __init__(self, env: Any, most_steps: int | None) -> None:
        if not getattr(env, "possible_agents", None):
            raise UsageError("A PettingZoo environment must list all that may ever act in possible_agents.")
        super().__init__(env, most_steps)
        self._agents = list(env.possible_agents)
        self._places = {agent: place for place, agent in enumerate(self._agents)}
        self.names = tuple(map(str, self._agents))
        self.spaces = [(env.observation_space(agent), env.action_space(agent)) for agent in self._agents]
        self.set_progress = self.set_progress or progress_method(self.unwrapped)
        methods = (getattr(layer, name, None) for layer in (env, self.unwrapped) for name in MASK_KEYS)
        self._mask_method: Any = next(filter(callable, methods), None)
        self._masks_one = self._mask_method and mismatch(self._mask_method)  # It takes an agent's name.

    def _by_place(self, values: Any) -> dict[int, Any]:
        """Other keys are passed over, as PettingZoo allows a "common" one."""
        if not isinstance(values, Mapping):
            raise UsageError(f"A PettingZoo environment answers with dicts by agent, not with {values!r}.")
        return {self._places[agent]: value for agent, value in values.items() if agent in self._places}

    def _turn(self, observations: Any, infos: Any, acting: Sequence[Any]) -> Turn:
        if unknown := [agent for agent in acting if agent not in self._places]:
            raise UsageError(f"The agent {unknown[0]!r} acts, but is not among possible_agents.")
        masks = {place: mask_in_info(info) for place, info in self._by_place(infos).items() if info}
        if self._mask_method and acting:
            method = self._mask_method
            masks = self._by_place({x: method(x) for x in acting} if self._masks_one else method())
        return Turn(self._by_place(observations), masks, infos, {self._places[x] for x in acting})

    def reset(self, seed: int | None) -> Turn:
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UsageError("A PettingZoo environment's reset must return (observations, infos).")
        self._starters = set(self.env.agents)
        return self._turn(result[0], result[1], self.env.agents)

    def step(self, actions: dict[int, Any]) -> Turn:
        self._last_to_act = {self._agents[place] for place in actions}
        observations, rewards, *ends, infos = _five(self.env.step(self.as_given(actions)))
        terminated, truncated = (_where_true(self._by_place(flags)) for flags in ends)
        return self._turn(observations, infos, self.env.agents)._replace(
            rewards=self._by_place(rewards), terminated=terminated, truncated=truncated
        )

    def goes_on_when_empty(self) -> bool:
        """Right after an episode's end: whether more steps bring agents in again."""
        with contextlib.suppress(Exception):  # An environment may well refuse such a step.
            for waited in range(_EMPTY_STEPS):
                self.env.step({})
                if agents := set(self.env.agents):
                    # Agents that appear at once may only show an autoreset, or the last ones listed again.
                    return bool(waited or (agents != self._starters and agents - self._last_to_act))
        return False

    def as_given(self, values: dict[int, Any]) -> Any:
        return {self._agents[place]: value for place, value in values.items()}


class TupleTeam(Team):
    """A Gymnasium team, like lbforaging and rware. It gives end flags for the team, or for each agent."""

    is_tuple = True

    def __init__(self, env: Any, most_steps: int | None) -> None:
        super().__init__(env, most_steps)
        self.spaces = list(zip(env.observation_space, env.action_space, strict=True))
        self.names = tuple(f"agent_{place}" for place in range(len(self.spaces)))
        self._read_masks = mask_reader(env)

    def _by_place(self, values: Sequence[Any], name: str) -> dict[int, Any]:
        if not hasattr(values, "__len__") or len(values) != len(self.names):
            raise UsageError(f"There are {len(self.names)} agents, but the {name} are {values!r}.")
        return dict(enumerate(values))

    def _turn(self, observations: Any, info: Any) -> Turn:
        masks = self._read_masks(info)
        masks = {} if masks is None else self._by_place(masks, "action masks")
        return Turn(self._by_place(observations, "observations"), masks, info, set(self._staying))

    def reset(self, seed: int | None) -> Turn:
        self._staying, self._actions = set(range(len(self.names))), dict[int, Any]()
        return self._turn(*self.env.reset(seed=seed))

    def step(self, actions: dict[int, Any]) -> Turn:
        self._actions |= actions  # A tuple has no gaps, so an agent that has left repeats its last.
        observations, rewards, *ends, info = _five(self.env.step(self.as_given(self._actions)))
        terminated, truncated = (
            _where_true(self._by_place(flags if np.ndim(flags) else [flags] * len(self.names), "flags"))
            for flags in ends
        )
        self._staying -= terminated | truncated
        return self._turn(observations, info)._replace(
            rewards=self._by_place(rewards, "rewards"), terminated=terminated, truncated=truncated
        )

    def as_given(self, values: dict[int, Any]) -> Any:
        return tuple(values.get(place) for place in range(len(self.names)))


def _five(result: Any) -> Any:
    if not (isinstance(result, tuple) and len(result) == 5):
        raise UsageError("step must return (observations, rewards, terminations, truncations, infos).")
    return result


def _where_true(flags: Mapping[int, Any]) -> frozenset[int]:
    return frozenset(place for place, flag in flags.items() if flag)


def is_pettingzoo(env: Any) -> bool:
    """By its interface, so that nothing needs PettingZoo installed."""
    is_gymnasium = isinstance(env, gym.Env | gym.vector.VectorEnv)
    return not is_gymnasium and all(callable(getattr(env, name, None)) for name in ("step", "action_space"))


def may_be_team(env: Any) -> bool:
    """Whether both spaces are tuples of one length. A single agent's may be; see `rewards_each_agent`."""
    pair = (env.observation_space, env.action_space) if isinstance(env, gym.Env) else ()
    tuples = [space for space in pair if isinstance(space, spaces.Tuple)]
    return len(tuples) == 2 and len(tuples[0]) == len(tuples[1])


def rewards_each_agent(env: gym.Env) -> bool:
    """Whether the environment gives a reward for each agent. It takes one step to find out."""
    _, info = env.reset(seed=0)
    action_space: Any = env.action_space
    action_space.seed(0)
    action = action_space.sample()
    with contextlib.suppress(AssertionError, TypeError, ValueError):  # Not a mask for each agent.
        if (masks := mask_reader(env)(info)) is not None:
            action = action_space.sample(tuple(np.asarray(mask, np.int8) for mask in masks))
    reward: Any = env.step(action)[1]
    return (
        np.ndim(reward) > 0 and len(reward) == len(action) and (len(action) > 1 or isinstance(reward, list))
    )
