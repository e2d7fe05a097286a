"""A team's steps as columns of a pool, with teammates side by side.

An absent agent's column has one reset row after another, so it is never trained on. An agent that joins
starts an episode of its own there, and one that leaves ends it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import UsageError
from ...specs import EnvSpec, tightest
from ..pools.encoded import Row, render
from ..pools.info import InfoFilter
from ..pools.interface import TimeStep
from ..pools.time_steps import TimeSteps
from .adapters import Team, Turn
from .spaces import TeamCodec


class EncodedTeam:
    """An `EncodedEnv` whose arrays are `[agents, ...]`. The last two say who is `present`, and who acts."""

    def __init__(self, team: Team, spec: EnvSpec, cap: int | None, info: InfoFilter | None = None) -> None:
        self._team, self._spec, self._info = team, spec, info or InfoFilter()
        self._codec, self._cap = TeamCodec(spec), tightest(cap, team.time_limit)
        self._agents = range(spec.team_size)
        self._acting: set[int] = set()
        self._seen: dict[int, Any] = {}  # The latest observation of each that acts, or has just left.
        self._once, self._steps = False, 0
        self._failure: Exception | None = None

    def reset(self, seed: int | None, once: bool) -> Row:
        if self._failure:
            raise self._failure
        self._once, self._steps, self._acting, self._seen = once, 0, set(), {}
        if once and seed is None:
            return self._row(Turn({}, {}, {}, set()), is_resting=True)
        turn = self._team.reset(seed)
        if not turn.staying:
            raise UsageError("After a reset, the environment's `agents` must list those that act.")
        return self._row(turn)

    def step(self, actions: np.ndarray) -> Row:
        if not self._acting:
            return self.reset(None, self._once)
        turn = self._team.step({x: self._codec.decode(x, actions[x]) for x in sorted(self._acting)})
        self._steps += 1
        if self._steps == self._cap:
            turn = turn._replace(truncated=turn.truncated | turn.staying)
        return self._row(turn)

    def _row(self, turn: Turn, is_resting: bool = False) -> Any:
        acted, acting = self._acting, turn.staying - turn.terminated - turn.truncated
        truncated = (acted & turn.truncated) - turn.terminated
        terminated = acted - acting - truncated  # Also those that were dropped without a flag.
        if blind := acting - turn.observations.keys():
            raise UsageError(f"{self._team.names[min(blind)]} must act, but was given no observation.")
        self._acting, seen = acting, self._seen | turn.observations
        self._seen = {agent: seen[agent] for agent in acted | acting}
        arrays, legal = self._codec.encode(self._seen, {agent: turn.masks.get(agent) for agent in acting})
        if self._spec.state:
            arrays.append(self._state(is_resting))
        if self._spec.action.masked:
            arrays.append(legal)
        # When time runs out for all, the team's value goes on from those that were cut off.
        arrays += [np.array(self._flags(acting or truncated)), np.array(self._flags(acting))]
        numbers = self._info(turn.info) if acted and (not acting or self._info.every_step) else None
        return tuple(arrays), self._rewards(turn), self._flags(terminated), self._flags(truncated), numbers

    def _flags(self, agents: set[int]) -> list[bool]:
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
    """`TimeSteps` for a batch of such rows."""

    def __init__(self, spec: EnvSpec, size: int) -> None:
        self._agents, self._columns = spec.team_size, TimeSteps(spec, size * spec.team_size)
        self._acted = np.zeros(size * spec.team_size, bool)
        self.starting = np.zeros(size, bool)  # Of the environments.

    def first(self, arrays: Sequence[np.ndarray]) -> TimeStep:
        never = np.zeros_like(arrays[-1])
        self.starting = np.ones_like(self.starting)
        return self.next(arrays, np.zeros(never.shape), never, never, ())

    def next(
        self, arrays: Sequence[np.ndarray], reward: Any, terminated: Any, truncated: Any, infos: Sequence[Any]
    ) -> TimeStep:
        *flat, present, acting = (values.reshape(-1, *values.shape[2:]) for values in arrays)
        self._columns.starting = self.starting.repeat(self._agents) | ~self._acted
        step = self._columns.next(flat, reward.ravel(), terminated.ravel(), truncated.ravel(), infos)
        has_ended, is_cut_off = (terminated | truncated).any(1) & ~arrays[-1].any(1), arrays[-2].any(1)
        whole = step._replace(
            first=self.starting,
            reward=reward.sum(axis=1),
            terminated=has_ended & ~is_cut_off,
            truncated=has_ended & is_cut_off,
        )
        self.starting, self._acted = has_ended, acting
        return step._replace(present=(present,), whole=(whole,))
