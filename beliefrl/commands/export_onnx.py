"""Converting an exported function to ONNX."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from tf2onnx import convert, utils
from tf2onnx.handler import tf_op

from ..errors import UsageError

_OPSET = 17


@tf_op("Erfc")
class _Erfc:
    """1 - erf, which gelu is made of and ONNX lacks."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **options: Any) -> None:
        erf = graph.make_node("Erf", list(node.input))
        one = graph.make_const(utils.make_name("one"), np.array(1, np.float32))
        node.type = "Sub"
        graph.replace_inputs(node, [one.output[0], erf.output[0]])


def write_onnx(function: Any, path: Path) -> None:
    signature = function.structured_input_signature[0][0]
    names = list(signature)

    @tf.function(autograph=False)
    def act(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        return function(dict(zip(names, tensors, strict=True)))

    model, _ = convert.from_function(act, list(signature.values()), opset=_OPSET)
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        raise UsageError(f"ONNX lacks something that this agent uses: {error}") from error
    path.write_bytes(model.SerializeToString())
