"""Calling a traced function with little overhead, on copied variables, or in the background.

`tf.function` spends over 100 µs on a call, and `tf.constant` a third of that on each array: several times
what acting itself takes. This is the only file that uses TensorFlow's private modules.
"""

import contextlib
import copy
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from ...system.process import replaced

try:
    from tensorflow.python.eager.context import context
    from tensorflow.python.eager.execute import quick_execute
    from tensorflow.python.eager.executor import new_executor
    from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
    from tensorflow.python.framework import ops
    from tensorflow.python.framework.ops import EagerTensor, _gradient_registry
except ImportError:  # They have moved. The public call gives the same results, more slowly.
    quick_execute = None

_LARGEST_PACKED = 16_384  # Above this many numbers, the extra copy costs more than it saves.
_READS = ("ReadVariableOp", "ResourceGather")
_traced_ids = itertools.count(2**40)  # Beyond any number that TensorFlow's own counter reaches.


def _with_steady_names() -> contextlib.AbstractContextManager[Any]:
    """TensorFlow numbers functions by a counter that every eager tensor advances, and the number is part of
    the cache's key. A function that is traced after some training would never be found again."""
    if not quick_execute:
        return contextlib.nullcontext()
    return replaced(ops, "uid", _traced_ids.__next__)


def _is_packed(value: Any) -> bool:
    is_small = isinstance(value, np.ndarray) and value.size <= _LARGEST_PACKED
    return is_small and value.dtype in (np.float32, np.bool_)


def packer(like: Any) -> Callable[[Iterator[Any]], Any]:
    """`tf.nest.pack_sequence_as` for one structure, which it would inspect again at every step of acting."""
    if like is None:
        return lambda values: None
    if not tf.nest.is_nested(like):
        return next
    if not isinstance(like, tuple | list):
        shape = tf.nest.map_structure(lambda _: None, like)
        count = len(tf.nest.flatten(shape))
        return lambda values: tf.nest.pack_sequence_as(shape, list(itertools.islice(values, count)))
    make = getattr(like, "_make", tuple) if isinstance(like, tuple) else list
    parts = [packer(part) for part in like]
    return lambda values: make([part(values) for part in parts])


def _registration(function: Any) -> Any:
    """Keeps a traced function callable by its name, but lets its graph and that graph's variables go."""
    return AtomicFunction(function.name, context(), None, [_registration(x) for x in function.children])


