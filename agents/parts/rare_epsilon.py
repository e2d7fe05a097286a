"""Spending random actions where the agent seldom is."""

import numpy as np
import tensorflow as tf

from ..batches import Decision, Parts
from ..exploration import explores, random_choice
from .interface import Explorer

_BITS = 10
_HIGHEST_EPSILON = 0.25


class RareEpsilon(Explorer):
    """Counts observations in the cells of a random hash (SimHash, as in Tang et al., 2017).

    To get down a long corridor, epsilon must be small, and is then almost never spent on the one step at
    its end. Here each kind of observation gets the same number of random actions, however often it is seen.
    """

    is_shipped = True

    def build(self) -> None:
        width = self.agent.scaler.flat(self.agent.blank_observation(1)).shape[1]
        random = np.random.default_rng(0)
        self._directions = random.normal(size=(width, _BITS)).astype(np.float32)
        self._offsets = random.normal(size=_BITS).astype(np.float32)
        self._counts = tf.Variable(tf.zeros([2**_BITS], tf.float64), trainable=False)

    def statistics(self) -> dict[str, tf.Variable]:
        return {"rarity": self._counts}

    def _cells(self, observations: Parts) -> tf.Tensor:
        bits = tf.cast(self.agent.scaler.flat(observations) @ self._directions > self._offsets, tf.float32)
        return tf.cast(bits @ 2 ** np.arange(_BITS, dtype=np.float32)[:, None], tf.int64)[:, 0]

    def observe(self, observations: Parts, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        pairs = zip(observations, self.agent.spec.parts, strict=True)
        cells = self._cells(tuple(tf.reshape(values, [-1, *part.shape]) for values, part in pairs))
        visits = tf.cast(tf.reshape(valid, [-1]), tf.float64)
        self._counts.assign_add(tf.math.unsorted_segment_sum(visits, cells, 2**_BITS))

    def _epsilon(self, observations: Parts) -> tf.Tensor:
        """The agent's epsilon × (mean count of the visited cells) / (this cell's count), up to a bound."""
        counts = tf.cast(self._counts, tf.float32)
        mean = tf.reduce_sum(counts) / tf.maximum(tf.reduce_sum(tf.sign(counts)), 1.0)
        by_cell = tf.minimum(self.agent.epsilon() * mean / tf.maximum(counts, 1.0), _HIGHEST_EPSILON)
        return tf.gather(by_cell, self._cells(observations))

    def __call__(
        self, decision: Decision, observation: Parts, mask: tf.Tensor, noise: tf.Tensor
    ) -> tf.Tensor:
        actions = self.agent.qvalue.actions
        at_random = actions.action(random_choice(actions.legal(mask), noise))
        return tf.where(explores(noise, self._epsilon(observation)[:, None]), at_random, decision.action)
