"""Playing a run's evaluations, and the fresh episodes that give its result."""

from ..envs.source import EnvSource
from ..settings import Config
from ..system.seeding import seed_global_generators
from .assemble import episode_cap, open_evaluation_pool
from .budget import Budget
from .evaluation import Evaluator, Scores, fresh_seeds, step_cap
from .players import AgentPlayer
from .selection import Selection
from .storage.rundir import Run
from .trainers.local import Trainer


class Scoring:
    def __init__(self, run: Run, trainer: Trainer, source: EnvSource, spent: int) -> None:
        """`spent` are the steps that were played before training."""
        self._config: Config = run.config
        self._trainer, self._source, self._seen_seeds = trainer, source, run.seen_seeds
        self._evaluator: Evaluator | None = None
        self.budget = Budget(run.config, source.time_limit, spent)
        self.selection = Selection(run, trainer.learner, self._play, self.budget)

    def _play(self, seeds: list[int], cap: int | None = None) -> Scores:
        return self.open().play(seeds, cap=cap)

    def open(self) -> Evaluator:
        if self._evaluator is None:
            config, source, compiler = self._config, self._source, self._trainer.compiler
            pool = None if config.eval_every else self._trainer.pool
            cuts_episodes = episode_cap(config, source) not in (None, source.time_limit)
            if pool and (cuts_episodes or config.eval_env_kwargs or source.faster_vector):
                pool.close()  # There may be room for only one instance.
                pool = None
            episodes = max(config.eval_episodes, config.final_episodes)
            pool = pool or open_evaluation_pool(config, source, compiler, episodes)
            player = AgentPlayer(self._trainer.learner.agent, compiler, pool.size)
            cap = step_cap(config, source.time_limit)
            self._evaluator = Evaluator(player, pool, cap, config.info, config.at_most)
        return self._evaluator

    def final_scores(self) -> Scores:
        """Of the best weights. Every run gets the same episodes, so that agents and seeds compare fairly."""
        self.selection.finish()
        seed_global_generators(0)
        return self._play(fresh_seeds(0, self._config.final_episodes, self._seen_seeds))
