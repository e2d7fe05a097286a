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

PUBLIC = json.loads((ROOT / "tests/fixtures/public.json").read_text())
VALUES = json.loads((FIXTURES / "values.json").read_text())
RESUMED = json.loads((FIXTURES / "resumed.json").read_text())
FORMAT_2 = FIXTURES.with_name("format-2")
EXPECTED_2 = json.loads((FORMAT_2 / "expected.json").read_text())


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
        assert policy.predict_values(observation, belief, 1.0) == pytest.approx(value, rel=1e-4)
        belief = policy.act(observation, belief, 1.0)[1]


@pytest.mark.parametrize("name, expected", RESUMED.items())
def test_released_runs_resume_to_the_weights_that_their_release_reached(name, expected, no_xla):
    run = shutil.copytree(FIXTURES / name, "run")
    before = saved(run)
    steps = json.loads((FIXTURES / name / "config.json").read_text())["config"]["steps"]
    beliefrl.resume(run, steps=steps + 48, quiet=True)
    after = saved(run)
    assert_moved_as(expected, before, after)


def assert_moved_as(expected, before, after):
    assert max(expected["moved_after_48_steps"].values()) > 1e-3
    for weight, distance in expected["moved_after_48_steps"].items():
        assert np.linalg.norm(after[weight] - before[weight]) == pytest.approx(distance, rel=1e-3, abs=1e-6)
        assert after[weight].sum() == pytest.approx(expected["sums_after_48_steps"][weight], abs=1e-3)


@pytest.mark.parametrize("agent", [agent for agent in VALUES if agent not in RESUMED])
def test_released_runs_on_gymnasium_go_on_from_their_own_state(agent, no_xla):
    run = shutil.copytree(FIXTURES / agent, "run")
    before = saved(run)
    result = beliefrl.resume(run, steps=int(before["steps"]) + 100, quiet=True)
    after = saved(run)
    assert result.updates > before["updates"]
    assert 0 < np.abs(after["feature/0"] - before["feature/0"]).max() < 0.1  # New weights would lie further.
    assert after["input_scale/observation"][0, 0] == result.steps


@pytest.mark.parametrize("name, expected", EXPECTED_2.items())
def test_runs_of_format_2_give_their_values_and_resume_with_their_replay(name, expected, no_xla):
    policy = beliefrl.load(FORMAT_2 / name, allow_imports=True)
    belief = policy.initial_belief(0)
    for level, value in zip((0.5, 0.25), expected["values"], strict=True):
        observation = released_envs.pattern(released_envs.OBSERVATIONS["vector"], tf.constant([level]))[
            0
        ].numpy()
        assert policy.predict_values(observation, belief, 1.0) == pytest.approx(value, rel=1e-4)
        belief = policy.act(observation, belief, 1.0)[1]

    shutil.copytree(FORMAT_2 / "demos", "demos")
    before = saved(shutil.copytree(FORMAT_2 / name, "run"))
    if "moved_after_48_steps" in expected:  # The others were trained with the biased sampler.
        beliefrl.resume("run", steps=128, quiet=True)
        assert_moved_as(expected, before, saved("run"))
        return
    beliefrl.resume("run", steps=int(before["steps"]) + 1, quiet=True)
    after = saved("run")
    assert (
        after["updates"] > before["updates"] and after["experience/windows/count"] > 6
    )  # One session has 2.
    assert 0 < np.abs(after["feature/0"] - before["feature/0"]).max() < 0.1
    if name == "own-agent":  # Its first target network was never saved.
        np.testing.assert_allclose(after["target_1/feature/0"], before["feature/0"], atol=0.01)
