"""Replay of windows from one time-major ring: short ones for DQN, burn-in plus a sequence for DRQN."""

import math

import tensorflow as tf

from ...agents import Agent, Belief
from ...agents.training_ops import anneal
from ...errors import UsageError
from ...networks.tensors import repeat
from ...settings import Config
from ...settings.counts import updates_for_ratio
from ...system.machine import require_memory
from ..transitions import Session, Transitions
from .latest import Experience, Learn
from .priorities import SumTree
from .ring import Ring, size_in_bytes
from .rows import Row

PRIORITY_EPSILON = 1e-3
PRIORITY_MAX_SHARE = 0.9  # R2D2's mix of a sequence's largest and mean error.


def window_stride(config: Config) -> int:
    """The rows from one place where a window can start to the next. It divides a session."""
    length = config.sequence_length or config.t_max
    return math.gcd(length, config.t_max) if length <= config.t_max else config.t_max


class Replay(Experience):
    """Uniform replay.

    A window starts at every `stride`-th row, where the memory that acted is stored too. Window `w` is the
    one that starts at row `w // columns * stride` of column `w % columns`. Along one column:

        oldest row          a multiple of stride                                          write head
            |  ...  [context] |[burn-in][trained sequence][lookahead] [last observation] ...  |
                              |<---------------- span ------------->|

    The context gives the previous action, the previous reward and the stacked frames. With
    `align_sequences`, a window moves so that its trained sequence starts where an episode does, if one
    starts close enough before it. Then nothing stale is used, and gradients reach the episode's first step.
    """

    def __init__(self, agent: Agent, config: Config, columns: int) -> None:
        self._agent, self._config, self._columns = agent, config, columns
        memory = tuple(
            tf.TensorSpec(x.shape[1:]) for x in agent.stored_memory(agent.initial_belief(1).memory)
        )
        length = config.sequence_length or config.t_max
        self._burn_in = config.burn_in or 0
        self._lookahead = (config.n_step or 1) - 1
        self._span = self._burn_in + length + self._lookahead
        self._context = max(1, config.frame_stack - 1)  # Rows before a window that its belief is read from.
        self.stride = window_stride(config)
        self._length, self._aligns = length, config.align_sequences and bool(memory)
        # The rows that a window may need before and after its own place.
        self._reach_back = self._context + (length + 1 if self._aligns else 0)
        self._reach_on = self._span + (self.stride if self._aligns else 0)
        self._windows = max(1, (config.batch_size or length) // length)
        # Several pools make one wide session, with the updates of each.
        self._pace = updates_for_ratio(config) * (columns // config.n_envs)

        rows = math.ceil(config.replay_size / columns / config.t_max) * config.t_max
        if rows < (least := max(self._reach_back + self._reach_on + self.stride, config.t_max + 1)):
            raise UsageError(
                f"--replay-size must be at least {least * columns:,} to hold windows of {self._span} steps "
                f"from {columns} environments."
            )
        self.bytes = size_in_bytes(Row.spec(agent.spec), rows * columns)
        self.bytes += size_in_bytes(memory, rows // self.stride * columns)
        require_memory(
            self.bytes,
            f"A replay buffer of {config.replay_size:,} steps",
            "Lower --replay-size.",
            on_gpu=agent.is_on_gpu,
        )
        self._steps = Ring(Row.spec(agent.spec), rows, columns)
        self._memories = Ring(memory, rows // self.stride, columns)
        self.rings = {"steps": self._steps} | ({"memories": self._memories} if memory else {})

    def feed(self, session: Session, learn: Learn) -> None:
        self.add(session)
        oldest, end = self._whole_windows()
        taken = self._agent.steps + tf.reduce_sum(tf.cast(session.transitions.valid, tf.int64))
        ready = (end > oldest) & (taken >= self._config.learning_starts)
        repeat(self._updates_due() * tf.cast(ready, tf.int64), lambda: self._learn_once(learn))

    def _updates_due(self) -> tf.Tensor:
        """Whole numbers whose mean over the sessions is `_pace`, which need not be one."""
        sessions = tf.cast(self._steps.written // self._config.t_max, tf.float64)
        return tf.cast(tf.floor(sessions * self._pace) - tf.floor((sessions - 1) * self._pace), tf.int64)

    def add(self, session: Session) -> None:
        self._steps.append(Row.of(session.transitions))
        if session.memories:
            self._memories.append(session.memories)

    def _whole_windows(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The range of windows that lie between the oldest row and the write head."""
        written = self._steps.written
        overwritten = written - self._steps.rows
        oldest = tf.where(
            overwritten > 0, -((-overwritten - self._reach_back) // self.stride), tf.zeros_like(written)
        )
        end = (written - self._reach_on - 1) // self.stride + 1
        return oldest * self._columns, end * self._columns

    def draw(self) -> tf.Tensor:
        oldest, end = self._whole_windows()
        return oldest + self._agent.random.integers([self._windows], end - oldest)

    def read(self, windows: tf.Tensor) -> Transitions:
        slots, columns = windows // self._columns, windows % self._columns
        starts = slots * self.stride
        if self._aligns:
            starts = self._aligned(starts, columns)
        rows = self._steps.read(starts + tf.range(self._span + 1, dtype=tf.int64)[:, None], columns)
        row = starts - 1
        history = [self._steps.read(row, columns)]
        while len(history) < self._context:
            row = tf.where(history[-1].first, row, row - 1)  # Stop at the episode's start.
            history.append(self._steps.read(row, columns))
        frames = tuple(earlier.observation for earlier in history[: self._config.frame_stack - 1])
        memory = self._agent.restored_memory(self._memories.read(slots, columns))
        belief = Belief(memory, history[0].action, history[0].reward, frames)
        return rows.transitions()._replace(belief=belief)

    def _aligned(self, starts: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        """Draws one of the rows that each window stands for, and looks for the start of its episode."""
        drawn = starts + self._burn_in + self._agent.random.integers(starts.shape, self.stride)
        # An episode also has a row for its last observation.
        firsts = self._steps.read(drawn - tf.range(self._length + 1, dtype=tf.int64)[:, None], columns).first
        episode_starts = drawn - tf.argmax(tf.cast(firsts, tf.float32), axis=0)
        return tf.where(tf.reduce_any(firsts, axis=0), episode_starts - self._burn_in, starts)

    def _learn_once(self, learn: Learn) -> None:
        learn(self.read(self.draw()), burn_in=self._burn_in, lookahead=self._lookahead)


class PrioritizedReplay(Replay):
    """Draws windows in proportion to (|td| + ε)^α, with errors measured in the agent's value unit."""

    def __init__(self, agent: Agent, config: Config, columns: int) -> None:
        super().__init__(agent, config, columns)
        self._leaves = self._memories.rows * columns
        self._tree = SumTree(self._leaves)
        self._highest = tf.Variable(1.0, trainable=False)

    def variables(self) -> dict[str, tf.Variable]:
        levels = {f"priorities/{depth}": level for depth, level in enumerate(self._tree.levels)}
        return super().variables() | levels | {"priorities/highest": self._highest}

    def add(self, session: Session) -> None:
        super().add(session)
        oldest, end = self._whole_windows()
        # As many windows as a session holds became whole. As many, plus those within reach, were broken.
        per_session = self._config.t_max // self.stride * self._columns
        reach = math.ceil(self._reach_back / self.stride) * self._columns
        broken = oldest - 1 - tf.range(per_session + reach, dtype=tf.int64)
        changed = self._window_at(tf.concat([broken, end - 1 - tf.range(per_session, dtype=tf.int64)], 0))
        leaves = changed % self._leaves
        kept = tf.where(changed >= end - per_session, self._highest, self._tree.levels[0].sparse_read(leaves))
        self._tree.set(leaves, tf.where(changed < end, kept, 0.0))

    def _window_at(self, leaves: tf.Tensor) -> tf.Tensor:
        oldest, _ = self._whole_windows()
        return oldest + (leaves - oldest) % self._leaves

    def draw_weighted(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Windows, and importance weights whose mean is 1."""
        leaves, priorities = self._tree.draw(self._windows, self._agent.random)
        beta = anneal(self._config.priority_beta, 1.0, self._agent.steps, self._config.schedule_steps or 1)
        weights = priorities**-beta
        return self._window_at(leaves), weights / tf.reduce_mean(weights)

    def reprioritize(self, windows: tf.Tensor, errors: tf.Tensor, valid: tf.Tensor) -> None:
        """`errors` and `valid` are `[T, windows]`."""
        errors, steps = tf.abs(errors), tf.reduce_sum(tf.cast(valid, tf.float32), axis=0)
        mean = tf.reduce_sum(errors, axis=0) / tf.maximum(steps, 1.0)
        mixed = PRIORITY_MAX_SHARE * tf.reduce_max(errors, axis=0) + (1 - PRIORITY_MAX_SHARE) * mean
        priorities = (mixed + PRIORITY_EPSILON) ** self._config.priority_alpha
        self._tree.set(windows % self._leaves, priorities)
        self._highest.assign(tf.maximum(self._highest, tf.reduce_max(priorities)))

    def _learn_once(self, learn: Learn) -> None:
        windows, weights = self.draw_weighted()
        data = self.read(windows)
        result = learn(data, burn_in=self._burn_in, lookahead=self._lookahead, weights=weights)
        scale, trained = self._agent.scale, slice(self._burn_in, self._span - self._lookahead)
        self.reprioritize(
            windows, result.td_errors[trained] / scale.from_output(scale.unit()), data.valid[trained]
        )
