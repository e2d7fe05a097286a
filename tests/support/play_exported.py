"""Plays episodes from exported models, as docs/deployment.md describes, and prints their actions."""

import functools
import json
import operator
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime


def nested(outputs, space, paths, path=()):
    if hasattr(space, "spaces"):
        keys = space.spaces if isinstance(space.spaces, dict) else range(len(space))
        values = {key: nested(outputs, space[key], paths, (*path, key)) for key in keys}
        return values if isinstance(space.spaces, dict) else tuple(values.values())
    name = next(name for name in paths if tuple(paths[name]) == path)
    return np.array(outputs[name], space.dtype)[0]


def play(model, signature, env, seed):
    shapes, paths = signature["inputs"], signature["action_paths"]
    observation, info = env.reset(seed=seed)
    random = np.random.default_rng([seed, 1])
    belief, reward, actions, done = np.zeros(shapes["belief"]["shape"]), 0, [], False
    while not done:
        noise = random.random(shapes["noise"]["shape"])
        mask = np.hstack(env.action_masks()) if hasattr(env, "action_masks") else info.get("action_mask")
        inputs = {"belief": belief, "reward": reward, "mask": mask}
        inputs["noise"] = 0 * noise + 0.5 if signature["deterministic"] else noise
        for name, path in signature["observation_paths"].items():
            inputs[name] = functools.reduce(operator.getitem, path, observation)
        outputs = model(**{name: np.array([inputs[name]], shapes[name]["dtype"]) for name in shapes})
        belief = np.array(outputs["next_belief"])[0]
        observation, reward, done, _, info = env.step(nested(outputs, env.action_space, paths))
        actions.append(np.hstack([np.array(outputs[name])[0] for name in sorted(paths)]).tolist())
    return actions


def onnx_model(folder):
    session = onnxruntime.InferenceSession(f"{folder}/policy.onnx")
    names = [output.name for output in session.get_outputs()]
    assert "tensorflow" not in sys.modules
    return lambda **inputs: dict(zip(names, session.run(None, inputs), strict=True))


def saved_model(folder):
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as scratch:  # TensorFlow takes [ in a path for a pattern.
        loaded = tf.saved_model.load(shutil.copytree(f"{folder}/saved_model", f"{scratch}/model"))
    return lambda **inputs: loaded.signatures["serving_default"](**inputs)


def lite_model(folder):
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(f"{folder}/policy.tflite").get_signature_runner()


played = {}
for load in (onnx_model, saved_model, lite_model):
    for folder, (name, kwargs) in json.loads(sys.argv[1]).items():
        signature = json.loads(Path(folder, "signature.json").read_text())
        model, env = load(folder), pkgutil.resolve_name(name)(**kwargs)
        played.setdefault(folder, []).append([play(model, signature, env, seed) for seed in range(4)])
assert "beliefrl" not in sys.modules
print(json.dumps(played))
