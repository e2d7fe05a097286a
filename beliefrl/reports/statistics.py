"""The statistics of a comparison, after Agarwal et al. (2021)."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..results import AgentSummary
from ..settings import as_words

FEWEST_FOR_AN_INTERVAL = 3
_ENOUGH_RUNS = 5


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis: the mean without the lowest and the highest quarter, each rounded down."""
    trim = values.shape[-1] // 4
    return np.sort(values, axis=-1)[..., trim : values.shape[-1] - trim].mean(axis=-1)


def bootstrap_interval(*groups: Sequence[float]) -> tuple[float, float]:
    """The 95% percentile interval of the interquartile mean, from resampling whole runs within each group."""
    random = np.random.default_rng(0)
    resamples = np.hstack([random.choice(values, (10_000, len(values))) for values in groups])
    low, high = np.percentile(interquartile_mean(resamples), [2.5, 97.5])
    return float(low), float(high)


def summarise(blank: AgentSummary, scores: Sequence[Mapping[str, Any]]) -> AgentSummary:
    """Fill in the figures, from the results of an arm's runs."""
    if not scores:
        return blank
    returns = [score["return_mean"] for score in scores]
    speeds = [score["steps_per_second"] for score in scores if "steps_per_second" in score]
    verdicts = [score["within_limits"] for score in scores if score.get("within_limits") is not None]
    infos = [score.get("info", {}) for score in scores]
    keys = dict.fromkeys(key for info in infos for key in info)
    return dataclasses.replace(
        blank,
        returns=returns,
        return_iqm=float(interquartile_mean(np.array(returns))),
        return_interval=bootstrap_interval(returns),
        steps_per_second=float(np.median(speeds)) if speeds else None,
        info={key: float(np.mean([info[key] for info in infos if key in info])) for key in keys},
        within_limits=all(verdicts) if verdicts else None,
    )


def label_of(summary: AgentSummary) -> str:
    return summary.name or " ".join([summary.agent, *as_words(summary.settings)])


def by_env(summaries: Sequence[AgentSummary]) -> dict[str, list[AgentSummary]]:
    return {env: [s for s in summaries if s.env == env] for env in dict.fromkeys(s.env for s in summaries)}


def aggregate(summaries: Sequence[AgentSummary]) -> list[AgentSummary]:
    """Of the arms that have a score in every environment, if there are several.

    In each, the best run scores 1, and the random baseline or else the worst run scores 0.
    """
    envs = by_env([summary for summary in summaries if summary.returns])
    normalised: dict[str, list[list[float]]] = {}
    for arms in envs.values():
        returns = [value for arm in arms for value in arm.returns]
        zero = next((arm.returns[0] for arm in arms if arm.agent == "random"), min(returns))
        spread = (max(returns) - zero) or (max(returns) - min(returns)) or 1.0
        for arm in arms:
            normalised.setdefault(label_of(arm), []).append(
                [(value - zero) / spread for value in arm.returns]
            )
    totals = []
    for label, arm in {label_of(summary): summary for summary in summaries}.items():
        if 1 < len(envs) == len(groups := normalised.get(label, [])):
            scores = [value for group in groups for value in group]
            interval = (
                bootstrap_interval(*groups) if min(map(len, groups)) >= FEWEST_FOR_AN_INTERVAL else None
            )
            middle = float(interquartile_mean(np.array(scores)))
            totals.append(
                AgentSummary(
                    arm.agent, [], scores, middle, interval, None, [], "all", arm.settings, name=label
                )
            )
    return totals


def note_on_seeds(summaries: Sequence[AgentSummary]) -> list[str]:
    fewest = min((len(s.returns) for s in summaries if s.runs and s.returns), default=_ENOUGH_RUNS)
    if fewest >= _ENOUGH_RUNS:
        return []
    if fewest < FEWEST_FOR_AN_INTERVAL:
        return [
            f"Too few seeds ({fewest}) to say what training again would give: a difference holds for these "
            "saved agents, not for their settings."
        ]
    return [f"With only {fewest} seeds, the intervals are too narrow. Use --seeds {_ENOUGH_RUNS} or more."]


def table(summaries: Sequence[AgentSummary], measure: str = "return") -> list[list[str]]:
    """The heading, then a row for each arm. Columns that would be empty are left out."""
    keys = list(dict.fromkeys(key for summary in summaries for key in summary.info))
    several = len(by_env(summaries)) > 1
    rows = [["environment", "arm", f"{measure} (IQM)", "95% interval", "difference", "its interval"]]
    rows[0] += [*keys, "within limits", "steps/s", "runs"]
    for summary in summaries:
        interval = summary.return_interval if len(summary.returns) >= FEWEST_FOR_AN_INTERVAL else None
        failed = f" ({len(summary.failures)} failed)" if summary.failures else ""
        failed += f" ({len(summary.unfinished)} unfinished)" if summary.unfinished else ""
        paired = summary.difference_interval
        rows.append(
            [
                summary.env if several else "-",
                label_of(summary),
                "-" if summary.return_iqm is None else f"{summary.return_iqm:.4g}",
                "-" if interval is None else "{:.4g} to {:.4g}".format(*interval),
                f"{summary.difference:+.3g}" if summary.difference or paired else "-",
                "-" if paired is None else "{:+.3g} to {:+.3g}".format(*paired),
                *(f"{summary.info[key]:.4g}" if key in summary.info else "-" for key in keys),
                {True: "yes", False: "NO", None: "-"}[summary.within_limits],
                "-" if summary.steps_per_second is None else f"{summary.steps_per_second:,.0f}",
                f"{len(summary.returns)}{failed}",
            ]
        )
    columns = [column for column in zip(*rows, strict=True) if set(column[1:]) != {"-"}]
    return [list(row) for row in zip(*columns, strict=True)]
