"""Episodes told again as if a goal that they reached had been theirs (Andrychowicz et al., 2017).

They fill further columns of replay, so windows, priorities and the update treat them like any others. Each is
told from its start, with its rewards worked out anew, and replay stores no memory for it. So nothing of its
real goal reaches a belief.
"""

import collections
import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ...envs.goals import TURN_OFF, Goals
from ...errors import UsageError
from ...settings import Config
from ..transitions import Transitions
from .rows import Row

_LONGEST = 1000  # A longer episode is told in pieces.


def hindsight_columns(config: Config) -> int:
    if not config.hindsight or config.replay == "none":
        return 0
    return max(1, round(config.n_envs * config.hindsight / (1 - config.hindsight)))


class Hindsight:
    """Works on rows as flat lists of arrays, since it handles many small pieces."""

    def __init__(self, goals: Goals, config: Config, seed: Sequence[int]) -> None:
        self._goals, self._random = goals, np.random.default_rng(seed)
        self._running = [list[list[np.ndarray]]() for _ in range(config.n_envs)]
        self._episodes = collections.deque[tuple[list[np.ndarray], np.ndarray]](maxlen=4 * config.n_envs)
        self._left_over: list[list[np.ndarray] | None] = [None] * hindsight_columns(config)

    def retold(self, data: Transitions) -> Row:
        """Takes a session, and gives as many rows of recent episodes."""
        real = Row.of(data)
        self._at = tf.nest.pack_sequence_as(real, list(range(len(flat := tf.nest.flatten(real)))))
        self._check(data)
        self._gather(flat, data.first[1:])
        rows = [np.zeros((len(x), len(self._left_over), *x.shape[2:]), x.dtype) for x in flat]
        rows[self._at.first][:], rows[self._at.mask][:] = True, True
        for column in range(len(self._left_over)) if self._episodes else ():
            self._fill(rows, column)
        return tf.nest.pack_sequence_as(real, rows)

    def _check(self, data: Transitions) -> None:
        """Rewards that `step` would not have paid would teach another task."""
        if not data.valid.any():
            return
        achieved = data.observations[self._goals.achieved][1:][data.valid]
        desired = data.observations[self._goals.desired][:-1][data.valid]
        computed, paid = self._goals.rewards(achieved, desired), data.rewards[data.valid]
        is_close = functools.partial(np.isclose, b=paid, rtol=1e-3, atol=1e-4 * np.abs(paid).max())
        differs = ~is_close(computed)
        if differs.any() and achieved.dtype == np.float32:  # Rounding may have put a goal across a threshold.
            nudge = np.sign(achieved - desired) * 4 * np.spacing(np.maximum(abs(achieved), abs(desired)))
            for nudged in (achieved + nudge, achieved - nudge):
                differs &= ~is_close(self._goals.rewards(nudged, desired))
        if differs.any():
            raise UsageError(
                f"compute_reward gives {computed[differs][0]:g} for a step that paid {paid[differs][0]:g}. "
                f"Hindsight needs them to agree, under any wrapper too. {TURN_OFF}"
            )

    def _gather(self, flat: list[np.ndarray], ends: np.ndarray) -> None:
        """An episode's last row, which holds its last observation, is the one before a `first`."""
        for column, pieces in enumerate(self._running):
            start = 0
            for stop in [*(np.flatnonzero(ends[:, column]) + 1).tolist(), None]:
                pieces.append([x[start:stop, column] for x in flat])
                start = stop or 0
                if stop or sum(len(piece[0]) for piece in pieces) > _LONGEST:
                    self._keep(list(map(np.concatenate, zip(*pieces, strict=True))))
                    pieces.clear()

    def _keep(self, episode: list[np.ndarray]) -> None:
        """With the steps at which it has left what it had achieved at its start. A goal that was met all
        along teaches nothing, and a robot that seldom touches its object would have few others."""
        achieved = episode[self._at.observation[self._goals.achieved]]
        if len(later := achieved[1:]):
            start = achieved[[0] * len(later)]
            is_away = self._goals.rewards(later, start) != self._goals.rewards(later, later)
            self._episodes.extend([(episode, 1 + np.flatnonzero(is_away))] * bool(is_away.any()))

    def _fill(self, rows: list[np.ndarray], column: int) -> None:
        start, length = 0, len(rows[0])
        while start < length:
            told = self._left_over[column] or self._tell()
            count = min(len(told[0]), length - start)
            for into, values in zip(rows, told, strict=True):
                into[start : start + count, column] = values[:count]
            self._left_over[column] = [x[count:] for x in told] if count < len(told[0]) else None
            start += count

    def _tell(self) -> list[np.ndarray]:
        """A recent episode, up to a random step, with what it had achieved there as its goal."""
        episode, ends = self._episodes[self._random.integers(len(self._episodes))]
        goals, at = self._goals, self._at
        achieved, desired = (episode[at.observation[place]] for place in (goals.achieved, goals.desired))
        steps = int(ends[self._random.integers(len(ends))])
        goal = achieved[[steps] * (steps + 1)]
        terminated = goals.terminated(achieved[1 : steps + 1], goal[1:])
        if episode[at.terminated][steps - 1]:  # Unless that was for its real goal, it ends for any.
            terminated[-1] |= not goals.terminated(achieved[[steps]], desired[[steps - 1]])[0]
        steps = int(terminated.argmax()) + 1 if terminated.any() else steps
        told, place = [x[: steps + 1] for x in episode], np.arange(steps + 1)
        told[at.observation[goals.desired]] = goal[: steps + 1]
        told[at.reward] = np.append(goals.rewards(achieved[1 : steps + 1], goal[:steps]), np.float32(0))
        told[at.first], told[at.valid] = place == 0, place < steps
        told[at.terminated] = (place == steps - 1) & terminated.any()
        told[at.truncated] = (place == steps - 1) & ~terminated.any()
        return told
