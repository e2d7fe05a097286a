"""Checking a logged stretch of steps against the environment's spaces, and cutting it into episodes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...display import figure
from ...specs import ActionSpec, EnvSpec
from ..spaces.actions import ActionCodec, action_name, nest
from ..spaces.codec import Codec

_FLAG_WORDS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
SLACK = 0.001  # A rounded action may pass its bound by this share of half its range.


class Episode(NamedTuple):
    """In an agent's encoding. An episode of `T` steps has `T + 1` observations and masks."""

    observations: tuple[np.ndarray, ...]
    masks: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool
    has_last_observation: bool = True  # If not, the last row of `observations` is a placeholder.


class Logs(NamedTuple):
    episodes: list[Episode]
    spec: EnvSpec
    account: Sequence[tuple[str, str]] = ()  # What was read, as labelled lines for the start-up summary.

    def summary(self) -> list[tuple[str, str]]:
        lengths = [len(episode.rewards) for episode in self.episodes]
        span = f"{min(lengths):,} to {max(lengths):,}"
        ended = sum(episode.terminated for episode in self.episodes)
        mean_return = sum(float(episode.rewards.sum(dtype=np.float64)) for episode in self.episodes) / len(
            lengths
        )
        episodes = f"{sum(lengths):,} steps in {len(lengths):,} episodes of {span}"
        endings = f"{ended:,} terminated and {len(lengths) - ended:,} cut off"
        return [*self.account, ("logs", f"{episodes}; {endings}; mean return {figure(mean_return)}")]


class Log:
    """A trajectory's arrays by name, with None for an array of Python objects.

    Its methods raise ValueError where the arrays do not fit the spec.
    """

    def __init__(self, arrays: Mapping[str, Any], spec: EnvSpec) -> None:
        self._arrays, self._spec, self._codec = arrays, spec, Codec(spec)
        self._rewards = np.asarray(self._column("rewards"), np.float32).ravel()
        self._length = len(self._rewards)
        if not self._length:
            raise ValueError("it has no steps")

    def _column(self, name: str, rows: int | None = None) -> Any:
        if name not in self._arrays:
            raise ValueError(f"it has no {name}, only {', '.join(self._arrays)}")
        if (values := self._arrays[name]) is None:
            raise ValueError(
                f"its {name} holds Python objects, such as dicts or rows of unequal length. Save plain "
                f"arrays, with {name}.KEY for each part"
            )
        if rows is not None and np.shape(values)[:1] != (rows,):
            raise ValueError(f"its {name} should have {rows} rows, but has the shape {np.shape(values)}")
        return values

    def _flags(self, name: str) -> np.ndarray:
        """A flag for each step. The log may give one for the last step, each step, or each observation."""
        values = np.ravel(self._column(name))
        words = np.char.lower(np.char.strip(values.astype(str))).tolist()
        if wrong := [word for word in words if word not in _FLAG_WORDS]:
            raise ValueError(f"its {name} must be true or false, not {wrong[0]!r}")
        flags = np.array([_FLAG_WORDS[word] for word in words], bool)
        if len(flags) == 1:
            return flags & (np.arange(self._length) == self._length - 1)
        if len(flags) == self._length + 1 and not flags[0]:
            return flags[1:]
        if len(flags) != self._length:
            raise ValueError(f"its {name} should be one flag, or {self._length}, but has {len(flags)}")
        return flags

    def episodes(self) -> list[Episode]:
        """After an end in the middle of the log, the next observation is taken for an episode's first."""
        terminated = self._flags("terminated")
        truncated = self._flags("truncated") if "truncated" in self._arrays else np.zeros_like(terminated)
        parts, actions = self._observations(), self._actions()
        masks = self._masks(parts)
        _check_legal(actions, masks, self._spec.action)
        episodes, start = [], 0
        for end in [*np.flatnonzero((terminated | truncated)[:-1]) + 1, self._length]:
            seen, taken = slice(start, end + 1), slice(start, end)
            steps = (tuple(part[seen] for part in parts), masks[seen], actions[taken], self._rewards[taken])
            episodes.append(
                Episode(*steps, bool(terminated[end - 1]), has_last_observation=end == self._length)
            )
            start = end
        return episodes

    def _observations(self) -> tuple[np.ndarray, ...]:
        parts = tuple(
            np.array(
                [self._codec.encode_part(raw, part) for raw in self._column(part.name, self._length + 1)]
            )
            for part in self._spec.parts
        )
        names = [*(part.name for part in self._spec.parts), "rewards"]
        for name, values in zip(names, (*parts, self._rewards), strict=True):
            if len(places := np.argwhere(~np.isfinite(values))):
                raise ValueError(f"its {name} holds NaN or infinity in row {places[0][0]}")
        return parts

    def _actions(self) -> np.ndarray:
        action = self._spec.action
        leaves = [
            (leaf, self._column(action_name(leaf, "actions"), self._length))
            for leaf in action.parts or [action]
        ]
        steps = [nest([(leaf, raw[time]) for leaf, raw in leaves]) for time in range(self._length)]
        actions = np.array([self._codec.actions.encode(step) for step in steps])
        for leaf, raw in leaves:
            _check_bounds(np.reshape(raw, (self._length, -1)), leaf)
        return actions

    def _masks(self, parts: tuple[np.ndarray, ...]) -> np.ndarray:
        given = (
            self._column("masks", self._length + 1) if "masks" in self._arrays else self._codec.mask_in(parts)
        )
        masks = [None] * (self._length + 1) if given is None else given
        return np.array([self._codec.actions.encode_mask(mask, ended=True) for mask in masks])


def _check_bounds(values: np.ndarray, leaf: ActionSpec) -> None:
    """`values` are `[T, width]` actions in the environment's own terms."""
    if leaf.kind != "box":
        return
    codec = ActionCodec(leaf)
    slack = SLACK * codec.radius
    if len(places := np.argwhere((values < codec.low - slack) | (values > codec.high + slack))):
        row, column = places[0]
        raise ValueError(
            f"its {action_name(leaf, 'actions')} leave the bounds {codec.low[column]:g} to "
            f"{codec.high[column]:g}, with {values[row, column]:g} in row {row}"
        )


def _check_legal(actions: np.ndarray, masks: np.ndarray, action: ActionSpec) -> None:
    if not action.masked:
        return
    steps = np.arange(len(actions))
    for column, legal in enumerate(np.split(masks[:-1], np.cumsum(action.sizes)[:-1], axis=1)):
        forbidden = legal.any(axis=1) & ~legal[steps, actions[:, column].astype(int)]
        if forbidden.any():
            raise ValueError(f"its masks forbid the action in row {forbidden.argmax()}")
