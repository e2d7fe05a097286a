"""Taking a constant out of the rewards, where that leaves the best policy as it is (Naik et al., 2024)."""

import tensorflow as tf

from .moments import Moments

_REWARDS_MEASURED = 1000  # The level is then frozen, because all values would drift with it.
# This much of the mean stays in the rewards. Costs then stay negative, so untried actions still look better.
_DEVIATIONS_LEFT = 2
_ENDINGS_THAT_SHOW_A_HORIZON = 8


class RewardLevel:
    """The *level* is a constant that is subtracted from every reward before training.

    Beside a constant of 1,000, a network could not resolve the differences of 1 that decide the policy.

    If episodes all terminate at one length, or never, no action changes what the constant is worth. If their
    lengths vary from the start, the constant rewards surviving or finishing, so the level is 0. If they turn
    out to vary only later, each termination is charged the discounted level of the steps that it forgoes.
    """

    def __init__(self) -> None:
        self._rewards, self._lengths = Moments(), Moments()  # The lengths of episodes that terminated.
        # How often an episode was seen to outlast the mean of those lengths.
        self._overruns = tf.Variable(0.0, dtype=tf.float64, trainable=False)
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
        """For each step: how long its episode has lasted, and whether it terminates there."""
        if self._gamma is not None:
            self._lengths.add(lengths[..., None], terminated)
            horizon, _ = self._horizon()
            overruns = (horizon > 0) & (tf.cast(tf.reduce_max(lengths), tf.float32) > horizon)
            self._overruns.assign_add(tf.cast(overruns, tf.float64))

    def observe_rewards(self, rewards: tf.Tensor, terminated: tf.Tensor, valid: tf.Tensor) -> None:
        """Call it after `observe_endings`.

        An episode's last reward may be a prize for a goal, so it counts only once lengths are seen to agree.
        """
        if self._gamma is not None:
            is_settled = self._horizon()[1] | (self._is_measured() & self._mean_and_spread()[2])
            has_horizon = self._lengths.sums[0, 0] >= _ENDINGS_THAT_SHOW_A_HORIZON
            self._rewards.add(rewards[..., None], valid & ~is_settled & (has_horizon | ~terminated))

    def _is_measured(self) -> tf.Tensor:
        return self._rewards.sums[0, 0] >= _REWARDS_MEASURED

    def _mean_and_spread(self) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The rewards' mean, their deviation, and whether they have varied at all."""
        mean, std = (x[0] for x in self._rewards.mean_and_std())
        return mean, std, std > 2e-6 * tf.abs(mean)

    def amount(self) -> tf.Tensor:
        if self._gamma is None:
            return tf.constant(0.0)
        mean, std, has_varied = self._mean_and_spread()
        level = mean - tf.minimum(tf.maximum(mean, -_DEVIATIONS_LEFT * std), _DEVIATIONS_LEFT * std)
        return tf.where(has_varied & (self._is_measured() | ~self._horizon()[1]), level, 0.0)

    def forgone(self, terminated: tf.Tensor) -> tf.Tensor | float:
        """The charge for terminating, where lengths vary: the discounted level of all later steps."""
        if self._gamma is None:
            return 0.0
        rest = self.amount() * self._gamma / (1 - self._gamma)
        return tf.where(terminated & self._horizon()[1], rest, 0.0)

    def worth(self, steps: tf.Tensor) -> tf.Tensor:
        """The discounted level still to come, `steps` into an episode. The networks' values lack it."""
        steps = tf.cast(steps, tf.float32)
        if self._gamma is None:
            return 0 * steps
        horizon, varies = self._horizon()
        share = tf.where(varies | (horizon == 0), 1.0, 1 - self._gamma ** tf.nn.relu(horizon - steps))
        return self._reward_norm * self.amount() * share / (1 - self._gamma)
