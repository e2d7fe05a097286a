"""Other ways to show a problem. None changes which action is best in any state."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformAction, TransformObservation, TransformReward
from pettingzoo import AECEnv

from .problems import ACTIONS, STAGES, STATES, WIDTH, Plain


class _Guise(gym.Wrapper):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.plain: Plain = env.unwrapped


class RareRewards(_Guise):
    """In each state, one action has 1 of its mean moved into a gain or loss of 50, on one step in 50.

    The best action gets the gain, or else the worst one gets the loss, so their usual rewards mislead.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        regrets, self._moved = self.plain.problem.regrets, np.zeros((STATES, ACTIONS))
        self._moved[range(0, STATES, 2), regrets[::2].argmin(axis=1)] = 1
        self._moved[range(1, STATES, 2), regrets[1::2].argmax(axis=1)] = -1

    def step(self, action: Any) -> Any:
        moved = self._moved[self.plain.state, action]
        seen, reward, *rest = self.env.step(action)
        return seen, reward + moved * (50 * (self.np_random.random() < 0.02) - 1), *rest


class PaidLate(_Guise):
    """By `delay` steps, or at the end if that comes first."""

    def __init__(self, env: Any, delay: int) -> None:
        super().__init__(env)
        self._delay = delay

    def reset(self, **options: Any) -> Any:
        self._owed = [0.0] * self._delay
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        seen, reward, terminated, *rest = self.env.step(action)
        self._owed.append(float(reward))
        return seen, sum(self._owed) if terminated else self._owed.pop(0), terminated, *rest


