"""The numbers in an environment's `info`, and what they come to over an episode."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import NonFiniteError, UsageError
from ...limits import Limit, key_and_reduction
from .interface import TimeStep

OWN_RETURN = "episode.r"  # From Gymnasium's RecordEpisodeStatistics, beneath any wrapper that scales rewards.
SUCCESS = "is_success"
_LARGEST = 1e34  # So that a session's sum fits float32.


def reductions(entries: Sequence[str]) -> dict[str, tuple[str, str]]:
    """From `--info` to the key and the reduction of each column. Success and own return come last."""
    asked = list(dict.fromkeys(map(key_and_reduction, entries)))
    uses = collections.Counter(key for key, _ in asked)
    columns = {key if uses[key] == 1 else f"{key}:{how}": (key, how) for key, how in asked}
    return columns | {key: (key, "last") for key in (SUCCESS, OWN_RETURN) if key not in columns}


def flat_info(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The keys of nested dicts are joined with dots."""
    for key, value in info.items():
        if isinstance(value, Mapping):
            yield from flat_info(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_numeric(value: Any) -> bool:
    if hasattr(value, "__array__"):  # NumPy's own, and the tensors of any framework.
        try:
            return np.asarray(value).dtype.kind in "biuf"
        except (TypeError, ValueError, RuntimeError):  # As PyTorch refuses for one on a GPU.
            return False
    if isinstance(value, list | tuple):
        return all(
            not isinstance(item, list | tuple) and _is_numeric(item) and not np.ndim(item) for item in value
        )
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)


class InfoFilter:
    """Picks the numbers of an info that are needed. With no `entries`, only last steps are looked at."""

    def __init__(self, entries: Sequence[str] = (), everything: bool = False) -> None:
        self._keys = {key for key, _ in reductions(entries).values()}
        self._everything, self.every_step = everything, everything or bool(entries)

    def __call__(self, info: Mapping[Any, Any]) -> dict[str, np.ndarray]:
        wanted = ((key, value) for key, value in flat_info(info) if self._everything or key in self._keys)
        return {key: np.asarray(value).copy() for key, value in wanted if _is_numeric(value)}


class InfoTally:
    """Reduces the info numbers of each episode in a pool to one figure for each column."""

    def __init__(self, entries: Sequence[str], limits: Sequence[Limit] = ()) -> None:
        self.columns, self._limits = reductions(entries), limits
        self._asked = {key_and_reduction(entry)[0] for entry in entries}
        self._running: dict[int, dict[str, tuple[float, int]]] = collections.defaultdict(dict)
        self._steps = collections.Counter[int]()
        self.seen: set[str] = set()  # The columns that some step has given.
        self._flags: set[str] = set()  # Those of them that are true or false.

    def add(self, step: TimeStep) -> dict[int, dict[str, float]]:
        """Gives the figures of the episodes that this step ended, by their place in the pool."""
        finished = {}
        if self._running:
            for index in np.flatnonzero(~step.is_real).tolist():  # A restart may have broken it off.
                self._running.pop(index, None)
                self._steps.pop(index, None)
        for index, numbers in step.infos.items():
            running = self._running[index]
            self._steps[index] += 1
            for column, (key, how) in self.columns.items():
                if key not in numbers or (numbers[key].size != 1 and key not in self._asked):
                    continue
                if numbers[key].size != 1:
                    raise UsageError(
                        f"--info {key} needs one number, but it has the shape {numbers[key].shape}."
                    )
                self.seen.add(column)
                if numbers[key].dtype == bool or key == SUCCESS:
                    self._flags.add(column)
                value, (total, count) = float(numbers[key].item()), running.get(column, (0.0, 0))
                if how in ("sum", "mean"):
                    running[column] = (total + value, count + 1)
                else:
                    running[column] = (max(total, value) if how == "max" and count else value, 1)
            if step.terminated[index] or step.truncated[index]:
                finished[index] = self.finish(index)
                continue
            for limit in self._limits:
                limit.require_clear(numbers[limit.key].item() if limit.key in numbers else 0)
        return finished

    def finish(self, index: int) -> dict[str, float]:
        figures, steps = {}, self._steps.pop(index, 0)
        for column, (total, count) in self._running.pop(index, {}).items():
            counted = steps if column in self._flags else count  # A flag that is left out is false.
            figures[column] = total / counted if self.columns[column][1] == "mean" else total
        return figures

    def filled(self, figures: Mapping[str, float]) -> dict[str, float]:
        """Many environments give a cost or a success only when it happens. Where it is missing, it is 0."""
        limited = {(limit.key, limit.how) for limit in self._limits if limit.how != "mean"}
        return {
            column: figures.get(column, 0.0)
            for column, (key, how) in self.columns.items()
            if column in figures or column in self._flags or how == "sum" or (key, how) in limited
        }


def step_costs(
    limits: Sequence[Limit], step: TimeStep, finished: Mapping[int, Mapping[str, float]]
) -> np.ndarray:
    """`[B, limits]`: what a step adds to each limited figure. `finished` is what the tally made of it."""
    costs = np.zeros((len(step.first), len(limits)), np.float32)
    for place, limit in enumerate(limits):
        for index, numbers in step.infos.items():
            if limit.how in ("last", "max"):
                costs[index, place] = limit.value_in(finished.get(index, {})) or 0
            elif limit.key in numbers:
                # Measured from the limit, a mean cannot be lowered by ending an episode sooner.
                costs[index, place] = numbers[limit.key].item() - (limit.most if limit.how == "mean" else 0)
        if not np.isfinite(costs[:, place]).all():
            raise NonFiniteError(f"the environment's info[{limit.key!r}]")
    return costs


def info_sums(episodes: Sequence[Mapping[str, float]], columns: Sequence[str]) -> np.ndarray:
    """For each column: the sum of the finite figures, the count of all, and the counts of +inf and -inf.

    NaN counts as both. Unlike plain sums, these can be added up for a whole run and subtracted again.
    """
    sums = np.zeros((4, len(columns)), np.float32)
    for figures in filter(None, episodes):
        for place, column in enumerate(columns):
            if (value := figures.get(column)) is not None:
                is_high, is_low = not value < _LARGEST, not value > -_LARGEST
                sums[:, place] += (0 if is_high or is_low else value, 1, is_high, is_low)
    return sums


def info_means(sums: np.ndarray, columns: Sequence[str]) -> dict[str, float]:
    return {
        column: total / count + (math.inf if high else 0) - (math.inf if low else 0)
        for column, (total, count, high, low) in zip(columns, sums.T.tolist(), strict=True)
        if count
    }
