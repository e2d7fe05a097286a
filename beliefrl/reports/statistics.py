"""The statistics of a comparison: interquartile means (Agarwal et al., 2021), with t intervals.

A bootstrap over a few runs would give intervals that are far too narrow.
"""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..display import figure
from ..intervals import Noise, interval, noise_of_mean
from ..results import AgentSummary, Match, worst_tenth
from ..settings import as_words

FEWEST_FOR_A_VERDICT = 3  # Two runs that both happen to solve a task, or to fail it, show no spread.


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis: the mean without the lowest and the highest quarter, each rounded down."""
    trim = values.shape[-1] // 4
    return np.sort(values, axis=-1)[..., trim : values.shape[-1] - trim].mean(axis=-1)


def noise_of_runs(*groups: Sequence[float]) -> Noise:
    """The noise of the groups' pooled interquartile mean, from each one's winsorised spread (Yuen, 1974)."""
    ordered = np.sort(np.concatenate(groups))
    trim = len(ordered) // 4
    kept, winsorised = (
        len(ordered) - 2 * trim,
        [np.clip(x, ordered[trim], ordered[-1 - trim]) for x in groups],
    )
    freedom = max(1, kept - len(groups))
    return Noise(float(sum(len(x) * np.var(x) for x in winsorised)) / kept / freedom, freedom)


def episode_means(scores: Sequence[Mapping[str, Any]]) -> dict[int, float]:
    """By seed, the mean over the runs of each episode that all of them played."""
    runs = [
        dict(zip(x.get("seeds") or itertools.count(), x.get("returns", ()), strict=False)) for x in scores
    ]
    return {
        seed: float(np.mean([run[seed] for run in runs])) for seed in runs[0] if all(seed in x for x in runs)
    }


def summarise(blank: AgentSummary, scores: Sequence[Mapping[str, Any]]) -> AgentSummary:
    """Fill in the figures, from the results of an arm's runs."""
    if not scores:
        return blank
    returns = [score["return_mean"] for score in scores]
    episodes = [value for score in scores for value in score.get("returns", ())]
    speeds = [score["steps_per_second"] for score in scores if "steps_per_second" in score]
    verdicts = {score.get("within_limits") for score in scores}
    infos, limited = ([score.get(name, {}) for score in scores] for name in ("info", "limit_intervals"))
    keys = dict.fromkeys(key for info in infos for key in info)
    ends = {name: [x for each in limited for x in each.get(name, ())] for name in limited[0]}
    middle = float(interquartile_mean(np.array(returns)))
    # All runs play the same episodes, so the luck of those does not show in the spread of the runs.
    luck = noise_of_mean(list(episode_means(scores).values()))
    return dataclasses.replace(
        blank,
        returns=returns,
        return_iqm=middle,
        return_interval=interval(middle, noise_of_runs(returns), luck),
        return_std=float(np.std(episodes)) if episodes else None,
        return_worst_tenth=worst_tenth(episodes) if episodes else None,
        steps_per_second=float(np.median(speeds)) if speeds else None,
        info={key: float(np.mean([info[key] for info in infos if key in info])) for key in keys},
        within_limits=False if False in verdicts else None if None in verdicts else True,
        limit_intervals={name: (min(values), max(values)) for name, values in ends.items()},
    )


def mean_with_interval(scores: Sequence[Mapping[str, Any]]) -> tuple[float, tuple[float, float]]:
    means = [score["return_mean"] for score in scores]
    luck = noise_of_mean(list(episode_means(scores).values()))
    return float(np.mean(means)), interval(float(np.mean(means)), noise_of_mean(means), luck)


def match_tables(matches: Sequence[Match]) -> dict[str, list[list[str]]]:
    """For each game: what the arm of each row earns against that of each column, ± half its 95% interval."""
    tables = {}
    for env in dict.fromkeys(match.env for match in matches):
        cells = {
            (x.arm, x.opponent): f"{x.return_mean:+.3g} ± {x.return_interval[1] - x.return_mean:.2g}"
            for x in matches
            if x.env == env
        }
        arms = list(dict.fromkeys(name for pair in cells for name in pair))
        rows = ([arm, *(cells.get((arm, other), "-") for other in arms)] for arm in arms)
        tables[env] = [["return against", *arms], *rows]
    return tables


def label_of(summary: AgentSummary) -> str:
    return summary.name or " ".join([summary.agent, *as_words(summary.settings)])


def by_env(summaries: Sequence[AgentSummary]) -> dict[str, list[AgentSummary]]:
    return {env: [s for s in summaries if s.env == env] for env in dict.fromkeys(s.env for s in summaries)}


def aggregate(summaries: Sequence[AgentSummary]) -> list[AgentSummary]:
    """One summary across environments, if there are several, for each arm that has a score in all.

    In each environment, the best run scores 1, and the random baseline or else the worst run scores 0.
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
            middle = float(interquartile_mean(np.array(scores)))
            ends = interval(middle, noise_of_runs(*groups)) if min(map(len, groups)) > 1 else None
            totals.append(
                AgentSummary(arm.agent, [], scores, middle, ends, None, [], "all", arm.settings, name=label)
            )
    return totals


def has_few_runs(summary: AgentSummary) -> bool:
    """Whether an arm has too few seeds for a verdict. A controller is not trained, so it never has."""
    return bool(summary.runs) and 0 < len(summary.returns) < FEWEST_FOR_A_VERDICT


def note_on_seeds(summaries: Sequence[AgentSummary]) -> list[str]:
    if not any(map(has_few_runs, summaries)):
        return []
    return [
        "Too few seeds to say what training again would give: a difference holds for these saved agents, "
        f"not for their settings. Use --seeds {FEWEST_FOR_A_VERDICT} or more."
    ]


def _shown(value: float | None, spread: float = 0.0) -> str:
    return "-" if value is None else figure(value, spread)


def table(summaries: Sequence[AgentSummary], measure: str = "return") -> list[list[str]]:
    """The heading, then a row for each arm. Columns that would be empty are left out."""
    keys = list(dict.fromkeys(key for summary in summaries for key in summary.info))
    several = len(by_env(summaries)) > 1
    rows = [["environment", "arm", f"{measure} (IQM)", "95% interval", "difference", "its interval"]]
    rows[0] += ["spread", "worst tenth", *keys, "within limits", "steps/s", "runs"]
    for summary in summaries:
        failed = f" ({len(summary.failures)} failed)" if summary.failures else ""
        failed += f" ({len(summary.unfinished)} unfinished)" if summary.unfinished else ""
        paired, shown = summary.difference_interval, functools.partial(_shown, spread=summary.return_std or 0)
        undecided = "not shown" if summary.limit_intervals else "-"
        rows.append(
            [
                summary.env if several else "-",
                label_of(summary),
                shown(summary.return_iqm),
                " to ".join(map(shown, summary.return_interval or [None])),
                f"{summary.difference:+.3g}" if summary.difference or paired else "-",
                "-" if paired is None else "{:+.3g} to {:+.3g}".format(*paired),
                "-" if summary.return_std is None else f"± {summary.return_std:.3g}",
                shown(summary.return_worst_tenth),
                *(_shown(summary.info.get(key)) for key in keys),
                {True: "yes", False: "NO", None: undecided}[summary.within_limits],
                "-" if summary.steps_per_second is None else f"{summary.steps_per_second:,.0f}",
                f"{len(summary.returns)}{failed}",
            ]
        )
    columns = [column for column in zip(*rows, strict=True) if set(column[1:]) != {"-"}]
    return [list(row) for row in zip(*columns, strict=True)]
