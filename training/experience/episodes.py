"""Experience made of whole episodes, however many sessions they span."""

import functools

import tensorflow as tf

from ...agents import Agent
from ...networks.tensors import nest_map, repeat
from ...system.machine import require_memory
from ..transitions import Session
from .latest import Experience, Learn
from .ring import Ring, size_in_bytes
from .rows import Row
from .teams import TeamFlags, teammates


class WholeEpisodes(Experience):
    """Learns whenever as many episodes have ended as there are environments. None may outlast `cap` steps."""

    def __init__(self, agent: Agent, columns: int, t_max: int, cap: int, limits: int = 0) -> None:
        self._batch, self._cap, self._agents = columns, cap, agent.spec.teammates
        self._columns = columns = columns * self._agents
        # An ended episode waits at most until every environment has ended another.
        rows = 2 * (cap + t_max + 1)
        needed = size_in_bytes(Row.spec(agent.spec, limits), rows * columns)
        require_memory(
            needed,
            f"{columns} episodes of {cap:,} steps",
            "Lower --episode-cap or --n-envs.",
            on_gpu=agent.is_on_gpu,
        )
        self._steps = Ring(Row.spec(agent.spec, limits), rows, columns)
        self._flags = TeamFlags(self._steps, self._agents) if agent.spec.team else self._steps
        self.rings = {"steps": self._steps}
        # A queue of the places (row * columns + column) where episodes ended; the last entry is a dump.
        self._room = columns * (t_max + 1)
        self._ends = tf.Variable(tf.zeros([self._room + 1], tf.int64), trainable=False)
        self._ended, self._used = (tf.Variable(0, dtype=tf.int64, trainable=False) for _ in range(2))
        # Shapes are fixed when compiled, so there are a few widths to pad to.
        self._widths = [cap // shrink for shrink in (16, 4) if cap // shrink >= 32] + [cap]

    def variables(self) -> dict[str, tf.Variable]:
        return super().variables() | {"ends": self._ends, "ended": self._ended, "used": self._used}

    def feed(self, session: Session, learn: Learn) -> None:
        data = session.transitions
        ends = tf.reshape(session.progress.terminated | session.progress.truncated, [-1])
        places = self._steps.written * self._columns + self._agents * tf.range(ends.shape[0], dtype=tf.int64)
        numbers = self._ended + tf.cumsum(tf.cast(ends, tf.int64))
        slots = tf.where(ends, (numbers - 1) % self._room, self._room)
        tf.raw_ops.ResourceScatterUpdate(
            resource=self._ends.handle, indices=slots, updates=places * tf.cast(ends, tf.int64)
        )
        self._ended.assign(numbers[-1])
        rows = Row.of(data)
        self._steps.append(rows)
        # An episode may have ended on the last step. The next session writes this row again, in full.
        seen = rows._replace(
            observation=data.observations, first=data.first, mask=data.masks, state=data.states
        )
        newest = nest_map(lambda x: x[-1:], seen)
        self._steps.write(self._steps.written[None], newest)
        repeat((self._ended - self._used) // self._batch, lambda: self._learn_once(learn))

    def _learn_once(self, learn: Learn) -> None:
        places = self._ends.sparse_read((self._used + tf.range(self._batch, dtype=tf.int64)) % self._room)
        self._used.assign_add(self._batch)
        last_rows, envs = places // self._columns, places % self._columns // self._agents
        backwards = last_rows - tf.range(self._cap, dtype=tf.int64)[:, None]
        oldest = self._steps.written + 1 - self._steps.rows
        starts = self._flags.read(backwards, envs, Row.flags).first & (backwards >= oldest)
        lengths = 1 + tf.argmax(tf.cast(starts, tf.float32), axis=0)
        # Resuming restarts episodes, so one may wait in the queue until its start is overwritten.
        is_whole = tf.reduce_any(starts, axis=0)
        last_rows, lengths, is_whole = (tf.repeat(x, self._agents) for x in (last_rows, lengths, is_whole))
        columns = teammates(envs, self._agents)

        def learn_padded(width: int) -> tf.Tensor:
            time = tf.range(width + 1, dtype=tf.int64)[:, None]
            # Padding repeats the row of the last observation.
            data = self._steps.read(last_rows + tf.minimum(time + 1 - lengths, 1), columns).transitions()
            # Where the next episode's start took its place, there is nothing to bootstrap from.
            terminated = data.terminated | (data.truncated & data.first[1:])
            learn(data._replace(terminated=terminated, valid=data.valid & (time[:-1] < lengths) & is_whole))
            return tf.constant(True)

        too_narrow = tf.reduce_sum(tf.cast(tf.reduce_max(lengths) > self._widths, tf.int32))
        tf.switch_case(too_narrow, [functools.partial(learn_padded, width) for width in self._widths])
