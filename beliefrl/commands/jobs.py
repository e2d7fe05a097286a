"""Running beliefrl's own commands side by side, each in a process of its own."""

import functools
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import NamedTuple, TypeVar

import beliefrl

from ..system.interrupts import interruptible, uninterruptible
from ..system.machine import core_count, usable_gpus

RUNS_PER_GPU = 2
_BOOT = """
import os, signal, sys, threading
sys.path.append(sys.argv.pop(1))  # Appended, so that the working directory stays ahead of a checkout.
def stop_with_parent(pipe):
    os.read(pipe, 1)  # It closes however the parent ends.
    os.kill(os.getpid(), signal.SIGTERM)
threading.Thread(target=stop_with_parent, args=[os.dup(0)], daemon=True).start()
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
from beliefrl.cli import main
sys.exit(main())
"""

Result = TypeVar("Result")


class Outcome(NamedTuple):
    output: str
    error: str | None  # The end of what a failed command said.


class Slot(NamedTuple):
    """A job's share of the machine. Once `stop` is set, the job gets SIGTERM, on which it saves."""

    threads: int = 1
    gpu: str | None = None
    stop: threading.Event | None = None


def run_job(words: Sequence[str], slot: Slot, is_hopeless: Callable[[], bool] = lambda: False) -> Outcome:
    """`is_hopeless` is asked a few times a second whether to stop this job."""
    arguments = [sys.executable, "-c", _BOOT, str(Path(beliefrl.__file__).parent.parent), *words, "--json"]
    environment = {
        "TF_NUM_INTRAOP_THREADS": str(slot.threads),
        "OMP_NUM_THREADS": str(slot.threads),
        **os.environ,
    }
    if slot.gpu is not None:
        environment["CUDA_VISIBLE_DEVICES"] = slot.gpu
    with (
        tempfile.TemporaryFile("w+", errors="replace") as output,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        with subprocess.Popen(
            arguments, env=environment, stdin=subprocess.PIPE, stdout=output, stderr=log
        ) as job:
            while not _has_ended(job):
                if (slot.stop and slot.stop.is_set()) or is_hopeless():
                    job.terminate()
                    job.wait()
        output.seek(0)
        log.seek(0)
        error = "".join(log.readlines()[-8:]).strip() or f"exit status {job.returncode}"
        return Outcome(output.read(), error if job.returncode else None)


def _has_ended(job: subprocess.Popen[bytes]) -> bool:
    try:
        job.wait(0.2)
    except subprocess.TimeoutExpired:
        return False
    return True


def share_machine(at_once: int | None, tasks: int, cards: Sequence[str], stop: threading.Event) -> list[Slot]:
    usual = min(core_count(), RUNS_PER_GPU * len(cards)) if cards else core_count()
    count = max(1, min(at_once or usual, tasks))
    threads = max(1, core_count() // count)
    return [Slot(threads, cards[index % len(cards)] if cards else None, stop) for index in range(count)]


def side_by_side(
    tasks: Sequence[Callable[[Slot], Result]], at_once: int | None, *, use_gpus: bool
) -> Iterator[tuple[int, Result]]:
    """Yields each task's position and result as it finishes."""
    stop, free = threading.Event(), queue.SimpleQueue[Slot]()
    slots = share_machine(at_once, len(tasks), usable_gpus() if use_gpus and tasks else [], stop)
    for slot in slots:
        free.put(slot)

    def in_a_slot(task: Callable[[Slot], Result]) -> Result:
        slot = free.get()
        try:
            return task(slot)
        finally:
            free.put(slot)

    pool = futures.ThreadPoolExecutor(len(slots))
    with interruptible():
        try:
            running = {pool.submit(in_a_slot, task): index for index, task in enumerate(tasks)}
            for future in futures.as_completed(running):
                yield running[future], future.result()
        finally:
            stop.set()
            with uninterruptible():
                pool.shutdown(cancel_futures=True)


def run_jobs(
    jobs: Mapping[Path, Sequence[str]], at_once: int | None, *, use_gpus: bool = False
) -> Iterator[tuple[Path, Outcome]]:
    """Each job is known by the path that it works on."""
    tasks, paths = [functools.partial(run_job, words) for words in jobs.values()], list(jobs)
    for index, outcome in side_by_side(tasks, at_once, use_gpus=use_gpus):
        yield paths[index], outcome
