"""Small teams whose right answers are known."""

import functools
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Game(ParallelEnv):
    """A subclass writes `seen` and `play`. That gives the rewards, and may change `agents` and `cut_off`."""

    possible_agents: ClassVar = ["a", "b"]
    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    render_mode = None

    def observation_space(self, agent):
        return spaces.Discrete(4)

    def action_space(self, agent):
        return spaces.Discrete(2)

    @functools.cached_property
    def _action_spaces(self):
        return {agent: self.action_space(agent) for agent in self.possible_agents}

    def begin(self):
        pass

    def info(self, agent):
        return {"time": self.time}

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "random"):
            self.random = np.random.default_rng(seed)
        self.agents, self.time, self.cut_off = list(self.possible_agents), 0, ()
        self.begin()
        return {x: self.seen(x) for x in self.agents}, {x: self.info(x) for x in self.agents}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents), "an action for each that is present, and no other"
        assert all(self._action_spaces[x].contains(action) for x, action in actions.items())
        self.time += 1
        rewards = self.play(actions)
        told = [x for x in self.possible_agents if x in actions or x in self.agents]
        truncated = {x: x not in self.agents and x in self.cut_off for x in told}
        terminated = {x: x not in self.agents and x not in self.cut_off for x in told}
        return (
            {x: self.seen(x) for x in told},
            rewards,
            terminated,
            truncated,
            {x: self.info(x) for x in told},
        )

    def render(self):
        return np.full((8, 8, 3), 20 * self.time, np.uint8)


class TwoStep(Game):
    """Of Rashid et al., 2018. The first agent picks a game: one pays 7, and the other 8 only if both dare."""

    def begin(self):
        self.game = 0

    def seen(self, agent):
        return self.game

    def state(self):
        return np.eye(3)[self.game]

    def play(self, actions):
        if not self.game:
            self.game = 1 + actions["a"]
            return {"a": 0, "b": 0}
        self.agents = []
        return {"a": 7 if self.game == 1 else [[0, 1], [1, 8]][actions["a"]][actions["b"]], "b": 0}


class Shifts(Game):
    """`a` works steps 1 and 2, `b` all four, and `c` step 4. Each earns its pay for a step with action 1."""

    possible_agents: ClassVar = ["a", "b", "c"]
    PAY: ClassVar = {"a": 1, "b": 2, "c": 4}

    def __init__(self, cut_off=False):
        self._last = ("b", "c") if cut_off else ()

    def begin(self):
        self.agents, self.cut_off = ["a", "b"], self._last

    def seen(self, agent):
        return self.time % 4

    def play(self, actions):
        self.agents = [["a", "b"], ["b"], ["b", "c"], []][self.time - 1]
        return {agent: self.PAY[agent] * action for agent, action in actions.items()}


class Signal(Game):
    """The scout reads a gauge near 300, and says one of two words. Later the walker takes one of three doors.

    Door 2 is locked in its mask, and would pay more.
    """

    possible_agents: ClassVar = ["scout", "walker <1>"]

    def observation_space(self, agent):
        return spaces.Box(0, 400, (1,)) if agent == "scout" else spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(2) if agent == "scout" else spaces.Discrete(3, start=5)

    def begin(self):
        self.goal, self.word = int(self.random.integers(2)), 2

    def seen(self, agent):
        if agent == "scout":
            return np.float32([300 + self.goal])
        return self.word if self.time == 1 else 2

    def info(self, agent):
        return {} if agent == "scout" else {"action_mask": np.int8([1, 1, 0])}

    def play(self, actions):
        self.word, door = actions["scout"], actions["walker <1>"] - 5
        assert door != 2
        self.agents = [] if self.time == 3 else self.agents
        return dict.fromkeys(actions, 0.5 * (self.time == 3 and door == self.goal))


class Tug(Game):
    """Each agent sets a level of its own, and takes it from the other. Their bounds and sizes differ."""

    def action_space(self, agent):
        return spaces.Box(0, 1, (1,)) if agent == "a" else spaces.Box(-4, -2, (2,))

    def seen(self, agent):
        return 0

    def play(self, actions):
        self.agents = []
        lead = actions["a"][0] - (-2 - actions["b"].mean()) / 2
        return {"a": lead, "b": -lead}


class Mixture(Game):
    """One agent has a picture and switches, and the other a masked choice beside a value."""

    def observation_space(self, agent):
        masked = spaces.Dict(observation=spaces.Box(0, 1, (2,)), action_mask=spaces.MultiBinary(3))
        return spaces.Box(0, 255, (6, 6, 1), np.uint8) if agent == "a" else masked

    def action_space(self, agent):
        return spaces.MultiBinary(2) if agent == "a" else spaces.Tuple([spaces.Box(2, 3), spaces.Discrete(3)])

    def seen(self, agent):
        if agent == "a":
            return self.random.integers(256, size=(6, 6, 1), dtype=np.uint8)
        self.mask = 1 - np.eye(3, dtype=np.int8)[self.random.integers(3)]
        return {"observation": self.random.random(2, np.float32), "action_mask": self.mask}

    def play(self, actions):
        assert self.mask[actions["b"][1]]
        self.agents = [] if self.time == 4 else self.agents
        return {"a": actions["a"].sum(), "b": actions["b"][0][0] + actions["b"][1]}


class Endless(Game):
    def __init__(self, crash_at=None):
        self._left = crash_at

    def seen(self, agent):
        return 0

    def play(self, actions):
        if self._left is not None:
            self._left -= 1
            assert self._left, "the simulator crashed"
        return {"a": 1, "b": -2}


class Pair(gym.Env):
    """Like lbforaging's. Each agent earns 1 for repeating what it sees. The second stops after a step."""

    observation_space = action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def _draw(self):
        self.shown = tuple(self.np_random.integers(2, size=2).tolist())
        return self.shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._draw(), {}

    def step(self, action):
        self.time += 1
        rewards = [float(action[0] == self.shown[0]), float(self.time == 1 and action[1] == self.shown[1])]
        return self._draw(), rewards, [self.time == 2, True], False, {"time": self.time}


class TwoHands(Pair):
    """One agent, with the same spaces."""

    def step(self, action):
        observation, rewards, ends, *rest = super().step(action)
        return observation, sum(rewards), ends[0], *rest


def always_work(observations):
    return dict.fromkeys(observations, 1)


class MaskedByMethod(Game):
    """Only the action that `time` names is legal, and any other raises."""

    def seen(self, agent):
        return 0

    def action_masks(self):
        return {agent: np.arange(2) == self.time % 2 for agent in self.agents}

    def play(self, actions):
        assert set(actions.values()) == {(self.time - 1) % 2}
        self.agents = self.agents if self.time < 4 else []
        return dict.fromkeys(actions, 1)


class MaskedOneByOne(MaskedByMethod):
    def action_masks(self, agent):
        return super().action_masks()[agent]


class Lull(Game):
    """`a` leaves after one step, and `b` comes two steps later."""

    def begin(self):
        self.agents = ["a"]

    def seen(self, agent):
        return 0

    def play(self, actions):
        self.agents = ["b"] * (self.time == 3)
        return {}


class Crowd(Game):
    def __init__(self, names):
        self.possible_agents = list(range(names)) if isinstance(names, int) else names

    def seen(self, agent):
        return 0

    def play(self, actions):
        self.agents = []
        return dict.fromkeys(actions, 1)
