"""A time-major ring buffer in TensorFlow variables."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ...errors import UsageError
from ...networks.tensors import merge_time, nest_map


def size_in_bytes(cell: Any, cells: int) -> int:
    return cells * sum(math.prod(x.shape) * x.dtype.size for x in tf.nest.flatten(cell))


class Ring:
    """The latest `rows` rows of `columns` cells. `cell` is a structure of TensorSpecs.

    Rows are numbered from the start of the run, and wrap around only in storage.
    """

    def __init__(self, cell: Any, rows: int, columns: int) -> None:
        self.cell, self.rows, self.columns = cell, rows, columns
        self.written = tf.Variable(0, dtype=tf.int64, trainable=False)
        try:
            self.storage = nest_map(
                lambda x: tf.Variable(tf.zeros([rows * columns, *x.shape], x.dtype), trainable=False), cell
            )
        except tf.errors.ResourceExhaustedError as error:
            size = size_in_bytes(cell, rows * columns) / 1e9
            raise UsageError(f"The device has no room for {size:,.1f} GB. Lower --replay-size.") from error

    def _places(self, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        return rows % self.rows * self.columns + columns

    def read(
        self,
        rows: tf.Tensor,
        columns: tf.Tensor | None = None,
        pick: Callable[[Any], Any] = lambda cell: cell,
    ) -> Any:
        """The cells at `rows` and `columns`, which broadcast; or whole rows. `pick` leaves fields out."""
        if columns is None:
            rows, columns = rows[:, None], tf.range(self.columns, dtype=tf.int64)
        places = self._places(rows, columns)
        return nest_map(lambda variable: variable.sparse_read(places), pick(self.storage))

    def write(self, rows: tf.Tensor, values: Any) -> None:
        places = merge_time(self._places(rows[:, None], tf.range(self.columns, dtype=tf.int64)))
        for variable, new in zip(tf.nest.flatten(self.storage), tf.nest.flatten(values), strict=True):
            tf.raw_ops.ResourceScatterUpdate(
                resource=variable.handle, indices=places, updates=merge_time(new)
            )

    def append(self, values: Any) -> None:
        count = tf.nest.flatten(values)[0].shape[0]
        self.write(self.written + tf.range(count, dtype=tf.int64), values)
        self.written.assign_add(count)
