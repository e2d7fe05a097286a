"""Cutting the stored steps into windows, so that every step is trained on in exactly one.

Along one column of the ring:

    oldest row               start                                                      write head
        |  ...  [context] |[burn-in][sequence][lookahead] [last observation]  ...  |
                          |<---------- span ----------->|

The context gives the previous action, the previous reward and the stacked frames.
"""

import abc
import math
from typing import NamedTuple

import tensorflow as tf

from ...networks.random import RandomStream
from .priorities import SumTree
from .ring import Ring
from .rows import Row
from .teams import TeamFlags


class Layout(NamedTuple):
    """In rows."""

    context: int
    burn_in: int
    length: int
    lookahead: int
    stride: int  # A window can start at every multiple of this, where the memory that acted is stored too.
    session: int

    @property
    def span(self) -> int:
        return self.burn_in + self.length + self.lookahead


class Located(NamedTuple):
    starts: tf.Tensor
    columns: tf.Tensor
    trained: tf.Tensor | None  # `[span, windows]`: the steps that are this window's own; None for all.


class Windows(abc.ABC):
    """Each window is known by a leaf of `tree`, which holds its priority; other leaves hold zero."""

    tree: SumTree | None = None
    reach_on: int  # The rows after a window's place that must be written before it is whole.

    def __init__(self, steps: Ring | TeamFlags, layout: Layout) -> None:
        self._steps, self._layout, self._columns = steps, layout, steps.columns

    @abc.abstractmethod
    def refresh(self, priority: tf.Tensor | float) -> None:
        """After each session: add the windows that have become whole, and drop the overwritten ones."""

    @abc.abstractmethod
    def count(self) -> tf.Tensor: ...

    @abc.abstractmethod
    def draw_evenly(self, count: int, random: RandomStream) -> tf.Tensor:
        """Leaves, where all have the same priority."""

    @abc.abstractmethod
    def locate(self, leaves: tf.Tensor) -> Located: ...

    @abc.abstractmethod
    def variables(self) -> dict[str, tf.Variable]: ...


