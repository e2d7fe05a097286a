"""What the logs can say about a policy that was learned from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...agents import Agent
from ...envs.logs.episodes import Episode
from .estimate import Estimate, NoEstimateError, estimate_return
from .held_out import HeldOut, Judged
from .split import FEWEST_EPISODES

_FEW_ALTERNATIVES = 0.15  # Even in the logs of one fixed rule, the model finds alternatives at some steps.
_POOR_COPY = 0.8


def held_out_metrics(held_out: HeldOut, agent: Agent) -> dict[str, float]:
    judged = held_out.judge()
    columns = {"agreement": judged.agrees}
    if agent.support:
        columns |= {"alternatives": judged.has_alternatives, "behaviour_loss": -judged.log_likelihood}
    if agent.has_values:
        steps = np.concatenate([np.arange(len(episode.rewards)) for episode in held_out.episodes])
        columns["value"] = judged.value + np.asarray(agent.scaler.level.worth(steps))
    return {f"held_out/{name}": float(np.mean(values)) for name, values in columns.items()}


def verdict(agent: Agent, logs: Sequence[Episode], held_out: HeldOut, imitates: bool) -> dict[str, Any]:
    """The logged return, the agreement, any estimate and the notes, as fields of the run's result."""
    logged = float(np.mean([episode.rewards.sum(dtype=np.float64) for episode in logs]))
    if not held_out.episodes:
        return {
            "logged_return": logged,
            "notes": ["The logs are too short to judge the policy or to estimate its return."],
        }
    judged, notes, estimate = held_out.judge(), [], None
    agreement = float(np.mean(judged.agrees))
    has_few_alternatives = np.mean(judged.has_alternatives) < _FEW_ALTERNATIVES
    picks_a_rule = has_few_alternatives and _rules_part_ways(held_out.episodes, judged)
    if imitates:
        notes.append("This agent only copies the logs. To improve on them, use drqn, dqn, sac-lstm or sac.")
    elif not agent.support:
        notes.append("Without --support, nothing keeps the policy from actions that the logs never tried.")
    elif picks_a_rule:
        notes.append(
            "The logs show alternatives at only a few steps, as when several fixed rules took turns. So the "
            "policy can do little more than pick one of those rules."
        )
    elif has_few_alternatives:
        notes.append(
            "The logs show no alternatives: after the same history they take the same action. So the policy "
            "copies that rule, and nothing better can be known from them. To improve on it, log other "
            "actions too."
        )
        if agreement < _POOR_COPY:
            notes.append(f"It agrees with that rule on only {agreement:.0%} of the held-out steps.")
    try:
        if not agent.deterministic_by_default:
            raise NoEstimateError("that needs a policy that does not sample its actions")
        if picks_a_rule:  # A fit over all steps would underweight the few at which the rules differ.
            raise NoEstimateError("that hinges on the few steps at which the rules part ways")
        estimate = estimate_return(held_out.episodes if len(logs) >= FEWEST_EPISODES else [], judged)
        notes.append(_against_the_logs(estimate, logged))
    except NoEstimateError as reason:
        notes.append(
            f"The run cannot estimate the policy's return: {reason}. Try it out before you rely on it."
        )
    figures = {"estimated_return": estimate.mean, "estimate_interval": estimate.interval} if estimate else {}
    return {"logged_return": logged, "agreement": agreement, "notes": notes, **figures}


def _rules_part_ways(episodes: Sequence[Episode], judged: Judged) -> bool:
    """Whether, at one step number, many episodes take another action that the policy could have taken.

    That is the sign of several fixed rules in the logs. After that step the history shows which rule is at
    work, so later steps have no alternatives.
    """
    times = np.concatenate([np.arange(len(episode.rewards)) for episode in episodes])
    departures = np.bincount(times, weights=judged.has_alternatives & ~judged.agrees)
    return departures.max() >= max(FEWEST_EPISODES, len(episodes) / 4)


def _against_the_logs(estimate: Estimate, logged: float) -> str:
    low, high = estimate.interval
    if low > logged:
        return "By the estimate, the policy is better than the logged episodes were on average."
    if high < logged:
        return "By the estimate, the policy is worse than what was logged. Keep the present rule."
    return "The logs do not show that the policy is better than what was logged."
