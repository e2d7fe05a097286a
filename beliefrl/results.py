"""What the commands give back. `--json` prints these fields."""

from dataclasses import dataclass, field

__all__ = ["AgentSummary", "CompareResult", "EvalResult", "ExportResult", "TrainResult"]


@dataclass(frozen=True)
class TrainResult:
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
    return_mean: float  # Of the saved agent, on fresh episodes.
    return_std: float
    simulator_steps: int = 0  # Every call of the environment's `step`, evaluation included.
    info: dict[str, float] = field(default_factory=dict)  # Means over those episodes.


@dataclass(frozen=True)
class EvalResult:
    returns: list[float]
    lengths: list[int]
    return_mean: float
    return_std: float
    recordings: list[str]
    info: dict[str, float] = field(default_factory=dict)  # Means over the episodes.


@dataclass(frozen=True)
class AgentSummary:
    """One agent's runs in a comparison. The figures are None if none of them finished."""

    agent: str
    runs: list[str]
    returns: list[float]  # One mean for each run.
    return_iqm: float | None
    return_interval: tuple[float, float] | None
    steps_per_second: float | None
    failures: list[str]


@dataclass(frozen=True)
class CompareResult:
    report: str
    results: list[AgentSummary]


@dataclass(frozen=True)
class ExportResult:
    saved_model: str
    tflite: str
    signature: str
    onnx: str | None = None


def info_text(info: dict[str, float]) -> str:
    """A sentence to follow a return, or nothing."""
    return f" Info: {', '.join(f'{key} {value:.4g}' for key, value in info.items())}." if info else ""
