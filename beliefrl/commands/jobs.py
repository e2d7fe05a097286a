"""Running beliefrl's own commands side by side, each in a process of its own."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import NamedTuple

import beliefrl

from ..interrupts import interruptible, uninterruptible
from ..machine import core_count

# Appended, so that the working directory stays ahead of a checkout.
_BOOT = "import sys; sys.path.append(sys.argv.pop(1)); from beliefrl.cli import main; sys.exit(main())"


class Outcome(NamedTuple):
    output: str
    error: str | None  # The end of what a failed command said.


def run_job(words: Sequence[str], threads: int, stop: threading.Event | None = None) -> Outcome:
    """Once `stop` is set, the job gets SIGTERM, on which it saves."""
    arguments = [sys.executable, "-c", _BOOT, str(Path(beliefrl.__file__).parent.parent), *words, "--json"]
    environment = {"TF_NUM_INTRAOP_THREADS": str(threads), "OMP_NUM_THREADS": str(threads), **os.environ}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with subprocess.Popen(
            arguments, env=environment, stdout=subprocess.PIPE, stderr=log, text=True
        ) as job:
            while True:
                try:
                    output, _ = job.communicate(timeout=0.2)
                    break
                except subprocess.TimeoutExpired:
                    if stop and stop.is_set():
                        job.terminate()
        if not job.returncode:
            return Outcome(output, None)
        log.seek(0)
        return Outcome(output, "".join(log.readlines()[-8:]).strip() or f"exit status {job.returncode}")


def run_jobs(jobs: Sequence[Sequence[str]], at_once: int | None) -> Iterator[tuple[int, Outcome]]:
    """Yields each job's position and outcome as it finishes."""
    at_once = max(1, min(at_once or core_count(), len(jobs)))
    stop, pool = threading.Event(), futures.ThreadPoolExecutor(at_once)
    with interruptible():
        try:
            threads = max(1, core_count() // at_once)
            running = {pool.submit(run_job, words, threads, stop): index for index, words in enumerate(jobs)}
            for future in futures.as_completed(running):
                yield running[future], future.result()
        finally:
            stop.set()
            with uninterruptible():
                pool.shutdown(cancel_futures=True)
