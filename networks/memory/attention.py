"""Attention over an episode's earlier steps, alone or above an LSTM."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers as keras_layers

from ...errors import UsageError
from ...memory_needs import ATTENTION_NEEDS, TRANSFORMER_NEEDS
from ..layers import LayerStyle
from ..tensors import merge_time, split_time
from .gated import LSTMBelief
from .interface import LargeBelief, Memory

_HIDDEN_FROM_VIEW = -1e9
_SCORE_COPIES = 4  # That an update holds at once.


class _Position(NamedTuple):
    """Of each of `[T, B]` steps, as floats. Neither passes the span."""

    number: tf.Tensor  # Steps since the episode's start.
    reach: tf.Tensor  # Earlier steps that it may look at: fewer, if the cache started empty in mid-episode.


def leaky_softmax(scores: tf.Tensor, visible: tf.Tensor, leak: float) -> tf.Tensor:
    """The softmax over the visible scores, with a share of an even softmax's gradient added to its own.

    Once a step attends firmly to the wrong one, the true gradient for the right one is nearly zero, and it
    stays wrong for good. The leak lets every visible step still make its case.
    """
    if not leak or scores.shape[-2] == 1:  # One step is acting, and an export must hold no custom gradient.
        return tf.nn.softmax(tf.where(visible, scores, _HIDDEN_FROM_VIEW))
    even = tf.cast(visible, tf.float32)
    even /= tf.reduce_sum(even, axis=-1, keepdims=True)

    @tf.custom_gradient
    def softmax(scores: tf.Tensor) -> Any:
        weights = tf.nn.softmax(tf.where(visible, scores, _HIDDEN_FROM_VIEW))

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            def through(shares: tf.Tensor) -> tf.Tensor:
                return shares * (upstream - tf.reduce_sum(shares * upstream, axis=-1, keepdims=True))

            return through(weights) + leak * through(even)

        return weights, gradient

    return softmax(scores)


class AttentionBelief(LargeBelief):
    """An LSTM, then pre-norm blocks of causal attention (Vaswani et al., 2017) with a sliding span.

    Training is masked matrix products over a whole sequence. Acting is the same with a cache of the last
    `span` keys and values. Belief: the LSTM's two states, the next step's position, then each block's cache.

    Args:
        size: the width of the LSTM and of each block.
        span: how many earlier steps a step can look at.
        heads: attention heads in a block. They must divide `size`.
        layers: the number of blocks.
        leak: the share of an even softmax's gradient that is added to the true one.
        table_pace: multiplies the tables of positions, which Adam then moves that much faster.
        skip: the output also holds the features and the LSTM's output, and not only the last block's.
        chrono: as for `LSTMBelief`.
        style: its precision.
    """

    needs = ATTENTION_NEEDS
    _lstm_states = 2

    def __init__(
        self,
        size: int = 64,
        *,
        span: int = 128,
        heads: int = 4,
        layers: int = 1,
        leak: float = 0.3,
        table_pace: float = 10.0,
        skip: bool = True,
        chrono: bool = True,
        style: LayerStyle | None = None,
    ) -> None:
        if size % heads:
            raise UsageError(f"--memory-heads must divide --memory-size, but {heads} does not divide {size}.")
        style = style or LayerStyle()
        super().__init__(dtype=style.dtype, autocast=False)
        self.size, self.span, self._head_count, self._has_skip = size, span, heads, skip
        self.state_sizes = (*[size] * self._lstm_states, 2, *[span * size] * (2 * layers))
        self.lstm = LSTMBelief(size, chrono=chrono, style=style) if self._lstm_states else None
        self.blocks = [_Block(size, span, heads, leak, table_pace, style) for _ in range(layers)]
        self.normalization = style.normalization()

    def build(self, input_shape: tf.TensorShape) -> None:
        if self.lstm is not None:
            self.lstm.build(input_shape)
        fits = input_shape[-1] == self.size
        self.resize = tf.identity if fits else keras_layers.Dense(self.size, dtype=self.dtype_policy)

    def stored(self, belief: Memory) -> Memory:
        return tuple(belief[: self._lstm_states + 1])

    def restored(self, stored: Memory) -> Memory:
        *lstm_belief, position = stored
        empty_cache = tf.zeros([position.shape[0], 0])
        return (*lstm_belief, position * [1.0, 0.0], *[empty_cache] * (2 * len(self.blocks)))

    def extra_floats(self, length: int) -> int:
        return _SCORE_COPIES * self._head_count * len(self.blocks) * (length + self.span)

    def call(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        return self._run(features, first, belief)[:2]

    def looks(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tf.Tensor:
        """Attention weights `[layers, B, heads, T, span + T]`. The last `T` columns are the steps given."""
        return tf.stack(self._run(features, first, belief)[2])

    def _run(
        self, features: tf.Tensor, first: tf.Tensor, belief: Memory
    ) -> tuple[tf.Tensor, Memory, list[tf.Tensor]]:
        length, features = first.shape[0], tf.cast(features, self.compute_dtype)
        start, *cached = belief[self._lstm_states :]
        position = self._position(first, start)
        seen, lstm_states = [merge_time(features)], tuple[tf.Tensor, ...]()
        stream, caches, looks = self.resize(seen[0]), [], []
        if self.lstm is not None:
            lstm_states = self.lstm.states_after_each_step(features, first, belief[:2])
            seen.append(merge_time(lstm_states[0]))
            stream += seen[-1]
        for block, keys, values in zip(self.blocks, cached[::2], cached[1::2], strict=True):
            stream, cache, weights = block(stream, position, (keys, values))
            caches += cache
            looks.append(weights)
        hidden = self.normalization(tf.concat([*seen, stream], axis=-1) if self._has_skip else stream)
        next_position = tf.stack([position.number[-1], position.reach[-1]], axis=-1) + 1
        after = (*(states[-1] for states in lstm_states), next_position, *caches)
        return split_time(hidden, length), tuple(tf.cast(state, tf.float32) for state in after), looks

    def _position(self, first: tf.Tensor, start: tf.Tensor) -> _Position:
        time = np.arange(first.shape[0], dtype=np.float32)
        gaps = time[:, None, None] - time[None, :, None]  # [T, T, 1]: from a step back to another.
        to_starts = tf.where(first[None], np.where(gaps >= 0, gaps, np.float32(1e9)), 1e9)
        since_start = tf.minimum(tf.reduce_min(to_starts, axis=1), float(self.span))
        number, reach = (tf.minimum(since_start, start[:, column] + time[:, None]) for column in range(2))
        return _Position(number, reach)


class TransformerBelief(AttentionBelief):
    """The same blocks with no LSTM beneath them. It has no loop over time, and no memory beyond its span."""

    needs = TRANSFORMER_NEEDS
    _lstm_states = 0


class _Block(keras_layers.Layer):
    """Each head has a learned bias for each distance (Raffel et al., 2020), which finds "32 steps ago".

    In half of the heads, queries and keys also get a vector for their step's number, which finds a step by
    its place in the episode. In all heads it would hide a fixed delay when episodes differ in length.
    """

    def __init__(
        self, size: int, span: int, heads: int, leak: float, table_pace: float, style: LayerStyle
    ) -> None:
        super().__init__(dtype=style.dtype, autocast=False)
        self._size, self._span, self._heads = size, span, heads
        self._leak, self._table_pace = leak, table_pace
        self._timed = size // heads * math.ceil(heads / 2)  # The columns of the heads that see step numbers.

        def dense(width: int, activation: str | None = None) -> keras_layers.Layer:
            initializer = tf_keras.initializers.VarianceScaling(1 / 3, distribution="uniform")
            return keras_layers.Dense(width, activation, kernel_initializer=initializer, dtype=style.dtype)

        self.before_attention, self.before_mlp = style.normalization(), style.normalization()
        self.projection, self.output_projection = dense(3 * size), dense(size)
        self.mlp_in, self.mlp_out = dense(size, "relu"), dense(size)
        self.distance_table = tf.Variable(tf.zeros([span + 1, heads]))
        self.step_table = tf.Variable(tf.zeros([span + 1, 2 * self._timed]))

    def call(
        self, stream: tf.Tensor, position: _Position, cache: Memory
    ) -> tuple[tf.Tensor, Memory, tf.Tensor]:
        """`stream` is `[T * B, size]`. Gives the new stream, the new cache and the attention weights."""
        length, width = position.number.shape[0], self._size // self._heads
        queries, keys, values = tf.split(self.projection(self.before_attention(stream)), 3, axis=-1)
        query_time, key_time = self._step_vectors(merge_time(position.number))
        queries = self._by_head((queries + query_time) / math.sqrt(width), length)
        new_steps = (self._by_head(keys + key_time, length), self._by_head(values, length))
        keys, values = map(self._after_cache, cache, new_steps)

        cached = keys.shape[2] - length
        gaps = (cached + np.arange(length)[:, None] - np.arange(cached + length)).astype(np.float32)
        gaps[gaps < 0] = np.inf  # The future.
        visible = gaps <= tf.transpose(position.reach)[:, None, :, None]
        scores = tf.cast(tf.matmul(queries, keys, transpose_b=True), tf.float32)
        weights = leaky_softmax(scores + self._distance_bias(length, cached), visible, self._leak)
        read = tf.matmul(tf.cast(weights, values.dtype), values)

        stream += self.output_projection(tf.reshape(tf.transpose(read, [2, 0, 1, 3]), [-1, self._size]))
        stream += self.mlp_out(self.mlp_in(self.before_mlp(stream)))
        return stream, tuple(map(self._next_cache, cache, new_steps)), weights

    def _by_head(self, rows: tf.Tensor, length: int) -> tf.Tensor:
        """`[T * B, size]` to `[B, heads, T, width]`."""
        return tf.transpose(
            tf.reshape(rows, [length, -1, self._heads, self._size // self._heads]), [1, 2, 0, 3]
        )

    def _after_cache(self, cache: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        if not cache.shape[1]:
            return new
        earlier = tf.reshape(tf.cast(cache, new.dtype), [-1, self._heads, self._span, new.shape[3]])
        return tf.concat([earlier, new], axis=2)

    def _next_cache(self, cache: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        """Each head's last `span` steps. Slicing all heads at once, in four axes, takes five times longer."""
        if not cache.shape[1]:
            cache = tf.zeros([new.shape[0], self._span * self._size])
        flat = tf.reshape(tf.cast(new, tf.float32), [-1, new.shape[2] * self._size])
        pieces = []
        for old, added in zip(tf.split(cache, self._heads, 1), tf.split(flat, self._heads, 1), strict=True):
            pieces += [old[:, added.shape[1] :], added[:, -old.shape[1] :]]
        return tf.concat(pieces, axis=1)

    def _step_vectors(self, numbers: tf.Tensor) -> list[tf.Tensor]:
        """For queries and keys, `[N, size]`: a sine clock plus the table; zeros in the other heads."""
        angles = np.arange(self._span + 1)[:, None] * 1000 ** (-np.arange(self._timed) / self._size * 2)
        clock = 0.5 * np.tile(np.sin(angles), 2).astype(np.float32)
        rows = tf.gather(clock + self._table_pace * self.step_table, tf.cast(numbers, tf.int32))
        halves = tf.split(tf.cast(rows, self.compute_dtype), 2, axis=-1)
        return [tf.pad(half, [[0, 0], [0, self._size - self._timed]]) for half in halves]

    def _distance_bias(self, length: int, cached: int) -> tf.Tensor:
        """`[heads, T, cached + T]`. Each row is the one above, moved one place to the right.

        So it is cut from one repeated line. Gathering each entry would make the gradient a slow scatter.
        """
        count = cached + 2 * length - 1
        gaps = np.clip(cached + length - 1 - np.arange(count), 0, self._span)
        line = tf.transpose(tf.gather(self._table_pace * self.distance_table, gaps))
        if length == 1:
            return line[:, None]
        repeated = tf.tile(line, [1, length])[:, length - 1 : -1]
        return tf.reshape(repeated, [self._heads, length, count - 1])[:, :, : cached + length]
