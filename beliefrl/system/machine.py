"""The cores, memory and GPUs that this process may use. It imports no TensorFlow."""

import contextlib
import functools
import math
import os
import subprocess
import sys
from pathlib import Path

import psutil

from ..errors import UsageError

_CGROUP = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")
_FINDS_A_GPU = "import sys, tensorflow; sys.exit(not tensorflow.config.list_physical_devices('GPU'))"


def _control_groups(controller: str) -> list[Path]:
    """The folders of this process's groups and their ancestors. Each may set a limit."""
    folders = [_CGROUP, _CGROUP / controller]
    with contextlib.suppress(OSError, ValueError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # Version 2 names none.
                root, group = _CGROUP / (controller if controllers else ""), Path(path.lstrip("/"))
                folders += [root / each for each in (group, *group.parents)]
    return folders


def _numbers_in(folder: Path, *files: str) -> list[int]:
    """None if there is no such limit."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for file in files for word in (folder / file).read_text().split()]
    return []


def cpu_quota() -> int | None:
    """The cores' worth of time that a container, systemd or SLURM allows. Visible cores do not show it."""
    limits = []
    for folder in _control_groups("cpu"):
        quota = _numbers_in(folder, "cpu.max") or _numbers_in(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    if granted.isdecimal() and int(granted):
        limits.append(int(granted))
    return min(limits, default=None)


def visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def core_count() -> int:
    return min(visible_cores(), cpu_quota() or visible_cores())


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


@functools.cache
def _tensorflow_has_a_gpu() -> bool:
    """It lacks one without CUDA's libraries. Another process asks, so that this one stays off the GPUs."""
    return subprocess.run([sys.executable, "-c", _FINDS_A_GPU], capture_output=True).returncode == 0


def usable_gpus() -> list[str]:
    names = list(gpus())
    return names if names and _tensorflow_has_a_gpu() else []


def _free_memory() -> int:
    free = psutil.virtual_memory().available
    for folder in _control_groups("memory"):
        for limit in _numbers_in(folder, "memory.max") or _numbers_in(folder, "memory.limit_in_bytes"):
            free = min(free, limit - psutil.Process().memory_info().rss)
    return free


def require_memory(needed: int, what: str, fix: str, *, on_gpu: bool = False) -> None:
    gpu = next(iter(gpus().values()), None) if on_gpu else None
    available, where = (_free_memory(), "") if gpu is None else (gpu, " on the GPU")
    if needed > available:
        raise UsageError(
            f"{what} would need {needed / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB is free{where}. {fix}"
        )
