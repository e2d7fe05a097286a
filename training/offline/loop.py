"""The loop of an offline run: train on the logs, measure on those held out, save."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from ...agents import Agent
from ...envs.logs.episodes import Episode
from ...errors import NonFiniteError
from ...settings import entry_for
from ...system.console import command, say
from ...system.interrupts import interruptible, uninterruptible
from ..backend.device import Compiler
from ..experience.demonstrations import Demonstrations
from ..experience.latest import Experience
from ..learner import Learner, steps_of
from ..loop import LOG_ROWS, Callback, next_multiple, progress_bar
from ..storage import checkpoints
from ..storage.metrics_log import MetricsLog
from ..storage.rundir import Run
from .held_out import HeldOut
from .split import Side, split
from .verdict import held_out_metrics

_UPDATES_PER_CALL = 20


def _earlier_sides(run: Run) -> list[Side]:
    """Those of the run itself if it is resumed, or else of the run that it starts from."""
    latest = run.checkpoint("latest")
    if not latest.exists() and run.config.init:
        latest = Run.open(run.config.init).checkpoint("latest")
    return (
        [Side(*side) for side in checkpoints.read_record(latest).get("sides", ())] if latest.exists() else []
    )


class OfflineLoop:
    """The last weights are the result: choosing some on held-out episodes would flatter the estimate."""

    def __init__(self, run: Run, agent: Agent, logs: Sequence[Episode], callback: Callback | None) -> None:
        self._run, self._config, self._agent, self._callback = run, run.config, agent, callback
        self.compiler, (trained, held_out, self._sides) = Compiler(agent), split(logs, _earlier_sides(run))
        self.held_out = HeldOut(agent, self.compiler, held_out)
        self._logs = Demonstrations(agent, run.config, trained)
        self._learner = Learner(agent, Experience(None, None), run.config, 1, self._logs)
        # A policy gradient holds only on the policy's own actions.
        self.imitates = "replay" not in entry_for(run.config.agent, run.config.memory).traits
        self._practise = self.compiler(functools.partial(self._learner.practise, imitates=self.imitates))
        self.train_seconds = 0.0

    @property
    def steps(self) -> int:
        return int(self._agent.steps.numpy())

    def create(self) -> None:
        self._logs.start_statistics()
        with self._run.creating() as draft:
            self._save(draft)

    def restore(self) -> None:
        latest = self._run.checkpoint("latest")
        checkpoints.restore(latest, self._learner.variables())
        checkpoints.require_same_order(latest, self._agent)
        self.train_seconds = checkpoints.read_record(latest)["train_seconds"]

    def _save(self, run: Run) -> None:
        record = {"train_seconds": self.train_seconds, "labels": checkpoints.labels_of(self._agent)}
        record |= {"sides": self._sides}
        checkpoints.save(run.checkpoint("latest"), self._learner.variables(), record)

    def run(self, progress: bool) -> None:
        with interruptible() as check_interrupt:
            try:
                self._train(progress, check_interrupt)
            except KeyboardInterrupt:
                with uninterruptible(), contextlib.suppress(OSError, NonFiniteError):
                    self._save(self._run)
                    say(f"Saved at step {self.steps:,}. Go on with: {command('resume', self._run.path)}")
                raise
            self._save(self._run)

    def _train(self, progress: bool, check_interrupt: Callable[[], None]) -> None:
        config, meters, steps = self._config, self._learner.meters.values(), self.steps
        periods = (max(1, config.steps // LOG_ROWS), config.eval_every, config.checkpoint_every)
        log = MetricsLog(self._run.path, ["step", "seconds", "steps_per_second", "updates"], steps)
        with progress_bar(config.steps, steps, progress) as bar, contextlib.closing(log):
            while steps < config.steps:
                next_row, next_eval, next_save = (next_multiple(steps, period) for period in periods)
                sums, before = [meter.sums.numpy() for meter in meters], steps
                seconds = self._timed(min(next_row, next_eval, next_save, config.steps), check_interrupt)
                steps, updates = self.steps, int(self._agent.training_ops.updates.numpy())
                row = {"step": steps, "seconds": self.train_seconds, "updates": updates}
                row["steps_per_second"] = (steps - before) / seconds
                for meter, earlier in zip(meters, sums, strict=True):
                    row |= meter.means_since(earlier)
                if config.eval_every and steps >= min(next_eval, config.steps) and self.held_out.episodes:
                    row |= held_out_metrics(self.held_out.judge(), self._agent)
                    bar.set_postfix(agreement=f"{row['held_out/agreement']:.2f}", refresh=False)
                log.write(row)
                bar.update(min(steps, config.steps) - bar.n)
                if self._callback and self._callback(row):
                    return
                if next_save <= steps < config.steps:
                    self._save(self._run)

    def _timed(self, until: float, check_interrupt: Callable[[], None]) -> float:
        started, compiling, steps = time.perf_counter(), self.compiler.seconds, self.steps
        while steps < until:
            updates = min(math.ceil((until - steps) / self._logs.batch_steps), _UPDATES_PER_CALL)
            steps = steps_of(self._practise(np.int64(updates)))
            check_interrupt()
        seconds = max(time.perf_counter() - started - (self.compiler.seconds - compiling), 1e-6)
        self.train_seconds += seconds
        return seconds
