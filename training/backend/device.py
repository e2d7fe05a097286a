"""The one place that decides where tensors sit and what XLA compiles."""

import contextlib
import os
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ...agents import Agent
from ...errors import UsageError
from ...networks.forms import for_gpu
from ...system import compile_cache
from ...system.console import notice
from ...system.machine import visible_cores
from .builds import Program, current_build
from .calls import FixedCall, SnapshotCall
from .numpy_graph import NumpyCall
from .numpy_ops import UntranslatableError

# At the default level, LLVM unrolls an LSTM's cell instead of vectorising it, and takes longer to do so.
_CPU_FLAGS = (
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_prefer_vector_width=512"
)
# XLA's pass that fuses a softmax with its neighbours makes invalid kernels of masked ones, now and then.
GPU_FLAGS = "--xla_disable_hlo_passes=triton-softmax-rewriter"
_MOST_PRODUCTS_IN_NUMPY = 1_000_000  # In a pool step. NumPy's lead shrinks as networks grow.
_ONLY_FOR_TRAINING = ("reward", "state")  # Heads that no action waits for.


def choose_device(request: str) -> str:
    gpus = [] if request == "cpu" else tf.config.list_logical_devices("GPU")
    if request != "cpu" and not gpus and tf.config.list_physical_devices("GPU"):
        hidden = (
            "the GPU is hidden from this process, which first ran something on the CPU alone, such as `load`"
        )
        if request == "gpu":
            raise UsageError(f"--device gpu was asked for, but {hidden}. Use a new process.")
        notice(f"{hidden}.")
    if request == "gpu" and not gpus:
        raise UsageError(
            "--device gpu was asked for, but TensorFlow sees no GPU. Check the driver and "
            '`pip install ".[gpu]"`, or use --device cpu.'
        )
    return "/GPU:0" if gpus else "/CPU:0"


def tune_xla() -> None:
    """XLA reads these once, when it first compiles. The user's own flags come later, and so win."""
    ours = GPU_FLAGS if tf.config.get_visible_devices("GPU") else _CPU_FLAGS
    if ours not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{ours} {flags}".strip()


def _build_options() -> str:
    """A checksum of what changes a compiled program, besides its graph."""
    gpus = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.get_visible_devices("GPU")]
    threads = os.environ.get("TF_NUM_INTRAOP_THREADS"), tf.config.threading.get_intra_op_parallelism_threads()
    options = (os.environ.get("XLA_FLAGS"), threads, visible_cores(), gpus)
    return f"{zlib.crc32(repr(options).encode()):08x}"


class Compiler:
    """Makes fast functions for one agent, and keeps the time that this took."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.device = tf.DeviceSpec.from_string(agent.steps.device)
        # On a CPU, XLA's convolutions are over ten times slower than oneDNN's.
        self.xla = self.device.device_type != "CPU" or not agent.body.feature.has_convolutions
        self.seconds, self.build = 0.0, current_build()
        if self.build:
            self.build.note_copies(agent.variables().values())
        tune_xla()

    def scope(self) -> Any:
        return tf.device(self.device.to_string())

    def traced(self, function: Callable[..., Any]) -> Any:
        # The name is all that we can add to the key of TensorFlow's cache.
        function.__name__ = f"{function.__name__}_{_build_options()}"
        return tf.function(function, jit_compile=self.xla, autograph=False)

    def __call__(self, function: Callable[..., Any]) -> "Call":
        """A function that is traced once. Its arguments are nested arrays and tensors of fixed shapes."""
        return Call(self, function, lambda args: FixedCall(function, args, self.traced))

    def acting(self, function: Callable[..., Any], pool_size: int, snapshot: bool = False) -> "Call":
        """The same for one step of acting, which runs in NumPy where that beats a call to TensorFlow.

        `refresh` it whenever the agent's variables have changed. With `snapshot`, it sees no change before.
        """
        agent = self._agent
        acting = [net for name, net in agent.networks.items() if name not in _ONLY_FOR_TRAINING]
        weights = sum(w.shape.num_elements() for net in acting for w in net.weights)
        # A snapshot acts while an update runs, which makes each call to TensorFlow slower.
        is_small = weights * pool_size <= _MOST_PRODUCTS_IN_NUMPY * (3 if snapshot else 1)

        def make(args: Sequence[Any]) -> Program:
            if is_small and agent.body.feature.is_dense:
                with contextlib.suppress(UntranslatableError, RecursionError):  # A very deep network.
                    return NumpyCall(function, args, self.traced)
            return (SnapshotCall if snapshot else FixedCall)(function, args, self.traced)

        return Call(self, function, make)


class Call:
    """A function that is made from the arguments of its first call."""

    def __init__(
        self, compiler: Compiler, function: Callable[..., Any], make: Callable[[Sequence[Any]], Program]
    ) -> None:
        self._compiler, self._make = compiler, make
        self._name = compiler.build and compiler.build.name(function)
        self._reused_for: Sequence[Any] | None = None
        self.made: Program | None = None

    def parameters(self) -> tf.Tensor:
        """What `refresh` would fetch. A compiled update can return it, and so save a call."""
        made = self.made
        if isinstance(made, NumpyCall) and self._reused_for is not None:  # It has no graph to trace from.
            with tf.init_scope():
                made = self._make(self._reused_for)
        return made.parameters() if isinstance(made, NumpyCall) else tf.zeros([0])

    @property
    def is_snapshot(self) -> bool:
        """Whether it may be called while the agent's variables change."""
        return isinstance(self.made, NumpyCall) or (
            isinstance(self.made, SnapshotCall) and self.made.is_snapshot
        )

    def refresh(self, parameters: tf.Tensor | None = None) -> None:
        if isinstance(self.made, NumpyCall | SnapshotCall):
            self.made.refresh(parameters)

    def _first_call(self, args: Sequence[Any]) -> Any:
        compiler, build = self._compiler, self._compiler.build
        name = self._name, compiler.device.to_string(), compiler.xla, _build_options()
        if build and (reused := build.reuse(name, args)):
            self.made, self._reused_for = reused, args
            self.refresh()
            return reused(*args)
        with for_gpu(compiler.device.device_type == "GPU"):
            self.made, self._reused_for = self._make(args), None
        result = self.made(*args)
        if build:
            build.keep(name, args, self.made)
        compile_cache.seal()
        return result

    def __call__(self, *args: Any) -> Any:
        if self.made is not None:
            return self.made(*args)
        started = time.perf_counter()
        with self._compiler.scope():
            try:
                result = self._first_call(args)
            except tf.errors.OpError as error:
                if not compile_cache.is_to_blame(error):
                    raise
                self._compiler.xla = False  # The cache cannot be turned off in a running process.
                notice(
                    "a compiled program could not be saved in the cache, so the run goes on more slowly, "
                    f"without XLA. Make room, or set {compile_cache.VARIABLE}=off."
                )
                result = self._first_call(args)
        self._compiler.seconds += time.perf_counter() - started
        return result
