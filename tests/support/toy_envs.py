"""Tiny environments with known answers."""

import os
import sqlite3
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Toy(gym.Env):
    """Reward 1 a step on a constant observation, terminating after `length` steps (0: never)."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=1):
        self.length = length

    def observe(self):
        return np.ones(1, np.float32)

    def reward(self, action):
        return 1.0

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        self.time += 1
        reward = self.reward(action)
        return self.observe(), reward, self.time == self.length, False, self.info()


class Hazard(Toy):
    """Ends with a chance of 15% a step, whatever is done. At gamma 0.9 the value is 1 / (1 - 0.9 * 0.85)."""

    def __init__(self, box=False):
        super().__init__(0)
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)

    def reward(self, action):
        self.length = self.time if self.np_random.random() < 0.15 else 0
        return 1.0


class Clock(Toy):
    observation_space = spaces.Discrete(6)

    def observe(self):
        return self.time


class Cue(Toy):
    """The first observation says which last action pays."""

    def __init__(self, length=11, reward_scale=1.0, observation_scale=1.0):
        super().__init__(length)
        self.reward_scale, self.observation_scale = reward_scale, observation_scale
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def observe(self):
        shown = [(2 * self.cue - 1) * (self.time == 0), self.time == self.length - 1]
        return np.array(shown, np.float32) * self.observation_scale

    def reward(self, action):
        return self.reward_scale * (self.time == self.length and action == self.cue)


class Steer(Cue):
    action_space = spaces.Box(-30.0, 50.0, ())

    def reward(self, action):
        return float(action) / 50


class InPlaceCue(Cue):
    def observe(self):
        shared = self.__dict__.setdefault("shared", np.zeros(2, np.float32))
        shared[:] = super().observe()
        return shared


class Delayed(Toy):
    """Name the card of 20 steps ago. Episodes last 25 to 60 steps; the best return is 1, and chance 0.25."""

    observation_space = action_space = spaces.Discrete(4)

    def reset(self, **options):
        self.cards = []
        result = super().reset(**options)
        self.length = int(self.np_random.integers(25, 61))
        return result

    def observe(self):
        self.cards.append(int(self.np_random.integers(4)))
        return self.cards[-1]

    def reward(self, action):
        return (self.time > 20 and action == self.cards[-21]) / (self.length - 20)


class VariedLength(Toy):
    """Episodes last 1 or 30 steps, each half of the time."""

    def reset(self, **options):
        result = super().reset(**options)
        self.length = 30 if self.cue else 1
        return result


class Match(Toy):
    """One step, paid for being near the action that the observation calls for."""

    ACTIONS = {  # noqa: RUF012
        "shifted": (spaces.Discrete(3, start=-1), [-1, 1]),
        "multi_discrete": (spaces.MultiDiscrete([3, 2], start=[1, 0]), [[1, 1], [3, 0]]),
        "multi_binary": (spaces.MultiBinary(2), [[0, 1], [1, 0]]),
        "box": (spaces.Box(2.0, 6.0, (1,)), [[3.0], [5.0]]),
    }
    observation_space = spaces.Discrete(3, start=-1)

    def __init__(self, kind="shifted"):
        super().__init__()
        self.action_space, self.wanted = self.ACTIONS[kind]

    def observe(self):
        return 2 * self.cue - 1

    def reward(self, action):
        return 1 - np.abs(np.subtract(action, self.wanted[self.cue])).sum()


class Masked(Toy):
    """Action 2 is never legal, action 1 only when the cue is 1. The action's number is its reward."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(3)

    def observe(self):
        return self.cue

    def legal(self):
        return np.array([1, self.cue, 0], np.int8)

    def info(self):
        return {"action_mask": self.legal()}

    def reward(self, action):
        assert self.legal()[action], "illegal action"
        return action


class MaskedByMethod(Masked):
    action_masks = Masked.legal

    def info(self):
        return {}


class MaskedLate(Masked):
    def info(self):
        return super().info() if self.time else {}


class ThreeTrials(gym.Wrapper):
    """Joins three episodes into one."""

    def reset(self, **options):
        self.trials = 0
        return self.env.reset(**options)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            self.trials += 1
            observation, info = self.env.reset()
        return observation, reward, self.trials == 3, False, info


