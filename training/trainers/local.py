"""Ways to run sessions, behind the one interface that the loop uses."""

import abc
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ...envs.pools.interface import Pool
from ..backend.calls import Background
from ..backend.device import Compiler
from ..collect import CompiledCollector, HostCollector
from ..learner import Learner, steps_of
from ..transitions import Session
from ..warm_start import pretrain

_SECONDS_PER_CALL = 0.1  # Python gets to see Ctrl-C and draw the bar between calls.


class Trainer(abc.ABC):
    path: str  # For the start-up summary.
    pool: Pool | None = None  # The training environments, if the calling thread may use them.
    unlearned_steps = 0  # Taken in the environments, but still waiting for their update.
    is_endless = False  # Whether it goes on past `--steps`, until it `has_ended`.
    has_ended = False

    def __init__(self, learner: Learner, compiler: Compiler) -> None:
        self.learner, self.compiler = learner, compiler

    def warm_up(self, progress: bool, check_interrupt: Callable[[], None]) -> None:
        """Before the first step."""
        if self.learner.demonstrations:
            pretrain(self.learner, self.compiler, progress, check_interrupt)

    @abc.abstractmethod
    def advance(self, until: int) -> int:
        """Train for a moment, starting no session once `until` steps are taken. Returns the steps taken."""

    def variables(self) -> dict[str, tf.Variable]:
        return self.learner.variables()

    def close(self) -> None:  # noqa: B027
        """Stop whatever runs beside the calling thread."""


class CompiledTrainer(Trainer):
    """Runs as many sessions in one call as take about a tenth of a second."""

    def __init__(self, learner: Learner, collector: CompiledCollector, compiler: Compiler) -> None:
        super().__init__(learner, compiler)
        self.path = f"many sessions in one {'XLA' if compiler.xla else 'graph'} call"
        self.collector = collector

        def run(until: tf.Tensor, most: tf.Tensor) -> tf.Tensor:
            return tf.while_loop(
                lambda count, status: (count < most) & (status[0] < until) & (status[1] == 0),
                lambda count, status: (count + 1, learner.learn(collector.collect())),
                (tf.zeros_like(most), learner.status()),
                parallel_iterations=1,
            )[1]

        self._run, self._most = compiler(run), 1

    def advance(self, until: int) -> int:
        started = time.perf_counter()
        steps = steps_of(self._run(np.int64(until), np.int64(self._most)))
        seconds = time.perf_counter() - started
        if seconds > 2 * _SECONDS_PER_CALL:
            self._most = max(1, self._most // 2)
        elif seconds < _SECONDS_PER_CALL / 2 and steps < until:
            self._most *= 2
        return steps

    def variables(self) -> dict[str, tf.Variable]:
        return super().variables() | self.collector.variables()


class HostTrainer(Trainer):
    def __init__(self, learner: Learner, collector: HostCollector, compiler: Compiler) -> None:
        super().__init__(learner, compiler)
        self.path = f"environments in Python; one {'XLA' if compiler.xla else 'graph'} call for each update"
        self._collector = collector
        self._learn = compiler(lambda session: [learner.learn(session), collector.act.parameters()])
        self._parameters: tf.Tensor | None = None

    def advance(self, until: int) -> int:
        status, self._parameters = self._learn(self._collector.collect(self._parameters))
        return steps_of(status)


class OverlappedTrainer(HostTrainer):
    """Plays the next session while the last one's update runs.

    Acting has the weights from before that update, however long either takes. So runs stay reproducible.
    """

    def __init__(self, learner: Learner, collector: HostCollector, compiler: Compiler, total: int) -> None:
        super().__init__(learner, collector, compiler)
        self.path = "environments in Python, stepped while the update runs"
        self._total, self._background = total, Background()
        self._steps: int | None = None
        self._ahead: Session | None = None

    def advance(self, until: int) -> int:
        if self._steps is None or not self._collector.act.is_snapshot:  # The first call compiles.
            self._steps = super().advance(until)
            return self._steps
        collector, self.unlearned_steps = self._collector, 0
        collector.act.refresh(self._parameters)
        session, self._ahead = self._ahead or collector.collect(self._parameters), None
        steps = self._steps + session.count_steps()
        with self._background.running(self._learn, session) as (status, self._parameters):
            if steps < self._total:
                self._ahead = collector.play(steps)
                self.unlearned_steps = self._ahead.count_steps()
        self._steps = steps_of(status)
        return self._steps

    def close(self) -> None:
        self._background.wait()  # Ctrl-C may have cut the last wait short, and a checkpoint comes next.
