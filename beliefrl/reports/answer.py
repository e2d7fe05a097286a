"""The answer of a comparison: which arm is best, by how much, and whether it keeps to the limits."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..display import figure
from ..intervals import interval, noise_of_mean
from ..limits import Limit
from ..results import AgentSummary
from .statistics import episode_means, has_few_runs, interquartile_mean, label_of, noise_of_runs

Scores = Sequence[Mapping[str, Any]]  # The result of each run.


def paired_difference(
    arm: Scores, reference: Scores, level: float = 0.95
) -> tuple[float, tuple[float, float] | None]:
    """The difference of the two arms' interquartile means over runs, and its interval.

    Where both played the same episodes, they are compared episode by episode, so that luck cancels.
    """
    ours, theirs = episode_means(arm), episode_means(reference)
    shared = sorted(ours.keys() & theirs.keys())
    if is_paired := len(shared) > max(1, min(len(ours), len(theirs)) / 2):
        luck = [noise_of_mean([ours[seed] - theirs[seed] for seed in shared])]
    else:
        luck = [noise_of_mean(list(side.values())) for side in (ours, theirs)]
    sides: list[list[Any]] = [
        [
            np.mean([*map(episode_means([run]).get, shared)]) if is_paired else run["return_mean"]
            for run in side
        ]
        for side in (arm, reference)
    ]
    difference = float(interquartile_mean(np.array(sides[0])) - interquartile_mean(np.array(sides[1])))
    if min(len(ours), len(theirs)) < 2:
        return difference, None
    return difference, interval(difference, *map(noise_of_runs, sides), *luck, level=level)


def with_differences(
    summaries: Sequence[AgentSummary], scores: Sequence[Scores], reference: int
) -> list[AgentSummary]:
    """Add each arm's difference from the reference.

    The intervals hold jointly at 95% (Bonferroni). Otherwise the best of many arms would win by chance.
    """
    filled, level = list(summaries), 1 - 0.05 / max(1, sum(map(bool, scores)) - 1)
    for place, summary in enumerate(summaries):
        if scores[place] and scores[reference]:
            difference, ends = paired_difference(scores[place], scores[reference], level)
            ends = None if place == reference else ends
            filled[place] = dataclasses.replace(summary, difference=difference, difference_interval=ends)
    return filled


def answer(summaries: Sequence[AgentSummary], reference: int, limits: Sequence[Limit]) -> str:
    """A few sentences that rank the arms of one environment."""
    ranked = sorted((each for each in summaries if each.returns), key=lambda each: -(each.return_iqm or 0))
    if not ranked:
        return f"On {summaries[0].env}, no arm has a score."
    shown = [each for each in ranked if each.within_limits]
    allowed = shown or [each for each in ranked if each.within_limits is None]
    best, base = (allowed or ranked)[0], summaries[reference]
    role = "has the highest return" if len(ranked) > 1 else "is the only arm with a score"
    if len(allowed) < len(ranked):
        role = (
            "is the best within the limits" if shown else "earns most of those that may be within the limits"
        )
        role = role if allowed else "earns most, but NO arm is within the limits"
    middle = figure(best.return_iqm or 0, best.return_std or 0)
    sentences = [f"On {best.env}, {label_of(best)} {role}, at {middle}."]
    if best is not base:
        sentences += _against(best, base, "That")
    elif rival := next((each for each in allowed or ranked if each is not base), None):
        sentences += _against(rival, base, f"The next, {label_of(rival)},")
    if limits:
        verdict = {True: "within", False: "NOT within", None: "not shown to be within"}[best.within_limits]
        figures = "; ".join(limit.report(best.info, best.limit_intervals) for limit in limits)
        sentences.append(f"{label_of(best)} is {verdict} the limits: {figures}.")
        if best.within_limits is False and all(limit.holds_in(best.info) for limit in limits):
            sentences.append("That is the mean of its runs, of which at least one breaks a limit.")
    if allowed and (richer := ranked[: ranked.index(best)]):
        sentences.append(
            f"Earning more, but not shown to be within the limits: {', '.join(map(label_of, richer))}."
        )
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
    if has_few_runs(arm) or has_few_runs(base):
        verdict = "so it may be chance" if low <= 0 <= high else "so these saved agents differ"
        verdict += "; the seeds are too few to say whether their settings do"
    return [f"{gap} (95% interval: {low:+.3g} to {high:+.3g}), {verdict}."]
