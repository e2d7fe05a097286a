"""The session loop of a run: train, log, evaluate, save."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from tqdm.auto import tqdm

from ..display import figure
from ..envs.spaces.sets import ample_room
from ..errors import NonFiniteError, TooManyItemsError, UsageError
from ..limits import read_limits
from ..results import TrainResult
from ..settings import CHOSEN_SOURCES
from ..system.console import command, notice, redraw_seconds, say
from ..system.interrupts import interruptible, uninterruptible
from .callbacks import Callback, stopper
from .pricing import PriceController
from .saving import Saver
from .scoring import Scoring
from .storage.metrics_log import MetricsLog
from .storage.rundir import Run
from .trainers.local import Trainer

LOG_ROWS = 100
_BESIDE_THE_BAR = {"episode_return": "return", "eval_return": "eval", "held_out/agreement": "agreement"}


class BurnInNeeded(Exception):
    """Episodes have outgrown the sequences. The run is saved, to go on with a burn-in."""


class TrainingLoop:
    def __init__(self, run: Run, trainer: Trainer, scoring: Scoring, callbacks: Sequence[Callback]) -> None:
        self._run, self._config, self._trainer, self._scoring = run, run.config, trainer, scoring
        self._agent, self._compiler, self._callbacks = trainer.learner.agent, trainer.compiler, callbacks
        self._stopped_by: str | None = None
        self.saver = Saver(run, trainer, scoring)
        self._pricing = self._agent.limits and PriceController(
            self._agent.limits, read_limits(run.config.at_most)
        )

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
            words: list[Any] = ["resume", self._run.path]
            if isinstance(error, TooManyItemsError):  # Replay cannot change its shape.
                words = ["--init", self._run.path, "--max-items", ample_room(error.room_needed)]
            how = f"start(run={str(self._run.path)!r})" if self._trainer.is_endless else command(*words)
            say(f"Saved at step {self._steps:,}. Go on with: {how}")

    def _train(self, progress: bool, check_interrupt: Callable[[], None]) -> None:
        config, meters = self._config, self._trainer.learner.meters.values()
        periods = (max(1, config.steps // LOG_ROWS), config.eval_every, config.checkpoint_every)
        columns = ["step", "seconds", "steps_per_second", "updates"]
        columns += [] if config.offline else ["eval_return", *(name for x in meters for name in x.names)]
        steps, end = self._steps, math.inf if self._trainer.is_endless else config.steps
        if not steps:
            self._trainer.warm_up(progress, check_interrupt)
            if config.demos:
                self.saver.save()
        self._scoring.start(is_new=not steps)
        bar = progress_bar(config.steps, steps, progress, "compiling")
        shown: dict[str, str] = {}

        def report(taken: int) -> None:
            check_interrupt()
            if progress and bar.desc:
                bar.set_description_str("", refresh=False)
                bar.unpause()  # The wait would spoil the estimate of the time left.
            bar.update(min(taken, config.steps) - bar.n)

        with bar, contextlib.closing(MetricsLog(self._run.path, columns, steps)) as log:
            while steps < end and not self._trainer.has_ended:
                next_row, next_eval, next_save = (next_multiple(steps, period) for period in periods)
                sums = [meter.sums.numpy() for meter in meters]
                seconds = self._timed(min(next_row, next_eval, next_save, end), report)
                before, steps = steps, self._steps
                if steps == before:  # The trainer has ended.
                    return
                row = {
                    "step": steps,
                    "seconds": self.saver.train_seconds,
                    "steps_per_second": (steps - before) / seconds,
                    "updates": int(self._agent.training_ops.updates.numpy()),
                }
                for meter, earlier in zip(meters, sums, strict=True):
                    row |= meter.means_since(earlier)
                budget, is_last = self._scoring.budget, steps >= config.steps
                budget.training_length = row.get("episode_length", budget.training_length)
                is_due = config.eval_every and (is_last or steps >= next_eval)
                row |= self._scoring.evaluate(is_last) if is_due else {}
                row |= (
                    self._pricing.adjust(row, self._scoring.latest if is_due else None)
                    if self._pricing
                    else {}
                )
                log.write(row)
                shown |= {label: figure(row[name]) for name, label in _BESIDE_THE_BAR.items() if name in row}
                bar.set_postfix(shown, refresh=False)
                self._stopped_by = stopper(self._callbacks, row)
                if self._stopped_by or (is_due and self._scoring.has_reached_target()):
                    return
                if steps < config.steps and self._needs_burn_in():
                    raise BurnInNeeded
                if next_save <= steps < end:
                    self.saver.save()

    def _needs_burn_in(self) -> bool:
        """Random play may end all its episodes early, and so hide that a memory with a span will need one."""
        config = self._config
        lacks_one = config.memory_span and config.replay != "none" and not config.burn_in
        is_open = lacks_one and self._run.sources.get("burn_in") not in CHOSEN_SOURCES
        return bool(is_open) and self._trainer.learner.longest_episode() > (config.sequence_length or 0)

    def _timed(self, until: float, report: Callable[[int], None]) -> float:
        started, compiling = time.perf_counter(), self._compiler.seconds
        steps = 0
        while steps < until and not self._trainer.has_ended:
            report(steps := self._trainer.advance(int(until)))
        seconds = max(time.perf_counter() - started - (self._compiler.seconds - compiling), 1e-6)
        self.saver.train_seconds += seconds
        return seconds

    def _result(self) -> TrainResult:
        config, steps, updates = self._config, self._steps, int(self._agent.training_ops.updates.numpy())
        figures = self._scoring.result()
        if self._stopped_by and (steps < config.steps or self._trainer.is_endless):
            figures["notes"].append(f"The callback {self._stopped_by} stopped the run at step {steps:,}.")
        if not updates and not config.init and not self._trainer.is_endless:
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
            steps_per_second=steps / max(self.saver.train_seconds, 1e-6),
            **figures,
        )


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
