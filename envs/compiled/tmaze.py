"""The passive T-maze: a cue on the first step says which arm pays at the far end."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import tensorflow as tf

from ...errors import UsageError
from .base import CompiledEnv

RIGHT, UP, LEFT, DOWN = range(4)


class MazeState(NamedTuple):
    position: tf.Tensor
    time: tf.Tensor
    cue: tf.Tensor  # 1 if the upper arm pays, -1 if the lower one does.
    arm: tf.Tensor  # The arm that was entered, or 0.


class TMaze(CompiledEnv):
    """Observations: at the start, in the corridor, at the junction, and the cue (first step only).

    Each of the first `length` steps that is not a move right costs `1 / length`. One more step ends the
    episode, and earns 1 if it enters the paying arm. The best return is 1; without memory, 0.5.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, length: int = 10, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        if not isinstance(length, int) or length < 1:
            raise UsageError(f"The maze's length must be a whole number of at least 1, not {length!r}.")
        self.length, self.time_limit = length, length + 1
        self.observation_space = gym.spaces.Box(-1.0, 1.0, (4,))
        self.action_space = gym.spaces.Discrete(4)

    def start(self, noise: tf.Tensor) -> MazeState:
        zero = tf.zeros_like(noise[:, 0])
        return MazeState(zero, zero, tf.where(noise[:, 0] < 0.5, 1.0, -1.0), zero)

    def advance(
        self, state: MazeState, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[MazeState, tf.Tensor, tf.Tensor]:
        right, up, left, down = (tf.cast(action == move, tf.float32) for move in (RIGHT, UP, LEFT, DOWN))
        last = state.time >= self.length
        arm = tf.where(state.position >= self.length, up - down, 0.0)
        reward = tf.where(last, tf.cast(arm == state.cue, tf.float32), (right - 1) / self.length)
        position = tf.clip_by_value(state.position + right - left, 0, self.length)
        return MazeState(position, state.time + 1, state.cue, arm), reward, last

    def observe(self, state: MazeState) -> tf.Tensor:
        at_start, at_junction = state.position == 0, state.position == self.length
        place = tf.cast(tf.stack([at_start, ~at_start & ~at_junction, at_junction], axis=1), tf.float32)
        return tf.concat([place, tf.where(state.time == 0, state.cue, 0.0)[:, None]], axis=1)

    def draw(self, state: MazeState) -> np.ndarray:
        floor, paying, agent = (225, 225, 225), (70, 180, 90), (40, 90, 220)
        cells = np.full((5, self.length + 3, 3), 40, np.uint8)
        cells[2, 1:-1] = cells[1:4, -2] = floor
        cells[2 - int(state.cue), -2] = paying
        if state.time == 0:
            cells[2 - int(state.cue), 1] = paying
        cells[2 - int(state.arm), 1 + int(state.position)] = agent
        side = max(2, min(32, 1024 // cells.shape[1]))
        return cells.repeat(side, axis=0).repeat(side, axis=1)
