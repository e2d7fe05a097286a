"""The learning rules, as pure functions. Arguments and results have one shape, usually `[T, B]`."""

import tensorflow as tf

from ..networks.distributions import select

_ILLEGAL = -1e38


def squared_loss(errors: tf.Tensor) -> tf.Tensor:
    """e² / 2."""
    return 0.5 * tf.square(errors)


def huber_loss(errors: tf.Tensor, limit: float = 1.0) -> tf.Tensor:
    """e² / 2 up to |e| = limit, and a straight line beyond: the error clipping of Mnih et al. (2015)."""
    slope = tf.clip_by_value(errors, -limit, limit)
    return slope * (errors - 0.5 * slope)


def policy_gradient_loss(log_probs: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
    """-log π(a) A, where A is a constant (Williams, 1992)."""
    return -log_probs * tf.stop_gradient(advantages)


def clipped_surrogate_loss(
    log_probs: tf.Tensor, old_log_probs: tf.Tensor, advantages: tf.Tensor, clip_range: float
) -> tf.Tensor:
    """-min(r A, clip(r, 1 - ε, 1 + ε) A), where r = π(a) / π_old(a) (Schulman et al., 2017)."""
    ratio = tf.exp(tf.minimum(log_probs - old_log_probs, 20.0))  # The bound keeps it finite.
    clipped = tf.clip_by_value(ratio, 1 - clip_range, 1 + clip_range)
    return -tf.minimum(ratio * advantages, clipped * advantages)


def kl_estimate(log_probs: tf.Tensor, old_log_probs: tf.Tensor) -> tf.Tensor:
    """r log r - (r - 1), whose mean under the old policy is KL(π, π_old)."""
    log_ratio = tf.minimum(log_probs - old_log_probs, 5.0)  # The bound keeps it finite.
    return tf.exp(log_ratio) * (log_ratio - 1) + 1


def mean_and_deviation(values: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Both are weighted."""
    shares = tf.math.divide_no_nan(weights, tf.reduce_sum(weights))
    mean = tf.reduce_sum(shares * values)
    return mean, tf.sqrt(tf.reduce_sum(shares * tf.square(values - mean)))


def best_legal(q: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    """max Q(a) over the legal actions. Both have one more axis, for the actions."""
    return tf.reduce_max(tf.where(legal, q, _ILLEGAL), axis=-1)


def double_q_value(scoring_q: tf.Tensor, picking_q: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    """Q_scoring(argmax Q_picking) over the legal actions (van Hasselt et al., 2016).

    All have one more axis, for the actions.
    """
    return select(scoring_q, tf.argmax(tf.where(legal, picking_q, _ILLEGAL), axis=-1))


def gap_penalty(q: tf.Tensor, best: tf.Tensor, boost: float) -> tf.Tensor:
    """α min(max Q - Q, max(max Q, 0) / 2): what advantage learning takes off a target.

    Before a reward, wasting a step costs only (1 - γ) of the value, which is less than a network's errors.
    With this, a close action ends up 1 / (1 - α) times as far below the best, which keeps its value. The
    bound leaves clear gaps nearly as they are, and negative values wholly: there optimism drives exploration.
    Adding the same back to a learned Q gives the plain one (Bellemare et al., 2016).
    """
    return boost * tf.minimum(best - q, 0.5 * tf.nn.relu(best))


def twin_value(q: tf.Tensor, pessimism: float) -> tf.Tensor:
    """From the mean of the twins, on the last axis, at 0 to their minimum at 1 (Moskovitz et al., 2021)."""
    return pessimism * tf.reduce_min(q, axis=-1) + (1 - pessimism) * tf.reduce_mean(q, axis=-1)


def soft_value(q: tf.Tensor, log_probs: tf.Tensor, temperature: tf.Tensor, pessimism: float = 1) -> tf.Tensor:
    """Q(a) - α log π(a), for a sampled action (Haarnoja et al., 2018). `q` is as for `twin_value`."""
    return twin_value(q, pessimism) - temperature * log_probs


def temperature_loss(log_temperature: tf.Tensor, log_probs: tf.Tensor, target_entropy: float) -> tf.Tensor:
    """log α (-log π(a) - target): α falls while the entropy is above its target (Haarnoja et al., 2018)."""
    return log_temperature * tf.stop_gradient(-log_probs - target_entropy)


def large_margin_loss(q: tf.Tensor, legal: tf.Tensor, shown: tf.Tensor, margin: float) -> tf.Tensor:
    """max(Q(a) + margin [a ≠ shown]) - Q(shown) (Hester et al., 2018).

    `q` and `legal` have one more axis, for the actions.
    """
    others = 1 - tf.one_hot(shown, q.shape[-1])
    return tf.nn.relu(best_legal(q + margin * others, legal) - select(q, shown))
