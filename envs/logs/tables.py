"""From a table with a row for each step to encoded episodes, and to spaces if no environment gives them."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError
from ...specs import ActionSpec, EnvSpec, Part, TableLayout
from ...system.console import notice
from ..spaces.actions import ActionCodec
from ..spaces.codec import Codec
from ..spaces.reading import read_spaces
from ..spaces.table_codec import folded, table_spaces
from .episodes import SLACK, Episode
from .roles import OPTIONAL, read_roles
from .table_files import Table
from .table_order import Order, find_order

_MOST_CHOICES = 1024


def read_table(
    files: Sequence[Path], columns: Sequence[str], spec: EnvSpec | None, actions: str = "any"
) -> tuple[list[Episode], EnvSpec]:
    """Without a `spec`, the table gives one, with `actions` that are "discrete", "continuous" or "any"."""
    roles = read_roles(columns)
    named = [name for names in roles.values() for name in names]
    usual = [role for role in OPTIONAL if role not in roles and role not in map(folded, named)]
    with contextlib.closing(Table(files, named, usual)) as table:
        roles |= {role: [role] for role in usual if role in table.names}
        for name in roles["observation"]:
            table.require(name)
        order = find_order(table, roles)
        spec = spec or _spec_of(table, roles, actions)
        for role in ("observation", "action") if spec.table else ():
            roles[role] = _in_order_of(getattr(spec.table, role), roles[role])
        if spec.table and spec.table.gives_spaces:
            parts, taken = _in_own_spaces(table, roles, spec)
        else:
            parts = _observations(table, roles["observation"], spec)
            taken = _actions(table, roles["action"], spec.action)
            names = TableLayout(tuple(roles["observation"]), tuple(roles["action"]))
            spec = dataclasses.replace(spec, table=spec.table or names)
        rewards = table.numbers(roles["reward"][0]).astype(np.float32)
    return _episodes(order, parts, taken, rewards, spec), spec


def _in_order_of(known: Sequence[str], names: list[str]) -> list[str]:
    """If they are the same columns."""
    by_name = {folded(name): name for name in names}
    return (
        [by_name[folded(name)] for name in known] if sorted(by_name) == sorted(map(folded, known)) else names
    )


def _episodes(
    order: Order, parts: Sequence[np.ndarray], actions: np.ndarray, rewards: np.ndarray, spec: EnvSpec
) -> list[Episode]:
    episodes, codec = [], Codec(spec)
    for start, end in itertools.pairwise([0, *order.ends.tolist()]):
        is_closed, rows = bool(order.is_closing[end - 1]), order.rows[start:end]
        seen, steps = (rows, rows[:-1]) if is_closed else (np.append(rows, rows[-1]), rows)
        observations = tuple(part[seen] for part in parts)
        masks = codec.mask_in(observations)
        masks = np.ones((len(seen), spec.action.mask_size), bool) if masks is None else masks > 0
        terminated = bool(order.terminated[start:end].any())
        episodes.append(Episode(observations, masks, actions[steps], rewards[steps], terminated, is_closed))
    return episodes


def _choices(table: Table, name: str) -> tuple[Any, ...]:
    if table.is_text(name):
        return tuple(table.categories(name).names)
    values = table.numbers(name)
    values = np.unique(values[~np.isnan(values)])
    return tuple((values if (values % 1).any() else values.astype(np.int64)).tolist())


def _spec_of(table: Table, roles: Mapping[str, list[str]], actions: str) -> EnvSpec:
    names = roles["observation"]
    categories = tuple(tuple(table.categories(name).names) if table.is_text(name) else () for name in names)
    choices = tuple(_choices(table, name) for name in roles["action"])
    if actions == "any":
        are_amounts = any(isinstance(each[0], float) or len(each) > _MOST_CHOICES for each in choices)
        actions = "continuous" if are_amounts else "discrete"
    for name, each in zip(roles["action"], choices, strict=True):
        if actions == "continuous" and isinstance(each[0], str):
            raise UsageError(f"The action {name!r} is text, so it is a choice. Use dqn or drqn.")
        if actions == "discrete" and len(each) > _MOST_CHOICES:
            raise UsageError(
                f"The action {name!r} has {len(each):,} different values, too many to choose among. "
                "Use sac or sac-lstm, or round it."
            )
    layout = TableLayout(
        tuple(names), tuple(roles["action"]), True, categories, choices if actions == "discrete" else ()
    )
    spaces = table_spaces(layout, [each[0] for each in choices], [each[-1] for each in choices])
    return dataclasses.replace(read_spaces(*spaces), table=layout)


def _in_own_spaces(
    table: Table, roles: Mapping[str, list[str]], spec: EnvSpec
) -> tuple[list[np.ndarray], np.ndarray]:
    layout = spec.table
    assert layout
    _require_count(roles["observation"], len(layout.observation), "observation")
    columns = [
        table.categories(name, known).codes[:, None] == np.arange(len(known))
        if known
        else table.numbers(name)
        for name, known in zip(roles["observation"], layout.categories, strict=True)
    ]
    parts = [np.column_stack(columns).astype(np.float32)]
    if not layout.choices:
        return parts, _actions(table, roles["action"], spec.action)
    _require_count(roles["action"], len(layout.choices), "action")
    pairs = zip(roles["action"], layout.choices, strict=True)
    return parts, np.column_stack([_places_among(table, name, choices) for name, choices in pairs])


def _places_among(table: Table, name: str, choices: Sequence[Any]) -> np.ndarray:
    """Numbers among `choices` are in rising order."""
    if isinstance(choices[0], str):
        return table.categories(name, choices).codes
    values = table.numbers(name)
    is_unknown = ~np.isin(values, choices) & ~np.isnan(values)
    table.refuse(
        name, is_unknown, f"is not one of the {len(choices):,} values from {choices[0]} to {choices[-1]}"
    )
    return np.searchsorted(choices, np.nan_to_num(values))


def _require_count(names: Sequence[str], count: int, role: str) -> None:
    if len(names) != count:
        raise UsageError(
            f"The {role} has {count:,} numbers, but --columns names {len(names)}: {', '.join(names)}."
        )


def _observations(table: Table, names: list[str], spec: EnvSpec) -> list[np.ndarray]:
    """In an environment's spaces. The keys of a Dict take the columns of their names, or else go in turn."""
    sizes = [math.prod(part.raw_shape) for part in spec.parts]
    _require_count(names, sum(sizes), "observation")
    keys = [str(part.path[-1]) for part in spec.parts if part.path]
    names = _in_order_of(keys, names)
    if (
        len(keys) > 1
        and isinstance(spec.parts[0].path[0], str)
        and list(map(folded, names)) != list(map(folded, keys))
    ):
        notice(f"the observation's columns fill its parts in this order: {', '.join(keys)}.")
    starts = np.cumsum([0, *sizes]).tolist()
    return [
        _part(table, names[start : start + size], part)
        for part, start, size in zip(spec.parts, starts, sizes, strict=False)
    ]


