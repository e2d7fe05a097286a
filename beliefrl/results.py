"""What the commands give back. `--json` prints these fields."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .display import cell_text, figure, table_html

__all__ = [
    "AgentSummary",
    "CompareResult",
    "DescribeResult",
    "EvalResult",
    "ExplainResult",
    "ExportResult",
    "Match",
    "PartDescription",
    "SettingDescription",
    "TrainResult",
    "TuneResult",
]


class _Result:
    def _picture(self) -> Path | None:
        return None

    def _repr_html_(self) -> str:
        return table_html(vars(self).items(), self._picture())


def worst_tenth(returns: Sequence[float]) -> float:
    return statistics.fmean(sorted(returns)[: math.ceil(len(returns) / 10)])


@dataclass(frozen=True, kw_only=True)
class _Played(_Result):
    """What shows the worst cases among fresh episodes."""

    return_worst_tenth: float | None = None  # The mean of the lowest tenth of the returns.
    seeds: list[int] = field(default_factory=list)
    returns_by_episode: list[float] = field(default_factory=list)  # In trials: the mean at each place.
    info_by_episode: dict[str, list[float | None]] = field(default_factory=dict)
    limit_intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # 95%, by KEY:REDUCTION.


@dataclass(frozen=True)
class TrainResult(_Played):
    run: str
    agent: str
    env: str
    seed: int
    device: str
    steps: int
    updates: int
    train_seconds: float  # Of the whole run so far, without compilation and evaluation.
    compile_seconds: float
    steps_per_second: float
    return_mean: float  # Of the saved agent, on fresh episodes. Offline with no environment, both are None.
    return_std: float
    simulator_steps: int = 0  # Every call of the environment's `step`, evaluation included.
    info: dict[str, float] = field(default_factory=dict)  # Means over those episodes.
    returns: list[float] = field(default_factory=list)  # Of each of them.
    within_limits: bool | None = None  # None without limits, or if the episodes are too few to tell.
    notes: list[str] = field(default_factory=list)
    # Of an offline run. The estimate is None if the logs do not allow one.
    logged_return: float | None = None
    estimated_return: float | None = None
    estimate_interval: tuple[float, float] | None = None
    agreement: float | None = None
    returns_by_agent: dict[str, float] = field(default_factory=dict)  # Of a team; or of a game's seats.

    def _picture(self) -> Path:
        return Path(self.run) / "learning_curve.png"


@dataclass(frozen=True)
class EvalResult(_Played):
    returns: list[float]
    lengths: list[int]
    return_mean: float
    return_std: float
    recordings: list[str]
    info: dict[str, float] = field(default_factory=dict)  # Means over the episodes.
    within_limits: bool | None = None
    returns_by_agent: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AgentSummary:
    """One arm of a comparison on one environment. The figures are None if none of them finished."""

    agent: str
    runs: list[str]
    returns: list[float]  # One mean for each run.
    return_iqm: float | None
    return_interval: tuple[float, float] | None
    steps_per_second: float | None
    failures: list[str]
    env: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # Those that were varied.
    info: dict[str, float] = field(default_factory=dict)  # Means over the runs.
    name: str = ""
    difference: float | None = None  # From the first baseline, or else the first arm.
    difference_interval: tuple[float, float] | None = None
    within_limits: bool | None = None  # Whether all of its runs are; None if that cannot be told.
    unfinished: list[str] = field(default_factory=list)  # Runs that were stopped before their last step.
    return_std: float | None = None  # Of all its episodes.
    return_worst_tenth: float | None = None
    limit_intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # Spanning its runs'.


@dataclass(frozen=True)
class Match:
    """What one arm of a comparison earns in a game, over all seats, when another takes the other seats."""

    env: str
    arm: str
    opponent: str
    return_mean: float
    return_interval: tuple[float, float]  # 95%.


@dataclass(frozen=True)
class CompareResult:
    report: str
    results: list[AgentSummary]
    table: str = ""  # The path of the same as CSV.
    aggregate: list[AgentSummary] = field(
        default_factory=list
    )  # Of normalised scores, over several environments.
    notes: list[str] = field(default_factory=list)
    answer: list[str] = field(
        default_factory=list
    )  # For each environment: which arm is best, and by how much.
    matches: list[Match] = field(default_factory=list)

    def _repr_html_(self) -> str:
        names = ("env", "name", "return_iqm", "difference", "difference_interval", "info", "within_limits")
        rows = [[getattr(summary, name) for name in names] for summary in (*self.results, *self.aggregate)]
        matches = [list(vars(x)) for x in self.matches[:1]] + [list(vars(x).values()) for x in self.matches]
        played = table_html(matches, None) if matches else ""
        return played + table_html([names, *rows], Path(self.report).with_name("curves.png"))


@dataclass(frozen=True)
class TuneResult(_Result):
    config: str  # A TOML file for --config.
    report: str
    settings: dict[str, Any]  # What the best trial chose.
    best_returns: list[float]  # One for each fresh seed.
    default_returns: list[float]
    best_return: float | None  # Their means.
    default_return: float | None
    trials: dict[str, int]  # How many are complete, pruned and failed.
    within_limits: bool | None = None  # With the best settings, on all the fresh seeds.
    defaults_within_limits: bool | None = None

    def beats_defaults(self) -> bool:
        """On the fresh seeds: by keeping to limits that they break, or else on average."""
        if self.within_limits != self.defaults_within_limits:
            return bool(self.within_limits)
        return self.best_return is not None and (
            self.default_return is None or self.best_return > self.default_return
        )

    def _picture(self) -> Path:
        return Path(self.report).with_name("curves.png")


@dataclass(frozen=True)
class ExplainResult(_Result):
    report: str
    return_mean: float
    return_by_span: dict[int, float]
    return_without_reward: float
    probes: dict[str, dict[str, float]]  # For each number in info, R² from "belief" and from "observation".


@dataclass(frozen=True)
class ExportResult(_Result):
    saved_model: str
    tflite: str
    signature: str
    onnx: str | None = None
    # Of a team: the folder of each agent's model. The paths above are the first agent's.
    folders: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class PartDescription:
    """One departure from the agent's paper."""

    name: str
    paper: str
    off: str  # The flags that remove it.
    summary: str


