"""Writing an agent as a SavedModel and a LiteRT file."""

import dataclasses
import importlib.util
import math
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ..agents import Agent, Decision
from ..envs.spaces import tensor_codec
from ..envs.spaces.actions import action_name
from ..envs.teams import tensor_codec as team_codec
from ..envs.teams.spaces import TeamCodec
from ..errors import UsageError, missing_extra
from ..results import ExportResult
from ..specs import ActionSpec, EnvSpec
from ..system.console import notice, redirected
from ..system.files import make_folder, write_json, writing


def _tensor_names(names: Iterable[str]) -> list[str]:
    safe = [re.sub(r"[^a-z0-9]", "_", name.lower()) for name in names]
    return [name if safe.count(name) == 1 else f"{name}_{index}" for index, name in enumerate(safe)]


def _observation_inputs(spec: EnvSpec) -> dict[str, tuple[Any, Any]]:
    """The path, and the shape and type, of each input by its name."""
    inputs = [(name, (x.path, like)) for x in spec.parts for name, like in tensor_codec.raw_shapes(x).items()]
    return dict(zip(_tensor_names(name for name, _ in inputs), (x for _, x in inputs), strict=True))


def _observation_paths(spec: EnvSpec) -> dict[str, Any]:
    return {name: path for name, (path, _) in _observation_inputs(spec).items()}


def _action_paths(spec: EnvSpec) -> dict[str, Any]:
    leaves = spec.action.parts or [spec.action]
    names = _tensor_names(action_name(leaf, "action") for leaf in leaves)
    return dict(zip(names, (leaf.path for leaf in leaves), strict=True))


def _like(values: tf.Tensor, model: tf.Tensor) -> tf.Tensor:
    """Bytes become floats, because LiteRT cannot select between them."""
    dtype = tf.float32 if model.dtype == tf.uint8 else model.dtype
    return tf.cast(tf.reshape(values, [-1, *model.shape[1:]]), dtype)


def _in_own_type(leaf: ActionSpec, values: tf.Tensor) -> tf.Tensor:
    """Or the space would reject them. MultiBinary takes any type."""
    return values if leaf.kind == "multi_binary" else tf.cast(values, leaf.raw_dtype)


def _as_logged(spec: EnvSpec, actions: tf.Tensor) -> tf.Tensor:
    """In the values of a table's columns. A text stays its place among the `choices` of signature.json."""
    choices = spec.table.choices if spec.table else ()
    if not choices:
        return actions
    values = [range(len(each)) if isinstance(each[0], str) else each for each in choices]
    flat = np.array([value for each in values for value in each])
    starts = np.cumsum([0, *map(len, values[:-1])]).reshape(spec.action.raw_shape)
    return tf.gather(flat.astype(np.float32) if flat.dtype.kind == "f" else flat, actions + starts)


def _own_decision(agent: Agent, own: EnvSpec, decision: Decision) -> Decision:
    """Without the room that a team's decision has for the actions of other agents."""
    if not agent.spec.team:
        return decision
    places = TeamCodec(agent.spec).score_places(agent.spec.team.members.index(own), agent.scores_name)
    action = team_codec.own_action(agent.spec, own, decision.action)
    return Decision(action, tf.gather(decision.scores, places, axis=1), decision.value)


