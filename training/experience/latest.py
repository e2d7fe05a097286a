"""The interface of what an agent learns from, and its simplest form: the latest session."""

from collections.abc import Mapping
from typing import Any, Protocol

import tensorflow as tf

from ..transitions import Session, Transitions
from ..update import UpdateResult
from .ring import Ring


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
