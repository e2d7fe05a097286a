"""Classes and functions in place of names, callbacks, resuming with other settings, and batches."""

import functools
import json

import gymnasium as gym
import kit
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from gymnasium import spaces
from kit import QUICK

import beliefrl
from beliefrl import UsageError, settings
from beliefrl.agents import DRQN, PPO, Optimizer
from beliefrl.agents.training_ops import TrainingOp
from beliefrl.commands import run_env
from beliefrl.envs.spaces import read_spaces
from beliefrl.envs.spaces.call_codec import one_by_one
from beliefrl.networks import GRUBelief
from beliefrl.system import held
from beliefrl.training import saving

pytestmark = pytest.mark.usefixtures("no_xla")
ENV = "CartPole-v1"


def paying(reward):
    return functools.partial(gym.wrappers.TransformReward, func=lambda _: reward)


def test_shipped_and_importable_classes_get_their_usual_names():
    given = {"agent": PPO, "memory": GRUBelief, "wrapper": [gym.wrappers.FlattenObservation]}
    wrapper = ("gymnasium.wrappers.transform_observation:FlattenObservation",)
    assert settings.check(given) == {"agent": "ppo-lstm", "memory": "gru", "wrapper": wrapper}
    assert settings.check({"agent": PPO}) == {"agent": "ppo"}


def test_local_classes_train_and_another_process_must_be_passed_them_again(monkeypatch):
    class Mine(DRQN):
        pass

    class Memory(GRUBelief):
        pass

    code = {"agent": Mine, "memory": Memory, "features": lambda: tf_keras.layers.Dense(3)}
    result = kit.train(env=ENV, steps=8, wrapper=paying(0), **code | QUICK)
    assert result.return_mean == 0 and type(beliefrl.load("run").agent) is Mine
    monkeypatch.setattr(held, "_held", {})
    with pytest.raises(UsageError, match="Pass it again"):
        beliefrl.load("run")
    assert type(beliefrl.load("run", **code).agent.body.memory) is Memory
    assert beliefrl.evaluate("run", episodes=1, wrapper=paying(-1), **code).return_mean < -5
    assert beliefrl.resume("run", steps=20, wrapper=paying(0), quiet=True, **code).steps >= 20


def test_each_lambda_is_a_controller_of_its_own():
    left, right = (beliefrl.evaluate(controller=lambda _, x=x: x, env=ENV, episodes=3) for x in (0, 1))
    balancing = beliefrl.evaluate(controller=lambda seen: int(seen[2] + seen[3] > 0), env=ENV, episodes=3)
    assert max(left.returns + right.returns) < 15 < 100 < balancing.return_mean


@pytest.mark.slow
def test_a_studys_workers_get_copies():
    def balance(seen):
        return int(seen[2] + seen[3] > 0)

    result = beliefrl.compare(env=ENV, baselines=[lambda _: 0, balance], wrapper=paying(2), final_episodes=3)
    assert result.results[0].return_iqm < 30 < 200 < result.results[1].return_iqm
    assert result.results[1].name.endswith("balance")


def test_only_a_boolean_stops_a_run():
    rows = []

    def enough(row):
        return np.float64(row["step"]) >= 40

    result = kit.train("a3c", ENV, steps=400, callback=[lambda row: 17, enough, rows.append], **QUICK)
    assert 40 <= result.steps == rows[-1]["step"] < 50
    assert result.notes == [f"The callback enough stopped the run at step {result.steps}."]


@pytest.mark.parametrize("callback", ["print", [print, None], lambda: None])
def test_a_wrong_callback_is_refused_before_any_work(callback):
    with pytest.raises(UsageError, match="callback"):
        kit.train("a3c", lambda: 1 / 0, callback=callback)


