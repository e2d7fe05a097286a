"""Networks for sets and graphs, whose results depend neither on the items' order nor on the room for them."""

from typing import Any, NamedTuple

import tensorflow as tf
from tf_keras import layers

from ..specs import ActionSpec, Part
from .layers import LayerStyle, output_layer
from .tensors import one_hot

ITEM_SIZE = 32
_MESSAGE_SIZE, _EMBEDDED_SIZE = 16, 16
ROUNDS = 4  # Of messages: a node learns of those that are up to this many links away.


class Items(NamedTuple):
    present: tf.Tensor  # `[N, room, 1]`, as 0 or 1.
    vectors: tf.Tensor  # `[N, room, ITEM_SIZE]`

    def flat(self, count: int) -> tf.Tensor:
        """The first `count`, as they follow a hidden vector."""
        rows = tf.concat(self, axis=-1)[:, :count]
        rows = tf.pad(rows, [[0, 0], [0, count - rows.shape[1]], [0, 0]])
        return tf.reshape(rows, [-1, count * (1 + ITEM_SIZE)])


def items_width(actions: ActionSpec) -> int:
    return 0 if actions.chosen_from is None else actions.sizes[0] * (1 + ITEM_SIZE)


def split_items(actions: ActionSpec, hidden: tf.Tensor) -> tuple[tf.Tensor, Items | None]:
    """With `--choose-from`, the items that can be chosen follow the rest of the hidden vector."""
    if actions.chosen_from is None:
        return hidden, None
    start = hidden.shape[-1] - items_width(actions)
    rows = tf.reshape(hidden[:, start:], [-1, actions.sizes[0], 1 + ITEM_SIZE])
    return hidden[:, :start], Items(rows[..., :1], rows[..., 1:])


def _each(layer: layers.Layer, rows: tf.Tensor) -> tf.Tensor:
    outputs = layer(tf.reshape(rows, [-1, rows.shape[-1]]))
    return tf.reshape(outputs, [-1, rows.shape[1], outputs.shape[-1]])


class _Columns(layers.Layer):
    """From the amounts and the categories' indices of items or edges to a vector for each."""

    def __init__(self, leaves: tuple[Part, ...], size: int, style: LayerStyle) -> None:
        super().__init__(dtype=style.dtype, autocast=False)
        self._leaves, self.dense = leaves, layers.Dense(size, **style.layer_options())
        self.tables = [
            layers.Embedding(count, _EMBEDDED_SIZE)
            for leaf in leaves
            if leaf.embedded
            for count in leaf.sizes
        ]

    def call(self, columns: tf.Tensor) -> tf.Tensor:
        inputs, tables = [], iter(self.tables)
        pieces = tf.split(columns, [leaf.shape[0] for leaf in self._leaves], axis=-1)
        for leaf, values in zip(self._leaves, pieces, strict=True):
            indices = tf.cast(values, tf.int32)
            if leaf.embedded:
                inputs += [next(tables)(each) for each in tf.unstack(indices, axis=-1)]
            else:
                inputs.append(one_hot(indices, leaf.sizes) if leaf.sizes else values)
        return _each(self.dense, tf.concat(inputs, axis=-1))


class _Links:
    """Carries vectors between nodes `[N, room, size]` and links `[N, links, size]`."""

    def __init__(self, ends: tf.Tensor, room: int) -> None:
        self._room, self._count, self._batch = room, ends.shape[1], ends.shape[0]
        ends = tf.cast(ends, tf.int32)
        if self._batch is None:  # In an export. Products take more arithmetic, but every runtime has them.
            self._flags = tf.cast(ends[..., None] == tf.range(room), tf.float32)
        else:
            self._places = tf.reshape(ends + room * tf.range(self._batch)[:, None], [-1])

    def of_nodes(self, nodes: tf.Tensor) -> tf.Tensor:
        if self._batch is None:
            return self._flags @ nodes
        rows = tf.gather(tf.identity(tf.reshape(nodes, [-1, nodes.shape[-1]])), self._places)
        return tf.reshape(rows, [-1, self._count, nodes.shape[-1]])

    def sums(self, values: tf.Tensor) -> tf.Tensor:
        if self._batch is None:
            return tf.matmul(self._flags, values, transpose_a=True)
        flat = tf.reshape(values, [-1, values.shape[-1]])
        sums = tf.math.unsorted_segment_sum(flat, self._places, self._batch * self._room)
        return tf.reshape(sums, [-1, self._room, values.shape[-1]])


