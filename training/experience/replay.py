"""Replay of windows from one time-major ring: short ones for DQN, burn-in plus a sequence for DRQN."""

import math
from typing import Any

import tensorflow as tf

from ...agents import Agent, Belief
from ...agents.schedule import Schedule
from ...errors import UsageError
from ...networks.tensors import nest_map, repeat
from ...settings import Config
from ...settings.counts import updates_for_ratio
from ...system.machine import require_memory
from ..transitions import Session, Transitions
from .hindsight import hindsight_columns
from .latest import Experience, Learn
from .ring import Ring, size_in_bytes
from .rows import Row
from .teams import TeamFlags, teammates
from .windows import EpisodeWindows, GridWindows, Layout, Windows

PRIORITY_EPSILON = 1e-3
PRIORITY_MAX_SHARE = 0.9  # R2D2's mix of a sequence's largest and mean error.


def memory_stride(config: Config) -> int:
    """The rows from one stored memory to the next. It divides a session."""
    length = config.sequence_length or config.t_max
    return math.gcd(length, config.t_max) if length <= config.t_max else config.t_max


class Replay(Experience):
    """Draws every window equally often. windows.py says what those are."""

    _has_priorities = False

    def __init__(self, agent: Agent, config: Config, columns: int) -> None:
        """`columns` counts environments. A team has one more for each further agent."""
        self._agent, self._config, self._team_size = agent, config, agent.spec.teammates
        blank = agent.stored_memory(agent.initial_belief(1).memory)
        memory = tuple(tf.TensorSpec(x.shape[1:]) for x in blank) if config.stored_state else ()
        self._layout = layout = Layout(
            context=max(1, agent.frame_stack - 1),
            burn_in=config.burn_in or 0,
            length=config.sequence_length or config.t_max,
            lookahead=(config.n_step or 1) - 1,
            stride=memory_stride(config) if config.stored_state else 1,
            session=config.t_max,
        )
        aligns = config.align_sequences and bool(blank)
        self._batch_windows = max(1, (config.batch_size or layout.length) // layout.length)
        # Several pools make one wide session, with the updates of each.
        self._pace = updates_for_ratio(config) * (columns // config.n_envs)

        rows = math.ceil(config.replay_size / columns / config.t_max) * config.t_max
        least = layout.context + layout.span + layout.stride + (layout.length + 1 + layout.stride) * aligns
        if rows < (least := max(least, config.t_max + 1)):
            raise UsageError(
                f"--replay-size must be at least {least * columns:,} to hold windows of {layout.span} steps "
                f"from {columns} environments."
            )
        row, columns = Row.spec(agent.spec, len(config.at_most)), columns * self._team_size
        columns += hindsight_columns(config)
        self.bytes = size_in_bytes(row, rows * columns)
        self.bytes += size_in_bytes(memory, rows // layout.stride * columns)
        require_memory(
            self.bytes,
            f"A replay buffer of {config.replay_size:,} steps",
            "Lower --replay-size.",
            on_gpu=agent.is_on_gpu,
        )
        self._steps = Ring(row, rows, columns)
        self._memories = Ring(memory, rows // layout.stride, columns) if memory else None
        self.rings = {"steps": self._steps} | ({"memories": self._memories} if self._memories else {})
        flags = TeamFlags(self._steps, self._team_size) if agent.spec.team else self._steps
        self.windows: Windows = (
            EpisodeWindows(flags, layout) if aligns else GridWindows(flags, layout, self._has_priorities)
        )

    def variables(self) -> dict[str, tf.Variable]:
        return super().variables() | self.windows.variables()

    def feed(self, session: Session, learn: Learn) -> None:
        self.add(session)
        taken = self._agent.clock() + self._agent.count_steps(session.transitions.valid)
        ready = (self.windows.count() > 0) & (taken >= self._config.learning_starts)
        repeat(self._updates_due() * tf.cast(ready, tf.int64), lambda: self._learn_once(learn))

    def _updates_due(self) -> tf.Tensor:
        """Whole numbers whose mean over the sessions is `_pace`, which need not be one."""
        sessions = tf.cast(self._steps.written // self._config.t_max, tf.float64)
        return tf.cast(tf.floor(sessions * self._pace) - tf.floor((sessions - 1) * self._pace), tf.int64)

    def add(self, session: Session) -> None:
        rows, memories = Row.of(session.transitions), session.memories
        if session.retold:
            rows = nest_map(lambda *both: tf.concat(both, axis=1), rows, *session.retold)
            memories = nest_map(
                lambda x: tf.pad(x, [[0, 0], [0, self._steps.columns - x.shape[1]], [0, 0]]), memories
            )
        self._steps.append(rows)
        if self._memories:
            self._memories.append(memories)
        self.windows.refresh(self._new_priority())

    def _new_priority(self) -> tf.Tensor | float:
        return 1.0

    def draw(self) -> tf.Tensor:
        return self.windows.draw_evenly(self._batch_windows, self._agent.random)

    def _for_each_agent(self, values: tf.Tensor) -> tf.Tensor:
        """Along the last axis, which has the windows."""
        return values if self._team_size == 1 else tf.repeat(values, self._team_size, axis=-1)

    def read(self, leaves: tf.Tensor) -> tuple[Transitions, dict[str, Any]]:
        """The windows' steps, and the keywords of `update` that say which of them to train on."""
        (starts, columns, trained), layout = self.windows.locate(leaves), self._layout
        starts, columns = self._for_each_agent(starts), teammates(columns, self._team_size)
        trained = None if trained is None else self._for_each_agent(trained)
        rows = self._steps.read(starts + tf.range(layout.span + 1, dtype=tf.int64)[:, None], columns)
        row = starts - 1
        history = [self._steps.read(row, columns)]
        while len(history) < layout.context:
            row = tf.where(history[-1].first, row, row - 1)  # Stop at the episode's start.
            history.append(self._steps.read(row, columns))
        frames = tuple(earlier.observation for earlier in history[: self._agent.frame_stack - 1])
        if self._memories:
            stored = self._memories.read(starts // layout.stride, columns)
        else:
            stored = self._agent.stored_memory(self._agent.initial_belief(columns.shape[0]).memory)
        belief = Belief(self._agent.restored_memory(stored), history[0].action, history[0].reward, frames)
        options = {"burn_in": layout.burn_in, "lookahead": layout.lookahead, "trained_steps": trained}
        return rows.transitions()._replace(belief=belief), options

    def _learn_once(self, learn: Learn) -> None:
        data, options = self.read(self.draw())
        learn(data, **options)


class PrioritizedReplay(Replay):
    """Draws windows in proportion to (|td| + ε)^α, with errors in value units (Schaul et al., 2016)."""

    _has_priorities = True

    def __init__(self, agent: Agent, config: Config, columns: int) -> None:
        super().__init__(agent, config, columns)
        assert self.windows.tree
        self._tree = self.windows.tree
        self._beta = Schedule(config.priority_beta, 1.0, config.schedule_steps or 1)
        self._highest = tf.Variable(1.0, trainable=False)

    def variables(self) -> dict[str, tf.Variable]:
        return super().variables() | {"priorities/highest": self._highest}

    def _new_priority(self) -> tf.Tensor:
        return self._highest.read_value()

    def draw_weighted(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Leaves, and importance weights."""
        leaves, priorities = self._tree.draw(self._batch_windows, self._agent.random)
        beta = self._beta(self._agent.clock())
        mean_priority = self._tree.total() / tf.cast(self.windows.count(), tf.float32)
        return leaves, (priorities / mean_priority) ** -beta

    def reprioritize(self, leaves: tf.Tensor, errors: tf.Tensor, valid: tf.Tensor) -> None:
        """`errors` and `valid` are `[T, windows]`, with a column for each agent of a team."""
        errors, valid = (tf.reshape(x, [x.shape[0], -1, self._team_size]) for x in (tf.abs(errors), valid))
        steps = tf.reduce_sum(tf.cast(valid, tf.float32), axis=[0, 2])
        mean = tf.reduce_sum(errors, axis=[0, 2]) / tf.maximum(steps, 1.0)
        mixed = PRIORITY_MAX_SHARE * tf.reduce_max(errors, axis=[0, 2]) + (1 - PRIORITY_MAX_SHARE) * mean
        priorities = (mixed + PRIORITY_EPSILON) ** self._config.priority_alpha
        self._tree.set(leaves, priorities)
        self._highest.assign(tf.maximum(self._highest, tf.reduce_max(priorities)))

    def _learn_once(self, learn: Learn) -> None:
        leaves, weights = self.draw_weighted()
        data, options = self.read(leaves)
        errors = learn(data, weights=self._for_each_agent(weights), **options).td_errors
        valid = data.valid if options["trained_steps"] is None else data.valid & options["trained_steps"]
        sequence = slice(self._layout.burn_in, self._layout.burn_in + self._layout.length)
        self.reprioritize(leaves, errors[sequence] / self._agent.scale.value_unit(), valid[sequence])
