"""Turning Ctrl-C and SIGTERM into one orderly stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def keeping_handlers(handler: Any = None) -> Iterator[None]:
    """Puts both signals' handlers back afterwards. Meanwhile `handler` handles them, if one is given."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if on_main_thread
    }
    for number in previous if handler else ():
        signal.signal(number, handler)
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
    received: list[int] = []

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    def handler(number: int, frame: Any) -> None:
        received.append(number)
        if len(received) == 1:  # A second one must not break into the saving.
            check()

    with keeping_handlers(handler):
        yield check


def uninterruptible() -> contextlib.AbstractContextManager[None]:
    """For saving on the way out."""
    return keeping_handlers(signal.SIG_IGN)
