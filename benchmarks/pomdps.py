"""Small partially observable tasks for the broad suite. `info["state"]` holds what the agent cannot see."""

import collections
import math
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class _Task(gym.Env):
    """A subclass writes `start`, `play` and `observe`, and may hide something in `state`."""

    time_limit: int | None = None

    def start(self) -> None:
        """Set the first state."""

    def play(self, action: Any) -> tuple[float, bool]:
        """The reward, and whether the episode terminates."""
        raise NotImplementedError

    def observe(self) -> Any:
        raise NotImplementedError

    def info(self) -> dict[str, Any]:
        return {}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.time = 0
        self.start()
        return self.observe(), self.info()

    def step(self, action: Any) -> Step:
        reward, terminated = self.play(action)
        self.time += 1
        truncated = not terminated and self.time == self.time_limit
        return self.observe(), float(reward), terminated, truncated, self.info()


class Tiger(_Task):
    """Kaelbling et al. (1998), played again and again: listen for the tiger, then open the other door."""

    LISTEN = SILENCE = 2
    time_limit = 60
    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)

    def start(self) -> None:
        self.door, self.heard = int(self.np_random.integers(2)), self.SILENCE

    def play(self, action: int) -> tuple[float, bool]:
        if action == self.LISTEN:
            self.heard = self.door if self.np_random.random() < 0.85 else 1 - self.door
            return -1, False
        reward = -100 if action == self.door else 10
        self.start()
        return reward, False

    def observe(self) -> int:
        return self.heard

    def info(self) -> dict[str, Any]:
        return {"state": float(self.door)}


class RockSample(_Task):
    """RockSample(7, 8) of Smith and Simmons (2004). Actions: four moves, sample, and check each rock."""

    ROCKS = ((2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6))
    MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))
    SAMPLE, NO_READING = 4, 2
    time_limit = 100
    observation_space, action_space = spaces.MultiDiscrete([7, 7, 3]), spaces.Discrete(13)

    def start(self) -> None:
        self.place, self.reading = (0, 3), self.NO_READING
        self.is_good = self.np_random.random(len(self.ROCKS)) < 0.5

    def play(self, action: int) -> tuple[float, bool]:
        self.reading = self.NO_READING
        if action < self.SAMPLE:
            x, y = (at + move for at, move in zip(self.place, self.MOVES[action], strict=True))
            self.place = (min(max(x, 0), 6), min(max(y, 0), 6))
            return (10, True) if x == 7 else (0, False)
        if action > self.SAMPLE:
            rock = action - self.SAMPLE - 1
            accuracy = 0.5 + 0.5 * 2 ** (-math.dist(self.place, self.ROCKS[rock]) / 20)
            self.reading = int(self.is_good[rock] == (self.np_random.random() < accuracy))
        elif self.place in self.ROCKS:
            rock = self.ROCKS.index(self.place)
            reward, self.is_good[rock] = 10 if self.is_good[rock] else -10, False
            return reward, False
        return 0, False

    def observe(self) -> np.ndarray:
        return np.array([*self.place, self.reading])

    def info(self) -> dict[str, Any]:
        return {"state": self.is_good.astype(np.float32)}


class DeepSea(_Task):
    """Osband et al. (2020): only the way down that pays to go right at every step earns anything."""

    action_space = spaces.Discrete(2)

    def __init__(self, size: int = 10) -> None:
        self.size, self.observation_space = size, spaces.Discrete(size * (size + 1))
        self.goes_right = np.random.default_rng(0).integers(2, size=(size, size))

    def start(self) -> None:
        self.column = 0

    def play(self, action: int) -> tuple[float, bool]:
        is_last = self.time == self.size - 1
        if action != self.goes_right[self.time, self.column]:
            self.column = max(self.column - 1, 0)
            return 0, is_last
        treasure = self.column == self.size - 1
        self.column = min(self.column + 1, self.size - 1)
        return treasure - 0.01 / self.size, is_last

    def observe(self) -> int:
        return self.time * self.size + self.column


class HeavenHell(_Task):
    """After Geffner and Bonet (1998): a sign, seven steps off the way, says which end of a T pays."""

    MOVES = RockSample.MOVES
    CELLS = (
        *((0, y) for y in range(-3, 4)),
        *((x, 3) for x in (-3, -2, -1, 1, 2, 3)),
        *((x, -3) for x in range(1, 5)),
    )
    SIGN, NO_SIGN = (4, -3), 2
    time_limit = 60
    observation_space, action_space = spaces.MultiDiscrete([len(CELLS), 3]), spaces.Discrete(4)

    def start(self) -> None:
        self.place, self.pays_right = (0, 0), int(self.np_random.integers(2))

    def play(self, action: int) -> tuple[float, bool]:
        x, y = (at + move for at, move in zip(self.place, self.MOVES[action], strict=True))
        if (x, y) in self.CELLS:
            self.place = (x, y)
        if self.place not in ((-3, 3), (3, 3)):
            return 0, False
        return 1 if (x > 0) == self.pays_right else -1, True

    def observe(self) -> np.ndarray:
        sign = self.pays_right if self.place == self.SIGN else self.NO_SIGN
        return np.array([self.CELLS.index(self.place), sign])

    def info(self) -> dict[str, Any]:
        return {"state": float(self.pays_right)}