class _Messages(layers.Layer):
    """Nodes tell their neighbours of themselves, along each link and against it (Gilmer et al., 2017)."""

    def __init__(self, part: Part, style: LayerStyle) -> None:
        super().__init__(dtype=style.dtype, autocast=False)
        self._width = part.link_width
        self.edges = _Columns(part.edges, 2 * _MESSAGE_SIZE, style) if part.edges else None
        self.senders = [layers.Dense(2 * _MESSAGE_SIZE, **style.layer_options()) for _ in range(ROUNDS)]
        self.receivers = [layers.Dense(ITEM_SIZE, **style.layer_options()) for _ in range(ROUNDS)]

    def call(self, nodes: tf.Tensor, packed: tf.Tensor) -> tf.Tensor:
        room = nodes.shape[1]
        links = tf.reshape(packed, [-1, room * packed.shape[-1] // self._width, self._width])
        present, starts, ends = (
            tf.cast(links[..., :1], nodes.dtype),
            *(_Links(links[..., x], room) for x in (1, 2)),
        )
        of_edges = tf.split(self.edges(links[..., 3:]), 2, axis=-1) if self.edges else [0.0, 0.0]
        ways = ((starts, ends), (ends, starts))
        # A plain sum would blow up at a hub, and a mean could not count.
        shares = [tf.math.rsqrt(tf.maximum(target.sums(present), 1.0)) for _, target in ways]
        for sender, receiver in zip(self.senders, self.receivers, strict=True):
            told = tf.split(_each(sender, nodes), 2, axis=-1)
            heard = [
                share * target.sums(present * tf.nn.relu(source.of_nodes(words) + edge))
                for (source, target), words, edge, share in zip(ways, told, of_edges, shares, strict=True)
            ]
            nodes += tf.nn.relu(_each(receiver, tf.concat([nodes, *heard], axis=-1)))
        return nodes


class SetEncoder(layers.Layer):
    """One network for every item, then their mean, their maximum and their count (Zaheer et al., 2017)."""

    def __init__(self, part: Part, style: LayerStyle) -> None:
        super().__init__(dtype=style.dtype, autocast=False)
        self._part, self.columns = part, _Columns(part.items, ITEM_SIZE, style)
        self.messages = _Messages(part, style) if part.form == "graph" else None
        self.top = layers.Dense(ITEM_SIZE, **style.layer_options())

    def item_features(self, rows: tf.Tensor) -> tf.Tensor:
        """Of each item alone."""
        return tf.nn.relu(self.columns(rows[..., 1 : self._part.item_width]))

    def call(self, stacked: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, Items]:
        """A vector for all the stacked frames, and the items of the newest."""
        summaries = []
        for rows in tf.split(stacked, stacked.shape[-1] // self._part.shape[-1], axis=-1):
            present, vectors = tf.cast(rows[..., :1], self.compute_dtype), self.item_features(rows)
            if self.messages:
                vectors = self.messages(vectors, rows[..., self._part.item_width :])
            vectors = _each(self.top, vectors)
            count, shown = tf.reduce_sum(present, axis=1), tf.nn.relu(vectors) * present
            mean = tf.reduce_sum(shown, axis=1) / tf.maximum(count, 1.0)
            summaries += [mean, tf.reduce_max(shown, axis=1), tf.math.log(1 + count)]
        return tf.concat(summaries, axis=-1), Items(present, vectors * present)


class ItemScores(layers.Layer):
    """A number for each item, from it and a head's hidden layers, as in a pointer network (Vinyals et al.,
    2015). Absent items get 0."""

    def __init__(self) -> None:
        super().__init__(autocast=False)
        self.context, self.readout = layers.Dense(ITEM_SIZE), output_layer(ITEM_SIZE)

    def call(self, hidden: tf.Tensor, items: Any) -> tf.Tensor:
        present, vectors = (tf.cast(x, tf.float32) for x in items)
        in_context = tf.nn.relu(vectors + self.context(hidden)[:, None])
        return tf.reduce_sum(in_context * self.readout(hidden)[:, None], axis=-1) * present[..., 0]
