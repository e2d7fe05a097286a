"""Translating between an environment's own observations and the arrays that agents work on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import UsageError
from ...specs import EnvSpec, Part
from . import sets
from .actions import ActionCodec, pick
from .text import as_counts


class Codec:
    def __init__(self, spec: EnvSpec) -> None:
        self.spec, self.actions = spec, ActionCodec(spec.action)

    def encode_observation(self, observation: Any, new_episode: bool = False) -> tuple[np.ndarray, ...]:
        """Always copies, because an environment may change its array in place."""
        return tuple(
            [
                np.array([new_episode], np.int64)
                if part.marks_episodes
                else _encode_part(observation, part, part.path)
                for part in self.spec.parts
            ]
        )

    def encode_batch(self, observations: Any, size: int) -> tuple[np.ndarray, ...]:
        """Encode the batched observations of a vector environment."""
        return tuple([_encode_part(observations, part, part.path, (size,)) for part in self.spec.parts])

    @staticmethod
    def encode_part(raw: Any, part: Part) -> np.ndarray:
        return _encode_part(raw, part, path=())

    @staticmethod
    def encode_rows(raw: np.ndarray, part: Part) -> np.ndarray:
        return _encode_part(raw, part, path=(), batch=(len(raw),))

    @staticmethod
    def decode_rows(values: np.ndarray, part: Part) -> np.ndarray:
        """The inverse of `encode_rows`, for a part that is no set."""
        if order := part.permutation:
            values = values.reshape(-1, *(part.raw_shape[axis] for axis in order))
            values = values.transpose(0, *np.argsort(order) + 1)
        if part.starts:
            values = values + part.starts
        return values.reshape(-1, *part.raw_shape)

    def encode_mask(self, mask: Any, parts: Sequence[np.ndarray], ended: bool = False) -> np.ndarray:
        """The mask that goes with one encoded observation."""
        if self.spec.action.chosen_from is None:
            return self.actions.encode_mask(mask, ended=ended)
        present = parts[self.spec.action.chosen_from][: self.spec.action.sizes[0], 0] > 0
        flags = self.actions.encode_mask(mask, ended=ended or not present.any())
        if not ended and present.any() and not (present & flags[: len(present)]).any():
            raise UsageError("The action mask allows none of the items that there are to choose from.")
        return flags

    def mask_in(self, parts: tuple[np.ndarray, ...]) -> np.ndarray | None:
        """The mask that encoded observations hold, if the environment puts it there."""
        indices = self.spec.action.mask_parts
        return np.concatenate([parts[index] for index in indices], axis=-1) if indices else None

    def decode_observation(self, parts: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
        """A batch of observations in the environment's own shapes and values, by the parts' names."""
        decoded = dict[str, np.ndarray]()
        for part, values in zip(self.spec.parts, parts, strict=True):
            if part.kind == "set":
                decoded |= sets.unpacked(values, part)
            else:
                decoded[part.name] = self.decode_rows(values, part)
        return decoded


def _encode_part(
    observation: Any, part: Part, path: tuple[str | int, ...], batch: tuple[int, ...] = ()
) -> np.ndarray:
    raw_shape, shape = batch + part.raw_shape, batch + part.shape
    try:
        value = pick(observation, path) if path else observation
        if part.kind == "set":
            given = [value[index] for index in range(batch[0])] if batch else [value]
            return np.array([sets.packed(each, part, Codec.encode_rows) for each in given]).reshape(shape)
        array = np.array(as_counts(value) if part.words else value)
        if array.shape != raw_shape and array.squeeze().shape != tuple(
            side for side in raw_shape if side != 1
        ):
            raise ValueError(f"its shape is {array.shape}, not {raw_shape}")
        if array.dtype != part.dtype:
            array = _cast(array, part.dtype)
    except UsageError:
        raise
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        reason = error if isinstance(error, ValueError) else repr(error)
        raise UsageError(f"The {part.name} does not fit the observation space: {reason}.") from error
    if part.permutation:
        order = (*range(len(batch)), *(axis + len(batch) for axis in part.permutation))
        array = array.reshape(raw_shape).transpose(order)
    if array.shape != shape:
        array = array.reshape(shape)
    if part.kind == "category":
        for row in array.tolist() if batch else [array.tolist()]:
            _check_categories(row, part)
        if any(part.starts):
            array -= part.starts
    return array


def _check_categories(values: list[int], part: Part) -> None:
    for value, start, size in zip(values, part.starts, part.sizes, strict=True):
        if not start <= value < start + size:
            raise UsageError(
                f"The {part.name} is {value}, but its space allows {start} to {start + size - 1}."
            )


def _cast(array: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "float32" or np.can_cast(array.dtype, dtype):
        return array.astype(dtype)
    with np.errstate(invalid="ignore"):
        cast = array.astype(dtype)
    if (lost := cast != array).any():
        raise ValueError(f"it is declared as {dtype}, which cannot hold its value {array[lost].flat[0]}")
    return cast
