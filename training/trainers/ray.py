"""Training with Ray actors: A3C's actor-learners, or collectors for one Q-learner (as in Ape-X and R2D2)."""

import abc
import contextlib
import dataclasses
import secrets
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ...agents import Agent
from ...envs.source import EnvSource
from ...errors import TrainingError
from ...settings import Config, entry_for, imported_names
from ...system.console import notice
from .. import assemble
from ..backend.device import Compiler
from ..collect import CompiledCollector
from ..learner import Learner, steps_of
from ..transitions import Session
from .actor_learner import ActorLearner, merge, snapshot
from .local import Trainer
from .ray_actor import RemoteWorker
from .ray_cluster import LongWait, connected, on_worker

_MOST_DEATHS_IN_A_ROW = 3
_HIGHEST_EPSILON = 0.3


def _to_numpy(values: Any) -> Any:
    return tf.nest.map_structure(np.asarray, values)


def _actor_learner(config: Config, source: EnvSource) -> Callable[[Any], Any]:
    actor = ActorLearner(config, source, secrets.randbits(32))  # A replacement must not repeat episodes.
    return lambda values: _to_numpy(actor.play(values))


def _collector(config: Config, source: EnvSource) -> Callable[[Any], Session]:
    agent = assemble.make_agent(config, source.spec)
    compiler = Compiler(agent)
    pool = assemble.open_training_pool(config, source, compiler)
    collector = assemble.make_collector(agent, config, pool, compiler, secrets.randbits(32))
    collect = compiler(collector.collect) if isinstance(collector, CompiledCollector) else collector.collect

    def session(weights: dict[str, np.ndarray]) -> Session:
        for name, variable in agent.policy_variables().items():
            variable.assign(weights[name])
        return _to_numpy(collect())

    return session


def actor_epsilons(lowest: float, actors: int) -> list[float]:
    """Where each actor's epsilon ends: from the run's own up to 0.3, evenly on a log scale."""
    return [lowest, *np.geomspace(max(lowest, 1e-3), max(lowest, _HIGHEST_EPSILON), actors)[1:].tolist()]


