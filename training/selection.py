"""Choosing a run's best checkpoint, on episodes apart from those that score it."""

import math
from collections.abc import Callable

import numpy as np

from ..agents import Agent
from .evaluation import Scores, selection_seeds
from .storage import checkpoints
from .storage.rundir import Run

# The highest of twenty equal scores lies about two standard errors above their mean, and the last can lie
# two below it.
_STANDARD_ERRORS_OF_LUCK = 4


class Selection:
    """`play` plays episodes with the agent as it is."""

    def __init__(self, run: Run, agent: Agent, play: Callable[[list[int]], Scores]) -> None:
        self._run, self._config, self._agent, self._play = run, run.config, agent, play
        self._highest, self._labels = -math.inf, checkpoints.labels_of(agent)
        self.narrow_loss: float | None = None  # The last evaluation, if it may have lost by chance.

    def restore(self, narrow_loss: float | None, score_again: bool) -> None:
        """With `score_again`, the agent is left with the best weights."""
        best = self._run.checkpoint("best")
        if best == self._run.checkpoint("latest"):
            return
        if score_again:
            self._load("best")
            self.evaluate()
        else:
            self._highest = checkpoints.read_notes(best)["eval_return"]
            self.narrow_loss = narrow_loss

    def evaluate(self) -> float:
        returns = self._play(self._seeds(self._config.eval_episodes)).returns
        score = float(np.mean(returns))
        luck = _STANDARD_ERRORS_OF_LUCK * float(np.std(returns)) / math.sqrt(len(returns))
        self.narrow_loss = score if score < self._highest <= score + luck else None
        if score >= self._highest:
            self._highest = score
            self._save()
        return score

    def finish(self) -> None:
        """Once the latest checkpoint is saved, give the agent the best weights.

        If the last weights lost narrowly, both play the same new episodes, and the winner is the best.
        """
        if self.narrow_loss is None:
            self._load("best")
            return
        used = self._config.eval_episodes
        seeds = self._seeds(used + self._config.final_episodes)[used:]
        latest = np.mean(self._play(seeds).returns)
        self._load("best")
        if latest >= np.mean(self._play(seeds).returns):
            self._load("latest")
            self._highest = self.narrow_loss
            self._save()

    def _seeds(self, episodes: int) -> list[int]:
        return selection_seeds(self._config.seed, int(self._agent.steps.numpy()), episodes)

    def _load(self, which: str) -> None:
        checkpoints.restore(self._run.checkpoint(which), self._agent.policy_variables())

    def _save(self) -> None:
        path = self._run.path / "checkpoints" / "best.npz"
        checkpoints.save(
            path, self._agent.policy_variables(), {"eval_return": self._highest, "labels": self._labels}
        )
