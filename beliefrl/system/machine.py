"""The cores, memory and GPUs that this process may use. It imports no TensorFlow."""

import contextlib
import math
import os
import subprocess
from pathlib import Path

import psutil

from ..errors import UsageError

_CGROUP = Path("/sys/fs/cgroup")


def _numbers_in(*files: str) -> list[int]:
    """From a container's control files; none if there is no such limit."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for file in files for word in (_CGROUP / file).read_text().split()]
    return []


def cpu_quota() -> int | None:
    """The cores' worth of time that a container allows, which the number of visible cores does not show."""
    quota = _numbers_in("cpu.max") or _numbers_in("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return math.ceil(quota[0] / quota[1]) if quota and quota[0] > 0 else None


def core_count() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(visible, cpu_quota() or visible)


def gpus() -> dict[str, int]:
    """The free bytes of each visible NVIDIA GPU, by the name that CUDA_VISIBLE_DEVICES takes."""
    query = ["nvidia-smi", "--query-gpu=index,uuid,memory.free", "--format=csv,noheader,nounits"]
    try:
        rows = [
            line.split(", ") for line in subprocess.check_output(query, text=True, timeout=20).splitlines()
        ]
        free = {name: int(megabytes) * 2**20 for *names, megabytes in rows for name in names}
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(row[0] for row in rows))
    return {name: free[name] for name in visible.split(",") if name in free}


def _free_memory() -> int:
    free = psutil.virtual_memory().available
    for limit in _numbers_in("memory.max") or _numbers_in("memory/memory.limit_in_bytes"):
        free = min(free, limit - psutil.Process().memory_info().rss)
    return free


def require_memory(needed: int, what: str, fix: str, *, on_gpu: bool = False) -> None:
    gpu = next(iter(gpus().values()), None) if on_gpu else None
    available, where = (_free_memory(), "") if gpu is None else (gpu, " on the GPU")
    if needed > available:
        raise UsageError(
            f"{what} would need {needed / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB is free{where}. {fix}"
        )
