import runpy
from pathlib import Path

import gymnasium.utils.env_checker
import pytest
from kit import ROOT, train

import beliefrl
from beliefrl.networks import check_memory
from beliefrl.training.storage.metrics import read_metrics

EXAMPLES = ROOT / "examples"


@pytest.mark.slow
def test_the_hand_assembled_agent_learns():
    assert runpy.run_path(EXAMPLES / "by_hand.py")["main"]() > 100  # Without memory, about 40.


@pytest.mark.slow
def test_the_compiled_environment_is_learned():
    result = train("a3c-lstm", f"{EXAMPLES}/compiled_env.py:HiddenTarget", steps=300_000, eval_every=0)
    assert result.return_mean > 12  # Without memory, about 9.


@pytest.mark.parametrize(
    "file, name", [("catch.py", "Catch"), ("courier.py", "Courier"), ("greenhouse.py", "Greenhouse")]
)
def test_the_environments_are_proper(file, name):
    env = runpy.run_path(EXAMPLES / file)[name]()
    gymnasium.utils.env_checker.check_env(env, skip_render_check=True)
    assert env.observation_space.contains(env.reset(seed=0)[0])


@pytest.mark.slow
def test_catch_is_learned_from_small_pictures():
    options = {"resize": [9, 7], "observation_kind": ["vector"], "eval_every": 0}
    assert (
        train("dqn", f"{EXAMPLES}/catch.py:Catch", steps=20_000, **options).return_mean > 0.8
    )  # Chance: 1/7.


def test_the_thermostat_beats_chance():
    def score(controller):
        return beliefrl.evaluate(controller=controller, env=f"{EXAMPLES}/greenhouse.py:Greenhouse")

    good, bad = score(f"{EXAMPLES}/greenhouse.py:Thermostat"), score("random")
    assert good.return_mean > bad.return_mean + 3 and good.info["is_success"] > bad.info["is_success"]


@pytest.mark.slow
def test_the_example_memory_is_sound_and_the_example_agent_solves_the_maze_with_it():
    check_memory(runpy.run_path(EXAMPLES / "lru.py")["LRU"](8))
    options = {
        "memory": f"{EXAMPLES}/lru.py:LRU",
        "env_kwargs": {"length": 4},
        "sequence_length": 16,
        "eval_every": 0,
    }
    result = train(f"{EXAMPLES}/predictive_agent.py:PredictiveDRQN", "tf/TMaze-v0", steps=30_000, **options)
    errors = [row["loss/prediction"] for row in read_metrics(Path("run")) if "loss/prediction" in row]
    assert result.return_mean == 1 and errors[-1] < errors[0] / 3
