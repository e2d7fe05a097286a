"""Ordinary environments that are easy to misread. Unless one says otherwise, it shows a two-way cue at
each of ten steps and pays 0.1 for naming it: the best return is 1, and a blind agent gets 0.5."""

import ctypes
import multiprocessing
import random
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Signal(gym.Env):
    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def __init__(self, length=10):
        self.length, self.calls = length, 0

    def observe(self):
        return np.float32([self.cue - 0.5])

    def is_right(self, action):
        return action == self.cue

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = self.is_right(action) / self.length
        self.time, self.calls, self.cue = self.time + 1, self.calls + 1, int(self.np_random.integers(2))
        return self.observe(), reward, self.time == self.length, False, self.info()


class Codes(Signal):
    """The cue is whether a code below 16 is odd."""

    observation_space = spaces.Box(0, 255, (1,), np.uint8)

    def observe(self):
        return np.uint8([2 * self.np_random.integers(8) + self.cue])


class Shows(Signal):
    """Declares one thing, and gives another."""

    def __init__(self, space, value):
        super().__init__()
        self.observation_space, self.value = space, value

    def observe(self):
        return self.value


class Returns(Signal):
    def __init__(self, **fields):
        super().__init__()
        self.fields = fields

    def step(self, action):
        names = ("observation", "reward", "terminated", "truncated", "info")
        return tuple((dict(zip(names, super().step(action), strict=True)) | self.fields).values())


class Ledger(Signal):
    """The cue is in the last row of a table that also has a column in the millions."""

    observation_space = spaces.Box(-np.inf, np.inf, (41, 37))

    def observe(self):
        table = np.zeros((41, 37), np.float32)
        table[-1, :6], table[:, 30] = self.cue, self.np_random.uniform(1e6, 3e6, 41)
        return table


class Tokens(Signal):
    observation_space = spaces.Discrete(60_000)

    def observe(self):
        return 59_999 * self.cue


class MaskInside(Signal):
    """Only the two answers are legal, and one of two other moves."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(seen=Signal.observation_space, action_mask=spaces.MultiBinary(4))

    def observe(self):
        self.legal = np.int8([1, 1, self.time % 2, 1 - self.time % 2])
        return {"seen": super().observe(), "action_mask": self.legal}

    def is_right(self, action):
        assert self.legal[action], "illegal action"
        return action == self.cue


class OneUnitIdle(Signal):
    action_space = spaces.MultiDiscrete([3, 3])

    def action_masks(self):
        return (np.int8([1, 1, 0]), np.int8([0, 0, 0]))

    def is_right(self, action):
        assert action[0] != 2, "illegal action"
        return action[0] == self.cue


class Orders(Signal):
    def __init__(self, mixed=False):
        super().__init__()
        extra = spaces.Box(2, 3, (2,)) if mixed else spaces.MultiBinary(2)
        self.action_space = spaces.Dict(extra=extra, pair=spaces.Tuple([spaces.Discrete(2, start=5)] * 2))

    def is_right(self, action):
        return action["pair"][1] - 5 == self.cue


class Spike(Signal):
    """One penalty of 10,000 rewards, early in each instance's life."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, -1000.0 if self.calls == 5 else reward, *rest


class GlobalLuck(Signal):
    def is_right(self, action):
        return np.random.rand() + random.random()


class Reports(Signal):
    """Lasts 4 steps. Its info has the time, a number on even steps only, and more."""

    def __init__(self):
        super().__init__(4)

    def info(self):
        info = {"time": self.time, "name": "text", "deep": {"pair": [1, 2]}}
        info |= {"even": 10.0 * self.time} if self.time % 2 == 0 else {}
        return info | ({"is_success": np.True_} if self.time == 4 else {})


class Counted(Signal):
    total = 0

    def step(self, action):
        Counted.total += 1
        return super().step(action)


class ChattyInC(Signal):
    def step(self, action):
        ctypes.CDLL(None).puts(b"a line from C")
        return super().step(action)


class Stuck(Signal):
    def step(self, action):
        if self.calls == 100:  # Past the trial steps that come before a run.
            Path("stuck").touch()
            time.sleep(3600)
        return super().step(action)


class HasAChild(Signal):
    def __init__(self):
        super().__init__()
        child = multiprocessing.get_context("spawn").Process(target=int)
        child.start()
        child.join()


class Filmstrip(Signal):
    def __init__(self, key="render_modes", mode="rgb_array_list", render_mode=None):
        super().__init__(3)
        self.metadata, self.render_mode = {key: [mode], "render_fps": np.int64(6)}, render_mode

    def render(self):
        frame = np.full((4, 1500, 3), 60 * self.time, np.uint8)
        return [frame] if self.render_mode == "rgb_array_list" else frame


def normalized():
    env = gym.wrappers.RecordEpisodeStatistics(Returns(reward=0.25))
    return gym.wrappers.NormalizeObservation(gym.wrappers.NormalizeReward(env))


def names_the_cue(observation):
    return int(observation[0] > 0)
