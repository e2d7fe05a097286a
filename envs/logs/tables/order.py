"""Putting a table's rows in order, as stretches of consecutive steps, each row once."""

from typing import NamedTuple

import numpy as np

from ....errors import UsageError
from ....system.console import notice
from .dates import may_wrap
from .table import Table

_DAY = 86_400
_WEEK = 7 * _DAY


class Order(NamedTuple):
    """Row numbers in sorted order, and flags that follow that order."""

    rows: np.ndarray
    is_last: np.ndarray  # Whether the row ends a stretch of consecutive steps.
    is_before_gap: np.ndarray


def find_order(table: Table) -> Order:
    keys = []
    for name in table.roles.get("episode", ()):
        table.require(name)
        keys.append(table.identities(name))
    if "step" in table.roles:
        return _by_steps(table, table.roles["step"][0], keys)
    if keys:
        _require_whole_in_files(table, keys)
    rows, is_last = _sorted([table.file, *keys], np.arange(len(table.file)))
    return Order(rows, is_last, np.zeros_like(is_last))


def _sorted(keys: list[np.ndarray], times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order, and whether each is the last with its keys."""
    rows = np.lexsort([times, *reversed(keys)])
    return rows, np.append(np.any([np.diff(key[rows]) != 0 for key in keys], axis=0), True)


def _require_whole_in_files(table: Table, keys: list[np.ndarray]) -> None:
    """Refuse an episode that spans files, since without a step column its parts cannot be ordered.

    Files that each number their own episodes from the same start are fine.
    """
    rows, is_last = _sorted(keys, table.file)
    starts = np.searchsorted(table.file, range(len(table.paths)))
    is_shared = (np.diff(table.file[rows]) != 0) & ~is_last[:-1]
    has_several = any(len(np.unique(key[table.file == 0])) > 1 for key in keys)
    if is_shared.any() and not (has_several and all(np.ptp(key[starts]) == 0 for key in keys)):
        earlier, later = rows[is_shared.argmax() :][:2]
        raise UsageError(
            f"{table.place(later)} is of the same episode as {table.place(earlier)}. Name a column of "
            "steps with --columns step=NAME, to join the parts, or give the episodes different names."
        )


def _by_steps(table: Table, name: str, keys: list[np.ndarray]) -> Order:
    table.require(name)
    times, are_dates = table.times(name)
    rows, is_last = _sorted(keys or [table.file], times)
    is_moved = (np.diff(rows) < 0) & ~is_last[:-1]
    if not are_dates and is_moved.any() and may_wrap(table.cells(name)):
        table.fail(
            name,
            rows[is_moved.argmax()],
            "is out of order as a number, and may be a date or a time. Write those as 2024-05-31 14:00",
        )
    is_repeat, is_conflict = _repeats(table, rows, is_last, times)
    if is_conflict.any() and _files_count_alike(table, rows, is_last, times, is_repeat, is_conflict):
        rows, is_last = _sorted([table.file, *keys], times)
        is_repeat, is_conflict = _repeats(table, rows, is_last, times)
    if is_conflict.any():
        at = int(is_conflict.argmax())
        problem = f"is a step that its episode has already, with other values ({table.place(rows[at - 1])})"
        table.fail(name, rows[at], f"{problem}. Check --columns episode=")
    table.skipped["that repeat another row"] += int(is_repeat.sum())
    rows, is_last = rows[~is_repeat], is_last[~np.roll(is_repeat, -1)]
    gaps = _gaps(times[rows], is_last, are_dates)
    if gaps.any():
        notice(
            f"the column {name!r} skips steps in {gaps.sum():,} places, first after "
            f"{table.place(rows[gaps.argmax()])}. An episode is cut in two at each."
        )
    return Order(rows, is_last | gaps, gaps)


def _repeats(
    table: Table, rows: np.ndarray, is_last: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row is of the same step as the one before, and whether it then has other values."""
    is_repeat = np.append(False, (np.diff(times[rows]) == 0) & ~is_last[:-1])
    differs = np.zeros_like(is_repeat)
    roles = [role for role in table.roles if role not in ("episode", "step")] if is_repeat.any() else []
    for role, name in [(each, name) for each in roles for name in table.roles[each]]:
        values = (table.flags(name) if role in ("terminated", "truncated") else table.values(name))[rows]
        differs |= ~np.isclose(values, np.roll(values, 1), rtol=1e-9, atol=0, equal_nan=True)
    return is_repeat, is_repeat & differs


def _files_count_alike(
    table: Table,
    rows: np.ndarray,
    is_last: np.ndarray,
    times: np.ndarray,
    is_repeat: np.ndarray,
    is_conflict: np.ndarray,
) -> bool:
    """Whether files reuse episode names: each file's steps start anew, and most repeated steps conflict."""
    episodes = np.cumsum(np.roll(is_last, 1)) - 1
    starts = times[rows][np.roll(is_last, 1)]
    _, firsts = np.unique(episodes * len(table.paths) + table.file[rows], return_index=True)
    return bool(
        (times[rows[firsts]] == starts[episodes[firsts]]).all() and 2 * is_conflict.sum() > is_repeat.sum()
    )


def _gaps(times: np.ndarray, is_last: np.ndarray, are_dates: bool) -> np.ndarray:
    """Whether rows are missing after each row. That can be told only if most rows are evenly spaced."""
    strides = np.append(np.diff(times), 0)
    inner = np.sort(strides[~is_last])
    pace = inner[(len(inner) - 1) // 2] if len(inner) else 0
    if np.count_nonzero(np.abs(inner - pace) <= 0.12 * pace) <= len(inner) / 2:  # Months differ by a tenth.
        return np.zeros_like(is_last)
    gaps = (strides > 1.5 * pace) & ~is_last
    return gaps & ~_closed_hours(times, strides, gaps, pace) if are_dates and gaps.any() else gaps


def _closed_hours(times: np.ndarray, strides: np.ndarray, gaps: np.ndarray, pace: float) -> np.ndarray:
    """Which gaps are only nights or weekends: they recur, and no row is ever from that time of the week."""
    weeks, within = np.divmod(times, _WEEK)
    slots, places = np.unique(within // pace, return_inverse=True)
    skips_no_slot = np.append(np.diff(weeks * len(slots) + places), 0) == 1
    lengths, counts = np.unique(strides[gaps], return_counts=True)
    is_friday = within // _DAY == 1  # Seconds count from a Thursday.
    return skips_no_slot & (np.isin(strides, lengths[counts > 1]) | (is_friday & (strides <= 3 * _DAY)))