def _part(table: Table, names: list[str], part: Part) -> np.ndarray:
    if part.kind == "category":
        ranges = [range(start, start + size) for start, size in zip(part.starts, part.sizes, strict=True)]
        return np.column_stack([_places_among(table, *pair) for pair in zip(names, ranges, strict=True)])
    values = np.column_stack([table.numbers(name) for name in names])
    return Codec.encode_rows(values.reshape(-1, *part.raw_shape), part)


def _actions(table: Table, names: list[str], action: ActionSpec) -> np.ndarray:
    """An action's choices come before its continuous values."""
    _require_count(names, action.width, "action")
    codec, columns = ActionCodec(action), []
    for name, start, size in zip(names, action.starts, action.sizes, strict=False):
        columns.append(_places_among(table, name, range(start, start + size)))
    for place, name in enumerate(names[len(action.sizes) :]):
        values, low, high, radius = (
            table.numbers(name),
            codec.low[place],
            codec.high[place],
            codec.radius[place],
        )
        slack = SLACK * radius + 1e-6 * np.abs(values)
        table.refuse(
            name, (values < low - slack) | (values > high + slack), f"is outside {low:g} to {high:g}"
        )
        columns.append((values - codec.centre[place]) / (radius or 1))
    return np.nan_to_num(np.column_stack(columns)).astype(action.dtype)
