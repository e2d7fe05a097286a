"""Learning inside a loop that the user owns."""

import json
import os
import subprocess
import sys

import gymnasium as gym
import kit
import numpy as np
import pytest
from gymnasium import spaces

import beliefrl
from beliefrl import UsageError
from beliefrl.training.live.trainer import LiveTrainer

pytestmark = pytest.mark.usefixtures("no_xla")
SEEN, MOVES = spaces.Box(-99, 99, (1,)), spaces.Discrete(3)
SMALL = {"t_max": 4, "hidden": [8], "quiet": True}


def start(agent="a3c", out="run", **options):
    return beliefrl.start(agent, SEEN, MOVES, out=out, **SMALL | options)


def drive(learner, env, steps, seed=0):
    seen, reward, actions = env.reset(seed=seed)[0], None, []
    for _ in range(steps):
        actions.append(learner.act(seen, reward=reward))
        seen, reward, terminated, truncated, _ = env.step(actions[-1])
        if terminated or truncated:
            learner.end(seen, reward=reward, terminated=terminated)
            seen = env.reset()[0]
    return actions


@pytest.fixture
def learned(monkeypatch):
    """For each plant: the observation, reward and kind of each row that was learned from."""
    columns, learn = {}, LiveTrainer.learn

    def spy(self, session):
        data = session.transitions
        kinds = np.select([~data.valid, data.terminated, data.truncated], ["seen", "end", "cut"], "")
        for plant in range(kinds.shape[1]):
            rows = zip(
                data.observations[0][:, plant, 0], data.rewards[:, plant], kinds[:, plant], strict=False
            )
            columns.setdefault(plant, []).extend(row for row in rows if row != (0, 0, "seen"))
        return learn(self, session)

    monkeypatch.setattr(LiveTrainer, "learn", spy)
    return columns


def test_every_step_is_learned_from_once_and_wrong_calls_change_nothing(learned):
    def refused(message, call, *arguments, **keywords):
        with pytest.raises(UsageError, match=message):
            call(*arguments, **keywords)

    with start(steps=2) as learner:
        refused("No episode", learner.end, [1], reward=1)
        learner.act([1])
        refused("Pass reward=", learner.act, [2])
        refused("does not fit", learner.act, [2, 2], reward=9)
        refused("NaN", learner.act, [np.nan], reward=9)
        refused("finite number", learner.act, [2], reward=np.inf)
        refused("finite number", learner.end, [2], reward="9")
        refused("True or False", learner.end, [2], reward=9, terminated="no")
        refused("no action", learner.act, [2], reward=9, mask=[0, 0, 0])
        learner.act([2], reward=10)
        learner.end([3], reward=20, terminated=False)
        refused("No episode", learner.end, [3], reward=9)
        learner.act([4], reward=20)
        learner.end([5], reward=40, terminated=True)
        learner.act([6])
        learner.act([7], reward=60)
    assert learned[0] == [
        (1, 10, ""),
        (2, 20, "cut"),
        (3, 0, "seen"),
        (4, 40, "end"),
        (6, 60, ""),
        (7, 0, "seen"),
    ]
    assert kit.saved("run")["steps"] == learner.metrics["step"] == 4
    refused("closed", learner.act, [1])


def test_several_plants_end_at_their_own_times(learned):
    with start(n_envs=2) as learner:
        assert learner.act([[1], [11]]).shape == (2,)
        learner.end([[2], None], reward=[1, None], terminated=False, which=[0])
        with pytest.raises(UsageError, match="Plant 0: No episode"):
            learner.end([[2], [12]], reward=9)
        with pytest.raises(UsageError, match="batch of 2"):
            learner.act([[3]], reward=9)
        learner.act(np.float32([[3], [12]]), reward=[1, 11])
        learner.end([[4], [13]], reward=[3, 12], terminated=[True, False], which=np.array([True, True]))
    assert learned == {
        0: [(1, 1, "cut"), (2, 0, "seen"), (3, 3, "end")],
        1: [(11, 11, ""), (12, 12, "cut"), (13, 0, "seen")],
    }