def test_resume_changes_settings_and_records_that(tmp_path):
    options = QUICK | {"learning_starts": 8, "batch_size": 8, "replay_ratio": 1}
    first = kit.train("dqn", ENV, steps=80, **options)
    before, config = kit.saved("run"), (tmp_path / "run" / "config.json").read_text()
    for refused in ({"hidden": [9]}, {"replay_size": 500}, {"n_envs": 3}, {"curiosity": 1}):
        with pytest.raises(UsageError, match=f"does not fit another {settings.flag(*refused)}"):
            beliefrl.resume("run", steps=160, **refused)
    assert (tmp_path / "run" / "config.json").read_text() == config
    second = beliefrl.resume("run", steps=160, lr=0, replay_ratio=3, quiet=True)
    np.testing.assert_array_equal(kit.saved("run")["qvalue/0"], before["qvalue/0"])
    assert second.updates - first.updates >= 3 * (second.steps - first.steps) / 8
    changes = json.loads((tmp_path / "run" / "config.json").read_text())["changes"]
    assert {"step": first.steps, "setting": "lr", "before": 0.001, "after": 0} in changes


@pytest.mark.parametrize(
    "options, rates",
    [
        ({}, [1, 0.8, 0.6, 0.2, 0.2]),
        ({"schedule": "cosine"}, [1, 0.6 + 0.4 * 0.5**0.5, 0.6, 0.2, 0.2]),
        ({"schedule": "constant", "warmup": 50}, [1 / 50, 0.5, 1, 1, 1]),
    ],
)
def test_learning_rates_follow_their_schedule(options, rates):
    op = TrainingOp([tf.Variable(0.0)], Optimizer(1, "rmsprop", lr_end=0.2, schedule_steps=100, **options))
    first = tf.constant(0, tf.int64)
    found = [op.prepare([1.0], {}, first + step, first)[0][0].rate for step in (0, 25, 50, 100, 200)]
    np.testing.assert_allclose(found, 0.1 * np.array(rates), rtol=1e-4)  # RMSProp's first step is a tenth.


def test_a_batch_acts_as_its_episodes_would_alone():
    kit.train("a3c-lstm", ENV, steps=40, lr=0.1, frame_stack=2, **QUICK)
    policy, random = beliefrl.load("run"), np.random.default_rng(0)
    beliefs = [policy.initial_belief(seed) for seed in range(5)]
    for step in range(4):
        seen, rewards = random.normal(size=(5, 4)), random.normal(size=5)
        alone = [policy.act(*each, deterministic=False) for each in zip(seen, beliefs, rewards, strict=True)]
        actions, beliefs = policy.act_batch(seen, beliefs, reward=rewards, deterministic=False)
        assert actions.tolist() == [action for action, _ in alone]
        np.testing.assert_allclose([x.memory for x in beliefs], [x.memory for _, x in alone], atol=1e-5)
        beliefs[step] = policy.initial_belief(step)
    with pytest.raises(UsageError, match="batch of 5, not of 4"):
        policy.act_batch(seen[:4], beliefs, reward=0)


def test_a_vector_environments_batch_is_taken_apart():
    space = spaces.Dict(pair=spaces.Tuple([spaces.Discrete(9), spaces.Discrete(9)]), one=spaces.Discrete(9))
    batch = {"pair": (np.array([1, 2]), np.array([3, 4])), "one": np.array([5, 6])}
    each = [{"pair": (1, 3), "one": 5}, {"pair": (2, 4), "one": 6}]
    spec = read_spaces(space, spaces.Discrete(2))
    assert one_by_one("observation", batch, 2, spec) == one_by_one("observation", each, 2, spec) == each


def test_a_passed_function_is_known_by_its_content():
    wish = [0]

    def rule(seen):
        return wish[0]

    before, wish[0] = held.reference_to(rule), 1
    assert held.reference_to(rule) != before


def test_another_partial_or_wrapper_is_another_task():
    def task(env, **options):
        return saving.task_of(settings.Config(env=run_env.name_of(env)[0], **settings.check(options)))

    one, two = (functools.partial(gym.make, ENV, max_episode_steps=limit) for limit in (1, 2))
    assert not saving.is_other_task(task(one, wrapper=paying), task(one, wrapper=paying))
    assert saving.is_other_task(task(one), task(two))
    assert saving.is_other_task(task(one), task(one, wrapper=paying))
