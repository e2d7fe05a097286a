"""Reading Gymnasium spaces into specs."""

import math
from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from ..errors import UsageError
from ..specs import ActionSpec, EnvSpec, Part

__all__ = ["read_spaces"]

MAX_CATEGORIES = 100_000  # Each category is one input or output of a network.
MAX_PART_SIZE = 2**24
SMALLEST_IMAGE = 36  # The side below which the strided convolutions have nothing left.

Path = tuple[str | int, ...]
_ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def read_spaces(observations: spaces.Space, actions: spaces.Space, *, masked: bool = False) -> EnvSpec:
    """Describe a pair of spaces. Text fields are left out: `text_fields` names them."""
    parts = tuple(_part(path, leaf) for path, leaf in _leaves(observations) if not _is_text(leaf))
    if not parts:
        raise UsageError(f"The observation space {observations} holds no numbers to learn from.")
    return EnvSpec(parts, _action(actions, masked))


def text_fields(observations: spaces.Space) -> list[str]:
    return [".".join(map(str, path)) for path, leaf in _leaves(observations) if _is_text(leaf)]


def _leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.keys(), key=str):
            yield from _leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for position, inner in enumerate(space):
            yield from _leaves(inner, (*path, position))
    else:
        yield path, space


def _is_text(space: spaces.Space) -> bool:
    return space.dtype is not None and space.dtype.kind in "US"


def _choices(space: spaces.Discrete | spaces.MultiDiscrete) -> tuple[tuple[int, ...], tuple[int, ...]]:
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    if sum(sizes) > MAX_CATEGORIES:
        raise UsageError(f"{space} has {sum(sizes):,} categories; the limit is {MAX_CATEGORIES:,}.")
    return tuple(sizes), tuple(np.ravel(space.start).tolist())


def _part(path: Path, space: spaces.Space) -> Part:
    if not isinstance(space, _ARRAYS):
        raise UsageError(
            f"The observation space {space} is not supported. Use Box, Discrete, MultiDiscrete and "
            "MultiBinary, alone or inside Tuple and Dict; a --wrapper can convert it."
        )
    raw = tuple(map(int, space.shape or ()))
    if not 0 < math.prod(raw) <= MAX_PART_SIZE:
        raise UsageError(f"An observation of shape {raw} must hold 1 to {MAX_PART_SIZE:,} numbers.")
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes, starts = _choices(space)
        return Part(path, "category", (len(sizes),), "int64", raw, sizes, starts)

    channels_first = len(raw) == 3 and raw[0] < min(raw[1:])
    shape = (*raw[1:], raw[0]) if channels_first else (*raw, 1) if len(raw) == 2 else raw
    side = min(shape[:2]) if len(shape) == 3 else 0
    is_bytes = isinstance(space, spaces.MultiBinary) or space.dtype in (np.uint8, np.bool_)
    dtype = "uint8" if is_bytes else "float32"
    if side >= SMALLEST_IMAGE:
        brightest = max(int(np.max(getattr(space, "high", 1))), 1) if is_bytes else 0
        return Part(path, "image", shape, dtype, raw, channels_first=channels_first, brightest=brightest)
    # A small table of floats is more often a list of things than a map.
    if side >= 5 and (len(raw) == 3 or not np.issubdtype(space.dtype, np.floating)):
        return Part(path, "grid", shape, dtype, raw, channels_first=channels_first)
    return Part(path, "vector", (math.prod(raw),), "float32", raw)


def _action(space: spaces.Space, masked: bool) -> ActionSpec:
    if not isinstance(space, _ARRAYS):
        raise UsageError(
            f"The action space {space} is not supported. Use Discrete, MultiDiscrete, MultiBinary or Box; "
            "a --wrapper can convert it."
        )
    shape, dtype = tuple(map(int, space.shape or ())), str(space.dtype)
    if isinstance(space, spaces.Box):
        low, high = (
            tuple(float(bound) if abs(float(bound)) < 1e30 else None for bound in bounds.ravel())
            for bounds in (space.low, space.high)
        )
        return ActionSpec("box", shape, dtype, low=low, high=high)
    if isinstance(space, spaces.MultiBinary):
        count = math.prod(shape)
        return ActionSpec("multi_binary", shape, dtype, (2,) * count, (0,) * count, masked=masked)
    if isinstance(space, spaces.Discrete):
        return ActionSpec("discrete", shape, dtype, *_choices(space), masked=masked)
    return ActionSpec("multi_discrete", shape, dtype, *_choices(space), masked=masked)
