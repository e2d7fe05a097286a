"""The two kinds of failure that beliefrl reports in its own words."""

import difflib
from collections.abc import Iterable

__all__ = ["TrainingError", "UsageError"]

MISSING_READINGS = (
    "If a reading can be missing, have the environment or a --wrapper give a number in its place, "
    "with a flag beside it."
)


class UsageError(ValueError):
    """A mistake that the user can fix. The command line exits with status 2."""


class TooManyItemsError(UsageError):
    """A set has outgrown its room."""

    def __init__(self, found: str, room_needed: int) -> None:
        super().__init__(found, room_needed)
        self.found, self.room_needed = found, room_needed

    def __str__(self) -> str:
        return f"{self.found}. Raise --max-items to at least {self.room_needed:,}."


class TooFewActionsError(UsageError):
    """A set has more items than the action can name."""

    def __init__(self, found: str, actions_needed: int) -> None:
        super().__init__(found, actions_needed)
        self.found, self.actions_needed = found, actions_needed

    def __str__(self) -> str:
        return f"{self.found}. Enlarge the action space, which --max-items then follows."


class TrainingError(RuntimeError):
    """A failure during a run. The command line exits with status 1."""


class WriteError(OSError):
    """A file could not be written, as on a full disk. The command line exits with status 1."""

    def __str__(self) -> str:
        return f"Cannot write {self.filename}: {self.strerror}."


class NonFiniteError(TrainingError):
    """NaN or infinity turned up, so the state in memory must not be saved."""

    def __init__(self, source: str, step: int | None = None, detail: str = "") -> None:
        super().__init__(source, step, detail)
        self.source, self.step, self.detail = source, step, detail

    def __str__(self) -> str:
        when = "" if self.step is None else f" at step {self.step}"
        kept = "" if self.step is None else " The last good checkpoint is kept."
        return f"NaN or infinity in {self.source}{when}{f': {self.detail}' if self.detail else '.'}{kept}"


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to a mistyped one, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=3)
    return f" Did you mean {' or '.join(by_lower_case[match] for match in nearest)}?" if nearest else ""


def missing_extra(what: str, extra: str) -> UsageError:
    return UsageError(
        f'{what} needs the "{extra}" extra. In the beliefrl checkout, run: pip install ".[{extra}]"'
    )
