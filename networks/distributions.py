"""Distributions over encoded actions, `[..., width]`.

Each samples from uniform `noise`, and gives its most likely action when all the noise is 0.5.
"""

import math
from collections.abc import Sequence
from typing import Protocol

import tensorflow as tf

_ILLEGAL = -1e30  # Finite, so that a probability of zero times its logarithm is zero.
# Demonstrated values are taken to be this uncertain. An exact copy of a controller would stop exploring.
_DEMONSTRATED_SPREAD = 0.1


class Distribution(Protocol):
    def sample(self, noise: tf.Tensor) -> tf.Tensor: ...

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor: ...

    def entropy(self) -> tf.Tensor: ...

    def imitation_loss(self, actions: tf.Tensor) -> tf.Tensor:
        """The cross-entropy from demonstrated actions."""
        return -self.log_prob(actions)

    def summary(self) -> tf.Tensor:
        """What recordings show: probabilities, or a Gaussian's means."""


class Categorical(Distribution):
    """Independent choices of the given sizes, from their logits laid end to end."""

    def __init__(self, logits: tf.Tensor, sizes: Sequence[int], mask: tf.Tensor) -> None:
        self._sizes = list(sizes)
        self._log_probs = [tf.nn.log_softmax(x) for x in self._split(tf.where(mask, logits, _ILLEGAL))]

    def _split(self, values: tf.Tensor) -> list[tf.Tensor]:
        return [values] if len(self._sizes) == 1 else tf.split(values, self._sizes, axis=-1)

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        gumbel = -tf.math.log(-tf.math.log(tf.clip_by_value(noise, 1e-7, 1 - 1e-7)))
        pairs = zip(self._log_probs, self._split(gumbel), strict=True)
        return tf.stack([tf.argmax(log_probs + bonus, axis=-1) for log_probs, bonus in pairs], axis=-1)

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.add_n([select(x, actions[..., axis]) for axis, x in enumerate(self._log_probs)])

    def entropy(self) -> tf.Tensor:
        # The gradient of p log p must not meet an illegal action's huge logarithm.
        terms = [tf.exp(x) * tf.maximum(x, -100.0) for x in self._log_probs]
        return -tf.add_n([tf.reduce_sum(term, axis=-1) for term in terms])

    def summary(self) -> tf.Tensor:
        return tf.exp(tf.concat(self._log_probs, axis=-1))


class Bernoulli(Distribution):
    """Independent switches. A mask has two flags for each: whether it may be off, and on."""

    def __init__(self, logits: tf.Tensor, mask: tf.Tensor) -> None:
        if mask.shape[-1] > 1:
            logits = tf.where(mask[..., 1::2], tf.where(mask[..., ::2], logits, 1e4), -1e4)
        self._logits = logits

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.clip_by_value(noise, 1e-7, 1 - 1e-7) < self.summary(), tf.int64)

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.math.log_sigmoid(tf.where(actions == 1, self._logits, -self._logits)), -1)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softplus(self._logits) - self._logits * self.summary(), axis=-1)

    def summary(self) -> tf.Tensor:
        return tf.sigmoid(self._logits)


class Gaussian(Distribution):
    """Independent normals. Sampling takes two uniform numbers for each."""

    def __init__(self, means: tf.Tensor, log_stds: tf.Tensor) -> None:
        self._means, self._log_stds = means, log_stds

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        radius, turn = tf.split(noise, 2, axis=-1)  # Box-Muller.
        normal = tf.sqrt(-2 * tf.math.log(tf.maximum(radius, 1e-7))) * tf.sin(2 * math.pi * (turn - 0.5))
        return self._means + tf.exp(self._log_stds) * normal

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        distance = (actions - self._means) * tf.exp(-self._log_stds)
        return -tf.reduce_sum(0.5 * tf.square(distance) + self._log_stds + 0.5 * math.log(math.tau), -1)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self._log_stds + 0.5 * math.log(math.tau * math.e), axis=-1)

    def imitation_loss(self, actions: tf.Tensor) -> tf.Tensor:
        blur = 0.5 * tf.square(_DEMONSTRATED_SPREAD * tf.exp(-self._log_stds))
        return tf.reduce_sum(blur, axis=-1) - self.log_prob(actions)

    def summary(self) -> tf.Tensor:
        return self._means


class SquashedGaussian:
    """tanh of a Gaussian, so that actions stay within ±1 (Haarnoja et al., 2018, appendix C)."""

    def __init__(self, means: tf.Tensor, log_stds: tf.Tensor) -> None:
        self._inner = Gaussian(means, log_stds)

    def sample_with_log_prob(self, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Gradients flow through both."""
        inner = self._inner.sample(noise)
        # log(1 - tanh²), without cancelling.
        log_slopes = 2 * (math.log(2) - inner - tf.nn.softplus(-2 * inner))
        return tf.tanh(inner), self._inner.log_prob(inner) - tf.reduce_sum(log_slopes, axis=-1)

    def imitation_loss(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.square(self.summary() - actions), axis=-1)

    def summary(self) -> tf.Tensor:
        return tf.tanh(self._inner.summary())


class Mixed(Distribution):
    """Choices, then continuous values. All are floats, and so are the indices."""

    def __init__(self, choices: Categorical, values: Gaussian, sizes: Sequence[int]) -> None:
        self._choices, self._values, self._count, self._flags = choices, values, len(sizes), sum(sizes)

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        choices = tf.cast(self._choices.sample(noise[..., : self._flags]), tf.float32)
        return tf.concat([choices, self._values.sample(noise[..., self._flags :])], axis=-1)

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        choices = tf.cast(actions[..., : self._count], tf.int64)
        return self._choices.log_prob(choices) + self._values.log_prob(actions[..., self._count :])

    def entropy(self) -> tf.Tensor:
        return self._choices.entropy() + self._values.entropy()

    def imitation_loss(self, actions: tf.Tensor) -> tf.Tensor:
        choices = tf.cast(actions[..., : self._count], tf.int64)
        return self._choices.imitation_loss(choices) + self._values.imitation_loss(
            actions[..., self._count :]
        )

    def summary(self) -> tf.Tensor:
        return tf.concat([self._choices.summary(), self._values.summary()], axis=-1)


def select(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`values[..., indices]`, in a form whose gradient XLA fuses."""
    chosen = indices[..., None] == tf.range(values.shape[-1], dtype=indices.dtype)
    return tf.reduce_sum(tf.where(chosen, values, 0.0), axis=-1)
