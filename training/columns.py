"""Sessions from steps that do not come in lockstep, as a game's players and a user's own loop give them."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..agents import Agent, Belief
from ..networks.tensors import nest_map
from .transitions import Session, Transitions


class Moment(NamedTuple):
    """What a batch was shown and what it did, as `[B, ...]`."""

    observation: tuple[np.ndarray, ...]
    first: np.ndarray
    mask: np.ndarray
    action: np.ndarray
    belief: Belief  # From before the action.


@dataclasses.dataclass(slots=True)
class Entry:
    """One row of a column. It is not `valid` if it only holds an episode's last observation."""

    moment: Moment
    place: int  # In the moment's batch.
    valid: bool = True
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


def _gathered(entries: Iterable[Entry], pick: Callable[[Moment], Any]) -> np.ndarray:
    return np.array([pick(entry.moment)[entry.place] for entry in entries])


def _beliefs(entries: Sequence[Entry]) -> Belief:
    return nest_map(
        lambda *arrays: np.array([array[entry.place] for array, entry in zip(arrays, entries, strict=True)]),
        *(entry.moment.belief for entry in entries),
    )


class Columns:
    """A queue of rows for each column of a session. After one that terminates, the next episode may start
    at once, since no return needs that last observation."""

    def __init__(self, agent: Agent, count: int, t_max: int, stride: int) -> None:
        self._agent, self._t_max, self._stride = agent, t_max, stride
        self.queues = [collections.deque[Entry]() for _ in range(count)]

    def shortest(self) -> "collections.deque[Entry]":
        return min(self.queues, key=len)

    def has_session(self) -> bool:
        """The row after its last gives the observation to bootstrap from."""
        return len(self.shortest()) > self._t_max

    def cut_session(self) -> Session:
        rows = list(itertools.islice(zip(*self.queues, strict=False), self._t_max + 1))
        for queue, _ in itertools.product(self.queues, range(self._t_max)):
            queue.popleft()
        entries = [entry for row in rows for entry in row]

        def shown(pick: Callable[[Moment], Any]) -> np.ndarray:
            values = _gathered(entries, pick)
            return values.reshape(len(rows), -1, *values.shape[1:])

        def outcome(name: str, dtype: type = bool) -> np.ndarray:
            return np.array([[getattr(entry, name) for entry in row] for row in rows[:-1]], dtype)

        first, beliefs = shown(lambda x: x.first), [_beliefs(row) for row in rows[: -1 : self._stride]]
        transitions = Transitions(
            tuple(shown(lambda x, at=at: x.observation[at]) for at in range(len(self._agent.spec.parts))),  # type: ignore[misc]
            first,
            shown(lambda x: x.action)[:-1],
            outcome("reward", np.float32),
            outcome("terminated"),
            outcome("truncated"),
            outcome("valid"),
            shown(lambda x: x.mask),
            beliefs[0],
            present=(np.ones_like(first),) if self._agent.spec.team else (),
        )
        stored = (self._agent.stored_memory(belief.memory) for belief in beliefs)
        return Session(transitions, tuple(np.array(states) for states in zip(*stored, strict=True)))