class GridWindows(Windows):
    """Window `w` starts at row `w // columns * stride` of column `w % columns`, wherever episodes do.

    Where the stride is shorter than a sequence, each step lies in several, but in as many as any other.
    """

    def __init__(self, steps: Ring | TeamFlags, layout: Layout, has_priorities: bool) -> None:
        super().__init__(steps, layout)
        self.reach_on = layout.span
        self._leaves = steps.rows // layout.stride * steps.columns
        self.tree = SumTree(self._leaves) if has_priorities else None

    def variables(self) -> dict[str, tf.Variable]:
        levels = self.tree.levels if self.tree else []
        return {f"priorities/{depth}": level for depth, level in enumerate(levels)}

    def _whole(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The range of windows that lie between the oldest row and the write head."""
        written, layout = self._steps.written, self._layout
        overwritten = written - self._steps.rows
        oldest = tf.where(overwritten > 0, -((-overwritten - layout.context) // layout.stride), 0 * written)
        end = (written - self.reach_on - 1) // layout.stride + 1
        return oldest * self._columns, end * self._columns

    def _window_at(self, leaves: tf.Tensor) -> tf.Tensor:
        oldest, _ = self._whole()
        return oldest + (leaves - oldest) % self._leaves

    def refresh(self, priority: tf.Tensor | float) -> None:
        if self.tree is None:
            return
        (oldest, end), layout = self._whole(), self._layout
        # As many windows as a session holds became whole. As many, plus those within reach, were broken.
        per_session = layout.session // layout.stride * self._columns
        reach = math.ceil(layout.context / layout.stride) * self._columns
        broken = oldest - 1 - tf.range(per_session + reach, dtype=tf.int64)
        changed = self._window_at(tf.concat([broken, end - 1 - tf.range(per_session, dtype=tf.int64)], 0))
        leaves = changed % self._leaves
        kept = tf.where(changed >= end - per_session, priority, self.tree.levels[0].sparse_read(leaves))
        self.tree.set(leaves, tf.where(changed < end, kept, 0.0))

    def count(self) -> tf.Tensor:
        oldest, end = self._whole()
        return tf.nn.relu(end - oldest)

    def draw_evenly(self, count: int, random: RandomStream) -> tf.Tensor:
        oldest, end = self._whole()
        return (oldest + random.integers([count], end - oldest)) % self._leaves

    def locate(self, leaves: tf.Tensor) -> Located:
        windows = self._window_at(leaves)
        return Located(windows // self._columns * self._layout.stride, windows % self._columns, None)


class EpisodeWindows(Windows):
    """Sequences start where episodes do, so that nothing stale is used and gradients reach the first step.

    Each column is cut from left to right. A window owns the steps from its cut up to the next:

        episodes    |aaaa|bbb|cccccc|dddddddddddddddddddddd|eee|fff...
        sequences   |aaaa|bbb|----                                     whole episodes, as many as fit
                             |cccccc|------
                                    |dddddddddddd                      one that is too long goes on
                                              ---dddddddddd|--         from the stored memory before its cut

    A window's leaf is the place of its cut in the ring.
    """

    tree: SumTree

    def __init__(self, steps: Ring | TeamFlags, layout: Layout) -> None:
        super().__init__(steps, layout)
        # The rows that a window may need before and after its cut.
        self._reach_back = layout.context + layout.burn_in + layout.stride - 1
        self.reach_on = layout.length + max(layout.lookahead, 1)
        self._spare_leaf = steps.rows * steps.columns  # Takes the writes of columns that have no new window.
        self.tree = SumTree(self._spare_leaf + 1)
        self._next_cuts = tf.Variable(tf.zeros([steps.columns], tf.int64), trainable=False)
        self._count = tf.Variable(0, dtype=tf.int64, trainable=False)

    def variables(self) -> dict[str, tf.Variable]:
        levels = {f"windows/priorities/{depth}": level for depth, level in enumerate(self.tree.levels)}
        return levels | {"windows/next_cuts": self._next_cuts, "windows/count": self._count}

    def _oldest_cut(self) -> tf.Tensor:
        overwritten = self._steps.written - self._steps.rows
        return tf.where(overwritten > 0, overwritten + self._reach_back, 0 * overwritten)

    def _leaves(self, cuts: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        return cuts % self._steps.rows * self._columns + columns

    def _sequence_at(self, cuts: tf.Tensor, columns: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The row where the sequence of each cut begins, and the next cut."""
        burn_in, length, stride = self._layout.burn_in, self._layout.length, self._layout.stride
        from_memory = (cuts - burn_in) // stride * stride + burn_in
        begins = tf.where(self._steps.read(cuts, columns, Row.flags).first, cuts, from_memory)
        rows = begins + tf.range(length + 2, dtype=tf.int64)[:, None]
        data = self._steps.read(rows, columns, Row.flags).transitions()
        # An episode also fits if only the row of its last observation lies beyond the sequence.
        can_cut = data.first & (rows > cuts) & ((rows <= begins + length) | ~data.valid[length])
        last_start = tf.reduce_max(tf.where(can_cut, rows, cuts), axis=0)
        return begins, tf.where(last_start > cuts, last_start, begins + length)

    def refresh(self, priority: tf.Tensor | float) -> None:
        self._drop_overwritten()
        columns = tf.range(self._columns, dtype=tf.int64)

        def is_whole(cuts: tf.Tensor) -> tf.Tensor:
            return cuts + self.reach_on < self._steps.written

        def add_windows(cuts: tf.Tensor) -> list[tf.Tensor]:
            whole = is_whole(cuts)
            leaves = tf.where(whole, self._leaves(cuts, columns), self._spare_leaf)
            self.tree.set(leaves, tf.where(whole, priority, 0.0))
            self._count.assign_add(tf.reduce_sum(tf.cast(whole, tf.int64)))
            return [tf.where(whole, self._sequence_at(cuts, columns)[1], cuts)]

        start = [tf.maximum(self._next_cuts, self._oldest_cut())]
        (cuts,) = tf.while_loop(
            lambda cuts: tf.reduce_any(is_whole(cuts)), add_windows, start, parallel_iterations=1
        )
        self._next_cuts.assign(cuts)

    def _drop_overwritten(self) -> None:
        """A session's worth; and when the ring first wraps, those whose context that takes."""
        count = min(self._layout.session + self._reach_back, self._steps.rows)
        cuts = self._oldest_cut() - 1 - tf.range(count, dtype=tf.int64)[:, None]
        leaves = self._leaves(cuts, tf.range(self._columns, dtype=tf.int64))
        is_lost = (cuts >= 0) & (cuts + self._steps.rows >= self._next_cuts)  # Not one of a later round.
        leaves = tf.reshape(tf.where(is_lost, leaves, self._spare_leaf), [-1])
        self._count.assign_sub(tf.math.count_nonzero(self.tree.levels[0].sparse_read(leaves)))
        self.tree.set(leaves, tf.zeros(leaves.shape))

    def count(self) -> tf.Tensor:
        return self._count.read_value()

    def draw_evenly(self, count: int, random: RandomStream) -> tf.Tensor:
        return self.tree.draw(count, random)[0]

    def locate(self, leaves: tf.Tensor) -> Located:
        oldest, columns = self._oldest_cut(), leaves % self._columns
        cuts = oldest + (leaves // self._columns - oldest) % self._steps.rows
        begins, next_cuts = self._sequence_at(cuts, columns)
        starts = begins - self._layout.burn_in
        rows = starts + tf.range(self._layout.span, dtype=tf.int64)[:, None]
        return Located(starts, columns, (rows >= cuts) & (rows < next_cuts))
