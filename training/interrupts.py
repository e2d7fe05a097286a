"""Turning Ctrl-C and SIGTERM into one orderly stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def _handled_by(handler: Any) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, handler) for number in signals}
    try:
        yield
    finally:
        for number, before in previous.items():
            signal.signal(number, signal.SIG_DFL if before is None else before)


@contextlib.contextmanager
def interruptible() -> Iterator[Callable[[], None]]:
    """Both signals raise KeyboardInterrupt at once.

    That is safe anywhere, because the state of training only changes inside calls of TensorFlow, which
    Python cannot interrupt. The yielded function raises it again, in case some code swallowed it.
    """
    received = []

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    def handler(number: int, frame: Any) -> None:
        received.append(number)
        check()

    with _handled_by(handler):
        yield check


def uninterruptible() -> contextlib.AbstractContextManager[None]:
    """For saving on the way out."""
    return _handled_by(signal.SIG_IGN)
