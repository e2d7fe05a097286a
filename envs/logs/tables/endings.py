"""Cutting ordered rows into episodes: which observation goes with each action, and how each one ends."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ....errors import UsageError
from .order import Order
from .table import Table

_ENOUGH_EPISODES = 10  # Fewer are too few to tell a pattern from chance.


class Cuts(NamedTuple):
    """Row numbers, episode after episode: `seen` for the observations, and `steps` for actions and rewards.

    Each episode has one more of `seen`. There, the number of rows plus i stands for row i's next observation.
    """

    seen: np.ndarray
    steps: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    has_last_observation: np.ndarray
    is_observed_after: bool


def cut_into_episodes(table: Table, order: Order, answers: Mapping[str, str]) -> Cuts:
    rows, roles = order.rows, table.roles
    is_bare = np.all([table.missing(name)[rows] for name in (*roles["action"], *roles["reward"])], axis=0)
    terminated, truncated = (
        table.flags(roles[role][0])[rows] if role in roles else np.zeros_like(is_bare)
        for role in ("terminated", "truncated")
    )
    # As in the old Gym, a column called `done` is true at a time limit too.
    if "done" in roles.get("terminated", [""])[0].lower():
        terminated &= ~truncated
    is_last, is_cut = order.is_last | terminated | truncated, order.is_before_gap
    is_after = _is_observed_after(table, rows, np.roll(is_last, 1), is_bare, answers)
    if is_after:
        is_step = ~np.roll(is_last, 1)
    else:  # A last row may hold only the observation after the last step, which then has ended the episode.
        is_closing = is_bare & ~np.roll(order.is_last, 1) & (is_last | np.roll(is_last, 1))
        is_last, is_step = (is_last | is_closing) & ~np.roll(is_closing, -1), ~is_closing
    needed = np.zeros(len(table.file), bool)
    needed[rows[is_step]] = True
    for role in ("action", "reward", "next_observation"):
        for name in roles.get(role, ()):
            table.require(name, needed)
    has_next = "next_observation" in roles and not is_after
    if has_next:
        is_cut = is_cut | (~is_last & ~_leads_on(table, rows))
        is_last = is_last | is_cut
    ends = np.flatnonzero(is_last)
    starts = np.append(0, ends[:-1] + 1)
    is_closed = ~is_step[ends] | is_after
    last_seen = rows[ends] + has_next * len(table.file)
    seen = np.insert(rows, ends[~is_closed] + 1, last_seen[~is_closed])
    lengths, has_ended = (np.add.reduceat(x.astype(np.int64), starts) for x in (is_step, terminated))
    if not roles.keys() & {"terminated", "truncated"}:
        is_whole = ~is_cut[ends] & (lengths > 0)
        rewards = table.numbers(roles["reward"][0])[rows[is_step]]
        has_ended = is_whole & _ends_for_good(table, rewards, lengths, is_whole, answers)
    seen, kept = seen[np.repeat(lengths > 0, lengths + 1)], lengths > 0
    table.skipped["with an observation and no step"] += int((~kept).sum())
    if not kept.any():
        raise UsageError(f"{table.paths[0]} has no row with an action.")
    return Cuts(
        seen, rows[is_step], lengths[kept], has_ended[kept] > 0, (is_closed | has_next)[kept], is_after
    )


def _is_observed_after(
    table: Table, rows: np.ndarray, is_first: np.ndarray, is_bare: np.ndarray, answers: Mapping[str, str]
) -> bool:
    """Some loggers write a row at each reset, and then each action with the observation that it led to."""
    if "observed" in answers:
        return answers["observed"] == "after"
    if is_bare[is_first].all():
        return True
    columns = [table.values(name)[rows] for name in (*table.roles["action"], *table.roles["reward"])]
    has_zeros = all((np.nan_to_num(values[is_first]) == 0).all() for values in columns)
    # First actions of 0 are suspicious only if 0 is too rare elsewhere for that to be chance.
    share = np.mean(columns[0][~is_first] == 0) if (~is_first).any() else 1
    if has_zeros and is_first.sum() >= _ENOUGH_EPISODES and share ** is_first.sum() < 1e-3:
        raise UsageError(
            f"{table.place(rows[0])}: every episode starts with an action and a reward of 0, as if each row "
            "had the observation after its action, and the first only stood for the reset. Say which it is, "
            "with --columns observed=after or observed=before."
        )
    return False


def _leads_on(table: Table, rows: np.ndarray) -> np.ndarray:
    """Whether a row's next observation is the next row's observation."""
    fits = np.ones(len(rows), bool)
    for name, after in zip(table.roles["observation"], table.roles["next_observation"], strict=True):
        if table.is_text(name):
            codes, names = table.categories(name, also=after)
            fits &= table.categories(after, names).codes[rows] == np.roll(codes[rows], -1)
        else:
            fits &= np.isclose(table.numbers(after)[rows], np.roll(table.numbers(name)[rows], -1), atol=0)
    return fits


def _ends_for_good(
    table: Table, rewards: np.ndarray, lengths: np.ndarray, is_whole: np.ndarray, answers: Mapping[str, str]
) -> bool:
    """Whether episodes terminate, for a table with no column that says so.

    Without an `ends=` answer they count as cut off, but the table is refused if the choice would matter.
    """
    if "ends" in answers:
        return answers["ends"] == "terminated"
    is_final = np.zeros(len(rewards), bool)
    is_final[np.cumsum(lengths)[is_whole] - 1] = True
    last, others, count = rewards[is_final], rewards[~is_final], int(is_whole.sum())
    reason = ""
    if last.any() and not others.any():
        reason = "only their last steps are paid"
    elif count >= _ENOUGH_EPISODES and len(others):
        lead, spread = abs(last.mean() - others.mean()), others.std()
        if (
            lead > spread * max(1, 4 / np.sqrt(count)) + 1e-9 * abs(others.mean())
            or last.std() > 3 * spread + 1e-9
        ):
            reason = "their last steps are paid unlike the others"
        elif is_whole.all() and np.bincount(lengths).max() < 0.8 * count:
            reason = "their lengths differ, perhaps by what was done in them"
    if reason:
        raise UsageError(
            f"{table.paths[0]} does not say how its episodes end, and {reason}. If nothing can be earned "
            "after an episode's last row, add --columns ends=terminated; if its log only stops there, "
            "ends=truncated. A column can say it for each, as terminated=NAME."
        )
    return False
