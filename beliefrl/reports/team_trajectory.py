"""A team's episodes as named arrays: a trajectory for each agent, as long as the whole episode."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..envs.pools.interface import TimeStep
from ..envs.teams.spaces import TeamCodec
from ..specs import EnvSpec
from ..training.games.seating import OWN
from ..training.players import Move
from .trajectory import Trajectories, Trajectory

_OF_THE_TEAM = ("terminated", "truncated", "seed")


class TeamTrajectories:
    """Watches a pool of one team. `finished` has the team's keys, and each agent's as `NAME/key`."""

    def __init__(self, spec: EnvSpec) -> None:
        assert spec.team
        self._team, self._codec = spec.team, TeamCodec(spec)
        self._agents = [Trajectories(member) for member in spec.team.members]
        self.finished: list[Trajectory] = []

    def _own_step(self, agent: int, step: TimeStep) -> TimeStep:
        rows = slice(agent, agent + 1)
        return step.of_envs._replace(
            observation=tuple(step.observation[place][rows] for place in self._team.part_places[agent]),
            mask=self._codec.own_mask(agent, step.mask[rows]),
            reward=step.reward[rows],
        )

    def _own_move(self, agent: int, move: Move) -> Move:
        rows = slice(agent, agent + 1)
        thoughts: dict[str, Any] = {}
        given = dict(move.thoughts)
        is_own = OWN not in given or given.pop(OWN)[agent]  # An opponent's thoughts are not known.
        for name, values in given.items() if is_own else ():
            if name == "beliefs":
                thoughts[name] = tuple(np.asarray(state)[rows] for state in values)
            elif name == "values":
                thoughts[name] = np.asarray(values)[rows]
            else:
                thoughts[name] = np.asarray(values)[rows, self._codec.score_places(agent, name)]
        return Move(self._codec.own_action(agent, move.actions[rows]), thoughts)

    def begin(self, seeds: Sequence[int], step: TimeStep) -> None:
        self._acted: list[np.ndarray] = []
        for agent, own in enumerate(self._agents):
            own.begin(seeds, self._own_step(agent, step))

    def follow(self, move: Move, step: TimeStep) -> None:
        self._own = move.thoughts.get(OWN)
        self._acted.append(step.members[0].acted)
        for agent, own in enumerate(self._agents):
            own.follow(self._own_move(agent, move), self._own_step(agent, step))

    def end(self) -> None:
        episode: Trajectory = {"rewards": 0.0}
        for name, own, acted in zip(self._team.names, self._agents, np.transpose(self._acted), strict=True):
            own.end()
            arrays = own.finished.pop() | {"acted": acted}
            if self._own is None or self._own[self._team.names.index(name)]:
                episode["rewards"] = episode["rewards"] + arrays["rewards"]
            for key, values in arrays.items():
                episode[key if key in _OF_THE_TEAM or key.startswith("info.") else f"{name}/{key}"] = values
        self.finished.append(episode | ({} if self._own is None else {"seat": np.argmax(self._own)}))


def of_agent(episode: Trajectory, name: str) -> Trajectory:
    return {key.removeprefix(f"{name}/"): x for key, x in episode.items() if key.startswith(f"{name}/")}


def own_moves(player: Trajectory) -> Trajectory:
    """Of a game's player: its own moves alone, each with what it was paid until its next."""
    moves = np.flatnonzero(player["acted"])
    if not len(moves):
        return player
    rows = {len(player["acted"]): moves, len(player["acted"]) + 1: np.append(moves, -1)}
    kept = {key: values[rows[len(values)]] for key, values in player.items()}
    return kept | {"rewards": np.add.reduceat(player["rewards"], [0, *moves[1:]])}
