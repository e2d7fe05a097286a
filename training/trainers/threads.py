"""A3C's threads. Each owns a pool, and applies its updates to the shared learner without waiting."""

import contextlib
import functools
import itertools
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any

from ...envs.source import EnvSource, another_instance
from ...settings import Config
from ..backend.device import Compiler
from ..learner import Learner, steps_of
from .actor_learner import ActorLearner, Burst, Packed, longest_burst, merge, snapshot
from .local import Trainer

_SECONDS_TO_CLOSE = 2  # A worker that is stuck in its environment must not keep the run from being saved.
_TRACING = threading.Lock()  # With demonstrations, tracing `merge` calls the shared agent's layers.


class _Thread:
    """Runs what it is given, in order. Python would wait for ever at exit for a stuck ThreadPoolExecutor."""

    def __init__(self, name: str) -> None:
        self._tasks: queue.SimpleQueue[tuple[futures.Future[None], Callable[[], None]] | None] = (
            queue.SimpleQueue()
        )
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while task := self._tasks.get():
            future, function = task
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

    def submit(self, function: Callable[..., None], *arguments: Any) -> futures.Future[None]:
        future = futures.Future[None]()
        self._tasks.put((future, functools.partial(function, *arguments)))
        return future

    def shutdown(self, wait: bool) -> None:
        self._tasks.put(None)
        if wait:
            self._thread.join()


class _Worker:
    """One thread, on which its environments are made, stepped and closed."""

    def __init__(
        self, shared: Learner, config: Config, source: EnvSource, compiler: Compiler, index: int
    ) -> None:
        self._shared, self._config, self._source, self._index = shared, config, source, index
        self._compiler, self._stop = compiler, threading.Event()
        self._resources = contextlib.ExitStack()
        self.thread = _Thread(f"worker-{index}")

    def start(self, values: Packed) -> None:
        self._resources.enter_context(self._compiler.scope())
        with another_instance():
            source = EnvSource(self._source.recipe, self._source.spec, self._source.restarts)
        self._resources.enter_context(source)
        stream = (self._index, int(self._shared.agent.steps.numpy()))
        self._actor = ActorLearner(
            self._config, source, *stream, longest=longest_burst(self._config), before_step=self._check_stop
        )
        self._merge = self._actor.compiler(functools.partial(merge, self._shared))
        burst = self._actor.play(values)  # The first session compiles.
        with _TRACING:
            self._hand_in(burst)

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise futures.CancelledError

    def _hand_in(self, burst: Burst) -> int:
        self._check_stop()  # The shared learner may be being saved.
        status, self._values = self._merge(burst)
        return steps_of(status)

    def work(self, until: int, bursts: Iterator[int]) -> None:
        """The workers draw from the same `bursts`, and then play single sessions."""
        while self._hand_in(self._actor.play(self._values, next(bursts, 1))) < until:
            pass

    def stop(self) -> futures.Future[None]:
        """Abandon the session under way, and close the environments."""
        self._stop.set()
        return self.thread.submit(self._resources.close)


class ThreadTrainer(Trainer):
    def __init__(self, learner: Learner, config: Config, source: EnvSource, compiler: Compiler) -> None:
        super().__init__(learner, compiler)
        self.path = f"{config.workers} asynchronous actor-learners in threads"
        source.release_spares()
        self._workers = [_Worker(learner, config, source, compiler, index) for index in range(config.workers)]
        self._config = config
        self._started = False
        self._running: set[futures.Future[None]] = set()

    def _bursts(self, steps: int) -> Iterator[int]:
        """Equal numbers of sessions that about add up to `steps`, so that the workers finish together."""
        workers = len(self._workers)
        share = math.ceil(steps / (workers * self._config.n_envs * self._config.t_max))
        rounds = math.ceil(share / longest_burst(self._config))
        return itertools.repeat(math.ceil(share / rounds), rounds * workers)

    def advance(self, until: int) -> int:
        if not self._started:
            started, self._started = time.perf_counter(), True
            values = snapshot(self.learner)
            starting = [worker.thread.submit(worker.start, values) for worker in self._workers]
            for future in futures.as_completed(starting):
                future.result()
            self.compiler.seconds += time.perf_counter() - started
        if not self._running and (steps := int(self.learner.agent.steps.numpy())) < until:
            bursts = self._bursts(until - steps)
            self._running = {worker.thread.submit(worker.work, until, bursts) for worker in self._workers}
        while True:
            done, self._running = futures.wait(self._running, 0.2, futures.FIRST_EXCEPTION)
            for future in done:
                future.result()
            steps = int(self.learner.agent.steps.numpy())
            if steps < until or not self._running:  # At `until`, let the last sessions land.
                return steps

    def close(self) -> None:
        stopping = {worker.stop(): worker for worker in self._workers}
        self._workers = []
        closed, _ = futures.wait(stopping, _SECONDS_TO_CLOSE)
        for future, worker in stopping.items():
            worker.thread.shutdown(wait=future in closed)
        for future in closed:
            future.result()
