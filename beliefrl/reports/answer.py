"""The answer of a comparison: which arm is best, by how much, and whether it keeps to the limits."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ..limits import Limit, are_met
from ..results import AgentSummary
from .statistics import interquartile_mean, label_of

Episodes = Sequence[Sequence[float] | None]  # The returns of each run; None where a run has not kept them.
_RESAMPLES = 2000


def paired_difference(arm: Episodes, reference: Episodes) -> tuple[float, tuple[float, float]]:
    """Of the interquartile means over runs, on the episodes that all played, with a 95% bootstrap interval.

    Each resample draws episodes once for both sides, so that their luck cancels, and runs for each side.
    """
    count, random = min(len(run or ()) for run in (*arm, *reference)), np.random.default_rng(0)
    sides = [np.array([list(run or ())[:count] for run in side]) for side in (arm, reference)]

    def difference(episodes: np.ndarray, runs: Sequence[np.ndarray]) -> float:
        ours, theirs = (
            side[drawn][:, episodes].mean(axis=1) for side, drawn in zip(sides, runs, strict=True)
        )
        return float(interquartile_mean(ours) - interquartile_mean(theirs))

    resampled = [
        difference(random.integers(count, size=count), [random.integers(len(x), size=len(x)) for x in sides])
        for _ in range(_RESAMPLES)
    ]
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return difference(np.arange(count), [np.arange(len(side)) for side in sides]), (low, high)


def with_differences(
    summaries: Sequence[AgentSummary], episodes: Sequence[Episodes], reference: int
) -> list[AgentSummary]:
    filled, base = list(summaries), summaries[reference]
    for place, summary in enumerate(summaries):
        if summary.return_iqm is None or base.return_iqm is None:
            continue
        difference, interval = summary.return_iqm - base.return_iqm, None
        if place != reference and all(
            run and len(run) > 1 for run in (*episodes[place], *episodes[reference])
        ):
            difference, interval = paired_difference(episodes[place], episodes[reference])
        filled[place] = dataclasses.replace(summary, difference=difference, difference_interval=interval)
    return filled


def answer(summaries: Sequence[AgentSummary], reference: int, limits: Sequence[Limit]) -> str:
    """For the arms of one environment."""
    ranked = sorted((each for each in summaries if each.returns), key=lambda each: -(each.return_iqm or 0))
    if not ranked:
        return f"On {summaries[0].env}, no arm has a score."
    allowed = [each for each in ranked if each.within_limits or (each.within_limits is None and not limits)]
    best, base = (allowed or ranked)[0], summaries[reference]
    role = "is best" if len(ranked) > 1 else "is the only arm with a score"
    if len(allowed) < len(ranked):
        role = "is the best within the limits" if allowed else "earns most, but NO arm is within the limits"
    sentences = [f"On {best.env}, {label_of(best)} {role}, with a return of {best.return_iqm:.4g}."]
    if best is not base:
        sentences += _against(best, base, "That")
    elif rival := next((each for each in allowed or ranked if each is not base), None):
        sentences += _against(rival, base, f"The next, {label_of(rival)},")
    if best.within_limits is not None and limits:
        verdict = "within" if best.within_limits else "NOT within"
        figures = "; ".join(limit.report(best.info) for limit in limits)
        sentences.append(f"{label_of(best)} is {verdict} the limits: {figures}.")
        if not best.within_limits and are_met(limits, best.info):
            sentences.append("That is the mean of its runs, of which at least one breaks a limit.")
    if allowed and (richer := ranked[: ranked.index(best)]):
        sentences.append(f"Earning more, but breaking a limit: {', '.join(map(label_of, richer))}.")
    if best.unfinished:
        sentences.append("Its training is unfinished.")
    return " ".join(sentences)


def _against(arm: AgentSummary, base: AgentSummary, subject: str) -> list[str]:
    if arm.difference is None:
        return []
    side = "below" if arm.difference < 0 else "above"
    gap = f"{subject} is {abs(arm.difference):.3g} {side} {label_of(base)}"
    if arm.difference_interval is None:
        return [f"{gap}; without single episodes' returns, there is no interval."]
    low, high = arm.difference_interval
    verdict = "so it may be chance" if low <= 0 <= high else "so it is unlikely to be chance"
    return [f"{gap} (95% interval, paired by episode: {low:+.3g} to {high:+.3g}), {verdict}."]
