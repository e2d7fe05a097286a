"""Tuning that holds for the whole process, and so is mostly left alone inside a user's program."""

import contextlib
import ctypes
import gc
import os
import sys
from collections.abc import Iterator

from . import machine

_is_claimed = False


def claim() -> None:
    """Say that the process runs one command alone, so that tuning it can slow nothing else down."""
    global _is_claimed
    _is_claimed = True


@contextlib.contextmanager
def making_lasting_objects() -> Iterator[None]:
    """Spares what the block makes from the garbage collector, which would search it again and again."""
    if not _is_claimed:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """For what a library offers no setting for."""
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


def give_back_memory() -> None:
    """After a run, in a program that may start many. glibc would keep what compiling needed."""
    if not _is_claimed:
        gc.collect()
        if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
            library.malloc_trim(0)


def keep_threads_within_quota() -> None:
    if machine.cpu_quota():
        _set_threads(machine.core_count())


def prefer_one_thread() -> None:
    if _is_claimed:
        _set_threads(1)


def _set_threads(count: int) -> None:
    """How many TensorFlow splits a kernel over. Its first op fixes that."""
    import tensorflow as tf

    if "TF_NUM_INTRAOP_THREADS" not in os.environ:  # The user's own choice wins.
        with contextlib.suppress(RuntimeError):  # Too late, as after a compiled environment's first reset.
            tf.config.threading.set_intra_op_parallelism_threads(count)
