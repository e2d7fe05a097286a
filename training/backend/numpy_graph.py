"""Running a traced TensorFlow function in NumPy, so that the networks are still written only once."""

import copy
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from .calls import FixedCall, packer
from .numpy_ops import Kernel, UntranslatableError, constant, kernel_for


def _only_reshapes(tensor: tf.Tensor) -> bool:
    op = tensor.op
    if op.type not in ("StridedSlice", "Pack"):
        return op.type in ("Reshape", "Identity", "StopGradient")
    keeps_order = op.type == "Pack" or min(constant(op.inputs[3])) > 0
    return keeps_order and op.inputs[0].shape.num_elements() == tensor.shape.num_elements()


def _downstream(graph: tf.Graph, sources: Sequence[tf.Tensor]) -> set[str]:
    """The names of the ops that depend on `sources`."""
    names = {tensor.op.name for tensor in sources}
    for op in graph.get_operations():
        if any(tensor.op.name in names for tensor in op.inputs):
            names.add(op.name)
    return names


class NumpyCall:
    """`function`, traced for nested arguments like `args`.

    What depends on variables alone, such as weights and scaling statistics, are its parameters. They stay
    as they are until `refresh` fetches them from TensorFlow, in a call that `trace` compiles.
    """

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], trace: Callable[..., Any]) -> None:
        @tf.autograph.experimental.do_not_convert  # Keras would spend a second on rewriting the layers' code.
        def flat_function(*tensors: tf.Tensor) -> list[tf.Tensor]:
            result = function(*tf.nest.pack_sequence_as(args, tensors))
            self._pack = packer(result)
            return tf.nest.flatten(result)

        specs = [tf.TensorSpec(x.shape, x.dtype) for x in tf.nest.flatten(args)]
        traced = tf.compat.v1.wrap_function(flat_function, specs)
        if any(op.op_def.is_stateful and op.type != "ReadVariableOp" for op in traced.graph.get_operations()):
            raise UntranslatableError("an op with state")
        arguments, captured = traced.inputs[: len(specs)], traced.inputs[len(specs) :]
        self._from_arguments = _downstream(traced.graph, arguments)
        self._from_variables = _downstream(traced.graph, captured)
        self._slot_of = {tensor.name: slot for slot, tensor in enumerate(arguments)}
        self._slots: list[Any] = [None] * len(specs)
        self._steps: list[tuple[int, Kernel, Callable[[list[Any]], Any]]] = []
        self._parameters: dict[int, tf.Tensor] = {}
        self._outputs = [self._slot(tensor) for tensor in traced.outputs]

        self._shapes = {slot: tuple(tensor.shape) for slot, tensor in self._parameters.items()}
        self._make_room()
        self._read = traced.prune([], list(self._parameters.values()))
        self._fetch = FixedCall(self.parameters, (), trace)
        self.refresh()

    def _make_room(self) -> None:
        sizes = list(map(math.prod, self._shapes.values()))
        self._joined = np.empty(sum(sizes), np.float32)
        views = np.split(self._joined, np.cumsum(sizes)[:-1])
        for (slot, shape), view in zip(self._shapes.items(), views, strict=True):
            self._slots[slot] = view.reshape(shape)

    def rebound(self, swap: Callable[[Any], Any]) -> Self:
        """As for a `FixedCall`. It needs a `refresh`, and cannot give `parameters`."""
        call = copy.copy(self)
        call._read, call._parameters, call._fetch = None, {}, self._fetch.rebound(swap)
        call._slots = list(self._slots)
        call._make_room()
        return call

    def _slot(self, tensor: tf.Tensor) -> int:
        if tensor.name not in self._slot_of:
            self._slot_of[tensor.name] = self._translate(tensor)
        return self._slot_of[tensor.name]

    def _translate(self, tensor: tf.Tensor) -> int:
        op, varies = tensor.op, tensor.op.name in self._from_arguments
        if tensor.dtype == tf.float16:  # NumPy emulates it, slowly.
            raise UntranslatableError("float16")
        if op.type == "Const":
            return self._new_slot(np.asarray(tf.get_static_value(tensor)))
        if not varies and op.name in self._from_variables:
            if tensor.dtype != tf.float32:
                raise UntranslatableError(f"a parameter of type {tensor.dtype.name}")
            self._parameters[slot := self._new_slot()] = tensor
            return slot
        if not _only_reshapes(tensor):
            return self._apply(kernel_for(tensor), op.inputs, varies)
        source = tensor
        while _only_reshapes(source):  # Most undo one another, such as adding and merging the time axis.
            source = source.op.inputs[0]
        if source.shape == tensor.shape:
            return self._slot(source)
        return self._apply(operator.methodcaller("reshape", tuple(tensor.shape)), [source], varies)

    def _new_slot(self, value: Any = None) -> int:
        self._slots.append(value)
        return len(self._slots) - 1

    def _apply(self, kernel: Kernel, inputs: Sequence[tf.Tensor], varies: bool) -> int:
        slots = [self._slot(tensor) for tensor in inputs]
        # A slice gives a sequence, as several indices do.
        pick = (
            operator.itemgetter(*slots) if slots[1:] else operator.itemgetter(slice(slots[0], slots[0] + 1))
        )
        if not varies:
            return self._new_slot(kernel(*pick(self._slots)))
        self._steps.append((slot := self._new_slot(), kernel, pick))
        return slot

    def parameters(self) -> tf.Tensor:
        """All in one tensor, because each that leaves a call costs time."""
        return tf.concat([tf.reshape(values, [-1]) for values in self._read()], axis=0)

    def refresh(self, parameters: tf.Tensor | None = None) -> None:
        self._joined[:] = self._fetch() if parameters is None else parameters

    def __call__(self, *args: Any) -> Any:
        slots, flat = self._slots, tf.nest.flatten(args)
        slots[: len(flat)] = map(np.asarray, flat)
        with np.errstate(all="ignore"):  # As in TensorFlow; the learner reports what is not finite.
            for slot, kernel, pick in self._steps:
                slots[slot] = kernel(*pick(slots))
        return self._pack(slots[slot] for slot in self._outputs)
