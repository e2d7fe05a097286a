"""A3C's unit of work: play a session on a copy of the agent, and hand its update to the shared learner."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ...agents.training_ops import Change
from ...envs.source import EnvSource
from ...networks.tensors import nest_map
from ...settings import Config
from .. import assemble
from ..backend.device import Compiler
from ..collect import CompiledCollector
from ..learner import Learner
from ..transitions import Session

_UPDATES_IN_FLIGHT = 24
_SHORT_SESSION = 1024  # Steps. Longer sessions need fewer of them to make a call worth its cost.
_BUILDING = threading.Lock()  # Keras names and seeds layers through global state.

# Each tensor that enters or leaves a call costs time, so many travel as two: float32, and the rest.
Packed = tuple[tf.Tensor, tf.Tensor]
Burst = tuple[Packed, Any]  # A row for each session's contribution, and how many rows are filled.


def longest_burst(config: Config) -> int:
    """Bursts shrink as workers are added, which bounds how stale a gradient can be."""
    length = max(config.n_envs * config.t_max / _SHORT_SESSION, 1)
    return max(int(_UPDATES_IN_FLIGHT / config.workers / length), 1)


def _pack(values: Any) -> Packed:
    flat = [tf.reshape(x, [-1]) for x in tf.nest.flatten(values)]
    others = [tf.cast(x, tf.float64) for x in flat if x.dtype != tf.float32]
    return tf.concat([x for x in flat if x.dtype == tf.float32], 0), tf.concat(others, 0)


def _unpack(packed: Packed, like: Any) -> Any:
    starts, values = [0, 0], []
    for model in tf.nest.flatten(like):
        group, size = int(model.dtype != tf.float32), model.shape.num_elements()
        piece = packed[group][starts[group] : starts[group] + size]
        values.append(tf.cast(tf.reshape(piece, model.shape), model.dtype))
        starts[group] += size
    return tf.nest.pack_sequence_as(like, values)


def _shared(learner: Learner) -> tuple[list[tf.Variable], list[tf.Variable]]:
    """The weights that training ops move, and the variables that are merged by adding."""
    networks = learner.agent.networks.values()
    running = [w for net in networks for w in net.non_trainable_weights if w.dtype.is_floating]
    return [w for net in networks for w in net.trainable_weights], [*learner.tallies().values(), *running]


def _decays(learner: Learner) -> list[tuple[tf.Variable, float]]:
    """Each merged variable, and the share of it that a session keeps.

    Workers send only what is new. If each forgot a share of a stale sum, many could forget more than all.
    """
    agent = learner.agent
    decays = {id(each.sums): each.decay for each in (agent.scale.targets, *agent.scaler.moments.values())}
    return [(variable, decays.get(id(variable), 1)) for variable in _shared(learner)[1]]


def snapshot(learner: Learner) -> Packed:
    return _pack(_shared(learner))


def _contribution_like(learner: Learner) -> Any:
    """The training ops' changes, the increments of the tallies, and the worker's status."""
    changes = {
        name: [Change(w, tf.TensorSpec([])) for w in op.weights]
        for name, op in learner.agent.training_ops.ops.items()
    }
    return (changes, tf.TensorSpec([], tf.bool)), _shared(learner)[1], tf.TensorSpec([3], tf.int64)


def _apply(learner: Learner, contribution: Packed) -> tf.Tensor:
    changes, increments, status = _unpack(contribution, _contribution_like(learner))
    learner.agent.training_ops.commit(changes)
    for (variable, decay), increment in zip(_decays(learner), increments, strict=True):
        if decay == 1:
            variable.assign_add(increment)
        else:
            variable.assign(decay * variable + increment)
    learner.rehearse(tf.constant(1, tf.int64))
    return tf.concat([[learner.agent.steps], status[1:]], axis=0)


def merge(learner: Learner, burst: Burst) -> tuple[tf.Tensor, Packed]:
    """Apply a worker's updates in order, with the shared optimizer state. Gives the status and a snapshot."""
    contributions, count = burst
    _, status = tf.while_loop(
        lambda index, _: index < count,
        lambda index, _: (index + 1, _apply(learner, nest_map(lambda x: tf.gather(x, index), contributions))),
        (tf.zeros_like(count), learner.status()),
        parallel_iterations=1,
    )
    return status, snapshot(learner)


class ActorLearner:
    """Threads and Ray actors run the same one.

    An XLA call locks the variables that it writes for as long as it runs. The session therefore works on a
    copy, and only the short `merge` touches what is shared.
    """

    def __init__(
        self,
        config: Config,
        source: EnvSource,
        *stream: int,
        longest: int = 1,
        before_step: Callable[[], None] = lambda: None,
    ) -> None:
        with _BUILDING:
            agent = assemble.make_agent(config, source.spec)
        self.compiler, self._longest = Compiler(agent), longest
        # The shared learner alone rehearses demonstrations.
        self._learner = assemble.make_learner(agent, dataclasses.replace(config, demos=None), source)
        pool = assemble.open_training_pool(config, source, self.compiler)
        self._collector = assemble.make_collector(
            agent, config, pool, self.compiler, *stream, before_step=before_step
        )
        self._compiled_burst, self._compiled_pull = self.compiler(self._burst), self.compiler(self._pull)
        self._compiled_learn = self.compiler(
            lambda session: nest_map(lambda x: x[None], self._learn(session))
        )

    def play(self, values: Packed, sessions: int = 1) -> Burst:
        """From a snapshot of the shared learner to the contributions of up to `longest` sessions.

        Only a compiled environment plays more than one: its sessions can be shorter than a call's start.
        """
        if isinstance(self._collector, CompiledCollector):
            count = np.int64(min(sessions, self._longest))
            return self._compiled_burst(values, count), count
        self._compiled_pull(values)
        return self._compiled_learn(self._collector.collect()), np.int64(1)

    def _pull(self, values: Packed) -> None:
        own = _shared(self._learner)
        nest_map(lambda variable, value: variable.assign(value), own, _unpack(values, own))

    def _learn(self, session: Session) -> Packed:
        training_ops, decays = self._learner.agent.training_ops, _decays(self._learner)
        kept = [decay * variable for variable, decay in decays]
        status = self._learner.learn(session)  # It moves the worker's own copy too, for the rest of a burst.
        increments = [now - old for (now, _), old in zip(decays, kept, strict=True)]
        return _pack((training_ops.last_changes, increments, status))

    def _burst(self, values: Packed, count: tf.Tensor) -> Packed:
        def play(index: tf.Tensor, rows: Packed) -> tuple[tf.Tensor, Packed]:
            row = self._learn(self._collector.collect())
            return index + 1, nest_map(lambda a, x: tf.tensor_scatter_nd_update(a, [[index]], [x]), rows, row)

        self._pull(values)
        row = _pack(nest_map(lambda x: tf.zeros(x.shape, x.dtype), _contribution_like(self._learner)))
        rows = nest_map(lambda x: tf.zeros([self._longest, *x.shape], x.dtype), row)
        start = (tf.zeros_like(count), rows)
        return tf.while_loop(lambda index, _: index < count, play, start, parallel_iterations=1)[1]
