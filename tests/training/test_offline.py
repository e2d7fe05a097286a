"""Learning from logs alone."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import simulators
import tensorflow as tf
from gymnasium import spaces
from kit import QUICK, agent_for, assert_same, play, random_transitions, saved

import beliefrl
from beliefrl import UsageError
from beliefrl.envs.logs.episodes import Episode
from beliefrl.envs.spaces import read_spaces
from beliefrl.training.offline.estimate import NoEstimateError, estimate_return
from beliefrl.training.offline.held_out import Judged
from beliefrl.training.offline.split import split
from beliefrl.training.offline.verdict import verdict
from beliefrl.training.storage.metrics import read_metrics
from beliefrl.training.update import update

SMALL = {
    "offline": True,
    "demos": "shop.csv",
    "columns": ["observation=shown,day", "action=order"],
    "quiet": True,
}
SMALL |= {"hidden": [16], "head_hidden": [16], "batch_size": 128}
MEMORY = {"memory_size": 16, "sequence_length": 4}


def write_logs(choose, episodes=300):
    env, random = simulators.Shop(), np.random.default_rng(0)
    with open("shop.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["shown", "day", "order", "reward", "terminated"])
        for seed in range(episodes):
            (observation, _), ended = env.reset(seed=seed), False
            while not ended:
                seen, order = observation, choose(env, random)
                observation, reward, ended, _, _ = env.step(order)
                writer.writerow([*seen, order, reward, ended])


def at_random(env, random):
    return random.choice([10, 20, 30])


@pytest.mark.slow
def test_from_random_logs_to_a_policy_with_memory_its_values_an_estimate_and_an_export():
    write_logs(at_random, 600)
    result = beliefrl.train("drqn", out="run", steps=60_000, gamma=0.9, **SMALL, **MEMORY)
    assert result.return_mean is None and result.logged_return == pytest.approx(1 / 3, abs=0.06)
    assert result.estimate_interval[0] - 0.01 < 1 < result.estimate_interval[1] + 0.01
    assert result.agreement == pytest.approx(1 / 3, abs=0.1) and "is better" in result.notes[0]
    assert read_metrics(Path("run"))[-1]["held_out/alternatives"] > 0.9
    assert beliefrl.evaluate("run", env="simulators:Shop").return_mean == 1
    with pytest.raises(UsageError, match="trained without an environment"):
        beliefrl.evaluate("run")

    policy = beliefrl.load("run")
    played = [play(policy, simulators.Shop(), seed) for seed in range(6)]
    assert {(actions[-1], total) for actions, total in played} == {(10, 1), (30, 1)}
    start = policy.initial_belief()
    assert policy.predict_values({"day": 0, "Shown": 30}, start, 0) == pytest.approx(0.81, abs=0.05)
    with pytest.raises(UsageError, match="lacks the column 'day'"):
        policy.act({"shown": 30}, start, 0)

    exported = beliefrl.export("run", "model")
    signature = json.loads(Path(exported.signature).read_text())
    inputs = {name: np.zeros([1, *x["shape"]], x["dtype"]) for name, x in signature["inputs"].items()}
    model = tf.saved_model.load(exported.saved_model)
    for seen in ([30, 0], [0, 1], [0, 2]):
        inputs |= {"observation": np.float32([seen]), "noise": 0 * inputs["noise"] + 0.5}
        outputs = model.signatures["serving_default"](**inputs)
        inputs["belief"] = outputs["next_belief"]
    assert outputs["action"].numpy().tolist() == [30] and signature["table"]["observation"] == [
        "shown",
        "day",
    ]


@pytest.mark.parametrize("agent", ["dqn", pytest.param("sac", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_one_fixed_rule_is_copied_with_a_note(agent):
    write_logs(lambda env, random: [20, 10, 30][env.day])
    result = beliefrl.train(agent, out="run", steps=150_000, lr=0.01, **SMALL)
    assert "no alternatives" in result.notes[0] and result.agreement == 1
    assert result.estimate_interval[0] < 0.5 < result.estimate_interval[1]
    policy = beliefrl.load("run")
    orders = [policy.act(seen, policy.initial_belief())[0] for seen in ([10, 0], [0, 1], [0, 2])]
    np.testing.assert_allclose(np.ravel(orders), [20, 10, 30], atol=0.5)


@pytest.mark.slow
def test_a_resumed_run_is_the_same_and_goes_on_in_an_environment(no_xla):
    write_logs(at_random, 20)
    options = SMALL | {"schedule_steps": 600, "env": "simulators:Shop", "final_episodes": 4}
    whole = beliefrl.train("dqn", out="whole", steps=600, **options)
    beliefrl.train("dqn", out="run", steps=200, **options)
    assert beliefrl.resume("run", steps=600, quiet=True).return_mean == whole.return_mean
    weights = [{name: x for name, x in saved(run).items() if "meter" not in name} for run in ("run", "whole")]
    assert_same(*weights)
    assert (
        whole.simulator_steps == 12
        and whole.estimated_return is None
        and "cannot estimate" in whole.notes[-1]
    )
    options = {name: QUICK[name] for name in ("n_envs", "t_max", "eval_every", "final_episodes")}
    beliefrl.train(init="run", out="tuned", steps=8, lr=0.0, quiet=True, **options)
    assert_same(saved("tuned")["behaviour/0"], saved("run")["behaviour/0"])


def test_text_goes_in_and_comes_out_as_text(no_xla):
    Path("a.csv").write_text("observation,action,reward,terminated\n" + "wet,Stay,1,1\ndry,Go,1,1\n" * 30)
    result = beliefrl.train("a3c", offline=True, demos="a.csv", steps=5000, lr=0.03, out="run", quiet=True)
    policy = beliefrl.load("run")
    answers = [
        policy.act(seen, policy.initial_belief(), deterministic=True)[0]
        for seen in (["WET"], {"observation": "dry"})
    ]
    assert answers == ["Stay", "Go"] and "only copies" in result.notes[0]
    with pytest.raises(UsageError, match="never had 'snow'"):
        policy.act(["snow"], policy.initial_belief())


def test_an_action_that_the_logs_never_take_is_neither_chosen_nor_bootstrapped_from():
    agent = agent_for(
        "dqn",
        read_spaces(spaces.Box(-9, 9, (2,)), spaces.Discrete(3)),
        offline=True,
        demos="logs",
        dueling=False,
    )
    agent.networks["behaviour"].readout.bias.assign([0, -0.5, -9, 0, -99])
    for head in (agent.qvalue, agent.target["qvalue"]):
        head.readout.kernel.assign(0 * head.readout.kernel)
        head.readout.bias.assign([1, 2, 100])
    data = random_transitions(1, 1, actions=np.zeros((1, 1, 1)), rewards=np.zeros((1, 1)))
    decision, _ = agent.act(
        (data.observations[0],), [True], [[True]], agent.initial_belief(1), np.full((1, 4), 0.5, np.float32)
    )
    assert decision.action.numpy().item() == 1
    assert update(agent, data, discount_factor=1.0).td_errors.numpy().item() == pytest.approx(2 - 1)


@pytest.mark.parametrize("step, expected", [(0, "pick one of those rules"), (None, "no alternatives")])
def test_rules_that_part_ways_at_one_step_are_not_taken_for_one_rule(step, expected):
    random = np.random.default_rng(0)
    logs, judged = chain(100, random)
    departs = random.random((100, 10)) < 0.05  # A model of one rule errs now and then.
    if step is not None:
        departs[::2, step] = True
    judged = judged._replace(agrees=~departs.ravel(), has_alternatives=departs.ravel())
    held_out = SimpleNamespace(episodes=logs, judge=lambda: judged)
    found = verdict(agent_for("dqn", support=0.1), logs, held_out, imitates=False)
    assert expected in found["notes"][0] and ("estimated_return" in found) == (step is None)


def chain(episodes, random):
    """Ten steps of a coin that shows. Naming it pays 1, and makes the next step pay double."""
    coins, actions = random.integers(2, size=(2, episodes, 10))
    right = coins == actions
    doubled = np.pad(right, [(0, 0), (1, 0)])[:, :-1]
    logs = [
        Episode((), None, None, rewards, False)
        for rewards in right * (1.0 + doubled) + random.normal(size=right.shape)
    ]
    hidden = np.stack([doubled.ravel(), coins.ravel(), *random.normal(0, 0.1, (18, right.size))], axis=1)
    return logs, Judged(hidden, np.zeros(right.size), hidden[:, :1], right.ravel(), None, None)


def test_the_estimate_is_of_the_policy_and_not_of_the_logs():
    estimates = [estimate_return(*chain(300, np.random.default_rng(seed))) for seed in range(10)]
    assert sum(each.interval[0] < 19 < each.interval[1] for each in estimates) >= 9  # The logs earn 7.25.
    assert np.mean([each.mean for each in estimates]) == pytest.approx(19, abs=0.4)
    with pytest.raises(NoEstimateError, match="too few held-out steps"):
        estimate_return(*chain(12, np.random.default_rng(0)))


def test_held_out_steps_are_never_trained_on():
    def episode(start, length):
        steps = np.arange(start, start + length + 1)
        return Episode((steps,), steps, steps[:-1], steps[:-1], True)

    for logs in ([episode(10 * number, 10) for number in range(20)], [episode(0, 200)]):
        trained, held_out = (np.concatenate([each.rewards for each in side]) for side in split(logs)[:2])
        assert len(held_out) == 40 and sorted([*trained, *held_out]) == list(range(200))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"demos": None}, "Name them with --demos"),
        ({"demos": "none.csv"}, "no such file"),
        ({"demos": "shop.xlsx"}, "Save its sheet as CSV"),
        ({"at_most": "large=1"}, "--at-most needs an environment"),
        ({"env": "CartPole-v1"}, "has 4 numbers, but --columns names 2"),
    ],
)
def test_a_wrong_offline_command_is_refused_and_leaves_nothing(options, message):
    write_logs(at_random, 2)
    with pytest.raises(UsageError, match=message):
        beliefrl.train("dqn", out="run", **SMALL | options)
    assert not Path("run").exists()
