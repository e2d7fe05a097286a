"""Importing TensorFlow quickly and quietly."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, cast

from . import process
from .console import redirected


@contextlib.contextmanager
def _without_keras_3() -> Iterator[None]:
    """TensorFlow imports Keras 3 ahead of need, which takes a third of its time. `tf.keras` still works."""
    name, modules = "keras.src.optimizers", cast(dict[str, Any], sys.modules)
    modules.setdefault(name, None)  # None makes an import fail, and TensorFlow allows for that.
    try:
        yield
    finally:
        if modules[name] is None:
            del modules[name]


def import_tensorflow(device: str = "auto") -> None:
    """Import TensorFlow without its log lines, unless TF_CPP_MIN_LOG_LEVEL asks for them.

    For `device="cpu"` the GPUs are hidden from it, or it would take memory on each.
    """
    if "tensorflow" not in sys.modules:
        with process.making_lasting_objects():
            _import_quietly()
        process.keep_threads_within_quota()
    import tensorflow as tf

    found = tf.config.list_physical_devices("GPU")
    with contextlib.suppress(RuntimeError, ValueError):  # Too late: TensorFlow has started its devices.
        if found and device == "cpu":
            tf.config.set_visible_devices([], "GPU")
        for gpu in found if os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") != "false" else ():
            tf.config.experimental.set_memory_growth(gpu, True)


def _import_quietly() -> None:
    from . import compile_cache

    compile_cache.open_cache()
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Much faster convolutions on a CPU.
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    # Some lines are written before the log level is read.
    with redirected(2), _without_keras_3():
        import tensorflow as tf
        import tf_keras  # noqa: F401

        tf.config.list_physical_devices()
    tf.get_logger().setLevel("ERROR")
