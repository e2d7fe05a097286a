"""A team's steps as columns of a pool, with teammates side by side.

Until an agent first joins, its column has one reset row after another, so it is not trained on. One that
leaves or waits may still be paid, so its return goes on until the team's episode ends. Meanwhile its column
repeats its last observation and action, and these steps carry what it is paid back to that action. When it
returns, its memory starts anew, so those repeated steps never affect what it does.
"""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from ...errors import UsageError
from ...specs import EnvSpec, tightest
from ..pools.encoded import Row, render
from ..pools.info import InfoFilter
from ..pools.interface import Members, TimeStep
from ..pools.time_steps import TimeSteps
from .adapters import Team, Turn
from .spaces import TeamCodec


class EncodedTeam:
    """An `EncodedEnv` whose arrays are `[agents, ...]`. The last three flag who is present, acts, waits."""

    def __init__(self, team: Team, spec: EnvSpec, cap: int | None, info: InfoFilter | None = None) -> None:
        self._team, self._spec, self._info = team, spec, info or InfoFilter()
        self._codec, self._cap = TeamCodec(spec), tightest(cap, team.time_limit)
        self._agents = range(spec.team_size)
        self._acting: set[int] = set()
        self._waiting: dict[int, np.ndarray] = {}  # The last action of each.
        self._seen: dict[int, Any] = {}  # The latest observation of each.
        self._once, self._steps = False, 0
        self._failure: Exception | None = None

    def reset(self, seed: int | None, once: bool) -> Row:
        if self._failure:
            raise self._failure
        self._once, self._steps, self._acting, self._waiting, self._seen = once, 0, set(), {}, {}
        if once and seed is None:
            return self._row(Turn({}, {}, {}, set()), is_resting=True)
        return self._begin(self._team.reset(seed))

    def _begin(self, turn: Turn) -> Row:
        if not turn.staying:
            raise UsageError("After a reset, the environment's `agents` must list those that act.")
        return self._row(turn)

    def step(self, actions: np.ndarray) -> Row:
        if not self._acting:
            return self.reset(None, self._once)
        turn = self._team.step({x: self._codec.decode(x, actions[x]) for x in sorted(self._acting)})
        self._steps += 1
        if self._steps == self._cap:
            turn = self._team.cut_off(turn)
        self._waiting |= {agent: np.array(actions[agent]) for agent in self._acting}
        return self._row(turn)

    def _row(self, turn: Turn, is_resting: bool = False) -> Any:
        acted, acting = self._acting, turn.staying - turn.terminated - turn.truncated
        if blind := acting - turn.observations.keys():
            raise UsageError(f"{self._team.names[min(blind)]} must act, but was given no observation.")
        away = self._waiting.keys() - acting
        truncated = (acted & turn.truncated) - turn.terminated
        if not acting and turn.truncated - turn.terminated:  # Time ran out, also for those that wait.
            truncated = away - turn.terminated
        terminated = set() if acting else away - truncated
        still_away = {agent: self._waiting[agent] for agent in away - (acted & truncated)}
        self._acting, self._waiting = acting, still_away if acting else {}
        told = turn.observations.keys() & (acting | (acted & (truncated | terminated)))
        self._seen |= {agent: turn.observations[agent] for agent in told}
        masks = {agent: turn.masks.get(agent) for agent in acting}
        arrays, legal = self._codec.encode({x: self._seen[x] for x in acting | away}, masks, still_away)
        if self._spec.state:
            arrays.append(self._state(is_resting))
        if self._spec.action.masked:
            arrays.append(legal)
        present = acting | truncated | self._waiting.keys()  # The team's value goes on from those cut off.
        arrays += [np.array(self._flags(agents)) for agents in (present, acting, self._waiting)]
        numbers = self._info(turn.info) if acted and (not acting or self._info.every_step) else None
        return tuple(arrays), self._rewards(turn), self._flags(terminated), self._flags(truncated), numbers

    def _flags(self, agents: Container[int]) -> list[bool]:
        return [agent in agents for agent in self._agents]

    def _rewards(self, turn: Turn) -> list[float]:
        try:
            return [float(np.asarray(turn.rewards.get(x, 0.0)).item()) for x in self._agents]
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"Each agent's reward must be one number, but they are {turn.rewards}."
            ) from error

    def _state(self, is_resting: bool) -> np.ndarray:
        states = np.full((self._spec.team_size, self._spec.state_size), np.nan, np.float32)
        state = None if is_resting else self._team.state()
        # Some environments leave out the agents that are gone. What each number means is then unknown.
        if state is not None and state.size == self._spec.state_size:
            states[:] = state
        return states

    def set_progress(self, fraction: float) -> bool:
        try:
            if self._team.set_progress:
                self._team.set_progress(fraction)
        except Exception as error:  # The next step raises it, where a pool can restart.
            self._failure, self._acting = error, set()
        return bool(self._team.set_progress)

    def raw_observation(self) -> Any:
        return self._team.as_given({agent: self._seen[agent] for agent in sorted(self._acting)})

    def render(self) -> Any:
        return render(self._team.env)

    def close(self) -> None:
        self._team.close()


class TeamSteps:
    """`TimeSteps` for a batch of rows from `EncodedTeam`."""

    def __init__(self, spec: EnvSpec, size: int) -> None:
        self._agents, self._columns = spec.team_size, TimeSteps(spec, size * spec.team_size)
        self._acted = self._waited = np.zeros(size * spec.team_size, bool)
        self.starting = np.zeros(size, bool)  # The environments whose next step is an episode's first.

    def first(self, arrays: Sequence[np.ndarray]) -> TimeStep:
        never = np.zeros_like(arrays[-1])
        self.starting = np.ones_like(self.starting)
        return self.next(arrays, np.zeros(never.shape), never, never, ())

    def next(
        self, arrays: Sequence[np.ndarray], reward: Any, terminated: Any, truncated: Any, infos: Sequence[Any]
    ) -> TimeStep:
        *flat, present, acting, waiting = (values.reshape(-1, *values.shape[2:]) for values in arrays)
        restarts = self.starting.repeat(self._agents)
        has_stepped = (self._acted | self._waited) & ~restarts
        self._columns.starting = ~has_stepped | (self._waited & acting)
        step = self._columns.next(flat, reward.ravel(), terminated.ravel(), truncated.ravel(), infos)
        has_ended, is_cut_off = (terminated | truncated).any(1) & ~arrays[-2].any(1), arrays[-3].any(1)
        whole = step._replace(
            first=self.starting,
            reward=reward.sum(axis=1),
            terminated=has_ended & ~is_cut_off,
            truncated=has_ended & is_cut_off,
        )
        members = Members(has_stepped, self._acted & ~restarts, acting)
        self.starting, self._acted, self._waited = has_ended, acting, waiting
        return step._replace(present=(present,), whole=(whole,), members=(members,))
