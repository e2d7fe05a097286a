"""Environments with the faults of real simulators. They build on `Signal`: the best return is 1."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from odd_envs import Signal
from toy_envs import Toy


class Gauge(Signal):
    """Two sensors show the cue. `fault` takes the place of one on a share of steps, or on step `at`."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, fault=0.0, share=0.0, at=None):
        super().__init__(4)
        self.fault, self.share, self.at = fault, share, at

    def observe(self):
        readings = np.full(2, (self.cue - 0.5) * self.np_random.uniform(0.5, 2), np.float32)
        if self.calls == self.at:
            readings[:] = self.fault
        if self.np_random.random() < self.share:
            readings[self.np_random.integers(2)] = self.fault
        return readings


class OneWorld(Signal):
    """All instances in a process write their cue into one place."""

    world = [0]  # noqa: RUF012
    cue = property(lambda self: self.world[0], lambda self, cue: self.world.__setitem__(0, cue))


class SeedsNumPy(Signal):
    """Draws from the global generator, which is harmless."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)
        return super().reset(seed=seed)

    def observe(self):
        return np.float32([np.random.rand()])


class Unseeded(Signal):
    def observe(self):
        return np.float32([np.random.default_rng().random()])


class Timestamps(Signal):
    observation_space = spaces.Dict(pair=spaces.Box(-np.inf, np.inf, (2,), np.float64))

    def __init__(self, level=1.6e9, tick=1.0):
        super().__init__()
        self.level, self.tick = level, tick

    def observe(self):
        return {"pair": np.array([self.cue, self.level + self.tick * self.time])}


class Flaky(Signal):
    """Each instance fails on its step number `life`. The observation is the time, and so shows a break."""

    observation_space = spaces.Box(0, 99, (1,))

    def __init__(self, life=7, dies=False):
        super().__init__(4)
        self.life, self.dies = life, dies

    def observe(self):
        return np.float32([self.time])

    def is_right(self, action):
        if self.calls + 1 == self.life:
            if self.dies:
                os._exit(139)
            raise ConnectionError("no answer")
        return True

    def info(self):
        return {"one": 1}


def flaky_vector(num_envs, **kwargs):
    return gym.vector.SyncVectorEnv([lambda: Flaky(**kwargs)] * num_envs)


def last_worker_dies():
    return gym.vector.AsyncVectorEnv([lambda: Flaky(0), lambda: Flaky(dies=True)], context="spawn")


class LeavesAHelper(Flaky):
    def __init__(self):
        super().__init__(2, dies=True)
        os.system("sleep 20 &")


class Deaf(Signal):
    """Loses its connection on the second call of `set_progress`."""

    told = 0

    def set_progress(self, fraction):
        self.told += 1
        if self.told == 2:
            raise ConnectionError("no answer")


class FullBoard(Signal):
    def info(self):
        return {"action_mask": np.int8([self.time < self.length] * 2)}


class OneSeat(Signal):
    def __init__(self, **unused):
        super().__init__()
        Path("seat").touch(exist_ok=False)

    def close(self):
        Path("seat").unlink(missing_ok=True)


class Week(Signal):
    """Each reset moves on to the next of four days, which it shows."""

    observation_space, day = spaces.Discrete(4), -1

    def __init__(self, by_limit=False):
        super().__init__(3)
        self.by_limit = by_limit

    def reset(self, **options):
        self.day = (self.day + 1) % 4
        return super().reset(**options)

    def observe(self):
        return self.day

    def step(self, action):
        observation, reward, ended, _, info = super().step(action)
        return observation, reward, ended and not self.by_limit, ended and self.by_limit, info


class Lesson(Signal):
    """Pays what it was last told of the run's progress."""

    progress = -1.0

    def __init__(self):
        super().__init__(1)

    def set_progress(self, fraction):
        self.progress = fraction

    def is_right(self, action):
        return self.progress


