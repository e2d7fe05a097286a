"""Writing files so that no reader ever sees half of one, and a failure names its file."""

import contextlib
import errno
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import filelock

from ..errors import UsageError, WriteError

_TRIES_TO_REPLACE = 20


@contextlib.contextmanager
def writing(path: Path, *others: type[Exception]) -> Iterator[None]:
    """A full disk's error does not say which file it was."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        raise WriteError(error.errno or errno.EIO, error.strerror or str(error), str(path)) from error
    except others as error:
        raise WriteError(errno.EIO, str(error), str(path)) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which then takes this one's place. Nothing is left of a failure."""
    partial = path.with_name(path.name + ".partial")
    try:
        with writing(path):
            yield partial
            replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def replace(source: Path, target: Path) -> None:
    """Windows refuses while a reader has the target open, which does not last long."""
    for _ in range(_TRIES_TO_REPLACE - 1):
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(0.1)
    return os.replace(source, target)


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """The file is replaced whole or not at all, whenever the process dies or the disk fills."""
    with replacing(path) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, data: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(data, indent=2).encode() + b"\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} is damaged: {error}.") from error


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write to {path}: {error.strerror}.") from error


@contextlib.contextmanager
def locked(folder: Path, seconds: float = 0) -> Iterator[None]:
    """Waits that long for another process to let go."""
    lock = filelock.FileLock(folder / ".lock", timeout=seconds)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise UsageError(f"Another process is training {folder}.") from error
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
