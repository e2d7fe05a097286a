"""The user's functions that get each row of the metrics."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import UsageError
from ..system.usercode import mismatch

Callback = Callable[[Mapping[str, float]], Any]
Callbacks = Callback | Sequence[Callback] | None


def checked(given: Callbacks) -> list[Callback]:
    callbacks: list[Any] = (
        [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    )
    for callback in callbacks:
        if not callable(callback):
            raise UsageError(f"callback must be a function, or a list of them, not {callback!r}.")
        if problem := mismatch(callback, {}):
            raise UsageError(f"A callback is called with the row of metrics alone: {problem}.")
    return callbacks


def stopper(callbacks: Sequence[Callback], row: Mapping[str, float]) -> str | None:
    """Calls all, and names the first that asks to stop. A count from `file.write`, say, is no such wish."""
    answers = [(callback, callback(dict(row))) for callback in callbacks]
    stopping = (callback for callback, answer in answers if isinstance(answer, bool | np.bool_) and answer)
    return next((getattr(callback, "__name__", type(callback).__name__) for callback in stopping), None)
