"""From a table with a row for each step to encoded episodes, and to spaces if no environment gives them."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....errors import UsageError
from ....specs import EnvSpec, Part, TableLayout
from ...spaces.actions import ActionCodec
from ...spaces.codec import Codec
from ...spaces.reading import read_spaces
from ...spaces.table_codec import folded, table_spaces
from ..episodes import SLACK, Episode, Logs
from .endings import Cuts, cut_into_episodes
from .order import find_order
from .roles import read_columns
from .table import Table

_MOST_CHOICES = 1024
_MOST_ONE_HOT = 16  # A column with more texts is stored as their numbers, which takes far less room.


def read_table(
    files: Sequence[Path], columns: Sequence[str], spec: EnvSpec | None, actions: str = "any"
) -> Logs:
    """Without a `spec`, the table gives one, with `actions` that are "discrete", "continuous" or "any"."""
    given, answers = read_columns(columns)
    table = Table(files, given)
    table.refuse_sums()
    for name in table.roles["observation"]:
        table.require(name)
    cuts = cut_into_episodes(table, find_order(table), answers)
    roles = dict(table.roles)
    spec = spec or _spec_of(table, roles, actions)
    following = dict(zip(roles["observation"], roles.get("next_observation", ()), strict=False))
    for role in ("observation", "action") if spec.table else ():
        roles[role] = _in_order_of(getattr(spec.table, role), roles[role])
    if spec.table and spec.table.gives_spaces:
        observe, act = _in_own_spaces, _own_actions
    else:
        observe, act = _observations, _actions
        layout = TableLayout(tuple(roles["observation"]), tuple(roles["action"]))
        spec, roles["observation"] = (
            dataclasses.replace(spec, table=spec.table or layout),
            _by_keys(roles["observation"], spec),
        )
    parts = observe(table, roles["observation"], spec)
    if following:
        later = observe(table, [following[name] for name in roles["observation"]], spec)
        parts = [np.concatenate(pair) for pair in zip(parts, later, strict=True)]
    taken = act(table, roles["action"], spec)
    rewards = table.numbers(roles["reward"][0]).astype(np.float32)
    return Logs(_episodes(cuts, parts, taken, rewards, spec), spec, _account(table, cuts))


def _account(table: Table, cuts: Cuts) -> list[tuple[str, str]]:
    """For the start-up summary."""
    skipped = ", ".join(f"{count:,} {kind}" for kind, count in table.skipped.items() if count)
    files = f" of {len(table.paths):,} files" * (len(table.paths) > 1)
    lines = [("table", f"{len(table.file):,} rows{files}" + f"; lines left out: {skipped}" * bool(skipped))]
    lines += [("", "each row has the observation after its action")] * cuts.is_observed_after
    for role, names in table.roles.items():
        kinds = [f"{name} ({table.kinds[name]})" for name in names if name in table.kinds]
        lines += [("", f"{role}: {', '.join(kinds)}")] * (role != "category" and bool(kinds))
    return lines


def _in_order_of(known: Sequence[str], names: list[str]) -> list[str]:
    """If they are the same columns."""
    by_name = {folded(name): name for name in names}
    return (
        [by_name[folded(name)] for name in known] if sorted(by_name) == sorted(map(folded, known)) else names
    )


def _episodes(
    cuts: Cuts, parts: Sequence[np.ndarray], actions: np.ndarray, rewards: np.ndarray, spec: EnvSpec
) -> list[Episode]:
    observations, actions, rewards = (
        tuple(x[cuts.seen] for x in parts),
        actions[cuts.steps],
        rewards[cuts.steps],
    )
    masks = Codec(spec).mask_in(observations)
    masks = np.ones((len(cuts.seen), spec.action.mask_size), bool) if masks is None else masks > 0
    episodes, start = list[Episode](), 0
    for length, *ending in zip(
        *(x.tolist() for x in (cuts.lengths, cuts.terminated, cuts.has_last_observation)), strict=True
    ):
        steps, seen = (
            slice(start, start + length),
            slice(start + len(episodes), start + len(episodes) + length + 1),
        )
        episodes.append(
            Episode(
                tuple([x[seen] for x in observations]), masks[seen], actions[steps], rewards[steps], *ending
            )
        )
        start += length
    return episodes


def _choices(table: Table, name: str) -> tuple[Any, ...]:
    if table.is_text(name):
        return tuple(table.categories(name).names)
    values = table.numbers(name)
    values = np.unique(values[~np.isnan(values)])
    return tuple((values if (values % 1).any() else values.astype(np.int64)).tolist())


def _spec_of(table: Table, roles: Mapping[str, list[str]], actions: str) -> EnvSpec:
    names = roles["observation"]
    following = dict(zip(names, roles.get("next_observation", ()), strict=False))
    categories = tuple(
        tuple(table.categories(name, also=following.get(name)).names) if table.is_text(name) else ()
        for name in names
    )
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
        tuple(names),
        tuple(roles["action"]),
        True,
        categories,
        choices if actions == "discrete" else (),
        indexed=tuple(place for place, texts in enumerate(categories) if len(texts) > _MOST_ONE_HOT),
    )
    spaces = table_spaces(layout, [each[0] for each in choices], [each[-1] for each in choices])
    return dataclasses.replace(read_spaces(*spaces), table=layout)


def _in_own_spaces(table: Table, names: list[str], spec: EnvSpec) -> list[np.ndarray]:
    layout = spec.table
    assert layout
    _require_count(names, len(layout.observation), "observation")
    amounts, indices = [], []
    for place, (name, known) in enumerate(zip(names, layout.categories, strict=True)):
        if place in layout.indexed:
            indices.append(table.categories(name, known).codes)
        elif known:
            amounts.append(table.categories(name, known).codes[:, None] == np.arange(len(known)))
        else:
            amounts.append(table.numbers(name).astype(np.float32))
    groups = filter(None, (amounts, indices))
    return [
        np.column_stack(x).astype(part.dtype, copy=False) for x, part in zip(groups, spec.parts, strict=True)
    ]


def _own_actions(table: Table, names: list[str], spec: EnvSpec) -> np.ndarray:
    assert spec.table
    if not spec.table.choices:
        return _actions(table, names, spec)
    _require_count(names, len(spec.table.choices), "action")
    return np.column_stack(
        [_places_among(table, *pair) for pair in zip(names, spec.table.choices, strict=True)]
    )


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


def _by_keys(names: list[str], spec: EnvSpec) -> list[str]:
    """The keys of a Dict take the columns of their names. Others go in turn, if none is out of place."""
    keys = [str(part.path[-1]) for part in spec.parts if part.path for _ in range(math.prod(part.raw_shape))]
    names = _in_order_of(keys, names)
    for name, key in zip(names, keys, strict=False):
        if folded(name) != folded(key) and folded(name) in map(folded, keys):
            raise UsageError(
                f"--columns: {name} would fill the observation's part {key}. "
                f"Name the columns in this order: {', '.join(dict.fromkeys(keys))}."
            )
    return names


def _observations(table: Table, names: list[str], spec: EnvSpec) -> list[np.ndarray]:
    """In an environment's spaces."""
    sizes = [math.prod(part.raw_shape) for part in spec.parts]
    _require_count(names, sum(sizes), "observation")
    starts = np.cumsum([0, *sizes]).tolist()
    return [
        _part(table, names[start : start + size], part)
        for part, start, size in zip(spec.parts, starts, sizes, strict=False)
    ]


def _part(table: Table, names: list[str], part: Part) -> np.ndarray:
    if part.kind == "category":
        ranges = [range(start, start + size) for start, size in zip(part.starts, part.sizes, strict=True)]
        return np.column_stack([_places_among(table, *pair) for pair in zip(names, ranges, strict=True)])
    values = np.nan_to_num(np.column_stack([table.numbers(name) for name in names]))
    return Codec.encode_rows(values.reshape(-1, *part.raw_shape), part)


def _actions(table: Table, names: list[str], spec: EnvSpec) -> np.ndarray:
    """An action's choices come before its continuous values."""
    action = spec.action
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
