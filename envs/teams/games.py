"""A game's steps as columns of a pool, one for each seat.

A column shows an observation only when its player is to move, or is cut off. A player's return goes on until
the game ends, or until it is cut off. `training/games/` joins each player's moves into an episode.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import UsageError
from ...specs import EnvSpec
from ..pools.encoded import Row
from ..pools.info import InfoFilter
from .adapters import Team, Turn
from .steps import EncodedTeam


class EncodedGame(EncodedTeam):
    def __init__(self, team: Team, spec: EnvSpec, cap: int | None, info: InfoFilter | None = None) -> None:
        super().__init__(team, spec, cap, info)
        self._unplayed: Turn | None = None  # A game that was over before the first move. It takes one step.
        self._out: set[int] = set()
        self._early: Mapping[int, Any] = {}  # What was paid before the first move.

    def _begin(self, turn: Turn) -> Row:
        self._out, self._early = set(turn.terminated), turn.rewards
        self._unplayed = None if turn.staying else turn._replace(rewards={})
        return self._row(turn._replace(rewards={}), is_resting=not turn.staying)

    def reset(self, seed: int | None, once: bool) -> Row:
        self._unplayed = None
        return super().reset(seed, once)

    def step(self, actions: np.ndarray) -> Row:
        if unplayed := self._unplayed:
            self._unplayed = None
            return self._row(unplayed)
        return super().step(actions)

    def _row(self, turn: Turn, is_resting: bool = False) -> Any:
        acted, acting = self._acting, turn.staying - turn.terminated - turn.truncated
        if blind := acting - turn.observations.keys():
            raise UsageError(f"{self._team.names[min(blind)]} must act, but was given no observation.")
        self._acting, self._out = acting, (self._out | turn.terminated) - acting
        is_over, truncated = not (acting or is_resting), turn.truncated - turn.terminated
        if is_over and truncated:  # Time ran out, also for those that wait.
            truncated |= self._waiting.keys() - self._out
        self._waiting = {x: action for x, action in self._waiting.items() if x not in truncated | acting}
        self._seen |= turn.observations
        shown = {x: self._seen[x] for x in (acting | truncated) & self._seen.keys()}
        arrays, legal = self._codec.encode(shown, {x: turn.masks.get(x) for x in shown}, ended=truncated)
        arrays += [legal] * self._spec.action.masked
        waiting = () if is_over else self._waiting
        arrays += [np.array(self._flags(agents)) for agents in (acting | truncated, acting, waiting)]
        has_stepped, rewards = acted or is_over, self._rewards(turn)
        if has_stepped and self._early:  # A pool's reset pays nothing, so this comes with the first step.
            rewards = np.add(rewards, self._rewards(turn._replace(rewards=self._early))).tolist()
            self._early = {}
        terminated = [is_over and x not in truncated for x in self._agents]
        numbers = self._info(turn.info) if has_stepped and (is_over or self._info.every_step) else None
        return tuple(arrays), rewards, terminated, self._flags(truncated), numbers
