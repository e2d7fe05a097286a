"""Translating between a table's own values and the spaces of an agent that learned from it."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...errors import UsageError, suggest
from ...specs import EnvSpec, TableLayout


def folded(text: Any) -> str:
    """Names and categories match whatever their letter case, spacing, Unicode form and a full stop."""
    words = unicodedata.normalize("NFKC", str(text)).lower().replace("_", " ").split()
    return " ".join(words).removesuffix(".") or str(text).strip()


def table_spaces(layout: TableLayout, low: Any, high: Any) -> tuple[spaces.Space, spaces.Space]:
    """`low` and `high` bound continuous actions."""
    counts = [len(layout.categories[place]) for place in layout.indexed]
    width = sum(len(each) or 1 for each in layout.categories) - sum(counts)
    observations: spaces.Space = spaces.Box(-np.inf, np.inf, (width,))
    if counts:
        observations = spaces.Dict(
            ({"numbers": observations} if width else {}) | {"texts": spaces.MultiDiscrete(counts)}
        )
    sizes = [len(each) for each in layout.choices]
    if not sizes:
        return observations, spaces.Box(np.array(low, np.float32), np.array(high, np.float32))
    return observations, spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(sizes)


def observation_of(row: Any, spec: EnvSpec) -> Any:
    """An observation from the values of a table's observed columns, given in order or by name."""
    layout = spec.table
    if layout is None or not (layout.gives_spaces or (isinstance(row, Mapping) and not spec.parts[0].path)):
        return row
    values = _in_order(row, layout.observation)
    if not layout.gives_spaces:
        return np.reshape(values, spec.parts[0].raw_shape)
    pieces = list(map(_encoded, layout.observation, layout.categories, values))
    amounts = np.concatenate(
        [[], *(x for at, x in enumerate(pieces) if at not in layout.indexed)], dtype=np.float32
    )
    return (
        {"numbers": amounts, "texts": [pieces[at].argmax() for at in layout.indexed]}
        if layout.indexed
        else amounts
    )


def _in_order(row: Any, names: tuple[str, ...]) -> list[Any]:
    if not isinstance(row, Mapping):
        if len(values := np.array(row, object).ravel().tolist()) != len(names):
            raise UsageError(
                f"The observation has {len(values)} values, but the columns are {', '.join(names)}."
            )
        return values
    by_name = {folded(key): value for key, value in row.items()}
    if missing := [name for name in names if folded(name) not in by_name]:
        raise UsageError(
            f"The observation lacks the column {missing[0]!r}.{suggest(missing[0], map(str, row))}"
        )
    return [np.ravel(row[name] if name in row else by_name[folded(name)])[0] for name in names]


def _encoded(name: str, categories: tuple[str, ...], value: Any) -> np.ndarray:
    if categories:
        if not (matches := np.array([folded(each) == folded(value) for each in categories])).any():
            raise UsageError(f"The logs never had {value!r} as {name}, only {', '.join(categories)}.")
        return matches
    try:
        return np.array([float(value)])
    except (TypeError, ValueError):
        raise UsageError(f"The observation's {name} must be a number, not {value!r}.") from None


def own_action(action: Any, spec: EnvSpec) -> Any:
    """The action columns' own values. Several come as a tuple."""
    if spec.table is None or not spec.table.choices:
        return action
    values = tuple(each[index] for each, index in zip(spec.table.choices, np.ravel(action), strict=True))
    return values[0] if len(values) == 1 else values


class AsTable(gym.Wrapper):
    """Gives an environment the spaces of an agent that knows only a table."""

    def __init__(self, env: Any, spec: EnvSpec) -> None:
        if not isinstance(env, gym.Env):
            raise UsageError("An agent whose spaces came from a table cannot play a vector environment.")
        super().__init__(env)
        assert spec.table
        self._spec = spec
        self.observation_space, self.action_space = table_spaces(
            spec.table, spec.action.low, spec.action.high
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation_of(observation, self._spec), info

    def step(self, action: Any) -> Any:
        observation, *outcome = self.env.step(self._for_env(own_action(action, self._spec)))
        return observation_of(observation, self._spec), *outcome

    def _for_env(self, action: Any) -> Any:
        space: Any = self.env.action_space
        fitted = action
        if space.shape is not None and np.asarray(action).dtype.kind in "biuf":
            if np.size(action) == np.prod(space.shape) and isinstance(space, spaces.Box):
                values = np.reshape(action, space.shape)  # Logs may pass a bound by rounding.
                values = values if space.dtype.kind == "f" else np.rint(values)
                fitted = np.clip(values, space.low, space.high).astype(space.dtype)
            elif space.shape:
                fitted = np.asarray(action)
        if not space.contains(fitted):
            raise UsageError(
                f"The logged action {action!r} is not in this environment's {space}. Train with --env, "
                "so that it gives the spaces, or translate actions in the environment."
            )
        return fitted
