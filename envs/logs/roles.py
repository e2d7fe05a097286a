"""What the columns of a table stand for, as `--columns` says."""

from collections.abc import Sequence

from ...errors import UsageError

NEEDED = ("observation", "action", "reward")
OPTIONAL = ("episode", "step", "terminated", "truncated")


def read_roles(entries: Sequence[str]) -> dict[str, list[str]]:
    """The columns that were named for each role. A needed role defaults to the column of its own name."""
    roles: dict[str, list[str]] = {}
    for entry in entries:
        role, _, text = entry.partition("=")
        role, names = role.strip().lower(), [name.strip() for name in text.split(",")]
        if role not in NEEDED + OPTIONAL or not all(names):
            raise UsageError(
                f"--columns takes ROLE=NAME[,NAME...], not {entry!r}. "
                f"The roles are {', '.join(NEEDED + OPTIONAL)}."
            )
        roles[role] = list(dict.fromkeys([*roles.get(role, ()), *names]))
        if len(roles[role]) > 1 and role not in ("observation", "action", "episode"):
            raise UsageError(f"--columns: the role {role} takes one column, not {', '.join(roles[role])}.")
    roles = {role: [role] for role in NEEDED} | roles
    for role in ("action", "reward"):
        if both := set(roles[role]) & set(roles["observation"]):
            raise UsageError(
                f"--columns: {min(both)} cannot be observed, because it is the {role} that follows the row's "
                f"observation. An agent with memory gets the previous {role} anyway."
            )
    return roles
