"""The spaces that all agents of a team share, so that one network serves them.

An observation has every kind of part that any agent has, with zeros for those of others; then the last action
of an agent that waits; and lastly the agent's number. An action has room for any agent's choices and values;
masks rule out the surplus choices.
"""

import dataclasses
import itertools
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import TooManyItemsError, UsageError
from ...specs import ActionSpec, EnvSpec, Part, StateKey, TeamSpec
from ..spaces.codec import Codec
from .adapters import Team

MOST_STATE_NUMBERS = 4096  # A larger `state()` is a picture, which dense layers could not read.
# In larger teams, central critics see the agents' mean. Seeing each takes memory by the square of the size.
_MOST_SEEN_SINGLY = 8
WAITING = ("waiting",)  # The path of the observation part that holds a waiting agent's last action.


def joint_spec(team: Team, members: Sequence[EnvSpec], state_size: int, has_rivals: bool) -> EnvSpec:
    names = team.names
    owners: dict[Part, str] = {}
    for name, member in zip(names, members, strict=True):
        for part in member.parts:
            owners.setdefault(part, name)
    places = tuple(tuple(list(owners).index(part) for part in member.parts) for member in members)
    parts = [dataclasses.replace(part, path=(name, *part.path)) for part, name in owners.items()]
    number = Part(("agent",), "category", (1,), "int64", (), (len(names),), (0,))
    state = (StateKey(("state",), state_size, in_info=True),) if 0 < state_size <= MOST_STATE_NUMBERS else ()
    is_crowd, is_game = len(names) > _MOST_SEEN_SINGLY, team.takes_turns or has_rivals
    action = _joint_action([member.action for member in members])
    if not team.takes_turns:
        shape = (1 + sum(action.sizes) + len(action.low),)
        parts.append(Part(WAITING, "vector", shape, "float32", shape))
    together = TeamSpec(names, tuple(members), places, team.is_tuple, is_crowd, is_game, team.takes_turns)
    return EnvSpec((*parts, number), action, state=state, team=together)


def _joint_action(actions: Sequence[ActionSpec]) -> ActionSpec:
    plain = {dataclasses.replace(action, masked=bool(action.sizes), mask_parts=()) for action in actions}
    if len(plain) == 1:
        return plain.pop()
    sizes = tuple(map(max, itertools.zip_longest(*(action.sizes for action in actions), fillvalue=1)))
    values = max(len(action.low) for action in actions)
    is_bounded = all(None not in action.low + action.high for action in actions)
    low, high = ((bound if is_bounded else None,) * values for bound in (-1.0, 1.0))
    kind: Any = "mixed" if sizes and values else "box" if values else "multi_discrete"
    dtype = "float32" if values else "int64"
    return ActionSpec(kind, (len(sizes) + values,), dtype, sizes, (0,) * len(sizes), low, high, bool(sizes))


def action_places(own: ActionSpec, joint: ActionSpec) -> np.ndarray:
    """Where an agent's own encoded action lies in the joint one."""
    return np.array([*range(len(own.sizes)), *range(len(joint.sizes), len(joint.sizes) + len(own.low))], int)


def flag_places(own: ActionSpec, joint: ActionSpec) -> np.ndarray:
    """Where the flags of an agent's own mask lie in the joint mask."""
    starts = np.cumsum([0, *joint.sizes])
    return np.array([starts[axis] + at for axis, size in enumerate(own.sizes) for at in range(size)], int)


def widest_mask(own: ActionSpec, joint: ActionSpec) -> np.ndarray:
    """All of an agent's own choices, and the first of each dimension that it lacks."""
    flags = np.zeros(joint.mask_size, bool)
    flags[np.cumsum([0, *joint.sizes[:-1]])] = True
    flags[flag_places(own, joint)] = True
    return flags


