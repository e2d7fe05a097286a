"""Playing a run's evaluations, and the fresh episodes that give its result."""

from typing import Any

import numpy as np

from ..agents.naming import prefixed
from ..envs.source import EnvSource
from ..limits import read_limits
from ..settings import Config
from ..system.seeding import seed_global_generators
from .assemble import episode_cap, open_evaluation_pool
from .budget import Budget
from .evaluation import Evaluator, Scores, fresh_seeds, step_cap
from .games.opponents import seated
from .players import AgentPlayer
from .selection import Selection
from .storage.rundir import Run
from .trainers.local import Trainer


class Scoring:
    def __init__(self, run: Run, trainer: Trainer, source: EnvSource | None, spent: int) -> None:
        """`spent` are the steps that were played before training."""
        self._config: Config = run.config
        self._trainer, self._source, self._seen_seeds = trainer, source, run.seen_seeds
        self._evaluator: Evaluator | None = None
        self.budget = Budget(run.config, source.time_limit if source else None, spent)
        self.selection = Selection(run, trainer.learner, self._play, self.budget)
        self.latest: Scores | None = None  # Of the last call of `evaluate`.
        self.final_steps = 0  # Of the episodes that scored the run, each time that it ended.

    def start(self, is_new: bool) -> None:
        """Once the agent is ready for its first step here."""
        if self._config.eval_every:
            self._open()  # If the environment cannot be made again, that shows now.
            if is_new and (self._config.demos or self._config.init):
                self.selection.evaluate()  # If training only harms these weights, they stay the best.

    def evaluate(self, is_last: bool = False) -> dict[str, float]:
        """Columns of the metrics; none if the budget had no room."""
        self.latest = scores = self.selection.evaluate(is_last)
        if scores is None:
            return {}
        others = prefixed("eval_return", scores.by_agent) | prefixed("eval_info", scores.info_means())
        return {"eval_return": float(np.mean(scores.returns)), **others}

    def has_reached_target(self) -> bool:
        scores, target = self.latest, self._config.target_return
        is_high = scores and target is not None and np.mean(scores.returns) >= target
        return bool(scores and is_high and not scores.excess(read_limits(self._config.at_most)))

    def record(self) -> dict[str, Any]:
        """For the latest checkpoint."""
        spent = {"evaluation_steps": self.budget.spent, "final_steps": self.final_steps}
        return spent | {"worst_return": self.selection.worst_return()}

    def _play(self, seeds: list[int], cap: int | None = None) -> Scores:
        evaluator = self._open()
        return evaluator.play(evaluator.in_turn(seeds), cap=cap)

    def _open(self) -> Evaluator:
        if self._evaluator is None:
            config, source, compiler = self._config, self._source, self._trainer.compiler
            assert source
            pool = None if config.eval_every else self._trainer.pool
            cuts_episodes = episode_cap(config, source) not in (None, source.time_limit)
            if pool and (cuts_episodes or config.eval_env_kwargs or source.faster_vector):
                pool.close()  # There may be room for only one instance.
                pool = None
            episodes = max(config.eval_episodes, config.final_episodes)
            pool = pool or open_evaluation_pool(config, source, compiler, episodes)
            player = seated(AgentPlayer(self._trainer.learner.agent, compiler, pool.size), config, pool)
            cap = step_cap(config, source.time_limit)
            self._evaluator = Evaluator(player, pool, cap, config.info, config.at_most)
        return self._evaluator

    def result(self) -> dict[str, Any]:
        """Fields of the run's result. All runs get the same episodes, so that they compare fairly."""
        self.selection.finish()
        seed_global_generators(0)
        scores = self._play(fresh_seeds(0, self._config.final_episodes, self._seen_seeds))
        self.final_steps += self._trainer.unlearned_steps + sum(scores.lengths)
        taken = 0 if self._config.offline else int(self._trainer.learner.agent.steps.numpy())
        return scores.figures(self._config) | {
            "simulator_steps": taken + self.budget.spent + self.final_steps
        }
