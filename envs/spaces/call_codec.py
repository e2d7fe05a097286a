"""Translating a user's calls to a saved policy to and from arrays with a row for each agent."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...errors import TooFewActionsError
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


class SingleCalls:
    def __init__(self, spec: EnvSpec) -> None:
        self._spec, self._codec = spec, Codec(spec.maskable())  # It obeys a mask, even if training had none.

    def encode(self, observation: Any, reward: Any, mask: Any, new_episode: bool) -> Given:
        parts = self._codec.encode_observation(observation_of(observation, self._spec), new_episode)
        mask, choices = self._codec.mask_in(parts) if mask is None else mask, sum(self._spec.action.sizes)
        if (
            mask is not None and self._spec.action.chosen_from is not None
        ):  # It may be for another size of set.
            if np.size(mask) > choices:
                raise TooFewActionsError("The mask has more flags than there are actions", np.size(mask))
            mask = np.pad(np.ravel(mask), (0, choices - np.size(mask)))
        legal = self._codec.encode_mask(mask, parts)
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
