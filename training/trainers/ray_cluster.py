"""Starting or joining Ray, and getting beliefrl and the user's code to its workers."""

import contextlib
import logging
import math
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

import beliefrl

from ...errors import UsageError, missing_extra
from ...system.console import notice
from ...system.interrupts import keeping_handlers
from ...system.machine import core_count
from ...system.process import replaced
from ...system.usercode import local_files

_REAPER = """
import contextlib, sys, psutil
processes = [process for process in psutil.process_iter() if str(process.pid) in sys.argv[1:]]
sys.stdin.read()
for process in processes:
    with contextlib.suppress(psutil.Error):
        process.kill()
"""


def import_ray(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError as error:
        raise missing_extra("--ray", "ray") from error
    if address.partition(":")[0] in ("local", "localhost", "127.0.0.1"):
        # Otherwise Ray swaps loopback for the machine's own address. It may have read the variable already.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    return ray


class LongWait:
    """Says once what Ray has free, if an answer takes long. Ray itself would wait for room in silence."""

    SECONDS = 45

    def __init__(self, ray: Any) -> None:
        self._ray, self._due = ray, time.monotonic() + self.SECONDS

    def check(self) -> None:
        if time.monotonic() > self._due:
            self._due = math.inf
            free, total = (
                found.get("CPU", 0)
                for found in (self._ray.available_resources(), self._ray.cluster_resources())
            )
            notice(
                f"no answer from Ray for {self.SECONDS} s. Its workers are slow, or wait for resources: "
                f"{free:g} of its {total:g} CPUs are free."
            )


def on_worker(value: Any) -> Any:
    """A setting as a worker needs it: there, the user's files lie in the working directory."""
    if isinstance(value, tuple):
        return tuple(map(on_worker, value))
    if isinstance(value, str) and ".py:" in value:
        source, _, name = value.rpartition(":")
        return f"{Path(source).name}:{name}"
    return value


def _stage(folder: Path) -> None:
    """Copy beliefrl, and the user's own Python files that are imported."""
    own, around_the_rest = (
        Path(beliefrl.__path__[0]),
        Path(beliefrl.__path__[-1]),
    )  # Two places in a checkout.
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(own, folder / "beliefrl", ignore=ignore)
    for name in ("agents", "envs", "networks", "training"):
        shutil.copytree(around_the_rest / name, folder / "beliefrl" / name, ignore=ignore, dirs_exist_ok=True)

    installed = [Path(sysconfig.get_path(key)).resolve() for key in ("stdlib", "platstdlib", "purelib")]
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not file or name.partition(".")[0] in ("beliefrl", "__main__", "__mp_main__"):
            continue
        path = Path(file).resolve()
        is_installed = any(map(path.is_relative_to, installed)) or "-packages" in str(path)
        if path.suffix != ".py" or is_installed:
            continue
        packages = name.split(".") if path.name == "__init__.py" else name.split(".")[:-1]
        target = folder.joinpath(*packages)
        target.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target / path.name)
        for source in local_files(str(path)):  # Also those that it imports only once it runs.
            if source.is_relative_to(path.parent) and not (target / source.relative_to(path.parent)).exists():
                (target / source.relative_to(path.parent)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target / source.relative_to(path.parent))


def without_api_server() -> contextlib.AbstractContextManager[Any]:
    """With the dashboard off, Ray's API server only gathers usage data. It asks the cloud providers'
    metadata addresses who hosts the machine even when reporting is off, so it is not started."""
    from ray._private.node import Node

    return replaced(Node, "start_api_server", lambda *arguments, **options: None)


@contextlib.contextmanager
def _reaping(processes: set[psutil.Process]) -> Iterator[None]:
    """Kills the processes once this block is left, or this process is killed. Ray's own agents would
    outlive a driver that gets SIGKILL."""
    pids = [str(process.pid) for process in processes]
    with subprocess.Popen(
        [sys.executable, "-c", _REAPER, *pids], stdin=subprocess.PIPE, start_new_session=True
    ):
        yield


@contextlib.contextmanager
def connected(address: str, actors: int = 1) -> Iterator[Any]:
    """Yields the `ray` module. A Ray that the program has started itself is used as it is."""
    ray = import_ray(address)
    if ray.is_initialized():
        yield ray
        return
    options: dict[str, Any] = {}
    if address == "local":
        options = {
            "num_cpus": max(actors, core_count()),
            "include_dashboard": False,
            "_node_ip_address": "127.0.0.1",
        }
    with tempfile.TemporaryDirectory() as folder:
        _stage(Path(folder))
        earlier = set(psutil.Process().children(recursive=True))
        try:
            if (head := urlsplit(address if "//" in address else f"//{address}")).port:
                socket.create_connection(
                    (head.hostname, head.port), 10
                ).close()  # Ray would retry for minutes.
            with keeping_handlers(), without_api_server():
                runtime_env = {"working_dir": folder}
                ray.init(address, runtime_env=runtime_env, logging_level=logging.ERROR, **options)
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot connect to Ray at {address}: {error}") from error
        with _reaping(set(psutil.Process().children(recursive=True)) - earlier):
            try:
                yield ray
            finally:
                ray.shutdown()
