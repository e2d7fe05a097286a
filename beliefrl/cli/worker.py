"""The process that runs a study's jobs, one after another. `commands/jobs.py` is its other end.

It imports TensorFlow once, and forks for each job. A job thus starts at once, and yet shares no state with
the one before: its result is the same as if it had run alone.
"""

import contextlib
import importlib
import json
import os
import signal
import sys
import threading
from typing import Any

from ..system import process
from ..system.startup import import_tensorflow
from .main import main

_NEEDED_BY_JOBS = ("beliefrl.commands.train", "beliefrl.commands.evaluate")


def _run(job: dict[str, Any], requests: int) -> int:
    def stop_when_told() -> None:
        os.read(requests, 1)  # An empty line; or the pipe closes, however the study ends.
        if sys.platform == "win32":  # There, `kill` would end the process before it could save.
            signal.raise_signal(signal.SIGTERM)
        else:
            os.kill(os.getpid(), signal.SIGTERM)

    for descriptor, path in ((1, job["output"]), (2, job["log"])):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=stop_when_told, daemon=True).start()
    return main(job["words"])


def _can_fork() -> bool:
    """Neither CUDA nor macOS's libraries survive it."""
    import tensorflow as tf

    return sys.platform == "linux" and not tf.config.list_physical_devices("GPU")


def serve() -> int:
    """Reads a job from each line of the input, and answers with its exit status; or, unable to fork, exits
    with the status of the first."""
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the study and the job.
    process.claim()
    import_tensorflow()
    with process.making_lasting_objects():
        for module in _NEEDED_BY_JOBS:
            importlib.import_module(module)
    for line in open(requests, "rb", buffering=0, closefd=False):  # noqa: SIM115
        if not line.strip():  # The job that was to stop had ended already.
            continue
        if not _can_fork():
            return _run(json.loads(line), requests)
        if not (child := os.fork()):
            os.close(replies)
            return _run(json.loads(line), requests)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with contextlib.suppress(BrokenPipeError):  # The study was killed.
            os.write(replies, b"%d\n" % status)
    return 0