def _acting_function(agent: Agent, spec: EnvSpec) -> Any:
    """`agent.act` on raw observations, with the belief as one vector that is all zeros at first.

    In a team, `spec` is that of the agents that it is to play.
    """
    blank = agent.initial_belief(1)
    carried = tf.nest.flatten(blank)
    sizes = [1, *(math.prod(x.shape) for x in carried)]
    names, takes_mask = list(_observation_paths(spec)), spec.action.masked and not spec.action.mask_parts

    def act(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        steps, *pieces = tf.split(inputs["belief"], sizes, axis=1)
        pieces = [_like(piece, x) for piece, x in zip(pieces, carried, strict=True)]
        belief = tf.nest.pack_sequence_as(blank, pieces)._replace(reward=inputs["reward"])
        observation = tensor_codec.encode_observation(spec, [inputs[name] for name in names])
        observation = tuple(_like(part, part) for part in observation)
        mask = inputs["mask"] if takes_mask else steps >= 0
        if spec.action.mask_parts:
            mask = tensor_codec.mask_in(spec, observation)
        if agent.spec.team:
            observation = team_codec.shared_observation(agent.spec, spec, observation, inputs["agent"])
            mask = team_codec.shared_mask(agent.spec, spec, mask)
        decision, belief = agent.act(observation, steps[:, 0] == 0, mask, belief, inputs["noise"])
        decision = _own_decision(agent, spec, agent.with_level(decision, steps[:, 0]))
        after = zip([steps + 1, *tf.nest.flatten(belief)], sizes, strict=True)
        actions = (_in_own_type(*pair) for pair in tensor_codec.decode_leaves(spec.action, decision.action))
        return {
            **dict(zip(_action_paths(spec), (_as_logged(spec, x) for x in actions), strict=True)),
            "next_belief": tf.concat(
                [tf.reshape(tf.cast(x, tf.float32), [-1, size]) for x, size in after], 1
            ),
            "scores": decision.scores,
            "value": decision.value,
        }

    shapes = {name: like for name, (_, like) in _observation_inputs(spec).items()}
    shapes |= {"belief": ((sum(sizes),), "float32"), "reward": ((), "float32")}
    shapes["noise"] = ((agent.noise_size,), "float32")
    if agent.spec.team:
        shapes["agent"] = ((), "int64")
    if takes_mask:
        shapes["mask"] = ((spec.action.mask_size,), "bool")
    signature = {name: tf.TensorSpec([None, *shape], dtype, name) for name, (shape, dtype) in shapes.items()}
    return tf.function(act, autograph=False).get_concrete_function(signature)


def _describe(tensors: dict[str, Any]) -> dict[str, Any]:
    return {name: {"shape": x.shape[1:].as_list(), "dtype": x.dtype.name} for name, x in tensors.items()}


def _as_litert(saved_model: Path) -> bytes:
    try:
        return tf.lite.TFLiteConverter.from_saved_model(str(saved_model)).convert()
    except Exception as error:  # Its own class of error is not public.
        if missing := re.search(r"TF Select ops: (.*)", str(error)):
            raise UsageError(f"LiteRT lacks an op that this agent uses: {missing[1]}.") from error
        raise


def export_agent(agent: Agent, out: Path, onnx: bool) -> ExportResult:
    """A team whose agents differ in their spaces gets a folder for each kind, named after its first agent."""
    names = ["saved_model", "policy.tflite", "signature.json", *(["policy.onnx"] if onnx else [])]
    kinds = agent.spec.team.kinds() if agent.spec.team else {agent.spec: []}
    folders = [out]
    if len(kinds) > 1:
        folders = [out / name for name in _tensor_names(agents[0] for agents in kinds.values())]
    if existing := [folder / name for folder in folders for name in names if (folder / name).exists()]:
        raise UsageError(
            f"{existing[0]} exists, and export never writes over anything. Choose another --out."
        )
    if onnx and not importlib.util.find_spec("tf2onnx"):
        raise missing_extra("--onnx", "onnx")
    by_agent: dict[str, str] = {}
    for (spec, agents), folder in zip(kinds.items(), folders, strict=True):
        _write_model(agent, spec, folder, names, onnx)
        by_agent |= dict.fromkeys(agents, str(folder))
    if agent.body.previous_reward:
        notice(
            "this model needs each step's reward as an input, and may do much worse on zeros. If it will "
            "have no rewards where it runs, train it with --no-previous-reward."
        )
    saved_model, tflite, signature, *others = (str(folders[0] / name) for name in names)
    return ExportResult(saved_model, tflite, signature, others[0] if onnx else None, by_agent)


def _write_model(agent: Agent, spec: EnvSpec, out: Path, names: list[str], onnx: bool) -> None:
    make_folder(out)
    function = _acting_function(agent, spec)
    module = tf.Module()
    module.state = list(function.variables)
    description = {
        "inputs": _describe(function.structured_input_signature[0][0]),
        "outputs": _describe(function.structured_outputs),
        "observation_paths": _observation_paths(spec),
        "action_paths": _action_paths(spec),
        "deterministic": agent.deterministic_by_default,
        "uses_reward": agent.body.previous_reward,
    } | ({"table": dataclasses.asdict(spec.table)} if spec.table else {})
    if team := agent.spec.team:
        description["agents"] = {name: team.names.index(name) for name in team.kinds()[spec]}
    # Not inside `out`: TensorFlow reads a path with [ or * in it as a pattern.
    with writing(Path("a temporary folder")), tempfile.TemporaryDirectory() as scratch:
        drafts = [Path(scratch) / name for name in names]
        with writing(Path(scratch), tf.errors.OpError), redirected(1), redirected(2):
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(drafts[0]), signatures=function, options=options)
            drafts[1].write_bytes(_as_litert(drafts[0]))
            write_json(drafts[2], description)
            if onnx:
                from .export_onnx import write_onnx

                write_onnx(function, drafts[3])
        with writing(out), tempfile.TemporaryDirectory(dir=out) as beside:
            moved = [Path(shutil.move(draft, beside)) for draft in drafts]
            for path in moved:
                path.rename(out / path.name)
