"""Playing a pool of games until their finished episodes fill a session."""

from typing import Any

import numpy as np

from ...envs.pools.info import info_sums
from ...envs.pools.interface import TimeStep
from ...errors import NonFiniteError, UsageError
from ..acting import HeldBeliefs
from ..collect import HostCollector
from ..columns import Columns, Entry, Moment
from ..transitions import Session
from .seating import Seating

_MOST_STEPS_WITHOUT_A_MOVE = 1000


class GameCollector(HostCollector):
    """To each player, the others are part of the environment: its moves in a game make one episode, whose
    rewards are what it was paid between them. Finished episodes go to whichever column is shortest."""

    def __init__(self, seating: Seating | None, *arguments: Any) -> None:
        """Without `seating`, the agent takes every seat."""
        super().__init__(*arguments)
        self._seating, self._episodes = seating, dict[int, list[Entry]]()  # Those under way, by seat.
        self._finished = Columns(self._agent, self._pool.size, self._t_max, self._stride)

    def _start(self) -> TimeStep:
        step = super()._start()
        self._held = HeldBeliefs(self._belief)
        if self._seating:
            self._seating.begin(self._random.integers(2**31, size=self._pool.size).tolist())
        return step

    def play(self, steps_before: int) -> Session:
        self._pool.set_progress(min(steps_before / self._schedule_steps, 1.0))
        now, steps, infos = self._now or self._start(), 0, list[dict[str, float]]()
        idle = 0
        while not self._finished.has_session():
            self._before_step()
            idle = 0 if now.members[0].acting.any() else idle + 1
            if idle > _MOST_STEPS_WITHOUT_A_MOVE:
                raise UsageError("Every game is over at its reset, before any player has moved.")
            try:
                now = self._now = self._move(now)
            except NonFiniteError as error:
                raise NonFiniteError(error.source, steps_before + steps + 1, error.detail) from None
            steps += int(np.count_nonzero(now.of_envs.is_real))
            infos += map(self._tally.filled, self._tally.add(now.of_envs).values())
        info = info_sums(infos, list(self._tally.columns))
        return self._finished.cut_session()._replace(info=info, steps=(np.array(steps, np.int64),))

    def _move(self, now: TimeStep) -> TimeStep:
        acting, belief = now.members[0].acting, self._held.see(now)
        first, noise = (
            self._held.moves == 0,
            self._random.random((self._columns, self._agent.noise_size), np.float32),
        )
        after = self._actor(now.observation, first, now.mask, belief, noise)
        moment = Moment(now.observation, first, now.mask, actions := np.asarray(after.action), belief)
        if self._seating:
            self._seating.change_seats(now.of_envs.first, self._random)
            acting, actions = acting & self._seating.own, self._seating.with_opponents(now, actions)
        self._held.keep(acting, after)
        for seat in np.flatnonzero(acting).tolist():
            if first[seat]:  # Any earlier one here was broken off by a restart.
                self._episodes[seat] = []
            self._episodes[seat].append(Entry(moment, seat))
        then = self._pool.step(actions)
        self._pay(then, moment)
        return then

    def _pay(self, step: TimeStep, before: Moment) -> None:
        is_playing, has_ended = self._held.moves > 0, step.terminated | step.truncated
        for seat in np.flatnonzero(is_playing & (step.reward != 0)).tolist():
            if seat in self._episodes:
                self._episodes[seat][-1].reward += step.reward[seat]
        for seat in np.flatnonzero(is_playing & has_ended).tolist():
            if episode := self._episodes.pop(seat, None):
                last = episode[-1]
                last.terminated, last.truncated = bool(step.terminated[seat]), bool(step.truncated[seat])
                if last.truncated:
                    seen = before._replace(observation=step.observation, first=~is_playing, mask=step.mask)
                    episode.append(Entry(seen, seat, valid=False))
                self._finished.shortest().extend(episode)
