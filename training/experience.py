"""The interface of what an agent learns from, and its simplest form: the latest session."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from ..specs import EnvSpec
from .ring import Ring
from .transitions import Session, Transitions
from .update import UpdateResult


class Learn(Protocol):
    """`update`, with the agent and the run's settings filled in."""

    def __call__(self, transitions: Transitions, **options: Any) -> UpdateResult: ...


class Experience:
    """Learns from each session once it is over, and keeps nothing."""

    rings: Mapping[str, Ring] = {}  # Checkpoints save these piece by piece.

    def __init__(self, batch_size: int | None, updates: int | None) -> None:
        self._batch_size, self._updates = batch_size, updates

    def feed(self, session: Session, learn: Learn) -> None:
        """Take a session in, and call `learn` on whatever is due."""
        learn(session.transitions, batch_size=self._batch_size, updates=self._updates)

    def variables(self) -> dict[str, tf.Variable]:
        return {f"{name}/written": ring.written for name, ring in self.rings.items()}


class Row(NamedTuple):
    """A step as rings store it: with the observation before it only, so that each frame is stored once."""

    observation: Any
    first: Any
    mask: Any
    action: Any
    reward: Any
    terminated: Any
    truncated: Any

    @classmethod
    def spec(cls, spec: EnvSpec) -> "Row":
        flag = tf.TensorSpec([], tf.bool)
        observation = tuple(tf.TensorSpec(part.shape, part.dtype) for part in spec.parts)
        mask = tf.TensorSpec([spec.action.mask_size], tf.bool)
        action = tf.TensorSpec([spec.action.width], spec.action.dtype)
        return cls(observation, flag, mask, action, tf.TensorSpec([]), flag, flag)

    @classmethod
    def of(cls, data: Transitions) -> "Row":
        observation, first, mask = tf.nest.map_structure(
            lambda x: x[:-1], (data.observations, data.first, data.masks)
        )
        return cls(observation, first, mask, data.actions, data.rewards, data.terminated, data.truncated)

    def transitions(self) -> Transitions:
        """Of `[T + 1, B]` consecutive rows."""
        steps = (x[:-1] for x in (self.action, self.reward, self.terminated, self.truncated))
        action, reward, terminated, truncated = steps
        valid = ~self.first[1:]
        return Transitions(
            self.observation, self.first, action, reward, terminated, truncated, valid, self.mask
        )
