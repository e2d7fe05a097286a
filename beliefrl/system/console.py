"""What reaches the terminal: our messages, on standard error."""

import contextlib
import ctypes
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator


def say(message: str) -> None:
    from tqdm import tqdm  # Not at the top: --help should stay quick.

    tqdm.write(message, file=sys.stderr)


def notice(message: str) -> None:
    say(f"note: {message}")


def redraw_seconds() -> float:
    """Between two drawings of a progress bar. A log file keeps every one."""
    return 0.1 if sys.stderr.isatty() else 5


def command(*words: object) -> str:
    """A command line that starts the way this program was started."""
    script = sys.argv[0] if sys.argv else ""
    program = {"run.py": ["python", script], "beliefrl": ["beliefrl"]}.get(os.path.basename(script))
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join([*(program or ["python", "-m", "beliefrl"]), *map(str, words)])


@contextlib.contextmanager
def redirected(descriptor: int, target: int | None = None) -> Iterator[None]:
    """Send a file descriptor elsewhere (nowhere by default), so that C++ code's output follows too."""
    with open(os.devnull, "w") as nowhere:
        saved = os.dup(descriptor)
        try:
            _flush()
            os.dup2(nowhere.fileno() if target is None else target, descriptor)
            yield
        finally:
            _flush()
            os.dup2(saved, descriptor)
            os.close(saved)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)  # C has buffers of its own.
