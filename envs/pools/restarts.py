"""Making an environment anew after it has raised or died."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from ...errors import NonFiniteError, UsageError
from ...system.console import notice

Result = TypeVar("Result")
_SECONDS_BETWEEN_TRIES = 1.0  # A simulator that fails as soon as it starts may still be coming back.


class Restarts:
    """The budget of `--restarts`, which all the pools of a run share."""

    def __init__(self, allowed: int = 0) -> None:
        self.allowed, self.used = allowed, 0
        self._lock = threading.Lock()

    def recover(self, error: Exception, make_anew: Callable[[], Result]) -> Result:
        """Call `make_anew` until it succeeds. Once the budget is spent, raise the latest error."""
        while True:
            self._spend(error)
            try:
                return make_anew()
            except Exception as again:
                error = again
                time.sleep(_SECONDS_BETWEEN_TRIES if self.used < self.allowed else 0)

    def _spend(self, error: Exception) -> None:
        if isinstance(error, UsageError | NonFiniteError):  # A new instance would do the same.
            raise error
        with self._lock:
            if self.used >= self.allowed:
                error.add_note(
                    f"All {self.allowed} --restarts are used. Train or resume with more."
                    if self.allowed
                    else "If it fails only now and then, train or resume with --restarts N, to make it anew."
                )
                raise error
            self.used += 1
            cause = f"{type(error).__name__}: {error}".rstrip(". ")
            notice(f"an environment failed ({cause}). Restart {self.used} of {self.allowed}.")
