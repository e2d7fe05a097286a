"""Checking what a batch of environments gave, and marking the first steps of episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import MISSING_READINGS, NonFiniteError
from ...specs import EnvSpec, Part
from ..spaces.codec import Codec
from .interface import TimeStep

_LARGEST_REWARD = 1e38  # Training works in float32.


class TimeSteps:
    def __init__(self, spec: EnvSpec, size: int) -> None:
        self._spec, self._parts, self._masked = spec, spec.parts, spec.action.masked
        self._all_legal = np.ones((size, 1), bool)
        self.starting = np.zeros(size, bool)  # Where the next step is an episode's first.

    def first(self, arrays: Sequence[np.ndarray]) -> TimeStep:
        never = np.zeros_like(self.starting)
        self.starting = ~never
        return self.next(arrays, np.zeros(len(never)), never, never, ())

    def next(
        self, arrays: Sequence[np.ndarray], reward: Any, terminated: Any, truncated: Any, infos: Sequence[Any]
    ) -> TimeStep:
        # Counting takes a fraction of the time of `all`, which matters at every step.
        for part, values in zip(self._parts, arrays, strict=False):
            if part.dtype == "float32" and np.count_nonzero(np.isfinite(values)) < values.size:
                raise self._bad_reading(part, arrays)
        if np.count_nonzero(np.abs(reward) < _LARGEST_REWARD) < reward.size:
            raise NonFiniteError("the environment's reward")
        mask = arrays[-1].astype(bool, copy=False) if self._masked else self._all_legal
        first, self.starting = self.starting, terminated | truncated
        told = {index: numbers for index, numbers in enumerate(infos) if numbers is not None}
        parts = len(self._parts)
        state = (arrays[parts],) if self._spec.state else ()
        return TimeStep(tuple(arrays[:parts]), mask, first, reward, terminated, truncated, told, state)

    def _bad_reading(self, part: Part, arrays: Sequence[np.ndarray]) -> NonFiniteError:
        decoded = Codec(self._spec).decode_observation(tuple(arrays[: len(self._parts)]))
        name, values = next(pair for pair in decoded.items() if not np.isfinite(pair[1]).all())
        slot, *index = np.argwhere(~np.isfinite(values))[0].tolist()
        detail = f"{name}{index or ''} is {values[slot, *index]}. {MISSING_READINGS}"
        return NonFiniteError(f"the environment's {part.name}", detail=detail)
