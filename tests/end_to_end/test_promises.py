"""Released names keep working, and released runs keep opening. Add to these lists; never take away."""

import importlib
import inspect
import json
import shutil

import numpy as np
import pytest
from kit import FIXTURES, ROOT

import beliefrl
from beliefrl import flags

PUBLIC = json.loads((ROOT / "tests/fixtures/public.json").read_text())
VALUES = json.loads((FIXTURES / "values.json").read_text())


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
def test_released_runs_load_whole_and_resume(agent, expected, no_xla):
    run = shutil.copytree(FIXTURES / agent, "run")
    policy = beliefrl.load(run)
    belief = policy.initial_belief(0)
    for level, value in zip((0.5, -0.25), expected, strict=True):
        observation = np.full(policy.agent.spec.parts[0].raw_shape, level)
        assert policy.predict_values(observation, belief, 1.0) == pytest.approx(value, rel=1e-4)
        belief = policy.act(observation, belief, 1.0)[1]
    before = json.loads((FIXTURES / agent / "result.json").read_text())
    assert beliefrl.resume(run, steps=before["steps"] + 100, quiet=True).updates > before["updates"]
