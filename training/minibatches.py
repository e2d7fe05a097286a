"""Cutting a batch into sequences, and dealing the sequences out into minibatches."""

import math
from typing import Any

import tensorflow as tf

from ..networks.random import RandomStream
from ..networks.tensors import map_present


def cut(steps: Any, length: int) -> Any:
    """`[T, B, ...]` to `[length, N, ...]`, with zeros after the last step."""

    def one(values: tf.Tensor) -> tf.Tensor:
        total, batch, *rest = values.shape
        if total == length:
            return values
        if padding := -total % length:
            values = tf.concat([values, tf.zeros([padding, batch, *rest], values.dtype)], axis=0)
        pieces = tf.reshape(values, [-1, length, batch, math.prod(rest)])
        return tf.reshape(tf.transpose(pieces, [1, 0, 2, 3]), [length, -1, *rest])

    return map_present(one, steps)


def join(sequences: tf.Tensor, total: int, batch: int) -> tf.Tensor:
    """The inverse of `cut`, for one number a step."""
    pieces = tf.reshape(sequences, [sequences.shape[0], -1, batch])
    return tf.reshape(tf.transpose(pieces, [1, 0, 2]), [-1, batch])[:total]


def deal(count: int, size: int, minibatches: int, random: RandomStream) -> tf.Tensor:
    """`[minibatches, size]` indices that go through `count` sequences again and again, shuffled each time.

    The last minibatch of a pass is filled up with the index `count`.
    """
    per_pass = math.ceil(count / size)
    passes = math.ceil(minibatches / per_pass)
    order = tf.argsort(random.uniform([passes, count]), axis=-1)
    filled = tf.pad(order, [[0, 0], [0, per_pass * size - count]], constant_values=count)
    return tf.reshape(filled, [-1, size])[:minibatches]
