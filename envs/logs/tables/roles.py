"""What the columns of a table stand for, as `--columns` says."""

import csv
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ....errors import UsageError
from ...spaces.table_codec import folded

NEEDED = ("observation", "action", "reward")
# A column with one of these names takes the role, even if `--columns` does not say so.
_USUAL_NAMES = {
    "episode": ("episode",),
    "step": ("step",),
    "terminated": (
        "terminated",
        "terminations",
        "terminal",
        "terminals",
        "is_terminal",
        "done",
        "dones",
        "is_done",
    ),
    "truncated": ("truncated", "truncations", "timeout", "timeouts", "timelimit.truncated"),
}
_SINGLE = ("reward", "step", "terminated", "truncated")
_ROLES = (*NEEDED, *_USUAL_NAMES, "next_observation", "category")
_ANSWERS = {"ends": ("terminated", "truncated"), "observed": ("before", "after")}

Roles = dict[str, list[str]]


class Columns(NamedTuple):
    roles: Roles
    answers: dict[str, str]  # The values of `ends=` and `observed=`, which a table may not show.


def read_columns(entries: Sequence[str]) -> Columns:
    """A needed role defaults to the column of its own name."""
    roles: Roles = {}
    answers = {}
    for entry in entries:
        role, _, text = entry.partition("=")
        role, names = (
            role.strip().lower(),
            [x.strip() for x in next(csv.reader([" ".join(text.splitlines())]), [""])],
        )
        if folded(text) in _ANSWERS.get(role, ()):
            answers[role] = folded(text)
        elif role in _ROLES and names and all(names):
            roles[role] = [*roles.get(role, ()), *names]
        else:
            others = " and ".join(f"{name}={'|'.join(choices)}" for name, choices in _ANSWERS.items())
            raise UsageError(
                f"--columns takes ROLE=NAME[,NAME...], not {entry!r}. The roles are {', '.join(_ROLES)}. "
                f"It also takes {others}."
            )
    return Columns({role: [role] for role in NEEDED} | roles, answers)


def fitted_to(header: Sequence[str], given: Mapping[str, list[str]]) -> Roles:
    """Rejoin names that were split at a comma, and add the columns that have a role's usual name."""
    known = set(map(folded, header))
    with_commas = {tuple(map(folded, name.split(","))): name for name in header if "," in name}
    roles = {role: list(dict.fromkeys(_rejoined(names, with_commas))) for role, names in given.items()}
    taken = {folded(name) for names in roles.values() for name in names}
    for role, names in _USUAL_NAMES.items():
        if found := [name for name in names if folded(name) in known - taken]:
            roles.setdefault(role, found[:1])
    for pattern in ("next_{}", "{}_next"):
        if {folded(pattern.format(name)) for name in roles["observation"]} <= known - taken:
            roles.setdefault("next_observation", [pattern.format(name) for name in roles["observation"]])
    _check(roles)
    return roles


def _rejoined(pieces: list[str], with_commas: Mapping[tuple[str, ...], str]) -> list[str]:
    names, rest = [], pieces
    while rest:
        fits = [key for key in with_commas if key == tuple(map(folded, rest[: len(key)]))]
        longest = max(fits, key=len, default=None)
        names.append(with_commas[longest] if longest else rest[0])
        rest = rest[len(longest) if longest else 1 :]
    return names


def _check(roles: Roles) -> None:
    for role in _SINGLE:
        if len(roles.get(role, ())) > 1:
            raise UsageError(f"--columns: the role {role} takes one column, not {', '.join(roles[role])}.")
    for role in ("action", "reward"):
        if both := set(map(folded, roles[role])) & set(map(folded, roles["observation"])):
            raise UsageError(
                f"--columns: {min(both)} cannot be observed, because it is the {role} that follows the row's "
                f"observation. An agent with memory gets the previous {role} anyway."
            )
    if len(roles.get("next_observation", roles["observation"])) != len(roles["observation"]):
        raise UsageError("--columns: next_observation needs a column for each of the observation's.")