def lessons(num_envs, apart=False):
    makers = [lambda: gym.wrappers.TimeLimit(Lesson(), 9)] * num_envs
    return gym.vector.AsyncVectorEnv(makers, context="spawn") if apart else gym.vector.SyncVectorEnv(makers)


class Markets(Signal):
    """In the past, the cue had to be named. In the future it is the other way round."""

    def __init__(self, era="past", length=4):
        super().__init__(length)
        self.era = era

    def is_right(self, action):
        return (action == self.cue) == (self.era == "past")


class Dials(Signal):
    def __init__(self):
        super().__init__(3)

    def info(self):
        import tensorflow as tf

        return {
            "level": np.nan if self.time == 3 else 7.0,
            "cost": -np.inf if self.time == 2 else 1.0,
            "tensor": tf.constant(2.0),
            "is_success": np.array([True, False]),
        }


class Thrust(Signal):
    def __init__(self, bound=1000.0, dtype="float32"):
        super().__init__(2)
        self.action_space = spaces.Box(-bound, bound, (2,), np.dtype(dtype).type)

    def is_right(self, action):
        return True


class Throttle(Signal):
    """Pays for speed, which wears by its square. At a mean wear of 0.25, the best return is 0.5."""

    def __init__(self, box=False):
        super().__init__(4)
        self.action_space = spaces.Box(0, 1, (1,)) if box else spaces.Discrete(5)
        self.top, self.speed = 1 if box else 4, 0

    def is_right(self, action):
        self.speed = float(np.ravel(action)[0]) / self.top
        return self.speed

    def info(self):
        return {"wear": self.speed**2, "time": self.time}


def throttles(num_envs):
    return gym.vector.SyncVectorEnv([Throttle] * num_envs)


class Shop(gym.Env):
    """Shows the day's demand only on the first of three days. Ordering it on the last earns 1."""

    observation_space, action_space = spaces.Box(0, 99, (2,)), spaces.Discrete(31)

    def __init__(self, price=1.0):
        self.price = price

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.demand = 0, int(self.np_random.choice([10, 30]))
        return np.float32([self.demand, 0]), {}

    def step(self, action):
        self.day += 1
        reward = self.price * (self.day == 3 and action == self.demand)
        return np.float32([0, self.day]), reward, self.day == 3, False, {"large": float(action > 10)}


def orders_ten(observation):
    return 10


class Lottery(Toy):
    """One step, which pays a hidden number, and 0.1 more for action 1. Nothing shown tells that number."""

    observation_space = spaces.Dict(seen=spaces.Box(0, 1, (1,)), ticket=spaces.Box(-9, 9, (1,)))

    def __init__(self, box=False, offset=0.0, has_ticket=True):
        super().__init__()
        self.offset, self.has_ticket = offset, has_ticket
        self.action_space = spaces.Box(0, 1, ()) if box else spaces.Discrete(2)
        if not has_ticket:
            self.observation_space = spaces.Dict(seen=self.observation_space["seen"])

    def observe(self):
        ticket = {"ticket": np.float32([self.cue + self.offset])} if self.has_ticket else {}
        return {"seen": np.ones(1, np.float32), **ticket}

    def info(self):
        return {"engine": {"cue": self.cue + self.offset, "name": "V8"}} if self.has_ticket else {}

    def reward(self, action):
        return 4.0 * self.cue + 0.1 * float(action)


class Lock(Toy):
    """Twelve right choices in a row pay 1. Each costs a little, and a wrong one is free and final."""

    observation_space = spaces.Discrete(14)

    def __init__(self):
        super().__init__(12)

    def reset(self, **options):
        self.opened = 0
        return super().reset(**options)

    def observe(self):
        return self.opened if self.opened == self.time else 13

    def reward(self, action):
        if self.opened < self.time - 1 or action != (self.opened % 3 == 0):
            return 0.0
        self.opened += 1
        return 1.0 if self.opened == 12 else -0.001