class TeamCodec:
    """Translates between each agent's own values and arrays of `[agents, ...]`."""

    def __init__(self, spec: EnvSpec) -> None:
        assert spec.team
        self._team, self._action, members = spec.team, spec.action, spec.team.members
        self._codecs = [Codec(member.maskable()) for member in members]
        self._action_places = [action_places(member.action, spec.action) for member in members]
        self._flag_places = [flag_places(member.action, spec.action) for member in members]
        self._blank = [np.zeros((len(members), *part.shape), part.dtype) for part in spec.parts]
        self._blank[-1][:, 0] = range(len(members))
        self._waiting_places = [place for place, part in enumerate(spec.parts) if part.path == WAITING]
        self._widest = np.array([widest_mask(member.action, spec.action) for member in members])

    def encode(
        self,
        observations: dict[int, Any],
        masks: dict[int, Any],
        waiting: Mapping[int, np.ndarray] = {},
        ended: Container[int] = (),
    ) -> tuple[list[np.ndarray], Any]:
        """The parts, and the flags of legal choices. `masks` has one, or None, for each that must act.

        `waiting` has the last encoded action of each agent that waits, which is then its only legal one.
        """
        parts, legal = [blank.copy() for blank in self._blank], self._widest.copy()
        for agent, action in waiting.items():
            sizes = self._action.sizes
            chosen = [np.arange(size) == choice for size, choice in zip(sizes, action, strict=False)]
            if sizes:
                legal[agent] = np.concatenate(chosen)
            for place in self._waiting_places:
                parts[place][agent] = np.concatenate([[1], *chosen, action[len(sizes) :]])
        for agent, observation in observations.items():
            codec = self._codecs[agent]
            try:
                own = codec.encode_observation(observation)
                if agent in masks:
                    mask = codec.mask_in(own) if masks[agent] is None else masks[agent]
                    if mask is not None and codec.spec.action.sizes:
                        legal[agent, self._flag_places[agent]] = codec.encode_mask(mask, own, agent in ended)
            except TooManyItemsError:
                raise
            except UsageError as error:
                raise UsageError(f"{self._team.names[agent]}: {error}") from error
            for place, values in zip(self._team.part_places[agent], own, strict=True):
                parts[place][agent] = values
        return parts, legal

    def own_action(self, agent: int, action: np.ndarray) -> np.ndarray:
        """An agent's share of a joint action, still encoded."""
        own = action.take(self._action_places[agent], axis=-1)
        return own.astype(self._codecs[agent].spec.action.dtype, copy=False)

    def own_mask(self, agent: int, legal: np.ndarray) -> np.ndarray:
        return legal[..., self._flag_places[agent]]

    def score_places(self, agent: int, scores_name: str) -> np.ndarray:
        """The indices of an agent's own actions among a decision's scores."""
        own, joint = self._codecs[agent].spec.action, self._action
        if scores_name == "qvalues":
            choices = np.indices(own.sizes + (1,) * (len(joint.sizes) - len(own.sizes)))
            return np.ravel_multi_index(tuple(choices), joint.sizes).ravel()
        if joint.kind == "multi_binary":
            return np.arange(joint.width)
        return np.concatenate([self._flag_places[agent], sum(joint.sizes) + np.arange(len(own.low))])

    def decode(self, agent: int, action: np.ndarray) -> Any:
        return self._codecs[agent].actions.decode(self.own_action(agent, action))

    def encode_action(self, agent: int, action: Any, into: np.ndarray) -> None:
        into[self._action_places[agent]] = self._codecs[agent].actions.encode(action)

    def by_place(self, values: Any) -> dict[int, Any]:
        """Values by agent number, from a dict by name, or a tuple with None for those that are absent."""
        names = self._team.names
        if isinstance(values, Mapping):
            if unknown := [agent for agent in values if str(agent) not in names]:
                raise UsageError(f"There is no agent {unknown[0]!r}. The team is {', '.join(names)}.")
            return {names.index(str(agent)): value for agent, value in values.items()}
        if not isinstance(values, tuple | list | np.ndarray) or len(values) != len(names):
            raise UsageError(f"A team needs a dict by agent, or a tuple of {len(names)}, not {values!r}.")
        return {agent: value for agent, value in enumerate(values) if value is not None}