class Nested(Toy):
    def __init__(self, reverse=False):
        super().__init__(3)
        fields = [
            ("mission", spaces.Text(8)),
            ("pair", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])),
            ("map", spaces.Box(0, 9, (7, 7, 3), np.uint8)),
            ("speed", spaces.Box(-np.inf, np.inf, (), np.float64)),
        ]
        self.observation_space = spaces.Dict(fields[::-1] if reverse else fields)

    def observe(self):
        grid = np.full((7, 7, 3), self.time, np.uint8)
        return {"speed": 0.5 * self.time, "map": grid, "pair": (self.cue, [True, False]), "mission": "go"}

    def reward(self, action):
        return np.int64(action == self.cue)


class Picture(Toy):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 7}  # noqa: RUF012

    def __init__(self, shape=(40, 40), render_mode=None):
        super().__init__(3)
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.uint8)
        self.render_mode = render_mode

    def observe(self):
        return np.full(self.observation_space.shape, 100 + 100 * self.cue, np.uint8)

    def render(self):
        return np.full((9, 11, 3), 60 * self.time, np.uint8)


class Talkative(Toy):
    def render(self):
        print(f"time is {self.time}")

    def reward(self, action):
        print("a line on standard output")
        return 1.0


class SimulatorError(Exception):
    def __init__(self, code, place):
        super().__init__(code, place)


class Faulty(Toy):
    """Goes wrong on its `at`-th step, as long as the file `armed` exists (or none is named)."""

    def __init__(self, fault="raise", at=40, armed=None):
        super().__init__(0)
        self.fault, self.at, self.armed = fault, at, armed

    def _is(self, fault):
        return self.fault == fault and self.time == self.at and (not self.armed or Path(self.armed).exists())

    def observe(self):
        return np.array([np.nan if self._is("observation") else 1], np.float32)

    def reward(self, action):
        if self._is("raise"):
            raise SimulatorError(7, "gearbox")
        if self._is("die"):
            os._exit(3)
        return np.inf if self._is("reward") else 1.0


class Slow(Toy):
    """Turns slow after `quick` steps, and then leaves the file `slow` behind."""

    def __init__(self, seconds=0.005, quick=0):
        super().__init__(5)
        self.seconds, self.quick = seconds, quick

    def reward(self, action):
        self.quick -= 1
        if self.quick < 0:
            Path("slow").touch()
            time.sleep(self.seconds)
        return 1.0


class ThreadBound(Picture):
    threads: set = set()  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__((4,), render_mode)
        self.database = sqlite3.connect(":memory:")
        self.threads.add(threading.current_thread())

    def observe(self):
        self.database.execute("select 1")  # SQLite refuses any other thread.
        return super().observe()

    def render(self):
        self.observe()
        return super().render()

    def close(self):
        self.database.close()


class OnlyOne(Toy):
    made = closed = 0

    def __init__(self):
        super().__init__(3)
        assert OnlyOne.made == OnlyOne.closed, "a second instance"
        OnlyOne.made += 1

    def close(self):
        OnlyOne.closed += 1


class OldStep(Toy):
    def step(self, action):
        return self.observe(), 1.0, True, {}


class OldReset(Toy):
    def reset(self):
        return self.observe()


gym.register("ToyClock-v0", Clock, kwargs={"length": 5}, max_episode_steps=4)
gym.register("ToyOld-v0", OldStep, max_episode_steps=4)


class NoRepeats(Toy):
    """Shows nothing, and pays for each action that is new in the episode. Its first three are forced."""

    action_space = spaces.Discrete(12)

    def __init__(self):
        super().__init__(12)

    def reset(self, *, seed=None, options=None):
        self.used = set()
        return super().reset(seed=seed)

    def info(self):
        if self.time < 3:
            unused = sorted(set(range(12)) - self.used)
            return {"action_mask": np.arange(12) == self.np_random.choice(unused)}
        return {"action_mask": np.ones(12, bool)}

    def reward(self, action):
        is_new = int(action) not in self.used
        self.used.add(int(action))
        return is_new / 12
