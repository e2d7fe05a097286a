"""Slow copies of networks, for targets that hold still (Mnih et al., 2015; Lillicrap et al., 2016)."""

import copy
from collections.abc import Iterator, Mapping

import tensorflow as tf
from tf_keras import layers

from ..networks.tensors import when
from .naming import weights_by_name


class TargetNetwork(Mapping[str, layers.Layer]):
    """The copies, by name. Make it before the networks are first called.

    Args:
        online: the networks to follow.
        period: steps between moves; 0 for every minibatch.
        tau: the share of the way to the online weights that a move goes.
    """

    def __init__(self, online: Mapping[str, layers.Layer], period: int = 0, tau: float = 0.02) -> None:
        self._online, self._copies = dict(online), copy.deepcopy(dict(online))
        self._period, self._tau = period, tau
        self._moved_at = tf.Variable(0, dtype=tf.int64, trainable=False)

    def __getitem__(self, name: str) -> layers.Layer:
        return self._copies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._copies)

    def __len__(self) -> int:
        return len(self._copies)

    def follow(self, steps: tf.Tensor) -> None:
        """Move, if it is time to."""
        if self._period:
            is_due = steps // self._period != self._moved_at // self._period
            when(is_due, lambda: self.move(self._tau, steps))
        else:
            self.move(self._tau, steps)

    def move(self, tau: float, steps: tf.Tensor) -> None:
        self._moved_at.assign(steps)
        online = weights_by_name(self._online)
        for name, weight in weights_by_name(self._copies).items():
            if weight.dtype.is_floating:
                weight.assign(online[name] if tau == 1 else weight + tau * (online[name] - weight))

    def variables(self) -> dict[str, tf.Variable]:
        return weights_by_name(self._copies) | {"moved_at": self._moved_at}