class Inventory(_Task):
    """A shop's orders arrive after four days. Demand follows a hidden season, and unmet demand is lost."""

    DEMAND_BY_SEASON = (3, 8, 14, 8)
    time_limit = 100
    observation_space, action_space = spaces.Box(0, np.inf, (2,)), spaces.Discrete(21)

    def start(self) -> None:
        self.season = int(self.np_random.integers(4))
        self.stock, self.sales, self.demand = 20, 8, 8
        self.on_order = collections.deque([8] * 4)

    def play(self, action: int) -> tuple[float, bool]:
        self.stock += self.on_order.popleft()
        self.on_order.append(int(action))
        self.demand = int(self.np_random.poisson(self.DEMAND_BY_SEASON[self.season]))
        self.sales = min(self.demand, self.stock)
        self.stock -= self.sales
        if self.np_random.random() < 0.05:
            self.season = (self.season + 1) % 4
        return self.sales - 0.1 * self.stock, False

    def observe(self) -> np.ndarray:
        return np.array([self.stock, self.sales], np.float32)

    def info(self) -> dict[str, Any]:
        state = np.array([*self.on_order, self.DEMAND_BY_SEASON[self.season]], np.float32)
        return {"state": state, "stockout": float(self.demand > self.sales)}


class Heating(_Task):
    """A room's day in quarters of an hour, with five valve settings and a late, noisy thermometer."""

    time_limit = 96
    observation_space, action_space = spaces.Box(-50, 50, (6,)), spaces.Discrete(5)

    def start(self) -> None:
        low, high = [-4, 14, 16, 0.7, 0], [9, 20, 20, 1.3, 1.5]
        self.weather, self.wall, self.air, self.leak, self.body_heat = self.np_random.uniform(
            low, high
        ).tolist()
        self.radiator, self.recent_air = 0.0, collections.deque([self.air] * 4, maxlen=4)

    def _surroundings(self) -> tuple[float, bool, float]:
        """The temperature outside, whether the room is in use, and the price of heat."""
        hour = self.time / 4
        is_peak = 7 <= hour < 10 or 16 <= hour < 20
        return (
            self.weather + 4 * math.sin(math.tau * (hour - 9) / 24),
            8 <= hour < 18,
            0.3 if is_peak else 0.12,
        )

    def play(self, action: int) -> tuple[float, bool]:
        (outside, in_use, price), power = self._surroundings(), 9 * int(action) / 4
        for _ in range(5):  # Of three minutes each.
            self.radiator += 0.1 * (power - self.radiator)
            into_wall, draught = 0.9 * (self.air - self.wall), 0.08 * self.leak * (self.air - outside)
            self.air += 0.05 * (self.radiator + self.body_heat * in_use - into_wall - draught)
            self.wall += 0.05 * (into_wall - 0.1 * self.leak * (self.wall - outside)) / 9
        self.recent_air.append(self.air)
        discomfort = abs(self.air - 21) - 1 if in_use else 14 - self.air
        return -0.25 * (power * price + 2 * max(discomfort, 0)), False

    def observe(self) -> np.ndarray:
        (outside, in_use, price), angle = self._surroundings(), math.tau * self.time / 96
        reading = self.recent_air[0] + self.np_random.normal(0, 0.3)
        return np.array([reading, outside, math.sin(angle), math.cos(angle), in_use, price], np.float32)

    def info(self) -> dict[str, Any]:
        return {"state": np.array([self.air, self.wall, self.radiator, self.leak], np.float32)}


class Maintenance(_Task):
    """A machine earns 1 a step, wears unseen, and rattles more as it does. A breakdown ends the episode.

    Episodes end by chance, so an agent that underrates that risk services it too seldom.
    """

    RUN, SERVICE = range(2)
    BREAKDOWN_BY_WEAR: ClassVar = (0.005, 0.01, 0.05, 0.2)
    time_limit = 200
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def start(self) -> None:
        self.wear = 0

    def play(self, action: int) -> tuple[float, bool]:
        if action == self.SERVICE:
            self.wear = 0
            return -3, False
        if self.np_random.random() < self.BREAKDOWN_BY_WEAR[self.wear]:
            return 0, True
        self.wear = min(self.wear + (self.np_random.random() < 0.1), 3)
        return 1, False

    def observe(self) -> np.ndarray:
        return np.array([self.np_random.normal(self.wear, 1.0)], np.float32)

    def info(self) -> dict[str, Any]:
        return {"state": float(self.wear)}
