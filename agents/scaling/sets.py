"""Scaling the amounts in a set, by one set of statistics for all its items."""

from collections.abc import Iterator

import tensorflow as tf

from ...specs import Part
from .moments import Moments


class SetScaling:
    def __init__(self, part: Part, kind: type[Moments] | None) -> None:
        """Without a `kind` of statistics, nothing is scaled."""
        self._part = part
        widths = {
            f"{part.name}/{name}": sum(leaf.shape[0] for leaf in leaves if not leaf.sizes)
            for name, leaves in (("items", part.items), ("edges", part.edges))
        }
        self._each = [kind(width) if kind and width else None for width in widths.values()]
        self.moments = {name: each for name, each in zip(widths, self._each, strict=True) if each}

    def _tables(self, values: tf.Tensor) -> Iterator[tuple[tf.Tensor, slice, Moments | None]]:
        """The items and then any links, one in each row, with the columns of their amounts."""
        part = self._part
        rows = tf.reshape(values, [-1, part.shape[-1]])
        tables = [rows[:, : part.item_width]]
        if part.links_per_item:
            tables.append(tf.reshape(rows[:, part.item_width :], [-1, part.link_width]))
        for table, start, moments in zip(tables, (1, 3), self._each, strict=False):
            yield table, slice(start, start + (moments.sums.shape[1] if moments else 0)), moments

    def add(self, values: tf.Tensor, counted: tf.Tensor) -> None:
        for table, amounts, moments in self._tables(values):
            if moments:
                present = (tf.reshape(table[:, 0], [*counted.shape, -1]) > 0) & counted[..., None]
                moments.add(table[:, amounts], tf.reshape(present, [-1]))

    def scaled(self, values: tf.Tensor) -> tf.Tensor:
        """`[N, room, frames * width]`, in the same layout."""
        pieces, widths = [], (self._part.item_width, self._part.shape[-1] - self._part.item_width)
        for (table, amounts, moments), width in zip(self._tables(values), widths, strict=False):
            if moments:
                scaled = table[:, :1] * moments.standardised(table[:, amounts], frames=1)
                table = tf.concat([table[:, : amounts.start], scaled, table[:, amounts.stop :]], axis=1)
            pieces.append(tf.reshape(table, [-1, width]))
        return tf.reshape(tf.concat(pieces, axis=1), [-1, *values.shape[1:]])

    def summary(self, values: tf.Tensor) -> tf.Tensor:
        """`[N, item_width]` numbers that tell sets apart without a network: their count, and their mean."""
        items = self.scaled(values)[..., : self._part.item_width]
        count = tf.reduce_sum(items[..., :1], axis=1)
        means = tf.reduce_sum(tf.sin(items[..., 1:]), axis=1) / tf.maximum(count, 1.0)
        return tf.concat([tf.math.log(1 + count), means], axis=1)
