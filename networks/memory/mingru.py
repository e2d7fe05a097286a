"""The minimal GRU (Feng et al., 2024), whose gates do not depend on its state."""

from typing import Any

import tensorflow as tf
from tf_keras import layers

from ...memory_needs import MINGRU_NEEDS
from ..layers import LayerStyle
from ..recurrences import linear_scan
from ..tensors import merge_time, nest_map, split_time, where
from .interface import HiddenState, Memory


def linear_recurrence(keep: tf.Tensor, written: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    """h[t] = keep[t] * h[t - 1] + written[t], for all `[T, B, size]` steps."""
    if keep.shape[0] == 1:  # No loop, so an exported model holds no custom gradient.
        return keep * start + written

    @tf.custom_gradient
    def with_gradient(keep: tf.Tensor, written: tf.Tensor, start: tf.Tensor) -> Any:
        states = linear_scan(*nest_map(tf.stop_gradient, (keep, written, start)))

        def gradient(upstream: tf.Tensor) -> Any:
            """The same recurrence, backwards."""
            next_keep = tf.concat([keep[1:], tf.zeros_like(keep[:1])], axis=0)
            d_states = linear_scan(next_keep, upstream, tf.zeros_like(start), reverse=True)
            before = tf.concat([start[None], states[:-1]], axis=0)
            return d_states * before, d_states, d_states[0] * keep[0]

        return states, gradient

    return with_gradient(keep, written, start)


class MinGRUBelief(HiddenState):
    """Stacked gated linear recurrences. All matrix products stand outside the loop over time.

    Belief: each layer's state. Gates: keep, candidate, and a highway gate (Srivastava et al., 2015) that
    mixes the state with the layer's input. Only a later layer's gates can depend on what is remembered.

    Args:
        size: the number of units in each layer.
        layers: how many are stacked.
        skip: join the features to the output, and normalise both.
        chrono: start with gates that remember for 2 to 100 steps, and not with biases of zero.
        style: its precision; the rest of a style is for dense layers.
    """

    needs = MINGRU_NEEDS

    def __init__(
        self,
        size: int = 64,
        *,
        layers: int = 2,
        skip: bool = True,
        chrono: bool = True,
        style: LayerStyle | None = None,
    ) -> None:
        self._style = style = style or LayerStyle()
        super().__init__(dtype=style.dtype, autocast=False)
        self.size, self.state_sizes, self._is_chrono = size, (size,) * layers, chrono
        self.normalization = style.normalization() if skip else None

    def _biases(self, shape: Any, dtype: Any = None) -> tf.Tensor:
        longest = 100.0 if self._is_chrono else 1.0
        return tf.concat([tf.linspace(0.0, tf.math.log(longest), self.size), tf.zeros(2 * self.size)], axis=0)

    def build(self, input_shape: tf.TensorShape) -> None:
        dtype = self._style.dtype
        self.entry = None if input_shape[-1] == self.size else layers.Dense(self.size, dtype=dtype)
        self.projections = [
            layers.Dense(3 * self.size, bias_initializer=self._biases, dtype=dtype) for _ in self.state_sizes
        ]

    def unroll(self, features: tf.Tensor, first: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        length, flat = features.shape[0], tf.cast(merge_time(features), self.compute_dtype)
        hidden, beliefs = self.entry(flat) if self.entry else flat, []
        for projection, start in zip(self.projections, belief, strict=True):
            keep, candidate, show = tf.split(projection(hidden), 3, axis=-1)
            keep, show = tf.sigmoid(keep), tf.sigmoid(show)
            states = linear_recurrence(
                where(first, 0.0, split_time(keep, length)),
                split_time((1 - keep) * candidate, length),
                tf.cast(start, self.compute_dtype),
            )
            hidden = show * merge_time(states) + (1 - show) * hidden
            beliefs.append(tf.cast(states, tf.float32))
        if self.normalization is not None:
            hidden = self.normalization(tf.concat([hidden, flat], axis=-1))
        return split_time(hidden, length), tuple(beliefs)
