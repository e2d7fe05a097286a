"""What reaches the terminal: our messages on standard error, and none of TensorFlow's."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator
from typing import Any, cast


def say(message: str) -> None:
    from tqdm import tqdm  # Not at the top: --help should stay quick.

    tqdm.write(message, file=sys.stderr)


def notice(message: str) -> None:
    say(f"note: {message}")


def command(*words: object) -> str:
    """A command line that starts the way this program was started."""
    script = sys.argv[0] if sys.argv else ""
    program = {"run.py": ["python", script], "beliefrl": ["beliefrl"]}.get(os.path.basename(script))
    return shlex.join([*(program or ["python", "-m", "beliefrl"]), *map(str, words)])


@contextlib.contextmanager
def redirected(descriptor: int, target: int | None = None) -> Iterator[None]:
    """Send a file descriptor elsewhere (nowhere by default), so that C++ code's output follows too."""
    with open(os.devnull, "w") as nowhere:
        saved = os.dup(descriptor)
        try:
            _flush()
            os.dup2(nowhere.fileno() if target is None else target, descriptor)
            yield
        finally:
            _flush()
            os.dup2(saved, descriptor)
            os.close(saved)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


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


def import_tensorflow() -> None:
    """Import TensorFlow without its log lines, unless TF_CPP_MIN_LOG_LEVEL asks for them."""
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Much faster convolutions on a CPU.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    # Some lines are written before the log level is read.
    with redirected(2), _without_keras_3():
        import tensorflow as tf

        tf.config.list_physical_devices()
    tf.get_logger().setLevel("ERROR")
