"""Keeping evaluation to a share of the training steps, which matters when a simulator is slow."""

from typing import NamedTuple

import numpy as np

from ..settings import Config
from ..specs import tightest

_LONGEST_USEFUL_LIMIT = 5000  # Longer time limits, such as Atari's, say little about real episodes.
_EVALUATIONS_AIMED_AT, _EPISODES_AIMED_AT = 8, 16
_FOR_THE_LAST_CONTEST = 0.3  # The share of the budget that is kept for the last weights to play the best.


class Allowance(NamedTuple):
    episodes: int
    cap: int | None = None  # Steps of an episode, beyond which the budget would not hold.


class Budget:
    """Without `config.eval_share`, it only counts."""

    def __init__(self, config: Config, time_limit: int | None, spent: int) -> None:
        self._config, self.spent = config, spent
        limit = tightest(time_limit, config.eval_max_steps)
        self._limit = limit if limit and limit <= _LONGEST_USEFUL_LIMIT else None
        self.training_length: float | None = None  # Of recent episodes.
        self._evaluation_length = 0.0

    def count(self, lengths: list[int], were_cut: bool) -> None:
        self.spent += sum(lengths)
        self._evaluation_length = float(np.mean(lengths or 0)) * (2 if were_cut else 1)

    def allowance(self, steps: int, wanted: int, *, is_last: bool, rounds: int = 1) -> Allowance:
        """For each of `rounds` evaluations of `wanted` episodes. Few episodes are worth waiting for more."""
        share = self._config.eval_share
        if share is None:
            return Allowance(wanted)
        share *= 1 if rounds > 1 else 1 - _FOR_THE_LAST_CONTEST
        total = share * self._config.steps
        # Before any episode has ended, and before any step, there are only guesses.
        so_far = self.training_length or steps / self._config.n_envs or total / _EVALUATIONS_AIMED_AT / 2
        # Without a limit, leave room for episodes that are longer than the usual ones.
        length = self._limit or 2 * max(so_far, self._evaluation_length)
        fewest = max(1, min(int(total / length / _EVALUATIONS_AIMED_AT), _EPISODES_AIMED_AT, wanted))
        earned = share * steps if steps else total / 3  # A warm start is scored before any step.
        left, earned = total - self.spent, earned - self.spent
        if is_last:
            left, fewest = earned, 1
        else:
            left -= fewest * length  # For the last weights.
        episodes = min(wanted, int(min(left, earned) / length / rounds))
        if episodes < fewest:
            return Allowance(0)
        return Allowance(episodes, None if self._limit else int(min(left / episodes / rounds, 2 * length)))
