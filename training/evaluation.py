"""Playing whole episodes without learning."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..envs.pools.info import OWN_RETURN, SUCCESS, InfoTally
from ..envs.pools.interface import Pool, TimeStep
from ..errors import NonFiniteError
from ..intervals import interval_of_cost
from ..limits import Limit, are_met, doubts, excess, read_limits
from ..results import worst_tenth
from ..settings import Config
from .games.seating import SeatedPlayer
from .players import Move, Player

_FRESH, _SELECTION = 2, 3  # Seed streams; 0 and 1 are the agent's and the collectors'.
_CAP_WITHOUT_TIME_LIMIT = 5000


def fresh_seeds(seed: int, episodes: int, seen: Collection[int] = ()) -> list[int]:
    """Of episodes that play no part in training or in choosing a checkpoint. Demonstrations are `seen`."""
    drawn = np.random.default_rng([seed, _FRESH]).integers(2**31, size=episodes + len(seen))
    return drawn[~np.isin(drawn, list(seen))][:episodes].tolist()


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
    by_agent: Mapping[str, float] = {}  # Of a team: each agent's mean return. Of a game: that in each seat.
    seeds: Sequence[int] = ()
    unseen: Sequence[str] = ()  # The columns of `--info` that no step gave.
    by_episode: Sequence[float] = ()  # Of trials: the mean return at each place.
    is_seated: bool = False  # Against opponents. Each seat then weighs the same, however often it was taken.

    def info_means(self, margin: float = 0.0) -> dict[str, float]:
        """Each over the episodes that gave it, plus `margin` of their standard deviations."""
        keys = dict.fromkeys(key for info in self.infos for key in info)
        columns = {key: [info[key] for info in self.infos if key in info] for key in keys}
        with np.errstate(invalid="ignore"):
            return {key: float(np.mean(x) + (margin and margin * np.std(x))) for key, x in columns.items()}

    def excess(self, limits: Sequence[Limit]) -> float:
        """Over the limits, with a standard error to spare: the best of many scores is often a lucky one."""
        return excess(limits, self.info_means(margin=len(self.returns) ** -0.5))

    def _limit_intervals(self, limits: Sequence[Limit]) -> dict[str, tuple[float, float]]:
        columns = {limit.name: [limit.value_in(info) for info in self.infos] for limit in limits}
        given = {name: [x for x in values if x is not None] for name, values in columns.items()}
        return {name: interval_of_cost(values) for name, values in given.items() if len(values) > 1}

    def figures(self, config: Config) -> dict[str, Any]:
        """The fields that all results have."""
        limits, means = read_limits(config.at_most), self.info_means()
        intervals = self._limit_intervals(limits)
        return {
            "returns": self.returns,
            "return_mean": float(np.mean(list(self.by_agent.values()) if self.is_seated else self.returns)),
            "return_std": float(np.std(self.returns)),
            "return_worst_tenth": worst_tenth(self.returns),
            "returns_by_agent": dict(self.by_agent),
            "returns_by_episode": list(self.by_episode),
            "seeds": list(self.seeds),
            "info": means,
            "info_by_episode": {key: [info.get(key) for info in self.infos] for key in means},
            "limit_intervals": intervals,
            "within_limits": are_met(limits, means, intervals),
            "notes": doubts(limits, means, intervals) + self.gaps(),
        }

    def gaps(self) -> list[str]:
        notes = [
            f"No episode had {column} in its info{', so it counts as 0' * (column in self.info_means())}. "
            "Check its spelling."
            for column in self.unseen
        ]
        if self.cut_off:
            notes.append(
                f"{self.cut_off} of {len(self.returns)} evaluation episodes had not ended after "
                f"{max(self.lengths):,} steps, and were cut off at that cap (--eval-max-steps)."
            )
        return notes


class _Episode(NamedTuple):
    total: float
    length: int
    is_cut_off: bool
    info: dict[str, float]
    shares: np.ndarray  # Each agent's return; NaN for an opponent.
    by_episode: list[float]  # Of a trial.


class Watcher(Protocol):
    """Follows a pool through one wave of episodes after another."""

    def begin(self, seeds: Sequence[int], step: TimeStep) -> None: ...

    def follow(self, move: Move, step: TimeStep) -> None: ...

    def end(self) -> None: ...


class Evaluator:
    """Each episode is played from its own seed. `cap` cuts off those that never end."""

    def __init__(
        self, player: Player, pool: Pool, cap: int, info: Sequence[str] = (), at_most: Sequence[str] = ()
    ) -> None:
        self._player, self._pool, self._cap = player, pool, cap
        self._tally = InfoTally(info, read_limits(at_most))
        self._seating = player.seating if isinstance(player, SeatedPlayer) else None

    def in_turn(self, seeds: Sequence[int]) -> list[int]:
        """Against opponents, seeds that go through all seats and opponents evenly; otherwise the same."""
        return self._seating.in_turn(seeds) if self._seating else list(seeds)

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
        self._pool.set_progress(1.0)
        waiting, played = list(range(len(seeds))), dict[int, _Episode]()
        while (
            waiting
        ):  # In waves, each played to its end. Taking episodes as they finish would favour short ones.
            wave = self._play_wave([seeds[number] for number in waiting[:size]], cap, watcher)
            played |= {waiting[slot]: episode for slot, episode in wave.items()}
            waiting = [number for number in waiting if number not in played]
        returns, lengths, cut_off, infos, shares, trials = zip(
            *(played[n] for n in range(len(seeds))), strict=True
        )
        team = self._pool.spec.team
        columns = zip(team.names, np.transpose(shares), strict=True) if team else ()
        by_agent = {name: float(np.nanmean(x)) for name, x in columns if not np.isnan(x).all()}
        tally = self._tally
        unseen = [column for column in tally.columns if column not in {*tally.seen, SUCCESS, OWN_RETURN}]
        figures = list(map(tally.filled, infos))
        places = [float(np.mean(x)) for x in itertools.zip_longest(*trials, fillvalue=0.0)]
        return Scores(
            list(returns),
            list(lengths),
            sum(cut_off),
            figures,
            by_agent,
            list(seeds),
            unseen,
            places,
            bool(self._seating),
        )

    def _play_wave(self, seeds: Sequence[int], cap: int, watcher: Watcher | None) -> dict[int, _Episode]:
        """By their slots, and without those that a restart broke off. A watcher gets all or none."""
        size, spare = self._pool.size, self._pool.size - len(seeds)
        running, whole = np.arange(size) < len(seeds), np.arange(size) < len(seeds)
        returns, lengths = np.zeros((size, self._pool.spec.team_size)), np.zeros(size, int)
        tally, infos = self._tally, dict[int, dict[str, float]]()
        has_trials = self._pool.spec.parts[-1].marks_episodes
        trials = [[0.0] * has_trials for _ in range(size)]
        step = self._pool.reset([*seeds, *[None] * spare], once=True)
        tally.add(step.of_envs)  # It forgets what the last wave left unfinished.
        self._player.begin([*seeds, *[0] * spare])
        if watcher:
            watcher.begin(seeds, step)
        for _ in range(cap):
            move = self._player.move(step)
            step = self._pool.step(move.actions)
            outcome = step.of_envs
            whole &= ~running | outcome.is_real
            if watcher:
                if not whole[: len(seeds)].all():
                    return {}
                watcher.follow(move, step)
            infos = tally.add(outcome) | infos  # Only the first episode of each slot counts.
            returns += step.reward.reshape(size, -1) * running[:, None]
            lengths += running
            for slot in np.flatnonzero(running).tolist() if has_trials else ():
                trials[slot][-1] += float(step.reward[slot])
                trials[slot] += [0.0] * step.observation[-1][slot, 0]
            running &= ~(outcome.terminated | outcome.truncated) & whole
            if not running.any():
                break
        if watcher:
            watcher.end()
        if not np.isfinite(returns).all():
            raise NonFiniteError("the environment's reward during evaluation")
        if self._seating:
            returns[~self._seating.own.reshape(returns.shape)] = np.nan
        episodes = {}
        for slot in np.flatnonzero(whole).tolist():
            figures = infos[slot] if slot in infos else tally.finish(slot)
            own, total = figures.pop(OWN_RETURN, None), float(np.nansum(returns[slot]))
            total = total if own is None or self._seating else own
            episodes[slot] = _Episode(
                total, int(lengths[slot]), bool(running[slot]), figures, returns[slot], trials[slot]
            )
        return episodes
