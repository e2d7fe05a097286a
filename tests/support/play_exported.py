"""Plays episodes from exported models, as docs/evaluation.md describes, and prints their actions."""

import functools
import json
import operator
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import toy_envs
from ai_edge_litert.interpreter import Interpreter


def play(model, signature, env, seed):
    shapes = signature["inputs"]
    observation, info = env.reset(seed=seed)
    random = np.random.default_rng([seed, 1])
    belief, reward, actions, done = np.zeros(shapes["belief"]["shape"]), 0, [], False
    while not done:
        noise = random.random(shapes["noise"]["shape"])
        inputs = {"belief": belief, "reward": reward, "mask": info.get("action_mask")}
        inputs["noise"] = 0 * noise + 0.5 if signature["deterministic"] else noise
        for name, path in signature["observation_paths"].items():
            inputs[name] = functools.reduce(operator.getitem, path, observation)
        outputs = model(**{name: np.array([inputs[name]], shapes[name]["dtype"]) for name in shapes})
        action, belief = np.array(outputs["action"])[0], np.array(outputs["next_belief"])[0]
        observation, reward, done, _, info = env.step(action)
        actions.append(action.tolist())
    return actions


played = {}
for folder, (name, kwargs) in json.loads(sys.argv[1]).items():
    signature = json.loads(Path(folder, "signature.json").read_text())
    loaded = tf.saved_model.load(f"{folder}/saved_model")
    models = (
        loaded.signatures["serving_default"],
        Interpreter(f"{folder}/policy.tflite").get_signature_runner(),
    )
    env = getattr(toy_envs, name)(**kwargs)
    played[folder] = [[play(model, signature, env, seed) for seed in range(4)] for model in models]
assert "beliefrl" not in sys.modules
print(json.dumps(played))
