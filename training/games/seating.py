"""One seat of each game for the agent, and the others for an opponent."""

from collections.abc import Sequence

import numpy as np

from ...envs.pools.interface import TimeStep
from ..players import Move, Player

OWN = "own"  # Among a move's thoughts: the columns that they are about.
_AGENT = -1


def _for_seats(step: TimeStep, seats: np.ndarray) -> TimeStep:
    (members,) = step.members
    return step._replace(members=(members._replace(acting=members.acting & seats),))


class Seating:
    """A game's number says which seat is the agent's, and which opponent takes all the others."""

    def __init__(self, opponents: Sequence[Player], seats: int) -> None:
        self._opponents, self._seats, self._ways = opponents, seats, seats * len(opponents)

    def in_turn(self, seeds: Sequence[int]) -> list[int]:
        """Nearby seeds that go through all seats and opponents evenly."""
        return [seed - seed % self._ways + place % self._ways for place, seed in enumerate(seeds)]

    def begin(self, seeds: Sequence[int]) -> None:
        self._seat_by(np.array(seeds))
        for place, opponent in enumerate(self._opponents, start=1):
            opponent.begin([seed + place * 2**32 for seed in seeds])  # Each draws numbers of its own.

    def change_seats(self, restarts: np.ndarray, random: np.random.Generator) -> None:
        if restarts.any():
            self._seat_by(np.where(restarts, random.integers(self._ways, size=len(restarts)), self._numbers))

    def _seat_by(self, numbers: np.ndarray) -> None:
        opponents, self.seats = np.divmod(numbers % self._ways, self._seats)
        owners = np.where(self.seats[:, None] == np.arange(self._seats), _AGENT, opponents[:, None])
        self._numbers, self._owners, self.own = numbers, owners.ravel(), owners.ravel() == _AGENT

    def with_opponents(self, step: TimeStep, actions: np.ndarray) -> np.ndarray:
        for place, opponent in enumerate(self._opponents):
            theirs = self._owners == place
            actions = np.where(theirs[:, None], opponent.move(_for_seats(step, theirs)).actions, actions)
        return actions


class SeatedPlayer:
    """Each episode's seed is its game's number, so a recording can play it again."""

    def __init__(self, player: Player, seating: Seating) -> None:
        self._player, self.seating = player, seating

    def begin(self, seeds: Sequence[int]) -> None:
        self._player.begin(seeds)
        self.seating.begin(seeds)

    def move(self, step: TimeStep) -> Move:
        actions, thoughts = self._player.move(_for_seats(step, self.seating.own))
        return Move(self.seating.with_opponents(step, actions), thoughts | {OWN: self.seating.own})
