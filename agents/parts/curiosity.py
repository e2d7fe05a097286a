"""A bonus for what is new, both in the episode and in the run (Henaff et al., 2023)."""

import math

import numpy as np
import tensorflow as tf

from ...networks.tensors import merge_time, split_time
from ...settings import Config
from ...specs import EnvSpec, Part
from ..batches import Parts, Window
from ..losses import mean_and_deviation
from ..scaling.moments import Moments
from ..schedule import Schedule, fade_steps
from .interface import Shaper

# Observations are counted in the cells of three hashes, of this many bits. The finest tells nearly all
# apart. Where noise makes each of them unique, the coarser ones still find the places that are seldom seen.
_BITS = (8, 16, 32)
_SLOTS = 2**14  # The size of each hash's table of counts.
_LEAST_SPREAD = 0.02  # The floor on novelty's deviation, so that tiny differences are not magnified.
# A factor on the bonus while nearly all rewards are costs, so that exploring is worth its cost.
_AMONG_COSTS = 10.0
_RARE_GAINS = 0.01  # That factor holds while gains are at most this share of the nonzero rewards.
# The bonus's unit before any reward. It is small, since the scale of values grows faster than it shrinks.
_WITHOUT_REWARDS = 1e-4


class RandomFeatures:
    """Random projections of one observation part, with deviation 1. Similar inputs give similar ones."""

    def __init__(self, part: Part, size: int, random: np.random.Generator) -> None:
        self._is_category, width = (
            part.kind == "category",
            part.item_width if part.items else math.prod(part.shape),
        )
        self._weights = random.normal(size=(width, size)).astype(np.float32)
        self._phases = random.uniform(0, math.tau, (width, size)).astype(np.float32)
        self.moments = Moments(size)

    def _projected(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(values, [-1, len(self._weights)]) @ self._weights

    def observe(self, values: tf.Tensor) -> None:
        if not self._is_category:
            self.moments.add(self._projected(values), tf.constant(True))

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        if not self._is_category:
            return self.moments.standardised(self._projected(values), frames=1)
        # A fast sine gives neighbouring indices unrelated numbers, with no table of all categories.
        waves = tf.sin(100 * values[..., None] * self._weights + self._phases)
        return tf.reduce_sum(waves, axis=1) * math.sqrt(2 / len(self._weights))


class Curiosity(Shaper):
    """Pays for an observation's first appearance in an episode, in proportion to 1 / sqrt(its count).

    The counts are of SimHash cells (Tang et al., 2017). The bonus is worked out at each update, so replay
    holds no stale ones, and it is gone after `steps`. `weight` includes any factor on the rewards, and
    `largest_reward` is where those are clipped. With `is_centred`, the bonus has a mean of zero.
    """

    is_shipped = True

    def __init__(self, weight: float, steps: int, largest_reward: float, is_centred: bool) -> None:
        self._weight, self._largest_reward = Schedule(weight, 0.0, steps), largest_reward
        self._is_centred = is_centred

    @classmethod
    def from_config(cls, config: Config, spec: EnvSpec) -> "Curiosity | None":
        weight, largest = (
            config.curiosity * (config.reward_norm or 1.0),
            1.0 if config.clip_rewards else math.inf,
        )
        # With replay the bonus is centred: a positive mean would stay in the slow target network's values
        # long after the bonus has faded. Other agents need that mean, or they learn to end episodes early.
        return cls(weight, fade_steps(config), largest, config.replay != "none") if weight else None

    def build(self) -> None:
        random, size = np.random.default_rng(0), sum(_BITS)
        self._features = [RandomFeatures(part, size, random) for part in self.agent.spec.parts]
        self._thresholds = random.normal(scale=0.7, size=size).astype(np.float32)
        # A cell's slot is the sum of a random number for each of its bits that is set.
        hash_of_bit = np.eye(len(_BITS)).repeat(_BITS, axis=0)
        self._slot_terms = (hash_of_bit * random.integers(_SLOTS, size=(size, 1))).astype(np.float32)
        self._counts = tf.Variable(tf.zeros([len(_BITS) * _SLOTS], tf.float64), trainable=False)
        self._signs = Moments(2)  # Whether a reward is not zero, and whether it is above.

    def statistics(self) -> dict[str, tf.Variable]:
        moments = {f"curiosity/{place}": each.moments.sums for place, each in enumerate(self._features)}
        return moments | {"curiosity/counts": self._counts, "curiosity/signs": self._signs.sums}

    def _newest_frames(self, observations: Parts) -> list[tf.Tensor]:
        """From `[T, B, ...]` to floats `[T * B, ...]`. Categories stay indices."""
        frames = []
        for part, stacked in zip(self.agent.spec.parts, observations, strict=True):
            values = tf.cast(merge_time(stacked)[..., -part.shape[-1] :], tf.float32)
            values = self.agent.scaler.sets[part.name].summary(values) if part.items else values
            frames.append(self.agent.scaler.standardised(part, values))
        return frames

    def _slots(self, observations: Parts) -> tf.Tensor:
        """`[T, B, hashes]` places in the counts."""
        frames = self._newest_frames(observations)
        features = tf.add_n([of(values) for of, values in zip(self._features, frames, strict=True)])
        bits = tf.cast(features / math.sqrt(len(frames)) > self._thresholds, tf.float32)
        slots = tf.cast(bits @ self._slot_terms, tf.int64) % _SLOTS + _SLOTS * np.arange(len(_BITS))
        return split_time(slots, observations[0].shape[0])

    def observe(self, observations: Parts, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        """Reset rows count too, since they hold the last observations of episodes."""
        for features, values in zip(self._features, self._newest_frames(observations), strict=True):
            features.observe(values)
        self._signs.add(tf.stack([rewards != 0, rewards > 0], axis=-1), valid)
        slots = tf.reshape(self._slots(observations), [-1])
        visits = tf.math.unsorted_segment_sum(tf.ones_like(slots, tf.float64), slots, self._counts.shape[0])
        self._counts.assign_add(visits)

    def novelty(self, observations: Parts, first: tf.Tensor) -> tf.Tensor:
        """`[T, B]`, from 0 to 1. Repeats within an episode are found only among the steps given."""
        slots = self._slots(observations)
        counts = tf.cast(self._counts.sparse_read(slots), tf.float32)
        # A geometric mean, since in a plain one the finest hash would make all noise look new.
        in_run = tf.exp(-0.5 * tf.reduce_mean(tf.math.log1p(counts), axis=-1))
        keys = slots[..., -1] + self._counts.shape[0] * tf.cumsum(tf.cast(first, tf.int64))
        is_earlier = np.tri(first.shape[0], k=-1, dtype=bool)[..., None]
        is_repeated = tf.reduce_any((keys[:, None] == keys) & is_earlier, axis=1)
        return tf.where(is_repeated, 0.0, in_run)

    def unit(self) -> tf.Tensor:
        """The bonus's unit: the root mean square of all steps' rewards, raised if nearly all are costs."""
        share_paid, share_of_gains = tf.unstack(self._signs.mean_and_std()[0])
        size = tf.minimum(self.agent.scaler.reward_size(), self._largest_reward) * tf.sqrt(share_paid)
        size = tf.where(share_of_gains > _RARE_GAINS * share_paid, size, _AMONG_COSTS * size)
        return tf.where(size > 0, size, _WITHOUT_REWARDS)

    def rewards(self, rewards: tf.Tensor, window: Window) -> tf.Tensor:
        novelty = self.novelty(window.inputs.observation, window.inputs.first)[1:]
        mean, deviation = mean_and_deviation(novelty, tf.cast(window.valid, tf.float32))
        bonus = (novelty - mean if self._is_centred else novelty) / tf.maximum(deviation, _LEAST_SPREAD)
        return rewards + self._weight(self.agent.clock()) * self.unit() * bonus
