"""The limits of `--at-most`, each on the mean over episodes of a number from the environment's info."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .display import figure
from .errors import UsageError

REDUCTIONS = ("last", "sum", "mean", "max")


def key_and_reduction(entry: str, flag: str = "--info") -> tuple[str, str]:
    key, colon, how = entry.rpartition(":")
    if colon and how not in REDUCTIONS:
        raise UsageError(f"{flag} takes KEY[:{'|'.join(REDUCTIONS)}], not {entry!r}.")
    return (key, how) if colon else (entry, "last")


class Limit(NamedTuple):
    key: str
    how: str  # How an episode's steps are reduced to one number.
    most: float
    is_bare: bool = False  # No reduction was given, which is clear only for a number of the last step.

    @property
    def name(self) -> str:
        return f"{self.key}:{self.how}"

    def value_in(self, figures: Mapping[str, Any], prefix: str = "") -> Any:
        """A figure has its reduction in its name only if the key is logged in several ways."""
        return figures.get(f"{prefix}{self.name}", figures.get(f"{prefix}{self.key}"))

    def holds_in(self, figures: Mapping[str, float]) -> bool:
        value = self.value_in(figures)
        return value is not None and value <= self.most

    def report(self, figures: Mapping[str, float], intervals: Mapping[str, Sequence[float]] = {}) -> str:
        value, ends = self.value_in(figures), intervals.get(self.name)
        found = "was never given" if value is None else f"is {figure(value)}"
        found += f" (95% interval {figure(ends[0])} to {figure(ends[1])})" if ends else ""
        return f"{self.key} ({self.how}) {found}, against a limit of {self.most:g}"

    def require_clear(self, value: float) -> None:
        """`value` is from a step before an episode's last."""
        if self.is_bare and value:
            raise UsageError(
                f"--at-most {self.key}={self.most:g} is ambiguous, because {self.key} comes before an "
                f"episode's last step too. Write {self.key}:sum, :mean, :max or :last."
            )


def read_limits(entries: Sequence[str]) -> list[Limit]:
    limits = []
    for entry in entries:
        name, _, number = entry.rpartition("=")
        try:
            most = float(number)
        except ValueError:
            most = math.nan
        if not name or not math.isfinite(most):
            raise UsageError(
                f"--at-most takes KEY[:last|sum|mean|max]=X, such as stockout:mean=0.05, not {entry!r}."
            )
        limits.append(Limit(*key_and_reduction(name, "--at-most"), most, is_bare=":" not in name))
    if len({limit.name for limit in limits}) < len(limits):
        raise UsageError(f"--at-most {' '.join(entries)} limits one number twice.")
    return limits


def with_limited(info: Sequence[str], at_most: Sequence[str]) -> tuple[str, ...]:
    """The entries of `--info`, and those that the limits need besides."""
    logged = set(map(key_and_reduction, info))
    return (*info, *(limit.name for limit in read_limits(at_most) if (limit.key, limit.how) not in logged))


def are_met(
    limits: Sequence[Limit], figures: Mapping[str, float], intervals: Mapping[str, Sequence[float]]
) -> bool | None:
    """None if there are no limits, or if the episodes keep to them but are too few to be sure."""
    if not all(limit.holds_in(figures) for limit in limits):
        return False
    is_shown = all(limit.name in intervals and intervals[limit.name][1] <= limit.most for limit in limits)
    return True if limits and is_shown else None


def excess(limits: Sequence[Limit], figures: Mapping[str, float]) -> float:
    """How far the figures pass their limits, as shares of those, to rank what breaks them. 0 if none does."""
    total = 0.0
    for limit in limits:
        if not limit.holds_in(figures):
            value = limit.value_in(figures)
            is_known = value is not None and math.isfinite(value)
            total += ((value or 0) - limit.most) / (abs(limit.most) or 1) if is_known else 1e30
    return total


def doubts(
    limits: Sequence[Limit], figures: Mapping[str, float], intervals: Mapping[str, Sequence[float]]
) -> list[str]:
    """A sentence for each limit that is not shown to be met."""
    openings = {False: "A limit is not met", None: "These episodes cannot show that a limit is met"}
    verdicts = [(limit, are_met([limit], figures, intervals)) for limit in limits]
    return [f"{openings[met]}: {limit.report(figures, intervals)}." for limit, met in verdicts if not met]
