"""What several test files use."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from gymnasium import spaces

import beliefrl
from beliefrl import settings
from beliefrl.envs.spaces import read_spaces
from beliefrl.training import assemble
from beliefrl.training.update import Transitions

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
SPEC = read_spaces(spaces.Box(-9, 9, (2,)), spaces.Discrete(2))
QUICK = {"n_envs": 2, "t_max": 4, "hidden": [8], "eval_every": 0, "final_episodes": 2}
STARTED = []
ENVIRONMENT = {"PYTHONPATH": str(ROOT / "tests" / "support")}


def config_for(agent, spec=SPEC, **options):
    return settings.resolve(
        settings.choose({"agent": agent, "env": "none", **options}), spec.observation_kind
    )


def agent_for(agent, spec=SPEC, **options):
    return assemble.make_seeded_agent(config_for(agent, spec, **options), spec)


def scramble(agent, seed=0):
    """Readouts start at zero, which would hide most mistakes."""
    random = np.random.default_rng(seed)
    for network in [*agent.networks.values(), *getattr(agent, "target", {}).values()]:
        for weight in network.trainable_weights:
            weight.assign(random.normal(0, 0.3, weight.shape).astype(np.float32))
    return agent


def random_transitions(length=6, batch=3, seed=0, **fields):
    random = np.random.default_rng(seed)
    never = np.zeros((length, batch), bool)
    return Transitions(
        random.normal(size=(length + 1, batch, 2)).astype(np.float32),
        np.arange(length + 1)[:, None].repeat(batch, 1) == 0,
        random.integers(2, size=(length, batch, 1)),
        random.normal(size=(length, batch)).astype(np.float32),
        never,
        never.copy(),
        ~never,
    )._replace(**fields)


def sent_gradients(agent):
    """Stops the agent's training ops. The returned list gets each step's gradients by network instead."""
    sent = []

    def keep(changes):
        sent.append({name: [np.asarray(c.gradient) for c in group] for name, group in changes[0].items()})

    agent.training_ops.commit = keep
    return sent


def train(agent, env, out="run", **options):
    env = f"toy_envs:{env}" if isinstance(env, str) and env.isidentifier() else env
    return beliefrl.train(agent, env, out=out, **{"quiet": True, **options})


def play(policy, env, seed=0, **options):
    """The actions and the return of one episode."""
    observation, info = env.reset(seed=seed)
    belief, reward, actions, total, done = policy.initial_belief(seed), 0.0, [], 0.0, False
    while not done:
        mask = env.action_masks() if hasattr(env, "action_masks") else info.get("action_mask")
        action, belief = policy.act(observation, belief, reward=reward, mask=mask, **options)
        observation, reward, terminated, truncated, info = env.step(action)
        actions.append(action)
        total, done = total + reward, terminated or truncated
    return actions, total


def saved(run, which="latest"):
    with np.load(Path(run) / "checkpoints" / f"{which}.npz") as archive:
        return {name: archive[name] for name in archive if name != "notes"}


def assert_same(left, right):
    tf.nest.map_structure(np.testing.assert_array_equal, left, right)


def start(*words):
    command = [sys.executable, str(ROOT / "run.py"), *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    STARTED.append(subprocess.Popen(command, env=os.environ | ENVIRONMENT, **pipes))
    return STARTED[-1]


def finish(process, status=0):
    try:
        output, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output, errors


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