def test_masks_are_obeyed_and_the_saved_agent_asks_for_them():
    with start("dqn", learning_starts=8) as learner:
        learner.act([0])
        assert {learner.act([0], reward=1, mask=[0, 1, 0]) for _ in range(20)} == {1}
        with pytest.raises(UsageError, match="had masks"):
            learner.act([0], reward=1)
    policy = beliefrl.load("run")
    with pytest.raises(UsageError, match="trained with action masks"):
        policy.act([0], policy.initial_belief())


@pytest.mark.slow
def test_it_makes_an_ordinary_run_that_a_seed_gives_again(tmp_path):
    env, played = gym.make("CartPole-v1"), []
    options = SMALL | {"steps": 600, "learning_starts": 50, "sequence_length": 4, "batch_size": 8}
    for out in ("run", "again"):
        with beliefrl.start("drqn", env.observation_space, env.action_space, out=out, **options) as learner:
            played.append(drive(learner, env, 801))
    assert played[0] == played[1]
    kit.assert_same(kit.saved("run"), kit.saved("again"))
    with beliefrl.start(run="run", lr=0.01, quiet=True) as learner:
        assert learner.metrics["step"] >= 800 and learner.metrics["epsilon"] == pytest.approx(0.02)
        drive(learner, env, 101)
    assert json.loads((tmp_path / "run" / "result.json").read_text())["steps"] >= 900
    assert beliefrl.evaluate("run", env="CartPole-v1", episodes=2).return_mean > 5
    assert beliefrl.train(env="CartPole-v1", init="run", steps=8, out="next", **kit.QUICK).steps
    with beliefrl.start(None, env.observation_space, env.action_space, init="next", out="last", quiet=True):
        pass
    np.testing.assert_array_equal(kit.saved("last")["qvalue/0"], kit.saved("next")["qvalue/0"])
    assert beliefrl.resume("run", env="CartPole-v1", steps=1000, final_episodes=1, quiet=True).steps >= 1000


def test_a_failure_of_training_is_raised_by_a_later_call():
    learner = start(steps=100, checkpoint_every=0, callback=lambda row: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        for _ in range(50):
            learner.act([0], reward=1)
    with pytest.raises(ZeroDivisionError):
        learner.close()
    assert kit.saved("run")["steps"] == 4


@pytest.mark.parametrize("options", [{"env": "CartPole-v1"}, {"flicker": 0.5}])
def test_what_needs_an_environment_is_refused(options):
    with pytest.raises(UsageError, match="start has none"):
        start(**options)


@pytest.mark.slow
def test_a_kill_loses_only_the_steps_since_the_last_checkpoint():
    script = """
import os, beliefrl, gymnasium as gym
learner = beliefrl.start("dqn", gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2), out="run")
for step in range(200):
    learner.act([0], reward=1)
    if step == 160:
        learner.save()
os.kill(os.getpid(), 9)
"""
    environment = os.environ | {"PYTHONPATH": str(kit.ROOT)}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == -9
    with beliefrl.start(run="run") as learner:
        assert kit.saved("run")["steps"] == kit.saved("run")["experience/steps/written"] == 160
        learner.act([0])


@pytest.mark.parametrize("other_length, all_are_kept", [(50, True), (1000, False)])
def test_a_plant_that_is_often_cut_off_keeps_its_last_observations(other_length, all_are_kept, learned):
    with start(n_envs=2) as learner:
        for step in range(1, 301):
            learner.act([[1], [1]], reward=0)
            ended = [step % 2 == 0, step % other_length == 0]
            learner.end([[2], [2]], reward=1, terminated=[False, True], which=ended)
    episodes = len(learned[0]) // 3
    assert learned[0] == [(1, 0, ""), (1, 1, "cut"), (2, 0, "seen")] * episodes
    assert episodes > 100 and (episodes == 150) == all_are_kept


def test_a_callback_may_save_and_the_program_may_change_its_folder(tmp_path):
    with start("reinforce", steps=100, episode_cap=5, callback=lambda row: learner.save()) as learner:
        os.chdir(tmp_path.parent)
        for _ in range(21):
            learner.act([0], reward=1)
    assert kit.saved(tmp_path / "run")["steps"] == 20 and learner.metrics["updates"] == 4