def cpus_for_each(nodes: list[float], actors: int) -> float:
    """The largest share, up to a whole CPU, with which all actors find room. None can span two nodes."""
    shares = (hundredths / 100 for hundredths in range(100, 0, -1))
    return next((share for share in shares if sum(cpus // share for cpus in nodes) >= actors), 0)


class _RayTrainer(Trainer):
    """Keeps one request in flight for each actor, and replaces actors that die."""

    def __init__(
        self, learner: Learner, compiler: Compiler, source: EnvSource, configs: list[Config], role: Any
    ) -> None:
        super().__init__(learner, compiler)
        self._resources = contextlib.ExitStack()
        self._ray = self._resources.enter_context(connected(configs[0].ray or "local", len(configs)))
        recipe, self._restarts = source.recipe, source.restarts
        recipe = dataclasses.replace(recipe, env=on_worker(recipe.env), wrappers=on_worker(recipe.wrappers))
        cpus = cpus_for_each(
            [node["Resources"].get("CPU", 0) for node in self._ray.nodes() if node["Alive"]], len(configs)
        )
        actor_class = self._ray.remote(num_cpus=cpus, scheduling_strategy="SPREAD")(RemoteWorker)
        names = {setting: on_worker(name) for setting, name in imported_names(vars(configs[0])).items()}
        configs = [dataclasses.replace(config, **names) for config in configs]
        self._spawn = lambda index: actor_class.remote(
            self._ray.cloudpickle.dumps((role, configs[index], recipe, learner.agent.spec))
        )
        self._actors = [self._spawn(index) for index in range(len(configs))]
        self._deaths = [0] * len(configs)
        self._pending: dict[Any, int] = {}

    @abc.abstractmethod
    def _payload(self) -> Any:
        """What an actor needs for its next session."""

    def _request(self, *indices: int) -> None:
        payload = self._payload()
        shared = self._ray.put(payload) if len(indices) > 1 else payload
        self._pending |= {
            self._actors[index].session.remote(shared, self._restarts.used): index for index in indices
        }

    def _start(self) -> None:
        """The first answers take as long as importing and compiling do, which is not training."""
        if not self._pending:
            started = time.perf_counter()
            self._request(*range(len(self._actors)))
            waiting = LongWait(self._ray)
            while self._ray.wait(list(self._pending), num_returns=len(self._pending), timeout=0.5)[1]:
                waiting.check()
            self.compiler.seconds += time.perf_counter() - started

    def _receive(self) -> tuple[int, Any]:
        waiting, errors = LongWait(self._ray), self._ray.exceptions
        while True:
            waiting.check()
            # The oldest request that is ready comes first, so no actor starves.
            for reference in self._ray.wait(list(self._pending), timeout=0.5)[0]:
                index = self._pending.pop(reference)
                try:
                    answer, restarts = self._ray.get(reference)
                except errors.RayTaskError as error:
                    error.cause.add_note(f"In Ray actor {index}:\n{error}")
                    raise error.cause from None
                except (errors.RayActorError, errors.ObjectLostError, errors.OutOfMemoryError) as error:
                    self._replace(index, error)
                else:
                    self._deaths[index] = 0
                    self._restarts.used += restarts
                    return index, answer

    def _replace(self, index: int, error: Exception) -> None:
        self._deaths[index] += 1
        if self._deaths[index] >= _MOST_DEATHS_IN_A_ROW:
            raise TrainingError(f"Ray actor {index} died {_MOST_DEATHS_IN_A_ROW} times in a row: {error}")
        notice(f"Ray actor {index} died, and is being replaced.")
        self._actors[index] = self._spawn(index)
        self._request(index)

    def close(self) -> None:
        actors, self._actors = self._actors, []
        if actors:
            self._ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=2)
        for actor in actors:
            self._ray.kill(actor)
        self._resources.close()


class _GradientTrainer(_RayTrainer):
    def __init__(self, learner: Learner, config: Config, source: EnvSource, compiler: Compiler) -> None:
        super().__init__(learner, compiler, source, [config] * config.workers, _actor_learner)
        self.path = f"{config.workers} asynchronous actor-learners on Ray"
        self._values: Any = None
        self._merge = compiler(lambda burst: merge(learner, burst))

    def _payload(self) -> Any:
        return _to_numpy(self._values or snapshot(self.learner))

    def advance(self, until: int) -> int:
        self._start()
        index, burst = self._receive()
        status, self._values = self._merge(burst)
        self._request(index)
        return steps_of(status)


class _ReplayTrainer(_RayTrainer):
    """One session of every actor makes one wide session. They play the next while the learner updates."""

    def __init__(self, learner: Learner, config: Config, source: EnvSource, compiler: Compiler) -> None:
        epsilons = actor_epsilons(config.epsilon_end, config.workers)  # Only Q agents look at them.
        configs = [dataclasses.replace(config, epsilon_end=epsilon) for epsilon in epsilons]
        super().__init__(learner, compiler, source, configs, _collector)
        self.path = f"{config.workers} actors on Ray, and one learner here"
        self._learn = compiler(learner.learn)

    def _payload(self) -> Any:
        return {name: variable.numpy() for name, variable in self.learner.agent.policy_variables().items()}

    def advance(self, until: int) -> int:
        self._start()
        answers = dict(self._receive() for _ in self._actors)
        self._request(*answers)
        sessions = [answers[index] for index in sorted(answers)]

        def joined(pieces: Any, axis: int) -> Any:
            return tf.nest.map_structure(lambda *arrays: np.concatenate(arrays, axis), *pieces)

        belief = joined([session.transitions.belief for session in sessions], 0)
        steps = joined([session.transitions._replace(belief=()) for session in sessions], 1)
        memories = joined([session.memories for session in sessions], 1)
        info = tf.nest.map_structure(lambda *sums: sum(sums), *(session.info for session in sessions))
        return steps_of(self._learn(Session(steps._replace(belief=belief), memories, info)))


def make_ray_trainer(agent: Agent, config: Config, source: EnvSource, compiler: Compiler) -> Trainer:
    if "replay" in entry_for(config.agent, config.memory).traits:
        learner = assemble.make_learner(agent, config, source, pools=config.workers)
        return _ReplayTrainer(learner, config, source, compiler)
    return _GradientTrainer(assemble.make_learner(agent, config, source), config, source, compiler)
