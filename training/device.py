"""The one place that decides where tensors sit and what XLA compiles."""

import os
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..agents import Agent
from ..errors import UsageError
from .calls import FixedCall

# At the default level, LLVM unrolls an LSTM's cell instead of vectorising it, and takes longer to do so.
_CPU_FLAGS = (
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_prefer_vector_width=512"
)


def choose_device(request: str) -> str:
    gpus = [] if request == "cpu" else tf.config.list_logical_devices("GPU")
    if request == "gpu" and not gpus:
        raise UsageError(
            "--device gpu was asked for, but TensorFlow sees no GPU. Check the driver and "
            '`pip install ".[gpu]"`, or use --device cpu.'
        )
    return "/GPU:0" if gpus else "/CPU:0"


def tune_xla_for_cpu() -> None:
    """XLA reads these once, when it first compiles. The user's own flags come later, and so win."""
    if _CPU_FLAGS not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{_CPU_FLAGS} {flags}".strip()


class Compiler:
    """Makes fast functions for one agent, and keeps the time that this took."""

    def __init__(self, agent: Agent) -> None:
        self.device = tf.DeviceSpec.from_string(agent.steps.device)
        # On a CPU, XLA's convolutions are over ten times slower than oneDNN's.
        self.xla = self.device.device_type != "CPU" or not agent.body.feature.has_convolutions
        self.seconds = 0.0
        if not tf.config.list_logical_devices("GPU"):
            tune_xla_for_cpu()

    def scope(self) -> Any:
        return tf.device(self.device.to_string())

    def traced(self, function: Callable[..., Any]) -> Any:
        return tf.function(function, jit_compile=self.xla, autograph=False)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function that is traced once. Its arguments are nested arrays and tensors of fixed shapes."""
        fixed: FixedCall | None = None

        def call(*args: Any) -> Any:
            nonlocal fixed
            if fixed is not None:
                return fixed(*args)
            started = time.perf_counter()
            with self.scope():
                fixed = FixedCall(function, args, self.traced)
                result = fixed(*args)
            self.seconds += time.perf_counter() - started
            return result

        return call