class EndsByChance(_Guise):
    """One step in five ends the episode, and later rewards are larger to make up for that."""

    def step(self, action: Any) -> Any:
        share_left = 0.8 ** (self.plain.state // WIDTH)
        seen, reward, terminated, *rest = self.env.step(action)
        return seen, float(reward) / share_left, terminated or self.np_random.random() < 0.2, *rest


def time_limited(env: Any) -> Any:
    """Episodes start anywhere and are cut off after one step, so only a bootstrap sees what follows."""
    env.unwrapped.starts = STATES
    return TimeLimit(env, 1)


def as_category(env: Any) -> Any:
    return TransformObservation(env, np.argmax, spaces.Discrete(STATES + 1))


def as_dim_picture(env: Any) -> Any:
    pictures = np.kron(np.eye(STATES + 1, STATES).reshape(-1, STAGES, WIDTH), np.full((9, 9), 2))
    space = spaces.Box(0, 255, pictures.shape[1:], np.uint8)
    return TransformObservation(env, lambda seen: pictures[seen.argmax()].astype(np.uint8), space)


def beside_noise(env: Any) -> Any:
    space = spaces.Box(-np.inf, np.inf, (STATES + 9,))
    return TransformObservation(
        env, lambda seen: np.append(seen, env.np_random.normal(size=8)).astype(np.float32), space
    )


class Remembered(_Guise):
    """A sign that shows on the first step alone says whether the order of the actions is reversed."""

    observation_space: Any = spaces.Box(-1, 1, (STATES + 2,))

    def reset(self, **options: Any) -> Any:
        seen, info = self.env.reset(**options)
        self._sign = 2 * int(self.np_random.integers(2)) - 1
        return np.append(seen, np.float32(self._sign)), info

    def step(self, action: Any) -> Any:
        seen, *rest = self.env.step(range(ACTIONS)[:: self._sign][action])
        return np.append(seen, np.float32(0)), *rest


class Masked(_Guise):
    """Each state has one more action, which is masked. It would pay 10, and counts as the worst."""

    action_space: Any = spaces.Discrete(ACTIONS + 1)

    def action_masks(self) -> np.ndarray:
        return np.arange(ACTIONS + 1) != self.plain.state % (ACTIONS + 1)

    def step(self, action: Any) -> Any:
        state, legal = self.plain.state, self.action_masks()
        if legal[action]:
            return self.env.step(legal[:action].sum())
        seen, _, *rest = self.env.step(self.plain.problem.regrets[state].argmax())
        return seen, 10.0, *rest


class AsSet(_Guise):
    """The actions are the items of a set, in a new order at each step."""

    observation_space: Any = spaces.Sequence(spaces.MultiDiscrete([STATES + 1, ACTIONS]), stack=True)

    def _shuffled(self) -> np.ndarray:
        self._order = self.np_random.permutation(ACTIONS)
        return np.column_stack([np.full(ACTIONS, self.plain.state), self._order])

    def reset(self, **options: Any) -> Any:
        self.env.reset(**options)
        return self._shuffled(), {}

    def step(self, action: Any) -> Any:
        _, *rest = self.env.step(self._order[action])
        return self._shuffled(), *rest


class WithGoals(_Guise):
    """What is achieved is the last state and action. Hindsight pays 1 for that, but the real goal is none."""

    _NONE, _goals = STATES * ACTIONS, spaces.Discrete(STATES * ACTIONS + 1)
    observation_space: Any = spaces.Dict(
        observation=Plain.observation_space, achieved_goal=_goals, desired_goal=_goals
    )

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return self.plain.problem.rewards.ravel()[achieved_goal] + (achieved_goal == desired_goal)

    def reset(self, **options: Any) -> Any:
        seen, info = self.env.reset(**options)
        return {"observation": seen, "achieved_goal": self._NONE, "desired_goal": self._NONE}, info

    def step(self, action: Any) -> Any:
        achieved = self.plain.state * ACTIONS + int(action)
        seen, *rest = self.env.step(action)
        return {"observation": seen, "achieved_goal": achieved, "desired_goal": self._NONE}, *rest


class RememberedInTrial(Remembered):
    """The sign lasts for a trial, and only its first episode shows it."""

    _is_new = True

    def new_task(self) -> None:
        self._is_new = True

    def reset(self, **options: Any) -> Any:
        if self._is_new:
            self._is_new = False
            return super().reset(**options)
        seen, info = self.env.reset(**options)
        return np.append(seen, np.float32(0)), info


def by_thresholds(env: Any) -> Any:
    """A continuous action, each third of whose range stands for one choice."""

    def choice(action: np.ndarray) -> int:
        return min(int((action[0] + 1) / 2 * ACTIONS), ACTIONS - 1)

    return TransformAction(env, choice, spaces.Box(-1, 1, (1,)))


class Team:
    """A `solver` leaves after its last action, and is paid for that two steps later, while `keeper` stays."""

    possible_agents, metadata = ("solver", "keeper"), dict[str, Any]()

    def __init__(self, env: Any) -> None:
        self.env, self.close = env, env.close

    def observation_space(self, agent: str) -> Any:
        return self.env.observation_space

    def action_space(self, agent: str) -> Any:
        return self.env.action_space

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.agents, self._time = list(self.possible_agents), 0
        self._seen = self.env.reset(seed=seed)[0]
        return dict.fromkeys(self.agents, self._seen), {}

    def step(self, actions: dict[str, Any]) -> Any:
        self._time += 1
        if "solver" in actions:
            self._seen, self._owed, *_ = self.env.step(actions["solver"])
        leaving = {STAGES: "solver", STAGES + 2: "keeper"}.get(self._time)
        self.agents = [agent for agent in self.agents if agent != leaving]
        paid = {} if self._time in (STAGES, STAGES + 1) else {"solver": self._owed}
        return dict.fromkeys(actions, self._seen), paid, {leaving: True}, {}, {}


class Game(AECEnv):
    """A `solver` plays the problem. It is paid for a move after the 0 to 2 that a `bystander` then makes."""

    def __init__(self, env: Any) -> None:
        self.env, self.close, self.possible_agents = env, env.close, ["solver", "bystander"]
        self.metadata = dict[str, Any]()

    def observation_space(self, agent: str) -> Any:
        return self.env.observation_space

    def action_space(self, agent: str) -> Any:
        return self.env.action_space

    def observe(self, agent: str) -> Any:
        return self._seen * (agent == "solver")

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.agents, self._seen = list(self.possible_agents), self.env.reset(seed=seed)[0]
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}
        self.agent_selection = "solver"

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        if self.agent_selection == "solver":
            self._seen, self._owed, self._is_over, *_ = self.env.step(action)
            self._cumulative_rewards["solver"], self._pause = 0, self.env.np_random.integers(3)
        else:
            self._pause -= 1
        self.agent_selection, self.rewards["solver"] = (
            ("bystander", 0) if self._pause else ("solver", self._owed)
        )
        self.terminations = dict.fromkeys(self.agents, self._is_over and not self._pause)
        self._accumulate_rewards()


GUISES: dict[str, Callable[[Any], Any]] = {
    "tiny": lambda env: TransformReward(env, lambda reward: 0.001 * float(reward)),
    "huge": lambda env: TransformReward(env, lambda reward: 1000 * float(reward)),
    "offset": lambda env: TransformReward(env, lambda reward: 100 + float(reward)),
    "rare": RareRewards,
    "late": functools.partial(PaidLate, delay=2),
    "at-end": functools.partial(PaidLate, delay=STAGES),
    "chance": EndsByChance,
    "time-limit": time_limited,
    "category": as_category,
    "picture": as_dim_picture,
    "noise": beside_noise,
    "remembered": Remembered,
    "masks": Masked,
    "set": AsSet,
    "goals": WithGoals,
    "trial": RememberedInTrial,
}
SETTINGS: dict[str, dict[str, Any]] = {"set": {"choose_from": ""}, "trial": {"trial_episodes": 2}}


def make(guise: str, problem: int, continuous: bool) -> Any:
    """Any other `guise` is a way in, or a flag, and shows the plain problem."""
    env = GUISES.get(guise, lambda env: env)(Plain(problem))
    env = by_thresholds(env) if continuous else env
    return Team(env) if guise == "team" else Game(env) if guise == "turns" else env


def make_vector(num_envs: int, **options: Any) -> Any:
    return gym.vector.SyncVectorEnv([functools.partial(make, **options)] * num_envs)
