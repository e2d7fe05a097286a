"""Choosing a run's best checkpoint, on episodes apart from those that score it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..intervals import interval, noise_of_mean
from ..limits import read_limits
from .budget import Allowance, Budget
from .evaluation import Scores, selection_seeds
from .learner import Learner
from .storage import checkpoints
from .storage.rundir import Run

_FAR_LARGER = 4  # Times the episodes of another evaluation.
# A gamble that loses on average goes without a disaster for that long only one time in seven, or less.
_UNSEEN_DISASTERS = 2


class Selection:
    """Keeps the weights of the highest evaluation. They are often the luckiest or the most reckless, so in
    the end they give way to the last weights, unless they clearly beat those on new episodes.

    On a budget, evaluations are small and differ in size. So all play the same episodes, and two are compared
    on those that both played. With limits, returns only decide between weights that keep to them. `play`
    plays episodes with the agent as it is, up to a cap.
    """

    def __init__(
        self, run: Run, learner: Learner, play: Callable[[list[int], int | None], Scores], budget: Budget
    ) -> None:
        self._run, self._config, self._learner, self._play = run, run.config, learner, play
        self._agent, self._budget, self._is_paired = learner.agent, budget, run.config.eval_share is not None
        self._best: list[float] = []  # The returns of the best checkpoint.
        self._limits, self._best_excess = read_limits(run.config.at_most), math.inf
        self._labels = checkpoints.labels_of(self._agent)
        self._last: Scores | None = None  # The latest evaluation.
        self._worst = math.inf

    def worst_return(self) -> float | None:
        """Of any episode of the run."""
        worst = min(self._worst, self._learner.worst_return())
        return worst if math.isfinite(worst) else None

    def restore(self, worst_return: float | None, score_again: bool) -> None:
        """With `score_again`, the agent is left with the best weights."""
        best = self._run.checkpoint("best")
        self._worst = math.inf if worst_return is None or score_again else worst_return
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
            self._best, self._best_excess = record["returns"], record["excess"]

    def evaluate(self, is_last: bool = False) -> Scores | None:
        """None if the budget had no room for it."""
        allowance = self._budget.allowance(self._steps, self._config.eval_episodes, is_last=is_last)
        if (scores := self._play_within(allowance, skipped=0)) is None:
            return None
        self._last, excess = scores, scores.excess(self._limits)
        if self._limits and len(scores.returns) >= _FAR_LARGER * len(self._best):
            self._best_excess = math.inf  # So few episodes may well have kept to a limit by chance.
        shared = min(len(scores.returns), len(self._best)) if self._is_paired and self._best else None
        rank = (-excess, np.mean(scores.returns[:shared]))
        # Other keywords may name fixed data. With no new episodes, any choice would flatter the score.
        if self._config.eval_env_kwargs or rank >= (
            -self._best_excess,
            np.mean(self._best[:shared] or -math.inf),
        ):
            self._save(scores.returns, excess)
        return scores

    def finish(self) -> None:
        """Once the latest checkpoint is saved, give the agent the best weights."""
        steps = self._steps
        if checkpoints.read_steps(self._run.checkpoint("best")) == steps:
            return
        allowance = self._budget.allowance(steps, self._config.final_episodes, is_last=True, rounds=2)
        if allowance.episodes > 1 and not self._config.eval_env_kwargs:
            latest = self._play_within(allowance, self._config.eval_episodes, steps)
            self._load("best")
            earlier = self._play_within(allowance, self._config.eval_episodes, steps)
            if latest and earlier and self._wins_clearly(earlier, latest):
                return
            self._load("latest")
        last = self._last
        self._save(*(last.returns, last.excess(self._limits)) if last else (self._best, self._best_excess))

    def _wins_clearly(self, earlier: Scores, latest: Scores) -> bool:
        if (excess := earlier.excess(self._limits)) != latest.excess(self._limits):
            return excess < latest.excess(self._limits)
        if any(mean < latest.by_agent[name] for name, mean in earlier.by_agent.items()):
            return False  # Where one agent's gain is another's loss, their sum says nothing of skill.
        leads = np.subtract(earlier.returns, latest.returns)
        disaster = np.mean(earlier.returns) - min(self._worst, self._learner.worst_return())
        is_beyond_noise = interval(leads.mean(), noise_of_mean(leads))[0] > 0
        return bool(is_beyond_noise and leads.sum() > _UNSEEN_DISASTERS * disaster)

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
        self._worst = min(self._worst, *scores.returns)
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
