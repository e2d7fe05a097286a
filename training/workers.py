"""A3C's threads. Each owns a pool, and applies its updates to the shared learner without waiting."""

import contextlib
import threading
import time
from concurrent import futures

from ..config import Config
from ..envs.source import EnvSource
from .actor_learner import ActorLearner, Packed, merge, snapshot
from .device import Compiler
from .learner import Learner, steps_of
from .trainers import Trainer


class _Worker:
    """One thread, on which its environments are made, stepped and closed."""

    def __init__(
        self, shared: Learner, config: Config, source: EnvSource, compiler: Compiler, index: int
    ) -> None:
        self._shared, self._config, self._recipe, self._index = shared, config, source.recipe, index
        self._compiler = compiler
        self._resources = contextlib.ExitStack()
        self.thread = futures.ThreadPoolExecutor(1, f"worker-{index}")

    def start(self, values: Packed) -> None:
        self._resources.enter_context(self._compiler.scope())
        source = self._resources.enter_context(EnvSource(self._recipe))
        self._actor = ActorLearner(self._config, source, self._index, int(self._shared.agent.steps.numpy()))
        self._merge = self._actor.compiler(lambda contribution: merge(self._shared, contribution))
        self._values = values
        self._session()  # The first one compiles.

    def _session(self) -> int:
        status, self._values = self._merge(self._actor.session(self._values))
        return steps_of(status)

    def work(self, until: int, stop: threading.Event) -> None:
        steps = 0
        while steps < until and not stop.is_set():
            steps = self._session()

    def close(self) -> None:
        self.thread.submit(self._resources.close).result()
        self.thread.shutdown()


class ThreadTrainer(Trainer):
    def __init__(self, learner: Learner, config: Config, source: EnvSource, compiler: Compiler) -> None:
        super().__init__(learner, compiler)
        self.path = f"{config.workers} asynchronous actor-learners in threads"
        source.release_spare()
        self._workers = [_Worker(learner, config, source, compiler, index) for index in range(config.workers)]
        self._stop, self._started = threading.Event(), False
        self._running: set[futures.Future[None]] = set()

    def advance(self, until: int) -> int:
        if not self._started:
            started, self._started = time.perf_counter(), True
            values = snapshot(self.learner)
            for future in [worker.thread.submit(worker.start, values) for worker in self._workers]:
                future.result()
            self.compiler.seconds += time.perf_counter() - started
        if not self._running and self.learner.agent.steps < until:
            self._running = {worker.thread.submit(worker.work, until, self._stop) for worker in self._workers}
        while True:
            done, self._running = futures.wait(self._running, 0.2, futures.FIRST_EXCEPTION)
            for future in done:
                future.result()
            steps = int(self.learner.agent.steps.numpy())
            if steps < until or not self._running:  # At `until`, let the last sessions land.
                return steps

    def close(self) -> None:
        self._stop.set()
        while self._workers:
            self._workers.pop().close()
