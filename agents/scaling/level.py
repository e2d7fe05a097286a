"""Taking a constant out of the rewards, where that leaves the best policy as it is (Naik et al., 2024)."""

import tensorflow as tf

from .moments import Moments

_REWARDS_MEASURED = 1000  # The level then stays as it is, or all values would drift with it.
_DEVIATIONS_LEFT = 2  # Rewards keep their sign, since values that start above the truth drive exploration.
_ENDINGS_THAT_SHOW_A_HORIZON = 8


class RewardLevel:
    """Beside a constant of 1,000, a network could not resolve the differences of 1 that decide the policy.

    If episodes all terminate at one length, or never, no action changes what the constant is worth. If their
    lengths vary from the start, it pays for surviving or for finishing, and the level is 0. If they turn out
    to vary only later, each termination is charged the rest of the level that it forgoes.
    """

    def __init__(self) -> None:
        self._rewards, self._lengths = Moments(), Moments()  # The lengths of episodes that terminated.
        self._overruns = tf.Variable(
            0.0, dtype=tf.float64, trainable=False
        )  # Of that length, by any episode.
        self._gamma: tf.Variable | None = None

    def turn_on(self, gamma: float, reward_norm: float) -> None:
        self._gamma, self._reward_norm = tf.Variable(min(gamma, 1 - 2**-20), trainable=False), reward_norm

    def variables(self) -> dict[str, tf.Variable]:
        return {"rewards": self._rewards.sums, "lengths": self._lengths.sums, "overruns": self._overruns}

    def _horizon(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean length of the episodes that terminated, and whether lengths vary."""
        count, total, squares = tf.unstack(self._lengths.sums[:, 0])
        varies = (count * squares > total * total * (1 + 1e-12)) | (self._overruns > 0)
        return tf.cast(total / tf.maximum(count, 1), tf.float32), varies

    def observe_endings(self, lengths: tf.Tensor, terminated: tf.Tensor) -> None:
        """`lengths` are those of episodes so far, at each of some steps."""
        if self._gamma is not None:
            self._lengths.add(lengths[..., None], terminated)
            horizon, _ = self._horizon()
            overruns = (horizon > 0) & (tf.cast(tf.reduce_max(lengths), tf.float32) > horizon)
            self._overruns.assign_add(tf.cast(overruns, tf.float64))

    def observe_rewards(self, rewards: tf.Tensor, terminated: tf.Tensor, valid: tf.Tensor) -> None:
        """After `observe_endings`. A last reward may be for reaching a goal, until the horizon is known."""
        if self._gamma is not None:
            is_settled = self._horizon()[1] | (self._is_measured() & self._mean_and_spread()[2])
            has_horizon = self._lengths.sums[0, 0] >= _ENDINGS_THAT_SHOW_A_HORIZON
            self._rewards.add(rewards[..., None], valid & ~is_settled & (has_horizon | ~terminated))

    def _is_measured(self) -> tf.Tensor:
        return self._rewards.sums[0, 0] >= _REWARDS_MEASURED

    def _mean_and_spread(self) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """And whether the rewards have varied at all."""
        mean, std = (x[0] for x in self._rewards.mean_and_std())
        return mean, std, std > 2e-6 * tf.abs(mean)

    def amount(self) -> tf.Tensor:
        if self._gamma is None:
            return tf.constant(0.0)
        mean, std, has_varied = self._mean_and_spread()
        level = mean - tf.minimum(tf.maximum(mean, -_DEVIATIONS_LEFT * std), _DEVIATIONS_LEFT * std)
        return tf.where(has_varied & (self._is_measured() | ~self._horizon()[1]), level, 0.0)

    def forgone(self, terminated: tf.Tensor) -> tf.Tensor | float:
        """What to take off a step's reward besides the level itself."""
        if self._gamma is None:
            return 0.0
        rest = self.amount() * self._gamma / (1 - self._gamma)
        return tf.where(terminated & self._horizon()[1], rest, 0.0)

    def worth(self, steps: tf.Tensor) -> tf.Tensor:
        """What the networks' values leave out, `steps` into an episode."""
        steps = tf.cast(steps, tf.float32)
        if self._gamma is None:
            return 0 * steps
        horizon, varies = self._horizon()
        share = tf.where(varies | (horizon == 0), 1.0, 1 - self._gamma ** tf.nn.relu(horizon - steps))
        return self._reward_norm * self.amount() * share / (1 - self._gamma)
