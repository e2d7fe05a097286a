"""Playing whole episodes without learning."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..envs.pools.info import OWN_RETURN, SUCCESS, InfoTally, reductions
from ..envs.pools.interface import Pool, TimeStep
from ..errors import NonFiniteError
from ..settings import Config
from ..system.console import notice
from .players import Move, Player

_FRESH, _SELECTION = 2, 3  # Seed streams; 0 and 1 are the agent's and the collectors'.
_CAP_WITHOUT_TIME_LIMIT = 5000


def fresh_seeds(seed: int, episodes: int) -> list[int]:
    """Of episodes that play no part in training or in choosing a checkpoint."""
    return np.random.default_rng([seed, _FRESH]).integers(2**31, size=episodes).tolist()


def selection_seeds(seed: int, steps: int, episodes: int) -> list[int]:
    return np.random.default_rng([seed, _SELECTION, steps]).integers(2**31, size=episodes).tolist()


def step_cap(config: Config, time_limit: int | None) -> int:
    """Where evaluation cuts an episode off."""
    return config.eval_max_steps or time_limit or _CAP_WITHOUT_TIME_LIMIT


class Scores(NamedTuple):
    returns: list[float]
    lengths: list[int]
    cut_off: int  # How many episodes were still running at the cap.
    infos: Sequence[dict[str, float]] = ()  # Of each episode; see `--info`.

    def info_means(self) -> dict[str, float]:
        """Each over the episodes that gave it."""
        keys = dict.fromkeys(key for info in self.infos for key in info)
        return {key: float(np.mean([info[key] for info in self.infos if key in info])) for key in keys}

    def mention_gaps(self, info: Sequence[str]) -> None:
        if self.cut_off:
            notice(
                f"{self.cut_off} of {len(self.returns)} evaluation episodes had not ended after "
                f"{max(self.lengths):,} steps, and were cut off at that cap (--eval-max-steps)."
            )
        asked = [column for column in reductions(info) if column not in (SUCCESS, OWN_RETURN)]
        if missing := [column for column in asked if column not in self.info_means()]:
            notice(f"--info {' '.join(missing)}: no evaluation episode had such a number in its info.")


class Watcher(Protocol):
    """Follows a pool through one wave of episodes after another."""

    def begin(self, seeds: Sequence[int], step: TimeStep) -> None: ...

    def follow(self, move: Move, step: TimeStep) -> None: ...

    def end(self) -> None: ...


class Evaluator:
    """Each episode is played from its own seed. `cap` cuts off those that never end."""

    def __init__(self, player: Player, pool: Pool, cap: int, info: Sequence[str] = ()) -> None:
        self._player, self._pool, self._cap, self._info = player, pool, cap, info

    def play(
        self,
        seeds: Sequence[int],
        *,
        cap: int | None = None,
        watcher: Watcher | None = None,
        singly: bool = False,
    ) -> Scores:
        """A `cap` here may only lower the usual one. `singly` uses only the pool's first environment."""
        size, cap = 1 if singly else self._pool.size, min(cap or self._cap, self._cap)
        # In waves, each played to its end. Taking episodes as they finish would favour short ones.
        waves = [
            self._play_wave(seeds[start : start + size], cap, watcher) for start in range(0, len(seeds), size)
        ]
        return Scores(
            [value for wave in waves for value in wave.returns],
            [length for wave in waves for length in wave.lengths],
            sum(wave.cut_off for wave in waves),
            [info for wave in waves for info in wave.infos],
        )

    def _play_wave(self, seeds: Sequence[int], cap: int, watcher: Watcher | None) -> Scores:
        size, spare = self._pool.size, self._pool.size - len(seeds)
        running = np.arange(size) < len(seeds)
        returns, lengths = np.zeros(size), np.zeros(size, int)
        tally, infos = InfoTally(self._info), dict[int, dict[str, float]]()
        step = self._pool.reset([*seeds, *[None] * spare], once=True)
        self._player.begin([*seeds, *[0] * spare])
        if watcher:
            watcher.begin(seeds, step)
        for _ in range(cap):
            move = self._player.move(step)
            step = self._pool.step(move.actions)
            if watcher:
                watcher.follow(move, step)
            infos = tally.add(step) | infos  # Only the first episode of each slot counts.
            returns += step.reward * running
            lengths += running
            running &= ~(step.terminated | step.truncated)
            if not running.any():
                break
        if watcher:
            watcher.end()
        if not np.isfinite(returns).all():
            raise NonFiniteError("the environment's reward during evaluation")
        figures = [infos[index] if index in infos else tally.finish(index) for index in range(len(seeds))]
        totals = [info.pop(OWN_RETURN, float(total)) for info, total in zip(figures, returns, strict=False)]
        return Scores(totals, lengths[: len(seeds)].tolist(), int(running.sum()), figures)
