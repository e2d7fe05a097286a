"""Translating between an environment's own values and the arrays that agents work on."""

from typing import Any

import numpy as np

from ..errors import UsageError
from ..specs import EnvSpec, Part


def pick(observation: Any, part: Part) -> Any:
    for key in part.path:
        observation = observation[key]
    return observation


class Codec:
    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec
        action = spec.action
        self.low = np.array([-np.inf if bound is None else bound for bound in action.low])
        self.high = np.array([np.inf if bound is None else bound for bound in action.high])
        # [-1, 1] spans a bounded dimension; the others are taken as they come.
        bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = np.where(bounded, self.low, -1.0), np.where(bounded, self.high, 1.0)
        self.centre, self.radius = (high + low) / 2, (high - low) / 2
        self._all_legal = np.ones(action.mask_size, bool)

    def encode_observation(self, observation: Any) -> tuple[np.ndarray, ...]:
        """Always copies, because an environment may change its array in place."""
        return tuple([self._encode_part(observation, part) for part in self.spec.parts])

    @staticmethod
    def _encode_part(observation: Any, part: Part) -> np.ndarray:
        try:
            array = np.array(pick(observation, part), part.dtype)
            if array.shape != part.raw_shape and array.squeeze().shape != tuple(
                side for side in part.raw_shape if side != 1
            ):
                raise ValueError(f"its shape is {array.shape}, not {part.raw_shape}")
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise UsageError(f"The {part.name} does not fit the observation space: {error!r}.") from error
        if part.channels_first:
            return array.reshape(part.raw_shape).transpose(1, 2, 0)
        if array.shape != part.shape:
            array = array.reshape(part.shape)
        if part.kind == "category":
            for value, start, size in zip(array.tolist(), part.starts, part.sizes, strict=True):
                if not start <= value < start + size:
                    raise UsageError(
                        f"The {part.name} is {value}, but its space allows {start} to {start + size - 1}."
                    )
            if any(part.starts):
                array -= part.starts
        return array

    def decode_observation(self, parts: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
        """A batch of observations in the environment's own shapes and values, by the parts' names."""
        decoded = {}
        for part, values in zip(self.spec.parts, parts, strict=True):
            if part.channels_first:
                values = values.transpose(0, 3, 1, 2)
            decoded[part.name] = (values + part.starts if part.starts else values).reshape(
                -1, *part.raw_shape
            )
        return decoded

    def encode_mask(self, mask: Any, *, ended: bool = False) -> np.ndarray:
        """Takes flags for every choice, flat or as one array for each dimension of the action."""
        action = self.spec.action
        if mask is None or not action.masked:
            return self._all_legal
        if isinstance(mask, tuple | list):
            mask = np.concatenate([np.ravel(flags) for flags in mask])
        flags = np.array(mask, bool).ravel()
        if flags.size != action.mask_size:
            raise UsageError(f"The action mask has {flags.size} flags, but {action.mask_size} are needed.")
        if not np.logical_or.reduceat(flags, np.cumsum((0, *action.sizes[:-1]))).all():
            if ended:
                return self._all_legal
            raise UsageError("The action mask allows no action, but the episode has not ended.")
        return flags

    def random_action(self, random: np.random.Generator, mask: np.ndarray | None) -> np.ndarray:
        """An encoded action, uniform over the legal ones."""
        spec = self.spec.action
        draws = random.random(sum(spec.sizes)) + (0 if mask is None else mask)
        choices = [piece.argmax() for piece in np.split(draws, np.cumsum(spec.sizes))[:-1]]
        return np.array([*choices, *random.uniform(-1, 1, len(spec.low))], spec.dtype)

    def decode_action(self, action: np.ndarray) -> Any:
        spec = self.spec.action
        if spec.kind == "discrete":
            return action.item() + spec.starts[0]
        if spec.kind == "box":
            values = np.clip(self.centre + self.radius * action, self.low, self.high)
            if not spec.raw_dtype.startswith("float"):
                values = np.rint(values)
        else:
            values = action + spec.starts
        return values.astype(spec.raw_dtype).reshape(spec.raw_shape)
