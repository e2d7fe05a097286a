"""The process that runs a study's jobs, one after another. `commands/jobs.py` is its other end.

It imports TensorFlow once, and jobs of the same shapes share their compiled programs.
"""

import contextlib
import gc
import importlib
import json
import os
import queue
import signal
import sys
import threading
from typing import Any

from ..system import held, process
from ..system.interrupts import keeping_handlers
from ..system.startup import import_tensorflow
from .main import main

_NEEDED_BY_JOBS = ("beliefrl.commands.train", "beliefrl.commands.evaluate")


def _listen(
    requests: int, jobs: "queue.SimpleQueue[dict[str, Any] | None]", is_working: threading.Event
) -> None:
    """The pipe's closing stops the job, however the study ends."""
    for line in open(requests, "rb", buffering=0):  # noqa: SIM115
        is_working.set()
        jobs.put(json.loads(line))
    jobs.put(None)
    if not is_working.is_set():
        return
    if sys.platform == "win32":  # There, `kill` would end the process before it could save.
        signal.raise_signal(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)


def _run(job: dict[str, Any]) -> int:
    for descriptor, path in ((1, job["output"]), (2, job["log"])):
        with open(path, "wb") as file:
            os.dup2(file.fileno(), descriptor)
    held.unpack(job["held"])
    with keeping_handlers():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        status = main(job["words"])
    sys.stdout.flush()
    sys.stderr.flush()
    return status


def _has_hidden_a_gpu() -> bool:
    """As a job on the CPU does. It cannot be undone for the next job."""
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU") and not tf.config.get_visible_devices("GPU"))


def serve() -> int:
    """Reads a job from each line of the input, and answers with an empty line. After a job that fails, and
    so may leave anything behind, it exits with that job's status instead."""
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the study and the job.
    process.claim()
    import_tensorflow()
    with process.making_lasting_objects():
        for module in _NEEDED_BY_JOBS:
            importlib.import_module(module)
    jobs, is_working = queue.SimpleQueue[dict[str, Any] | None](), threading.Event()
    threading.Thread(target=_listen, args=(requests, jobs, is_working), daemon=True).start()
    while job := jobs.get():
        status = _run(job)
        is_working.clear()
        if status or _has_hidden_a_gpu():
            return status
        with contextlib.suppress(BrokenPipeError):  # The study was killed.
            os.write(replies, b"\n")
        gc.collect()  # The run's variables are held in cycles.
    return 0
