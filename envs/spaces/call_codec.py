"""Translating a user's calls to a saved policy to and from arrays with a row for each agent."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import TooFewActionsError, UsageError
from ...specs import EnvSpec
from ..teams.spaces import TeamCodec
from .codec import Codec
from .table_codec import observation_of, own_action


class Given(NamedTuple):
    parts: tuple[np.ndarray, ...]
    legal: np.ndarray
    rewards: dict[int, Any]
    acting: list[int]  # Rows, in the order in which the user gave them.
    answer: Callable[[list[Any]], Any]  # Puts a value for each of those into the form that the user used.


def one_by_one(name: str, batch: Any, count: int, spec: EnvSpec | None = None) -> list[Any]:
    """An entry for each of `count` episodes: from a list, from a batch as Gymnasium's vector environments
    give it, or from one number for all. An observation needs its `spec`."""
    if spec is None and (batch is None or np.isscalar(batch)):
        return [batch] * count
    return _split(name, batch, count, [part.path for part in spec.parts] if spec and not spec.team else [])


def _split(name: str, batch: Any, count: int, paths: Sequence[tuple[str | int, ...]]) -> list[Any]:
    is_tuple_space = isinstance(batch, tuple) and any(path and isinstance(path[0], int) for path in paths)
    if isinstance(batch, Mapping) or is_tuple_space:
        inner = {
            key: _split(name, values, count, [path[1:] for path in paths if path[:1] == (key,)])
            for key, values in (enumerate(batch) if is_tuple_space else batch.items())
        }
        entries = [{key: values[place] for key, values in inner.items()} for place in range(count)]
        return [tuple(entry.values()) for entry in entries] if is_tuple_space else entries
    if not np.iterable(batch):
        raise UsageError(f"The {name} must be a batch of {count}, not {batch!r}.")
    if len(values := list(batch)) != count:
        raise UsageError(f"The {name} must be a batch of {count}, not of {len(values)}.")
    return values


def batched(actions: list[Any]) -> Any:
    """As an array, unless they are dicts or tuples."""
    return actions if any(isinstance(action, Mapping | tuple) for action in actions) else np.array(actions)


class SingleCalls:
    def __init__(self, spec: EnvSpec) -> None:
        self._spec, self._codec = spec, Codec(spec.maskable())  # It obeys a mask, even if training had none.

    def encode(
        self, observation: Any, reward: Any, mask: Any, new_episode: bool, ended: bool = False
    ) -> Given:
        parts = self._codec.encode_observation(observation_of(observation, self._spec), new_episode)
        mask, choices = self._codec.mask_in(parts) if mask is None else mask, sum(self._spec.action.sizes)
        if (
            mask is not None and self._spec.action.chosen_from is not None
        ):  # It may be for another size of set.
            if np.size(mask) > choices:
                raise TooFewActionsError("The mask has more flags than there are actions", np.size(mask))
            mask = np.pad(np.ravel(mask), (0, choices - np.size(mask)))
        legal = self._codec.encode_mask(mask, parts, ended)
        rewards = {} if reward is None else {0: reward}
        return Given(tuple(part[None] for part in parts), legal[None], rewards, [0], lambda values: values[0])

    def action(self, row: int, encoded: np.ndarray) -> Any:
        return own_action(self._codec.actions.decode(encoded), self._spec)

    def qvalues(self, row: int, scores: np.ndarray) -> np.ndarray:
        return scores


class TeamCalls:
    """Takes a dict of the agents that are present, or a tuple of all, and answers in the same form."""

    def __init__(self, spec: EnvSpec) -> None:
        self._codec, self._size = TeamCodec(spec), spec.team_size
        self.action = self._codec.decode

    def encode(self, observation: Any, reward: Any, mask: Any, new_episode: bool) -> Given:
        by_place = self._codec.by_place
        observations, masks = by_place(observation), {} if mask is None else by_place(mask)
        parts, legal = self._codec.encode(observations, {x: masks.get(x) for x in observations})
        rewards = (
            dict.fromkeys(range(self._size), reward)
            if np.isscalar(reward)
            else by_place({} if reward is None else reward)
        )

        def answer(values: list[Any]) -> Any:
            if isinstance(observation, Mapping):
                return dict(zip(observation, values, strict=True))
            return tuple(map(dict(zip(observations, values, strict=True)).get, range(self._size)))

        return Given(tuple(parts), legal, rewards, list(observations), answer)

    def qvalues(self, row: int, scores: np.ndarray) -> np.ndarray:
        return scores[self._codec.score_places(row, "qvalues")]