class FixedCall:
    """`function`, traced by `trace` for nested arguments like `args`. Their shapes must never change.

    Small NumPy arrays of floats and flags travel as one.
    """

    can_rebind = quick_execute is not None

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], trace: Callable[..., Any]) -> None:
        flat = tf.nest.flatten(args)
        self._packed = [index for index, value in enumerate(flat) if _is_packed(value)]
        self._single = [index for index, value in enumerate(flat) if not _is_packed(value)]
        like = [tf.TensorSpec.from_tensor(tf.convert_to_tensor(value)) for value in flat]
        self._context = context() if quick_execute else None
        self._scope = self._context.device_name if self._context else tf.constant(0.0).device

        def unpacking(*tensors: tf.Tensor) -> list[tf.Tensor]:
            values = dict(zip(self._single, tensors, strict=False))
            if self._packed:
                pieces = tf.split(tensors[-1], [like[index].shape.num_elements() for index in self._packed])
                for index, piece in zip(self._packed, pieces, strict=True):
                    values[index] = tf.cast(tf.reshape(piece, like[index].shape), like[index].dtype)
            result = function(*tf.nest.pack_sequence_as(args, [values[index] for index in sorted(values)]))
            self._pack = packer(result)
            return [] if result is None else tf.nest.flatten(result)

        with _with_steady_names():
            self._concrete = trace(unpacking).get_concrete_function(*self._tensors(args))
        self._name, self._outputs = self._concrete.name.decode(), len(self._concrete.outputs)
        self._captured = self._concrete.captured_inputs
        if self._context:
            self._attributes = tuple(itertools.chain(*self._context.function_call_options.as_attrs().items()))
            self._registration = _registration(self._concrete._inference_function)

    def rebound(self, swap: Callable[[Any], Any]) -> Self:
        """The same program, on `swap(tensor)` for each variable's handle and constant that it captured."""
        call = copy.copy(self)
        call._concrete, call._captured = None, list(map(swap, self._captured))
        return call

    def _tensors(self, args: Sequence[Any]) -> list[tf.Tensor]:
        flat = tf.nest.flatten(args)
        values = [flat[index] for index in self._single]
        if self._packed:
            values.append(np.concatenate([flat[index] for index in self._packed], None, dtype=np.float32))
        if not self._context:
            return [tf.convert_to_tensor(x) for x in values]
        return [x if isinstance(x, EagerTensor) else EagerTensor(x, self._scope, None) for x in values]

    def _execute(self, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        if not self._context:
            return self._concrete(*inputs)
        return quick_execute(
            self._name, self._outputs, inputs + self._captured, self._attributes, self._context
        )

    def __call__(self, *args: Any) -> Any:
        if self._context and self._context.device_name == self._scope:
            outputs = self._execute(self._tensors(args))
        else:  # The function must run where its variables are, whatever scope the caller is in.
            with tf.device(self._scope):
                outputs = self._execute(self._tensors(args))
        return self._pack(iter(outputs))


class SnapshotCall(FixedCall):
    """Reads copies of its variables, which stay as they are until `refresh`.

    A function that changes a variable must have the real ones, and `is_snapshot` is then false.
    """

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], trace: Callable[..., Any]) -> None:
        super().__init__(function, args, trace)
        graph = self._concrete.graph
        self.is_snapshot = all(
            op.type in _READS or not op.op_def.is_stateful for op in graph.get_operations()
        )
        pairs = [(real, tf.Variable(real, trainable=False)) for real in graph.variables if self.is_snapshot]
        handles = {id(real.handle): held.handle for real, held in pairs}
        self.copies = [held for _, held in pairs]
        self._captured = [handles.get(id(tensor), tensor) for tensor in self._captured]
        self._concrete.set_external_captures(self._captured)

        def copy_all() -> None:
            for real, held in pairs:
                held.assign(real)

        self._copy_all = FixedCall(copy_all, (), trace)

    def rebound(self, swap: Callable[[Any], Any]) -> Self:
        call = super().rebound(swap)
        call.copies, call._copy_all = [], self._copy_all.rebound(swap)
        return call

    def refresh(self, parameters: tf.Tensor | None = None) -> None:
        self._copy_all()


@contextlib.contextmanager
def forgetting_graphs() -> Iterator[None]:
    """Around a run. TensorFlow would keep each graph with a custom gradient for ever, and its variables."""
    registry = _gradient_registry._registry if quick_execute else {}
    before = set(registry)
    try:
        yield
    finally:
        for name in registry.keys() - before:
            if name.startswith("CustomGradient-") and _is_ours(registry[name]["type"]):
                del registry[name]


def _is_ours(gradient: Any) -> bool:
    """A callback may have traced the user's own meanwhile."""
    functions = [gradient]
    for function in functions:
        inner = inspect.getclosurevars(function).nonlocals.values()
        functions += [each for each in inner if inspect.isfunction(each) and each not in functions]
    return any(function.__module__.startswith("beliefrl.") for function in functions)


class Background:
    """Runs calls on a thread of TensorFlow's own, which never waits for Python's lock."""

    def __init__(self) -> None:
        self._executor = new_executor(enable_async=True) if quick_execute else None

    @contextlib.contextmanager
    def running(self, call: Callable[..., Any], *args: Any) -> Iterator[Any]:
        """Gives the call's result, which is ready once the block has ended."""
        if self._executor is None:
            yield call(*args)
            return
        current = context()
        usual, current.executor = current.executor, self._executor
        try:
            try:
                result = call(*args)
            finally:
                current.executor = usual
            yield result
        finally:
            self.wait()

    def wait(self) -> None:
        if self._executor is not None:
            self._executor.wait()
