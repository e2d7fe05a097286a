"""A costly simulator in miniature, and the hand-written controller to beat. docs/simulators.md uses both.

python run.py eval --controller examples/greenhouse.py:Thermostat --env examples/greenhouse.py:Greenhouse
"""

from typing import Any

import gymnasium as gym
import numpy as np

STEPS, HOURS_PER_STEP, WANTED = 72, 1 / 3, 18.0


class Greenhouse(gym.Env):
    """One day of heating. The pipes warm slowly and the soil stores heat, and neither has a sensor.

    Observations: the air's temperature with noise, the temperature outside, and the sunshine.
    The action opens the valve. Fuel costs, and so does air that is more than a degree too cold.
    """

    def __init__(self, boiler: float = 8.0, draught: float = 0.3) -> None:
        self.boiler, self.draught = boiler, draught
        self.observation_space = gym.spaces.Box(np.array([-20, -20, 0], "f"), np.array([60, 40, 1], "f"))
        self.action_space = gym.spaces.Box(0.0, 1.0, (1,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.time, self.chill, self.pipes, self.air = 0, 0.0, 0.0, WANTED
        self.soil, self.coldest, self.clear_sky = self.np_random.uniform([13, -2, 0.2], [21, 8, 1])
        return self._observe(), {}

    def _weather(self) -> tuple[float, float]:
        noon = -np.cos(2 * np.pi * self.time / STEPS)
        return self.coldest + 4 * (1 + noon), self.clear_sky * max(noon, 0.0)

    def _observe(self) -> np.ndarray:
        return np.array([self.air + self.np_random.normal(0, 0.3), *self._weather()], np.float32)

    def step(self, action: np.ndarray) -> Any:
        (outside, sun), valve = self._weather(), float(action[0])
        to_soil = 0.6 * (self.air - self.soil)
        self.pipes += HOURS_PER_STEP * (valve * self.boiler - self.pipes)
        self.air += HOURS_PER_STEP * (self.pipes + 5 * sun - to_soil - self.draught * (self.air - outside))
        self.soil += HOURS_PER_STEP * to_soil / 6
        self.time += 1
        fuel, too_cold = 0.02 * valve * self.boiler, max(0.0, WANTED - 1 - self.air)
        self.chill += HOURS_PER_STEP * too_cold
        info = {"fuel": fuel, "soil": self.soil, "is_success": self.chill < 3}
        return self._observe(), -(fuel + 0.3 * too_cold), False, self.time == STEPS, info


class Thermostat:
    """Proportional and integral control. One instance plays one episode."""

    def __init__(self) -> None:
        self.integral = 0.5

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        error = WANTED - observation[0]
        self.integral = np.clip(self.integral + 0.02 * error, 0, 1)
        return np.clip([0.25 * error + self.integral], 0, 1)
