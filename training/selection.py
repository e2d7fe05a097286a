"""Choosing a run's best checkpoint, on episodes apart from those that score it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..agents import Agent
from ..limits import read_limits
from ..system.console import notice
from .budget import Allowance, Budget
from .evaluation import Scores, selection_seeds
from .storage import checkpoints
from .storage.rundir import Run

# The highest of twenty equal scores lies about two standard errors above their mean, and the last can lie
# two below it.
_STANDARD_ERRORS_OF_LUCK = 4
_FEWEST_IN_A_TIEBREAK = 4
_FAR_LARGER = 4  # Times the episodes of another evaluation.


class Selection:
    """`play` plays episodes with the agent as it is, up to a cap.

    On a budget, evaluations are small and differ in size. So all play the same episodes, and two are compared
    on those that both played. With limits, returns only decide between weights that keep to them.
    """

    def __init__(
        self, run: Run, agent: Agent, play: Callable[[list[int], int | None], Scores], budget: Budget
    ) -> None:
        self._run, self._config, self._agent, self._play = run, run.config, agent, play
        self._budget, self._is_paired = budget, run.config.eval_share is not None
        self._best: list[float] = []  # The returns of the best checkpoint, or only their mean.
        self._limits, self._best_excess = read_limits(run.config.at_most), math.inf
        self._labels = checkpoints.labels_of(agent)
        # The last evaluation's returns, if it may have lost by chance.
        self.narrow_loss: list[float] | None = None

    def restore(self, narrow_loss: list[float] | float | None, score_again: bool) -> None:
        """With `score_again`, the agent is left with the best weights."""
        best = self._run.checkpoint("best")
        if best == self._run.checkpoint("latest"):
            return
        if score_again:
            self._load("best")
            whatever_the_budget = Allowance(self._config.eval_episodes)
            scores = self._play_within(whatever_the_budget, skipped=0)
            assert scores
            self._save(scores.returns, scores.excess(self._limits))
        else:
            record = checkpoints.read_record(best)
            self._best = record.get("returns", [record["eval_return"]])
            self._best_excess = record.get("excess", 0.0)
            # Format 1 kept only the mean.
            self.narrow_loss = [narrow_loss] if isinstance(narrow_loss, float) else narrow_loss

    def evaluate(self, is_last: bool = False) -> Scores | None:
        """None if the budget had no room for it."""
        allowance = self._budget.allowance(self._steps, self._config.eval_episodes, is_last=is_last)
        scores = self._play_within(allowance, skipped=0)
        if scores is None:
            self.narrow_loss = None
            if is_last and self._best:
                notice(
                    "the budget left no room to evaluate the last weights. Try them with --checkpoint latest."
                )
            return None
        if self._limits and len(scores.returns) >= _FAR_LARGER * len(self._best):
            self._best_excess = math.inf  # So few episodes may well have kept to a limit by chance.
        if (excess := scores.excess(self._limits)) != self._best_excess:
            self.narrow_loss = None
            if excess < self._best_excess:
                self._save(scores.returns, excess)
            return scores
        shared = min(len(scores.returns), len(self._best)) if self._is_paired and self._best else None
        returns = scores.returns[:shared]
        score, highest = float(np.mean(returns)), float(np.mean(self._best[:shared] or -math.inf))
        luck = _STANDARD_ERRORS_OF_LUCK * float(np.std(returns)) / math.sqrt(len(returns))
        self.narrow_loss = scores.returns if score < highest <= score + luck else None
        if score >= highest:
            self._save(scores.returns, excess)
        return scores

    def finish(self) -> None:
        """Once the latest checkpoint is saved, give the agent the best weights.

        If the last weights lost narrowly, both play the same new episodes, and the winner is the best.
        Without the budget for that, they win unless their loss was clear: they have learned the longest.
        """
        wanted = self._config.final_episodes
        allowance = self._budget.allowance(self._steps, wanted, is_last=True, rounds=2)
        if self.narrow_loss is not None and allowance.episodes < min(wanted, _FEWEST_IN_A_TIEBREAK):
            if _is_level(self.narrow_loss, self._best):
                self._save(self.narrow_loss, self._best_excess)
            self.narrow_loss = None
        if self.narrow_loss is None:
            self._load("best")
            return
        steps = self._steps
        latest = self._play_within(allowance, self._config.eval_episodes, steps)
        self._load("best")
        best = self._play_within(allowance, self._config.eval_episodes, steps)
        if latest and best and self._rank(latest) >= self._rank(best):
            self._load("latest")
            self._save(self.narrow_loss, self._best_excess)

    def _rank(self, scores: Scores) -> tuple[float, float]:
        return -scores.excess(self._limits), float(np.mean(scores.returns))

    @property
    def _steps(self) -> int:
        return int(self._agent.steps.numpy())

    def _play_within(self, allowance: Allowance, skipped: int, steps: int | None = None) -> Scores | None:
        if not allowance.episodes:
            return None
        stream = 0 if self._is_paired else steps or self._steps
        seeds = selection_seeds(self._config.seed, stream, skipped + allowance.episodes)[skipped:]
        scores = self._play(seeds, allowance.cap)
        were_cut = bool(scores.cut_off) and max(scores.lengths) == allowance.cap
        self._budget.count(scores.lengths, were_cut)
        return None if were_cut else scores

    def _load(self, which: str) -> None:
        checkpoints.restore(self._run.checkpoint(which), self._agent.policy_variables())

    def _save(self, returns: list[float], excess: float) -> None:
        self._best, self._best_excess = returns, excess
        record: dict[str, Any] = {
            "eval_return": float(np.mean(returns)),
            "returns": returns,
            "excess": excess,
            "labels": self._labels,
        }
        checkpoints.save(self._run.path / "checkpoints" / "best.npz", self._agent.policy_variables(), record)


def _is_level(returns: list[float], rivals: list[float]) -> bool:
    """Whether, on the same episodes, `returns` fall short by at most two standard errors."""
    differences = np.array([ours - theirs for ours, theirs in zip(returns, rivals, strict=False)])
    return len(differences) > 1 and differences.mean() >= -2 * differences.std(ddof=1) / math.sqrt(
        len(differences)
    )
