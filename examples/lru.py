"""Your own memory: the linear recurrent unit of Orvieto et al. (2023).

    python run.py --agent drqn --memory examples/lru.py:LRU --env tf/TMaze-v0 --steps 300000
    python examples/lru.py

Each unit is a complex number that shrinks and turns at its own pace, and adds what it is given.
"""

import numpy as np
import tensorflow as tf
from tf_keras import layers

from beliefrl.networks import CellBelief, check_memory

Belief = tuple[tf.Tensor, ...]


class LRU(CellBelief):
    """At first, units keep between `least_kept` and 0.999 of their state in a step."""

    def __init__(self, size: int, least_kept: float = 0.8, fastest_turn: float = 0.3) -> None:
        super().__init__()
        self.state_sizes = (size, size)  # The real and the imaginary parts.
        kept = np.linspace(least_kept, 0.999, size, dtype=np.float32)
        # As a double logarithm, so that whatever is learned, what is kept stays below 1.
        self.log_decay = tf.Variable(np.log(-np.log(kept)))
        self.turn = tf.Variable(tf.random.uniform([size], 0, fastest_turn))
        self.write = layers.Dense(2 * size, use_bias=False)
        self.read = layers.Dense(size, "gelu")
        self.normalization = layers.LayerNormalization(epsilon=1e-5)

    def step(self, features: tf.Tensor, belief: Belief) -> tuple[tf.Tensor, Belief]:
        real, imaginary = belief
        kept = tf.exp(-tf.exp(self.log_decay))
        cos, sin = kept * tf.cos(self.turn), kept * tf.sin(self.turn)
        gain = tf.sqrt(1 - kept**2)  # Units that keep more write less, so all stay the same size.
        new_real, new_imaginary = tf.split(self.write(features), 2, axis=-1)
        real, imaginary = (
            cos * real - sin * imaginary + gain * new_real,
            sin * real + cos * imaginary + gain * new_imaginary,
        )
        recalled = self.read(tf.concat([real, imaginary], axis=-1))
        return self.normalization(tf.concat([recalled, features], axis=-1)), (real, imaginary)


if __name__ == "__main__":
    check_memory(LRU(32))
    print("LRU passes the checks.")
