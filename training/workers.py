"""A3C's actor-learners. Each owns a pool, and applies its gradients to shared weights without waiting."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any, NamedTuple

import tensorflow as tf

from ..agents.training_ops import Changes
from ..config import Config
from ..envs.source import EnvSource
from . import assemble
from .collect import CompiledCollector
from .device import Compiler
from .learner import Learner, steps_of
from .trainers import SessionLoop, Trainer
from .transitions import Session

_BUILDING = threading.Lock()  # Keras names and seeds layers through global state.


class Contribution(NamedTuple):
    """What one session adds to the shared learner."""

    changes: Changes
    tallies: list[tf.Tensor]  # Increments.
    status: tf.Tensor


def _shared(learner: Learner) -> tuple[list[tf.Variable], list[tf.Variable]]:
    """The weights that training ops move, and the variables that are merged by adding."""
    networks = learner.agent.networks.values()
    running = [w for net in networks for w in net.non_trainable_weights if w.dtype.is_floating]
    return [w for net in networks for w in net.trainable_weights], [*learner.tallies().values(), *running]


def snapshot(learner: Learner) -> Any:
    return tf.nest.map_structure(tf.identity, _shared(learner))


def merge(learner: Learner, contribution: Contribution) -> tf.Tensor:
    """Apply a contribution with the shared optimizer state. Returns the status."""
    learner.agent.training_ops.commit(contribution.changes)
    for variable, increment in zip(_shared(learner)[1], contribution.tallies, strict=True):
        variable.assign_add(increment, read_value=False)
    return tf.concat([[learner.agent.steps], contribution.status[1:]], axis=0)


class ActorLearner:
    """Plays and differentiates on a copy of the agent. Threads and Ray actors run the same one.

    An XLA call locks the variables that it writes, so the shared ones are read and written outside it.
    """

    def __init__(self, config: Config, source: EnvSource, *stream: int) -> None:
        with _BUILDING:
            agent = assemble.make_agent(config, source.spec)
        self.compiler = Compiler(agent)
        self._learner = assemble.make_learner(agent, config, source)
        pool = assemble.open_training_pool(config, source, self.compiler)
        self._collector = assemble.make_collector(agent, config, pool, self.compiler, *stream)
        self.is_compiled = isinstance(self._collector, CompiledCollector)
        self._compiled_session = self.compiler(self.traceable_session)
        self._compiled_pull, self._compiled_learn = self.compiler(self._pull), self.compiler(self._learn)

    def _pull(self, values: Any) -> None:
        tf.nest.map_structure(lambda variable, value: variable.assign(value), _shared(self._learner), values)

    def _learn(self, session: Session) -> Contribution:
        tallies = _shared(self._learner)[1]
        before, changes = [tf.identity(variable) for variable in tallies], list[Changes]()
        self._learner.agent.training_ops.destination = changes.append
        status = self._learner.learn(session)
        return Contribution(
            changes[0], [now - then for now, then in zip(tallies, before, strict=True)], status
        )

    def traceable_session(self, values: Any) -> Contribution:
        self._pull(values)
        return self._learn(self._collector.collect())

    def session(self, values: Any) -> Contribution:
        """One session, from a snapshot of the shared learner."""
        if self.is_compiled:
            return self._compiled_session(values)
        self._compiled_pull(values)
        return self._compiled_learn(self._collector.collect())


class _Worker:
    """One thread, on which its environments are made, stepped and closed."""

    def __init__(
        self, shared: Learner, config: Config, source: EnvSource, compiler: Compiler, index: int
    ) -> None:
        self._shared, self._config, self._recipe, self._index = shared, config, source.recipe, index
        self._compiler = compiler
        self._resources = contextlib.ExitStack()
        self.thread = futures.ThreadPoolExecutor(1, f"worker-{index}")

    def start(self) -> None:
        shared = self._shared
        self._resources.enter_context(self._compiler.scope())
        source = self._resources.enter_context(EnvSource(self._recipe))
        actor = ActorLearner(self._config, source, self._index, int(shared.agent.steps.numpy()))
        self._advance: Callable[[int], int]
        if actor.is_compiled:  # The loop stays in the graph, out of the interpreter lock's way.
            session = actor.compiler.traced(actor.traceable_session)
            self._advance = SessionLoop(
                lambda: merge(shared, session(snapshot(shared))), actor.compiler, False
            )
        else:
            read = actor.compiler(lambda: snapshot(shared), False)
            write = actor.compiler(lambda contribution: merge(shared, contribution), False)
            self._advance = lambda until: steps_of(write(actor.session(read())))
        self._advance(1)  # The first session compiles.

    def work(self, until: int, stop: threading.Event) -> None:
        steps = int(self._shared.agent.steps.numpy())
        while steps < until and not stop.is_set():
            steps = self._advance(until)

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
            for future in [worker.thread.submit(worker.start) for worker in self._workers]:
                future.result()
            self.compiler.seconds += time.perf_counter() - started
        if not self._running:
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
