"""The numbers in an environment's `info`, and what they come to over an episode."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import UsageError
from .interface import TimeStep

OWN_RETURN = "episode.r"  # From Gymnasium's RecordEpisodeStatistics, beneath any wrapper that scales rewards.
SUCCESS = "is_success"
_REDUCTIONS = ("last", "sum", "mean")


def reductions(entries: Sequence[str]) -> dict[str, tuple[str, str]]:
    """From `--info` to the key and the reduction of each column. The two that need no flag come last."""
    asked = []
    for entry in dict.fromkeys(entries):
        key, colon, how = entry.rpartition(":")
        if colon and how not in _REDUCTIONS:
            raise UsageError(f"--info takes KEY[:{'|'.join(_REDUCTIONS)}], not {entry!r}.")
        asked.append((key, how) if colon else (entry, "last"))
    uses = collections.Counter(key for key, _ in asked)
    columns = {key if uses[key] == 1 else f"{key}:{how}": (key, how) for key, how in asked}
    return columns | {key: (key, "last") for key in (SUCCESS, OWN_RETURN) if key not in columns}


def _entries(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The keys of nested dicts are joined with dots."""
    for key, value in info.items():
        if isinstance(value, Mapping):
            yield from _entries(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    if isinstance(value, list | tuple):
        return all(isinstance(item, int | float | np.number) for item in value)
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)


class InfoFilter:
    """Picks what must leave an environment. With no `entries`, it looks at last steps only."""

    def __init__(self, entries: Sequence[str] = (), everything: bool = False) -> None:
        self._keys = {key for key, _ in reductions(entries).values()}
        self._everything, self.every_step = everything, everything or bool(entries)

    def __call__(self, info: Mapping[Any, Any]) -> dict[str, np.ndarray]:
        wanted = ((key, value) for key, value in _entries(info) if self._everything or key in self._keys)
        return {key: np.array(value) for key, value in wanted if _is_numeric(value)}


class InfoTally:
    """Follows the episodes of a pool."""

    def __init__(self, entries: Sequence[str]) -> None:
        self.columns = reductions(entries)
        self._running: dict[int, dict[str, tuple[float, int]]] = collections.defaultdict(dict)

    def add(self, step: TimeStep) -> dict[int, dict[str, float]]:
        """Gives the figures of the episodes that this step ended, by their place in the pool."""
        finished = {}
        for index, numbers in step.infos.items():
            running = self._running[index]
            for column, (key, how) in self.columns.items():
                if key not in numbers:
                    continue
                if numbers[key].size != 1:
                    raise UsageError(
                        f"--info {key} needs one number, but it has the shape {numbers[key].shape}."
                    )
                if np.isfinite(value := float(numbers[key].item())):
                    total, count = (0.0, 0) if how == "last" else running.get(column, (0.0, 0))
                    running[column] = (total + value, count + 1)
            if step.terminated[index] or step.truncated[index]:
                finished[index] = self.finish(index)
        return finished

    def finish(self, index: int) -> dict[str, float]:
        sums = self._running.pop(index, {})
        return {
            column: total if self.columns[column][1] == "sum" else total / count
            for column, (total, count) in sums.items()
        }
