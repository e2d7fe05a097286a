"""Writing an agent as a SavedModel and a LiteRT file."""

import math
import re
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..agents import Agent
from ..console import redirected
from ..envs import tensor_codec
from ..errors import UsageError
from ..files import write_json
from ..results import ExportResult


def _observation_names(agent: Agent) -> list[str]:
    names = [re.sub(r"[^a-z0-9]", "_", part.name.lower()) for part in agent.spec.parts]
    return [name if names.count(name) == 1 else f"{name}_{index}" for index, name in enumerate(names)]


def _like(values: tf.Tensor, model: tf.Tensor) -> tf.Tensor:
    """Bytes become floats, because LiteRT cannot select between them."""
    dtype = tf.float32 if model.dtype == tf.uint8 else model.dtype
    return tf.cast(tf.reshape(values, [-1, *model.shape[1:]]), dtype)


def _acting_function(agent: Agent) -> Any:
    """`agent.act` on raw observations, with the belief as one vector that is all zeros at first."""
    spec, blank = agent.spec, agent.initial_belief(1)
    carried = tf.nest.flatten(blank)
    sizes = [1, *(math.prod(x.shape) for x in carried)]
    names = _observation_names(agent)

    def act(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        started, *pieces = tf.split(inputs["belief"], sizes, axis=1)
        pieces = [_like(piece, x) for piece, x in zip(pieces, carried, strict=True)]
        belief = tf.nest.pack_sequence_as(blank, pieces)._replace(reward=inputs["reward"])
        observation = tensor_codec.encode_observation(spec, [inputs[name] for name in names])
        observation = tuple(_like(part, part) for part in observation)
        mask = inputs["mask"] if spec.action.masked else started >= 0
        decision, belief = agent.act(observation, started[:, 0] == 0, mask, belief, inputs["noise"])
        after = zip([tf.ones_like(started), *tf.nest.flatten(belief)], sizes, strict=True)
        return {
            "action": tensor_codec.decode_action(spec, decision.action),
            "next_belief": tf.concat(
                [tf.reshape(tf.cast(x, tf.float32), [-1, size]) for x, size in after], 1
            ),
            "scores": decision.scores,
            "value": decision.value,
        }

    shapes = {name: (part.raw_shape, part.dtype) for name, part in zip(names, spec.parts, strict=True)}
    shapes |= {"belief": ((sum(sizes),), "float32"), "reward": ((), "float32")}
    shapes["noise"] = ((agent.noise_size,), "float32")
    if spec.action.masked:
        shapes["mask"] = ((spec.action.mask_size,), "bool")
    signature = {name: tf.TensorSpec([None, *shape], dtype, name) for name, (shape, dtype) in shapes.items()}
    return tf.function(act, autograph=False).get_concrete_function(signature)


def _describe(tensors: dict[str, Any]) -> dict[str, Any]:
    return {name: {"shape": x.shape[1:].as_list(), "dtype": x.dtype.name} for name, x in tensors.items()}


def export_agent(agent: Agent, out: Path) -> ExportResult:
    files = [out / name for name in ("saved_model", "policy.tflite", "signature.json")]
    if existing := [path for path in files if path.exists()]:
        raise UsageError(
            f"{existing[0]} exists, and export never writes over anything. Choose another --out."
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot export into {out}: {error.strerror}.") from error
    function = _acting_function(agent)
    module = tf.Module()
    module.state = list(function.variables)
    inputs = function.structured_input_signature[0][0]
    description = {
        "inputs": _describe(inputs),
        "outputs": _describe(function.structured_outputs),
        "observation_paths": dict(
            zip(_observation_names(agent), (p.path for p in agent.spec.parts), strict=True)
        ),
        "deterministic": agent.deterministic_by_default,
    }
    with tempfile.TemporaryDirectory(dir=out) as scratch, redirected(1), redirected(2):
        drafts = [Path(scratch) / path.name for path in files]
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(drafts[0]), signatures=function, options=options)
        drafts[1].write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(drafts[0])).convert())
        write_json(drafts[2], description)
        for draft, path in zip(drafts, files, strict=True):
            draft.rename(path)
    return ExportResult(*map(str, files))
