"""Released names keep working, and released runs keep opening. Add to these lists; never take away."""

import importlib
import inspect
import json
import shutil

import numpy as np
import pytest
import released_envs
import tensorflow as tf
from kit import FIXTURES, ROOT, saved

import beliefrl
from beliefrl.cli import flags
from beliefrl.training.storage.checkpoints import RingLog
from beliefrl.training.storage.rundir import Run

PUBLIC = json.loads((ROOT / "tests/fixtures/public.json").read_text())
VALUES = json.loads((FIXTURES / "values.json").read_text())
RESUMED = json.loads((FIXTURES / "resumed.json").read_text())
FORMAT_2 = FIXTURES.with_name("format-2")
EXPECTED_2 = json.loads((FORMAT_2 / "expected.json").read_text())
FORMAT_3 = FIXTURES.with_name("format-3")
EXPECTED_3 = json.loads((FORMAT_3 / "expected.json").read_text())
RUNS = sorted(path.parent for path in FIXTURES.parent.glob("format-*/*/config.json"))


@pytest.mark.parametrize("command, released", PUBLIC["flags"].items())
def test_released_flags_exist(command, released):
    assert set(released.split()) <= set(flags.make_parser(command).flags())


@pytest.mark.parametrize("name, released", PUBLIC["python"].items())
def test_released_names_take_their_released_arguments(name, released):
    module, _, path = name.partition(":")
    found = importlib.import_module(module)
    for attribute in path.split("."):
        found = getattr(found, attribute)
    positional, _, keywords = (part.split() for part in released.partition("*"))
    if positional or keywords:
        parameters = inspect.signature(found).parameters
        assert list(parameters)[: len(positional)] == positional and set(keywords) <= set(parameters)


@pytest.mark.parametrize("agent, expected", VALUES.items())
def test_released_runs_load_whole(agent, expected, no_xla):
    policy = beliefrl.load(FIXTURES / agent)
    belief = policy.initial_belief(0)
    for level, value in zip((0.5, -0.25), expected, strict=True):
        observation = np.full(policy.agent.spec.parts[0].raw_shape, level)
        assert policy.predict_values(observation, belief, 1.0) == pytest.approx(value, rel=1e-4)
        belief = policy.act(observation, belief, 1.0)[1]


@pytest.mark.parametrize("name", [name for name in RESUMED if "values" in RESUMED[name]])
def test_released_runs_on_every_kind_of_space_give_their_values(name, no_xla):
    policy = beliefrl.load(FIXTURES / name)
    space = released_envs.Released(**policy.config.env_kwargs).observation_space
    belief = policy.initial_belief(0)
    for level, value in zip((0.5, 0.25), RESUMED[name]["values"], strict=True):
        batch = released_envs.pattern(space, tf.constant([level]))
        observation = tf.nest.map_structure(lambda values: values.numpy()[0], batch)
        mask = [True] * 3 if name == "masks" else None
        assert policy.predict_values(observation, belief, 1.0, mask) == pytest.approx(value, rel=1e-4)
        belief = policy.act(observation, belief, 1.0, mask)[1]


@pytest.mark.parametrize("name, expected", EXPECTED_2.items())
def test_runs_of_format_2_give_their_values(name, expected, no_xla):
    policy = beliefrl.load(FORMAT_2 / name, allow_imports=True)
    belief = policy.initial_belief(0)
    for level, value in zip((0.5, 0.25), expected["values"], strict=True):
        batch = released_envs.pattern(released_envs.OBSERVATIONS["vector"], tf.constant([level]))
        assert policy.predict_values(batch[0].numpy(), belief, 1.0) == pytest.approx(value, rel=1e-4)
        belief = policy.act(batch[0].numpy(), belief, 1.0)[1]


@pytest.mark.parametrize("name, expected", EXPECTED_3.items())
def test_runs_of_format_3_act_as_they_did(name, expected, no_xla):
    for checkpoint, answers in expected.items():
        policy = beliefrl.load(FORMAT_3 / name, checkpoint=checkpoint)
        assert released_envs.answers(policy) == pytest.approx(answers, rel=1e-4, abs=1e-5)


def test_released_runs_still_clip_inputs_that_are_far_out(no_xla):
    policy = beliefrl.load(FIXTURES / "drqn")
    shape, belief = policy.agent.spec.parts[0].raw_shape, policy.initial_belief(0)
    near, far, further = (policy.predict_values(np.full(shape, x), belief, x) for x in (0.0, 1e4, 1e8))
    assert near != far == further


@pytest.mark.parametrize("path", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_released_runs_go_on_from_their_own_state(path, no_xla):
    shutil.copytree(FORMAT_2 / "demos", "demos")
    shutil.copy(FORMAT_3 / "log.csv", ".")
    before = saved(shutil.copytree(path, "run"))
    result = beliefrl.resume("run", steps=int(before["steps"]) + 24, quiet=True)
    after = saved("run")
    assert result.updates > before["updates"]
    assert 0 < np.abs(after["feature/0"] - before["feature/0"]).max() < 0.1  # New weights would lie further.
    if "experience/steps/written" in before:  # Its stored steps are kept, and added to.
        assert after["experience/steps/written"] > before["experience/steps/written"]
    if path.name == "own-agent":  # Its first target network was never saved.
        np.testing.assert_allclose(after["target_1/feature/0"], before["feature/0"], atol=0.05)
    assert Run.open("run").config.hidden == Run.open(path).config.hidden


@pytest.mark.parametrize("path", [FIXTURES / "dqn", FORMAT_2 / "slots", FORMAT_3 / "mingru"])
def test_released_replay_comes_back_step_for_step(path, no_xla, monkeypatch):
    stored, rings = {}, []
    for piece in path.glob("checkpoints/steps/*.npz"):
        with np.load(piece) as arrays:
            stored |= dict(enumerate(arrays["0"], int(piece.stem.split("-")[0])))
    restore = RingLog.restore
    monkeypatch.setattr(
        RingLog, "restore", lambda log, pieces: (restore(log, pieces), rings.append(log._ring))
    )
    beliefrl.resume(shutil.copytree(path, "run"), quiet=True)
    rows = sorted(stored)[-rings[0].rows :]
    found = rings[0].read(tf.constant(rows, tf.int64)).observation[0]
    np.testing.assert_array_equal(found, [stored[row] for row in rows])
