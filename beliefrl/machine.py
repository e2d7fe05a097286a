"""How many cores and how much memory this process may use."""

import contextlib
import os
from pathlib import Path

import psutil

from .errors import UsageError


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _free_memory() -> int:
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # A container's own limit, if there is one.
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free = min(free, limit - psutil.Process().memory_info().rss)
    return free


def require_memory(needed: int, what: str, fix: str) -> None:
    if needed > (available := _free_memory()):
        raise UsageError(
            f"{what} would need {needed / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB is free. {fix}"
        )
