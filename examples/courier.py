"""The tutorial's environment: a task that cannot be solved without memory.

python run.py --agent drqn --env examples/courier.py:Courier --steps 100000
"""

from typing import Any

import gymnasium as gym
import numpy as np

HOUSES, MOST_STEPS = 5, 15
LEFT, RIGHT, DELIVER = range(3)


class Courier(gym.Env):
    """The address shows only at the start. Delivering ends the episode, and pays 1 at the right house."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 3}  # noqa: RUF012
    observation_space = gym.spaces.Dict(
        position=gym.spaces.Discrete(HOUSES), address=gym.spaces.Discrete(HOUSES + 1)
    )
    action_space = gym.spaces.Discrete(3)

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.position, self.address, self.time = 0, int(self.np_random.integers(HOUSES)), 0
        return {"position": self.position, "address": self.address}, {}

    def step(self, action: Any) -> Any:
        self.time += 1
        if action == LEFT:
            self.position = max(self.position - 1, 0)
        elif action == RIGHT:
            self.position = min(self.position + 1, HOUSES - 1)
        delivered = action == DELIVER
        reward = float(delivered and self.position == self.address)
        observation = {"position": self.position, "address": HOUSES}  # HOUSES stands for "not shown".
        return observation, reward, bool(delivered), self.time == MOST_STEPS, {"address": self.address}

    def render(self) -> Any:
        street = np.full((2, HOUSES, 3), 230, np.uint8)
        street[0, self.address] = (60, 170, 90)
        street[1, self.position] = (40, 90, 200)
        return street
