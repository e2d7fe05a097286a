"""The session loop of a run: train, log, evaluate, save."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..agents.naming import prefixed
from ..envs.source import EnvSource
from ..errors import NonFiniteError, UsageError
from ..results import TrainResult
from ..settings import Config
from ..system.console import command, notice, say
from ..system.interrupts import interruptible, uninterruptible
from .assemble import episode_cap, open_evaluation_pool
from .budget import Budget
from .evaluation import Evaluator, Scores, fresh_seeds, seed_global_generators, step_cap
from .players import AgentPlayer
from .selection import Selection
from .storage import checkpoints
from .storage.metrics import read_metrics
from .storage.metrics_log import MetricsLog
from .storage.rundir import Run
from .trainers.local import Trainer
from .warm_start import pretrain

Callback = Callable[[Mapping[str, float]], Any]

_LOG_ROWS = 100


class TrainingLoop:
    def __init__(self, run: Run, trainer: Trainer, source: EnvSource, callback: Callback | None) -> None:
        self._run, self._config, self._trainer, self._source = run, run.config, trainer, source
        self._agent, self._compiler, self._callback = trainer.learner.agent, trainer.compiler, callback
        self._folder = run.path / "checkpoints"
        self._ring_logs = {
            name: checkpoints.RingLog(ring, self._folder / name, self._compiler)
            for name, ring in trainer.learner.experience.rings.items()
        }
        self._evaluator: Evaluator | None = None
        self._budget = Budget(run.config, source.time_limit, spent=source.probe_steps)
        self._selection = Selection(run, self._agent, self._play, self._budget)
        self._train_seconds, self._labels = 0.0, checkpoints.labels_of(self._agent)
        self._final_steps = 0  # Of the episodes that scored the run, each time that it ended.

    def _notes(self, pieces: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "train_seconds": self._train_seconds,
            "pieces": pieces,
            "labels": self._labels,
            "narrow_loss": self._selection.narrow_loss,
            "evaluation_steps": self._budget.spent,
            "final_steps": self._final_steps,
            "env": _env_of(self._config),
        }

    def create(self) -> None:
        with self._run.creating() as draft:
            notes = self._notes({name: [] for name in self._ring_logs})
            checkpoints.save(draft.checkpoint("latest"), self._trainer.variables(), notes)

    def restore(self, before: Config) -> None:
        """In another environment, episodes restart and the best checkpoint has to earn its score again.

        The checkpoint says which environment it is from, so that it fits config.json before and after that
        is rewritten.
        """
        latest = self._run.checkpoint("latest")
        notes = checkpoints.read_notes(latest)
        env_changed = notes.get("env", _env_of(before)) != _env_of(self._config)
        variables = (self._trainer.learner if env_changed else self._trainer).variables()
        checkpoints.restore(latest, variables)
        checkpoints.require_same_order(latest, self._agent)
        self._train_seconds = notes["train_seconds"]
        self._budget.spent, self._final_steps = notes.get("evaluation_steps", 0), notes.get("final_steps", 0)
        if (result := self._run.result()) and "simulator_steps" in result:
            self._final_steps = result["simulator_steps"] - result["steps"] - self._budget.spent
        for name, log in self._ring_logs.items():
            log.restore(notes["pieces"][name])
        read_metrics(self._run.path)  # Damage must show before anything is written.
        self._selection.restore(notes.get("narrow_loss"), score_again=env_changed)
        if env_changed:
            checkpoints.restore(latest, variables)
            self._save()

    def _save(self) -> None:
        pieces = {name: log.save() for name, log in self._ring_logs.items()}
        checkpoints.save(self._folder / "latest.npz", self._trainer.variables(), self._notes(pieces))
        for log in self._ring_logs.values():
            log.prune()

    @property
    def _steps(self) -> int:
        return int(self._agent.steps.numpy())

    def run(self, progress: bool) -> TrainResult:
        """Train to the end, then score the saved agent. Whatever stops it early, the run can be resumed."""
        with interruptible() as check_interrupt:
            try:
                self._train(progress, check_interrupt)
                self._trainer.close()
                self._save()
            except BaseException as error:
                with uninterruptible():
                    self._save_after(error)
                raise
            return self._result()

    def _save_after(self, error: BaseException) -> None:
        self._trainer.close()
        if isinstance(error, NonFiniteError) or (isinstance(error, UsageError) and not self._steps):
            return
        try:
            self._save()
        except (OSError, NonFiniteError) as second:
            say(f"Could not save ({second}). The previous checkpoint is kept.")
        else:
            say(f"Saved at step {self._steps:,}. Go on with: {command('resume', self._run.path)}")

    def _train(self, progress: bool, check_interrupt: Callable[[], None]) -> None:
        config, meters = self._config, self._trainer.learner.meters.values()
        periods = (max(1, config.steps // _LOG_ROWS), config.eval_every, config.checkpoint_every)
        columns = ["step", "seconds", "steps_per_second", "updates", "eval_return"]
        columns += [name for meter in meters for name in meter.names]
        if config.eval_every:
            self._open_evaluator()  # If the environment cannot be made again, that shows now.
        steps = self._steps
        if not steps:
            self._warm_up(progress, check_interrupt)
        bar = tqdm(
            desc="compiling",
            total=config.steps,
            initial=steps,
            unit="step",
            unit_scale=True,
            mininterval=0.1 if sys.stderr.isatty() else 5,  # A log file keeps every redrawing.
            disable=not progress,
        )
        shown: dict[str, str] = {}

        def report(taken: int) -> None:
            check_interrupt()
            if progress and bar.desc:
                bar.set_description_str("", refresh=False)
                bar.unpause()  # The wait would spoil the estimate of the time left.
            bar.update(min(taken, config.steps) - bar.n)

        with bar, contextlib.closing(MetricsLog(self._run.path, columns, steps)) as log:
            while steps < config.steps:
                next_row, next_eval, next_save = (_next_multiple(steps, period) for period in periods)
                sums = [meter.sums.numpy() for meter in meters]
                seconds = self._timed(min(next_row, next_eval, next_save, config.steps), report)
                before, steps = steps, self._steps
                row = {
                    "step": steps,
                    "seconds": self._train_seconds,
                    "steps_per_second": (steps - before) / seconds,
                    "updates": int(self._agent.training_ops.updates.numpy()),
                }
                for meter, earlier in zip(meters, sums, strict=True):
                    row |= meter.means_since(earlier)
                self._budget.training_length = row.get("episode_length", self._budget.training_length)
                if config.eval_every and steps >= min(next_eval, config.steps):
                    row |= _evaluation_columns(self._selection.evaluate(is_last=steps >= config.steps))
                log.write(row)
                for label, name in (("return", "episode_return"), ("eval", "eval_return")):
                    shown |= {label: f"{row[name]:.4g}"} if name in row else {}
                bar.set_postfix(shown, refresh=False)
                if (
                    config.target_return is not None
                    and row.get("eval_return", -math.inf) >= config.target_return
                ):
                    break
                if self._callback and self._callback(row):
                    if config.eval_every and "eval_return" not in row:
                        self._selection.evaluate(is_last=True)  # The last weights may be the best.
                    break
                if next_save <= steps < config.steps:
                    self._save()

    def _warm_up(self, progress: bool, check_interrupt: Callable[[], None]) -> None:
        config = self._config
        if config.demos:
            pretrain(self._trainer.learner, self._compiler, config.demo_updates, progress, check_interrupt)
            self._save()
        if (config.demos or config.init) and config.eval_every:
            self._selection.evaluate()  # If training only harms these weights, they stay the best.

    def _timed(self, until: float, report: Callable[[int], None]) -> float:
        started, compiling = time.perf_counter(), self._compiler.seconds
        steps = 0
        while steps < until:
            report(steps := self._trainer.advance(int(until)))
        seconds = max(time.perf_counter() - started - (self._compiler.seconds - compiling), 1e-6)
        self._train_seconds += seconds
        return seconds

    def _play(self, seeds: list[int], cap: int | None = None) -> Scores:
        return self._open_evaluator().play(seeds, cap=cap)

    def _open_evaluator(self) -> Evaluator:
        if self._evaluator is None:
            config = self._config
            pool = None if config.eval_every else self._trainer.pool
            if pool and episode_cap(config, self._source) not in (None, self._source.time_limit):
                pool.close()  # It cuts episodes short.
                pool = None
            episodes = max(config.eval_episodes, config.final_episodes)
            pool = pool or open_evaluation_pool(config, self._source, self._compiler, episodes)
            player = AgentPlayer(self._agent, self._compiler, pool.size)
            self._evaluator = Evaluator(player, pool, step_cap(config, self._source.time_limit), config.info)
        return self._evaluator

    def _result(self) -> TrainResult:
        config, steps, updates = self._config, self._steps, int(self._agent.training_ops.updates.numpy())
        self._selection.finish()
        self._final_steps += self._trainer.unlearned_steps
        # The same episodes for every run, so that agents and seeds compare fairly.
        seed_global_generators(0)
        scores = self._play(fresh_seeds(0, config.final_episodes))
        scores.mention_gaps(config.info)
        if not updates and not config.init:
            notice("the run ended before its first update, so its weights are untrained. Raise --steps.")
        return TrainResult(
            run=str(self._run.path),
            agent=config.agent,
            env=config.env,
            seed=config.seed,
            device=self._compiler.device.device_type.lower(),
            steps=steps,
            updates=updates,
            train_seconds=self._train_seconds,
            compile_seconds=self._compiler.seconds,
            steps_per_second=steps / self._train_seconds,
            return_mean=float(np.mean(scores.returns)),
            return_std=float(np.std(scores.returns)),
            simulator_steps=steps + self._budget.spent + self._final_steps + sum(scores.lengths),
            info=scores.info_means(),
        )


def _env_of(config: Config) -> list[Any]:
    return [config.env, config.env_kwargs]


def _evaluation_columns(scores: Scores | None) -> dict[str, float]:
    if scores is None:
        return {}
    return {"eval_return": float(np.mean(scores.returns)), **prefixed("eval_info", scores.info_means())}


def _next_multiple(steps: int, period: int | None) -> float:
    return (steps // period + 1) * period if period else math.inf
