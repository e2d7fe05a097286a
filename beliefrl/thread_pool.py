"""The number of threads that TensorFlow splits a kernel over. Its first op fixes that for the process."""

import contextlib
import os

from . import machine

_is_claimed = False


def claim() -> None:
    """Say that the process runs one command alone, so that a small pool can slow nothing else down."""
    global _is_claimed
    _is_claimed = True


def keep_within_quota() -> None:
    if machine.cpu_quota():
        _resize(machine.core_count())


def prefer_one_thread() -> None:
    if _is_claimed:
        _resize(1)


def _resize(threads: int) -> None:
    import tensorflow as tf

    if "TF_NUM_INTRAOP_THREADS" not in os.environ:  # The user's own choice wins.
        with contextlib.suppress(RuntimeError):  # Too late, as after a compiled environment's first reset.
            tf.config.threading.set_intra_op_parallelism_threads(threads)
