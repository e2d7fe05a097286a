"""Running beliefrl's own commands side by side, in worker processes."""

import contextlib
import contextvars
import functools
import json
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

from ..system.held import packed
from ..system.interrupts import interruptible, uninterruptible
from ..system.machine import core_count, usable_gpus

RUNS_PER_GPU = 2
_JOBS_PER_WORKER = 50  # Whatever an environment or a compilation leaves behind goes with the process.
# Appended, so that the working directory stays ahead of a checkout.
_BOOT = "import sys; sys.path.append(sys.argv[1]); from beliefrl.cli.worker import serve; sys.exit(serve())"

Result = TypeVar("Result")


class Outcome(NamedTuple):
    output: str
    error: str | None  # The end of what a failed command said.


class Slot:
    """A job's share of the machine, with the worker that runs its jobs; see `cli/worker.py`.

    Once `stop` is set, the job gets SIGTERM, on which it saves.
    """

    def __init__(self, threads: int = 1, gpu: str | None = None, stop: threading.Event | None = None) -> None:
        self.threads, self.gpu, self.stop = threads, gpu, stop or threading.Event()
        self._worker: subprocess.Popen[bytes] | None = None
        self._jobs_left = 0

    def _start_worker(self) -> subprocess.Popen[bytes]:
        threads = dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"], str(self.threads))
        card = {} if self.gpu is None else {"CUDA_VISIBLE_DEVICES": self.gpu}
        return subprocess.Popen(
            [sys.executable, "-c", _BOOT, str(Path(beliefrl.__file__).parent.parent)],
            env={**threads, **os.environ, **card},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def run(self, job: Mapping[str, object], is_hopeless: Callable[[], bool]) -> int:
        """Gives the exit status."""
        if self._worker is None or self._worker.poll() is not None or not self._jobs_left:
            self.close()
            self._worker, self._jobs_left = self._start_worker(), _JOBS_PER_WORKER
        self._jobs_left -= 1
        requests, replies = self._worker.stdin, self._worker.stdout
        assert requests and replies
        with futures.ThreadPoolExecutor(1) as reader:
            reply = reader.submit(replies.readline)
            with contextlib.suppress(OSError):  # The worker has exited, and its status will say how.
                requests.write(f"{json.dumps(job)}\n".encode())
                try:
                    while not (futures.wait([reply], 0.2).done or self.stop.is_set() or is_hopeless()):
                        pass
                finally:
                    if not reply.done():
                        self._jobs_left = 0
                        requests.close()  # Stops the job, and then the worker.
        return 0 if reply.result() else self._worker.wait()

    def close(self) -> None:
        if self._worker:
            with self._worker:  # Closes its pipes, and waits.
                self._worker = None


def run_job(words: Sequence[str], slot: Slot, is_hopeless: Callable[[], bool] = lambda: False) -> Outcome:
    """`is_hopeless` is asked a few times a second whether to stop this job."""
    with tempfile.TemporaryDirectory() as folder:
        output, log = Path(folder, "output"), Path(folder, "log")
        output.touch()
        log.touch()
        job = {"words": [*words, "--json"], "held": packed(), "output": str(output), "log": str(log)}
        status = slot.run(job, is_hopeless)
        error = (
            "\n".join(log.read_text(errors="replace").splitlines()[-8:]).strip() or f"exit status {status}"
        )
        return Outcome(output.read_text(errors="replace"), error if status else None)


_idle = contextvars.ContextVar[list[Slot] | None]("idle", default=None)


@contextlib.contextmanager
def keeping_workers() -> Iterator[None]:
    """Around a study, so that its later stages need not wait for TensorFlow's import again."""
    token = _idle.set(slots := list[Slot]())
    try:
        yield
    finally:
        _idle.reset(token)
        with uninterruptible():
            for slot in slots:
                slot.close()


def _take_idle(wanted: Slot) -> Slot:
    idle = _idle.get() or []
    for slot in idle:
        if (slot.threads, slot.gpu) == (wanted.threads, wanted.gpu):
            idle.remove(slot)
            slot.stop = wanted.stop
            return slot
    return wanted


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
    slots, idle = list(map(_take_idle, slots)), _idle.get()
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
                for slot in slots:
                    if idle is None or slot.gpu:  # An idle worker would hold on to the card's memory.
                        slot.close()
                    else:
                        idle.append(slot)


def run_jobs(
    jobs: Mapping[Path, Sequence[str]], at_once: int | None, *, use_gpus: bool = True
) -> Iterator[tuple[Path, Outcome]]:
    """Each job is known by the path that it works on."""
    tasks, paths = [functools.partial(run_job, words) for words in jobs.values()], list(jobs)
    for index, outcome in side_by_side(tasks, at_once, use_gpus=use_gpus):
        yield paths[index], outcome
