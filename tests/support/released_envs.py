"""The environments that the runs in tests/fixtures were trained on. Never change them."""

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from beliefrl.envs.compiled import CompiledEnv

OBSERVATIONS = {
    "vector": spaces.Box(-9, 9, (3,)),
    "image": spaces.Box(0, 255, (38, 38), np.uint8),
    "table": spaces.Box(-9, 9, (37, 36)),
    "grid": spaces.Box(0, 9, (6, 5, 5), np.uint8),
    "dict": spaces.Dict(level=spaces.Box(-9, 9, (2,)), card=spaces.Discrete(300)),
}


def pattern(space, level):
    """Observations `[B, ...]` that differ from cell to cell and with `level`, which is `[B]`."""
    if isinstance(space, spaces.Dict):
        return {key: pattern(inner, level) for key, inner in space.items()}
    cells = np.arange(int(np.prod(space.shape)), dtype=np.float32)
    values = 4.5 + 4 * tf.sin(level[:, None] * 3 + cells)
    return tf.cast(tf.reshape(values, [-1, *space.shape]), space.dtype)


class Released(CompiledEnv):
    time_limit = 6

    def __init__(self, observation="vector", box=False, masked=False):
        super().__init__()
        self.observation_space, self.masked = OBSERVATIONS[observation], masked
        self.action_space = spaces.Box(0, 2, ()) if box else spaces.Discrete(3)

    def start(self, noise):
        return noise[:, 0]

    def advance(self, state, action, noise):
        return noise[:, 0], -tf.abs(tf.cast(action, tf.float32) - 2 * state), noise[:, 0] > 0.9

    def observe(self, state):
        return pattern(self.observation_space, state)

    def legal_actions(self, state):
        return tf.stack([state > -1, state > 0.3, state < 0.7], axis=1) if self.masked else None


class ManyActions(Released):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Discrete(12)
