"""Reading the numbers that `--state` names. Those that a step does not give are NaN, for unknown."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import UsageError, suggest
from ...specs import EnvSpec, StateKey, is_named
from ..spaces.actions import pick
from .info import flat_info


def state_in_info(
    names: Sequence[str], numbers: Mapping[str, np.ndarray], spec: EnvSpec
) -> tuple[StateKey, ...]:
    """`numbers` are those that an episode's info had. A name may stand for a dict of them."""
    for name in names:
        if not any(is_named(key, [name]) for key in numbers):
            known = [*numbers, *(".".join(map(str, part.path)) for part in spec.parts if part.path)]
            raise UsageError(
                f"--state {name}: neither the observation nor the info of an episode has numbers of that "
                f"name. They have: {', '.join(known) or 'no keys'}.{suggest(name, known)}"
            )
    return tuple(
        StateKey((key,), numbers[key].size, in_info=True) for key in sorted(numbers) if is_named(key, names)
    )


def _in_info(info: Mapping[Any, Any], key: StateKey) -> Any:
    return info[key.name] if key.name in info else dict(flat_info(info)).get(key.name)


def _in_observation(observation: Any, key: StateKey) -> Any:
    try:
        return pick(observation, key.path)
    except LookupError:
        return None


def _numbers(value: Any, key: StateKey, rows: tuple[int, ...] = ()) -> np.ndarray:
    if value is None:
        return np.full((*rows, key.size), np.nan, np.float32)
    try:
        return np.array(value, np.float32).reshape(*rows, key.size)
    except (TypeError, ValueError) as error:
        raise UsageError(f"--state: {key} had {key.size} numbers at first, but now: {error}.") from error


def read_state(keys: Sequence[StateKey], observation: Any, info: Mapping[str, Any]) -> np.ndarray:
    values = (_in_info(info, key) if key.in_info else _in_observation(observation, key) for key in keys)
    return np.concatenate(list(map(_numbers, values, keys)))


def read_states(
    keys: Sequence[StateKey], observations: Any, info_of: Callable[[int], Mapping[str, Any]], size: int
) -> np.ndarray:
    """`[size, numbers]`, from a vector environment."""
    infos = [info_of(index) for index in range(size) if any(key.in_info for key in keys)]
    columns = [
        np.array([_numbers(_in_info(info, key), key) for info in infos])
        if key.in_info
        else _numbers(_in_observation(observations, key), key, (size,))
        for key in keys
    ]
    return np.concatenate(columns, axis=1)
