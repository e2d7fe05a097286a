"""A message must cross a network that is new in every episode, and the action is the next station.

python run.py --agent dqn --env examples/relay.py:Relay --choose-from --steps 10000
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Relay(gym.Env):
    """The stations form a ring, in a random order. Each hop costs 1, so the shorter way round is best."""

    def __init__(self, stations: int = 8) -> None:
        self.stations = stations
        # A node says whether it holds the message, and whether it is the destination.
        self.observation_space = spaces.Graph(spaces.Box(0, 1, (2,)), None)
        self.action_space = spaces.Discrete(stations)

    def _observe(self) -> tuple[spaces.GraphInstance, dict[str, Any]]:
        nodes = np.zeros((self.stations, 2), np.float32)
        nodes[self.ring[self.place], 0] = nodes[self.ring[0], 1] = 1
        links = np.column_stack([self.ring, np.roll(self.ring, 1)])
        neighbours = self.ring[[self.place - 1, (self.place + 1) % self.stations]]
        mask = np.isin(np.arange(self.stations), neighbours)
        return spaces.GraphInstance(nodes, None, links), {"action_mask": mask}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.ring = self.np_random.permutation(self.stations)
        self.place, self.hops = int(self.np_random.integers(1, self.stations)), 0
        return self._observe()

    def step(self, action: Any) -> Any:
        self.place, self.hops = self.ring.tolist().index(action), self.hops + 1
        observation, info = self._observe()
        return observation, -1.0, self.place == 0, self.hops == 2 * self.stations, info