@dataclass(frozen=True)
class SettingDescription:
    value: Any
    source: str  # default, agent, memory, observation, episodes, preset, file, run or flag.
    row: str = ""  # Of the table of defaults, if one set it.


@dataclass(frozen=True)
class DescribeResult:
    agent: str
    paper: str
    parts: list[PartDescription]
    settings: dict[str, SettingDescription]  # Those that have an effect.

    def tables(self) -> list[list[list[Any]]]:
        parts = [[part.name, part.summary, part.paper, part.off] for part in self.parts]
        settings = [[name, each.value, each.source, each.row] for name, each in self.settings.items()]
        return [
            [["part", "what it does", "from", "to turn it off"], *parts],
            [["setting", "value", "source", "row"], *settings],
        ]

    def _repr_html_(self) -> str:
        return "".join(table_html(rows, None) for rows in self.tables())


def score_text(result: TrainResult | EvalResult, episodes: str) -> str:
    """`episodes` says which they were."""
    spread, returns = result.return_std, result.returns
    sentences = [f"Return {figure(result.return_mean, spread)} ± {spread:.3g} on {len(returns)} {episodes}."]
    if spread:
        tenth = figure(worst_tenth(returns), spread)
        sentences.append(
            f"The worst tenth has a mean of {tenth}, and the worst {figure(min(returns), spread)}."
        )
    sentences += [
        f"{title}: {', '.join(f'{key} {figure(value)}' for key, value in figures.items())}."
        for title, figures in (("By agent", result.returns_by_agent), ("Info", result.info))
        if figures
    ]
    if places := result.returns_by_episode:
        sentences.append(
            f"A trial's first episode earns {figure(places[0])}, and its last {figure(places[-1])}."
        )
    if result.within_limits is not None:
        sentences.append(f"It is {'' if result.within_limits else 'NOT '}within the limits.")
    elif result.limit_intervals:
        sentences.append("These episodes are too few to show that it is within the limits.")
    return " ".join(sentences)


def result_line(result: TrainResult) -> str:
    if not result.returns:
        estimate = (
            "no estimate"
            if result.estimated_return is None
            else f"an estimate of {figure(result.estimated_return)}"
        )
        return f"The logs' mean return is {cell_text(result.logged_return)}. The policy has {estimate}."
    pace = f"{result.steps:,} steps at {result.steps_per_second:,.0f} steps/s"
    return score_text(result, f"fresh episodes, after {pace}")
