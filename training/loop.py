"""The session loop of a run: train, log, evaluate, save."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..agents.naming import prefixed
from ..agents.parts.priced_limits import PricedLimits
from ..display import figure
from ..envs.source import EnvSource
from ..errors import NonFiniteError, UsageError
from ..limits import read_limits
from ..results import TrainResult
from ..system.console import command, notice, redraw_seconds, say
from ..system.interrupts import interruptible, uninterruptible
from .evaluation import Scores
from .pricing import PriceController
from .saving import Saver
from .scoring import Scoring
from .storage.metrics_log import MetricsLog
from .storage.rundir import Run
from .trainers.local import Trainer
from .warm_start import pretrain

Callback = Callable[[Mapping[str, float]], Any]

LOG_ROWS = 100


class BurnInNeeded(Exception):
    """Episodes have outgrown the sequences. The run is saved, to go on with a burn-in."""


class TrainingLoop:
    def __init__(
        self, run: Run, trainer: Trainer, source: EnvSource, evaluated: EnvSource, callback: Callback | None
    ) -> None:
        """It trains in `source`, and evaluates in `evaluated`."""
        self._run, self._config, self._trainer = run, run.config, trainer
        self._agent, self._compiler, self._callback = trainer.learner.agent, trainer.compiler, callback
        self._scoring = Scoring(run, trainer, evaluated, spent=source.probe.steps)
        self._budget, self._selection = self._scoring.budget, self._scoring.selection
        self.saver = Saver(run, trainer, self._scoring)
        self._limits = read_limits(run.config.at_most)
        self._pricing = [PriceController(part, self._limits) for part in self._agent.parts_of(PricedLimits)]

    @property
    def _steps(self) -> int:
        return int(self._agent.steps.numpy())

    def run(self, progress: bool) -> TrainResult:
        """Train to the end, then score the saved agent. Whatever stops it early, the run can be resumed."""
        with interruptible() as check_interrupt:
            try:
                self._train(progress, check_interrupt)
                self._trainer.close()
                self.saver.save()
            except BurnInNeeded:
                self._trainer.close()
                self.saver.save()
                raise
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
            self.saver.save()
        except (OSError, NonFiniteError) as second:
            say(f"Could not save ({second}). The previous checkpoint is kept.")
        else:
            say(f"Saved at step {self._steps:,}. Go on with: {command('resume', self._run.path)}")

    def _train(self, progress: bool, check_interrupt: Callable[[], None]) -> None:
        config, meters = self._config, self._trainer.learner.meters.values()
        periods = (max(1, config.steps // LOG_ROWS), config.eval_every, config.checkpoint_every)
        columns = ["step", "seconds", "steps_per_second", "updates", "eval_return"]
        columns += [name for meter in meters for name in meter.names]
        if config.eval_every:
            self._scoring.open()  # If the environment cannot be made again, that shows now.
        steps = self._steps
        if not steps:
            self._warm_up(progress, check_interrupt)
        bar = progress_bar(config.steps, steps, progress, "compiling")
        shown: dict[str, str] = {}

        def report(taken: int) -> None:
            check_interrupt()
            if progress and bar.desc:
                bar.set_description_str("", refresh=False)
                bar.unpause()  # The wait would spoil the estimate of the time left.
            bar.update(min(taken, config.steps) - bar.n)

        with bar, contextlib.closing(MetricsLog(self._run.path, columns, steps)) as log:
            while steps < config.steps:
                next_row, next_eval, next_save = (next_multiple(steps, period) for period in periods)
                sums = [meter.sums.numpy() for meter in meters]
                seconds = self._timed(min(next_row, next_eval, next_save, config.steps), report)
                before, steps = steps, self._steps
                row = {
                    "step": steps,
                    "seconds": self.saver.train_seconds,
                    "steps_per_second": (steps - before) / seconds,
                    "updates": int(self._agent.training_ops.updates.numpy()),
                }
                for meter, earlier in zip(meters, sums, strict=True):
                    row |= meter.means_since(earlier)
                self._budget.training_length = row.get("episode_length", self._budget.training_length)
                is_due = config.eval_every and steps >= min(next_eval, config.steps)
                scores = self._selection.evaluate(is_last=steps >= config.steps) if is_due else None
                row |= _evaluation_columns(scores)
                for controller in self._pricing:
                    row |= controller.adjust(row, scores)
                log.write(row)
                for label, name in (("return", "episode_return"), ("eval", "eval_return")):
                    shown |= {label: figure(row[name])} if name in row else {}
                bar.set_postfix(shown, refresh=False)
                is_stopped = self._callback and self._callback(row)
                if is_stopped or self._reaches_target(scores):
                    if config.eval_every and "eval_return" not in row:
                        self._selection.evaluate(is_last=True)  # The last weights may be the best.
                    break
                if steps < config.steps and self._needs_burn_in():
                    raise BurnInNeeded
                if next_save <= steps < config.steps:
                    self.saver.save()

    def _reaches_target(self, scores: Scores | None) -> bool:
        if scores is None or self._config.target_return is None:
            return False
        return bool(np.mean(scores.returns) >= self._config.target_return) and not scores.excess(self._limits)

    def _needs_burn_in(self) -> bool:
        """Random play may end all its episodes early, and so hide that a memory with a span will need one."""
        config = self._config
        lacks_one = config.memory_span and config.replay != "none" and not config.burn_in
        is_open = lacks_one and self._run.sources.get("burn_in", "default") == "default"
        return bool(is_open) and self._trainer.learner.longest_episode() > (config.sequence_length or 0)

    def _warm_up(self, progress: bool, check_interrupt: Callable[[], None]) -> None:
        config = self._config
        if config.demos:
            pretrain(self._trainer.learner, self._compiler, config.demo_updates, progress, check_interrupt)
            self.saver.save()
        if (config.demos or config.init) and config.eval_every:
            self._selection.evaluate()  # If training only harms these weights, they stay the best.

    def _timed(self, until: float, report: Callable[[int], None]) -> float:
        started, compiling = time.perf_counter(), self._compiler.seconds
        steps = 0
        while steps < until:
            report(steps := self._trainer.advance(int(until)))
        seconds = max(time.perf_counter() - started - (self._compiler.seconds - compiling), 1e-6)
        self.saver.train_seconds += seconds
        return seconds

    def _result(self) -> TrainResult:
        config, steps, updates = self._config, self._steps, int(self._agent.training_ops.updates.numpy())
        scores = self._scoring.final_scores()
        self.saver.final_steps += self._trainer.unlearned_steps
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
            train_seconds=self.saver.train_seconds,
            compile_seconds=self._compiler.seconds,
            steps_per_second=steps / self.saver.train_seconds,
            simulator_steps=steps + self._budget.spent + self.saver.final_steps + sum(scores.lengths),
            **scores.figures(config),
        )


def _evaluation_columns(scores: Scores | None) -> dict[str, float]:
    if scores is None:
        return {}
    others = prefixed("eval_return", scores.by_agent) | prefixed("eval_info", scores.info_means())
    return {"eval_return": float(np.mean(scores.returns)), **others}


def progress_bar(total: int, steps: int, is_shown: bool, label: str = "") -> Any:
    return tqdm(
        desc=label,
        total=total,
        initial=steps,
        unit="step",
        unit_scale=True,
        mininterval=redraw_seconds(),
        disable=not is_shown,
    )


def next_multiple(steps: int, period: int | None) -> float:
    return (steps // period + 1) * period if period else math.inf
