"""Putting a table's rows in the order of their episodes, and finding where those end."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...system.console import notice
from .table_files import Table


class Order(NamedTuple):
    """All but `rows` are in that order."""

    rows: np.ndarray
    ends: np.ndarray  # Where each episode stops.
    terminated: np.ndarray
    is_closing: np.ndarray  # A last row that has only the observation after the last step.


def find_order(table: Table, roles: Mapping[str, list[str]]) -> Order:
    keys = []
    for name in roles.get("episode", ()):
        table.require(name)
        keys.append(table.identities(name))
    if "step" in roles:
        rows, is_last = _by_steps(table, roles["step"][0], keys)
    else:  # Files may each count their episodes from 1.
        rows, is_last = _sorted([table.file, *keys], np.arange(len(table.file)))
    is_empty = np.all([table.missing(name) for name in (*roles["action"], *roles["reward"])], axis=0)
    is_closing = is_empty[rows] & is_last & ~np.roll(is_last, 1)
    is_step = np.ones(len(rows), bool)
    is_step[rows[is_closing]] = False
    flags = {role: np.zeros(len(rows), bool) for role in ("terminated", "truncated")}
    for role in ("action", "reward", *flags):
        for name in roles.get(role, ()):
            table.require(name, is_step)
            flags |= {role: table.flags(name)[rows]} if role in flags else {}
    has_ended = (flags["terminated"] | flags["truncated"]) & ~np.roll(is_closing, -1)
    return Order(rows, np.flatnonzero(is_last | has_ended) + 1, flags["terminated"], is_closing)


def _sorted(keys: list[np.ndarray], times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order, and whether each is the last with its keys."""
    rows = np.lexsort([times, *reversed(keys)])
    changes = np.any([np.zeros(len(rows) - 1, bool), *(np.diff(key[rows]) != 0 for key in keys)], axis=0)
    return rows, np.append(changes, True)


def _by_steps(table: Table, name: str, keys: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    table.require(name)
    are_dates = table.is_text(name)
    times = table.times(name) if are_dates else table.numbers(name)
    # An episode may go on in another file, unless files repeat each other's steps.
    for episode in (keys or [table.file], [table.file, *keys]):
        rows, is_last = _sorted(episode, times)
        strides = np.append(np.diff(times[rows]), 0)
        if not (is_repeated := (strides == 0) & ~is_last).any():
            break
    repeats = np.zeros(len(rows), bool)
    repeats[rows[np.roll(is_repeated, 1)]] = True
    table.refuse(name, repeats, "is a step that its episode has already; check --columns episode=")
    # Dates skip weekends, and have months of unequal length. Counted steps skip only where rows are lost.
    inner = strides[~is_last]
    if (
        not are_dates
        and len(inner)
        and np.mean(inner == 1) > 0.5
        and (gaps := (strides > 1) & ~is_last).any()
    ):
        notice(f"the column {name!r} skips steps in {gaps.sum():,} places. An episode is cut in two at each.")
        is_last |= gaps
    return rows, is_last
