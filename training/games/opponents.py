"""The players that `--opponent` names."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...envs.loading.controllers import find_controller
from ...envs.pools.interface import Pool, TimeStep
from ...envs.pools.serial import GymPool
from ...envs.spaces.actions import ActionCodec
from ...envs.spaces.sets import choosable
from ...envs.teams.reading import same_team
from ...envs.teams.spaces import TeamCodec
from ...errors import UsageError
from ...settings import Config
from ...specs import EnvSpec
from ..backend.device import Compiler
from ..loading import load_agent
from ..players import AgentPlayer, Move, Player, action_seed
from ..storage.rundir import Run, is_run
from .seating import SeatedPlayer, Seating


class SeatController:
    """Plays any seats of a pool. A class is made anew for each game and seat, so it knows only its own."""

    def __init__(self, name: str, pool: Pool) -> None:
        assert pool.spec.team and isinstance(pool, GymPool)
        self._name, self._source, self._pool, self._team = name, find_controller(name), pool, pool.spec.team
        self._codec, self._shared = TeamCodec(pool.spec), ActionCodec(pool.spec.action)

    def begin(self, seeds: Sequence[int]) -> None:
        self._random = [np.random.default_rng(action_seed(seed)) for seed in seeds]
        self._made: list[dict[int, Any]] = [{} for _ in seeds]

    def move(self, step: TimeStep) -> Move:
        spec = self._pool.spec
        masks = choosable(spec, step.observation, step.mask)
        actions = np.zeros((len(masks), spec.action.width), spec.action.dtype)
        for slot in np.flatnonzero(step.of_envs.first).tolist():
            self._made[slot].clear()
        for column in np.flatnonzero(step.members[0].acting).tolist():
            slot, seat = divmod(column, spec.team_size)
            if self._source is None:
                actions[column] = self._shared.random(self._random[slot], masks[column])
            else:
                self._ask(slot, seat, masks[column], actions[column])
        return Move(actions, {})

    def _ask(self, slot: int, seat: int, legal: np.ndarray, into: np.ndarray) -> None:
        made, name, seen = self._made[slot], self._team.names[seat], self._pool.raw_observation(slot)
        if seat not in made:
            made[seat] = self._source() if inspect.isclass(self._source) else self._source
        if self._team.is_tuple:
            answer = made[seat](tuple(x if place == seat else None for place, x in enumerate(seen)))
            action = answer[seat] if isinstance(answer, tuple) and len(answer) == len(seen) else answer
        else:
            key = next(key for key in seen if str(key) == name)
            answer = made[seat]({key: seen[key]})
            action = answer.get(key, answer) if isinstance(answer, Mapping) else answer
        try:
            self._codec.encode_action(seat, action, into)
        except ValueError as error:
            raise UsageError(f"The controller {self._name} does not fit the environment: {error}.") from error
        sizes = self._pool.spec.action.sizes
        for flags, choice in zip(np.split(legal, np.cumsum(sizes, dtype=int))[:-1], into, strict=False):
            if flags.any() and not flags[int(choice)]:
                raise UsageError(f"The controller {self._name} chose {action!r} for {name}, which is masked.")


def opponents_in(config: Config, spec: EnvSpec) -> tuple[str, ...]:
    """Empty unless it is scored against any."""
    return config.opponent or ("random",) * spec.is_game


def open_opponent(name: str, spec: EnvSpec) -> Run | None:
    """The run of that name, with the room of `spec`; None for a controller. Raises if it cannot play."""
    if not is_run(name):
        return None
    run = Run.open(name)
    alike = [[part.with_room(1, 1) for part in each.parts] for each in (run.spec, spec)]
    if not (run.spec.team and spec.team and same_team(run.spec, spec)) or alike[0] != alike[1]:
        raise UsageError(f"The opponent {name} was trained on {run.spec}. This game has {spec}.")
    team = dataclasses.replace(run.spec.team, members=spec.team.members)
    return dataclasses.replace(run, spec=dataclasses.replace(run.spec, parts=spec.parts, team=team))


def _player(name: str, pool: Pool) -> Player:
    if (run := open_opponent(name, pool.spec)) is None:
        return SeatController(name, pool)
    agent = load_agent(run, "best", "cpu")
    return AgentPlayer(agent, Compiler(agent), pool.size)


def make_seating(config: Config, pool: Pool) -> Seating | None:
    names = opponents_in(config, pool.spec)
    return Seating([_player(name, pool) for name in names], pool.spec.team_size) if names else None


def seated(player: Player, config: Config, pool: Pool) -> Player:
    """Among its opponents, if it has any."""
    return SeatedPlayer(player, seating) if (seating := make_seating(config, pool)) else player
