"""The statistics of a comparison."""

from collections.abc import Sequence

import numpy as np

from ..results import AgentSummary


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis: the mean without the lowest and the highest quarter, each rounded down."""
    trim = values.shape[-1] // 4
    return np.sort(values, axis=-1)[..., trim : values.shape[-1] - trim].mean(axis=-1)


def bootstrap_interval(values: Sequence[float]) -> tuple[float, float]:
    """The 95% percentile interval of the interquartile mean, from resampling whole runs."""
    resamples = np.random.default_rng(0).choice(values, (10_000, len(values)))
    low, high = np.percentile(interquartile_mean(resamples), [2.5, 97.5])
    return float(low), float(high)


def summarise(
    agent: str, runs: list[str], returns: list[float], speeds: list[float], failures: list[str]
) -> AgentSummary:
    if not returns:
        return AgentSummary(agent, runs, returns, None, None, None, failures)
    middle = float(interquartile_mean(np.array(returns)))
    speed = float(np.median(speeds)) if speeds else None
    return AgentSummary(agent, runs, returns, middle, bootstrap_interval(returns), speed, failures)


def table(summaries: Sequence[AgentSummary]) -> list[list[str]]:
    """The heading, then a row for each agent."""
    rows = [["agent", "return (IQM)", "95% interval", "steps/s", "runs"]]
    for summary in summaries:
        interval = summary.return_interval if len(summary.returns) > 1 else None
        rows.append(
            [
                summary.agent,
                "-" if summary.return_iqm is None else f"{summary.return_iqm:.4g}",
                "-" if interval is None else "{:.4g} to {:.4g}".format(*interval),
                "-" if summary.steps_per_second is None else f"{summary.steps_per_second:,.0f}",
                f"{len(summary.returns)}" + f" ({len(summary.failures)} failed)" * bool(summary.failures),
            ]
        )
    return rows
