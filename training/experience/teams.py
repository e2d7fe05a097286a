"""A ring of a team's steps, as windows are cut from it."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .ring import Ring
from .rows import Row


def teammates(teams: tf.Tensor, agents: int) -> tf.Tensor:
    """The columns of those teams, side by side."""
    if agents == 1:
        return teams
    return tf.reshape(teams[:, None] * agents + tf.range(agents, dtype=teams.dtype), [-1])


def all_teammates(flags: tf.Tensor, agents: int) -> tf.Tensor:
    """`[T, B]`: whether a flag holds for the whole team of each column."""
    if agents == 1:
        return flags
    of_teams = tf.reduce_all(tf.reshape(flags, [flags.shape[0], -1, agents]), axis=-1)
    return tf.repeat(of_teams, agents, axis=1)


class TeamFlags:
    """Has one column for each team, so that teammates are always replayed together."""

    def __init__(self, ring: Ring, agents: int) -> None:
        self._ring, self._agents = ring, agents
        self.rows, self.columns, self.written = ring.rows, ring.columns // agents, ring.written

    def read(self, rows: tf.Tensor, columns: tf.Tensor, pick: Callable[[Any], Any]) -> Row:
        places = columns[..., None] * self._agents + tf.range(self._agents, dtype=tf.int64)
        own = self._ring.read(rows[..., None], places, pick)
        first = tf.reduce_all(own.first, axis=-1)
        ends = (tf.reduce_any(flags, axis=-1) for flags in (own.terminated, own.truncated, own.valid))
        return Row((), first, first, first, first, *ends)
