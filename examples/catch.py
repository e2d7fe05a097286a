"""Your own environment: a game of Catch in 84x84 pixels.

    python run.py --agent drqn --env examples/catch.py:Catch --flicker 0.5 --steps 150000

The ball and the paddle start in random columns, and there is little time to spare. With half of the frames
blanked, an agent has to remember where to go, and how far it has come.
"""

from typing import Any

import gymnasium as gym
import numpy as np

ROWS, COLUMNS, PIXELS = 9, 7, 84


class Catch(gym.Env):
    """Actions move the paddle left, nowhere or right. A catch earns 1."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 6}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(0, 255, (PIXELS, PIXELS), np.uint8)
        self.action_space = gym.spaces.Discrete(3, start=-1)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)  # This seeds self.np_random.
        self.row = 0
        self.column, self.paddle = self.np_random.integers(COLUMNS, size=2).tolist()
        return self._picture(), {}

    def step(self, action: int) -> Any:
        self.paddle = min(max(self.paddle + action, 0), COLUMNS - 1)
        self.row += 1
        landed = self.row == ROWS - 1
        caught = landed and self.column == self.paddle
        return self._picture(), float(caught), landed, False, {}

    def render(self) -> Any:
        return np.dstack([self._picture()] * 3)

    def _picture(self) -> np.ndarray:
        cells = np.zeros((ROWS, COLUMNS), np.uint8)
        cells[-1, self.paddle] = 160
        cells[self.row, self.column] = 255
        pixels = np.arange(PIXELS)
        return cells[np.ix_(pixels * ROWS // PIXELS, pixels * COLUMNS // PIXELS)]
