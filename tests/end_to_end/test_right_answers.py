"""With default flags, on tasks that invite a wrong answer. No lucky checkpoint may hide one."""

import csv

import numpy as np
import pytest
import trap_envs
from kit import play, saved, train

import beliefrl
from beliefrl.training.storage.rundir import Run

slow = pytest.mark.slow


def learned(agent, env, steps, **options):
    return train(agent, f"trap_envs:{env}", steps=steps, **{"eval_every": 0} | options)


def write_log(env, episodes, names):
    random = np.random.default_rng(0)
    with open("log.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["episode", *names, "action", "reward", "terminated"])
        for episode in range(episodes):
            seen, ended = env.reset(seed=episode)[0], False
            while not ended:
                after, reward, ended, *_ = env.step(action := int(random.integers(2)))
                writer.writerow([episode, *np.ravel(seen), action, reward, ended])
                seen = after


@slow
@pytest.mark.parametrize("agent", ["dqn", "drqn", "ppo"])
def test_a_rare_disaster_is_not_gambled_on(agent):
    result = learned(agent, "ThinIce", 200_000, info=["thin:sum"], eval_every=None)
    assert result.info["thin"] < 0.7 and result.return_mean > 10  # The gambler has 4, and earns 0.


@slow
def test_nor_is_it_from_logs():
    write_log(trap_envs.ThinIce(), 4000, ["observation"])
    result = learned("dqn", "ThinIce", 500_000, offline=True, demos="log.csv", info=["thin:sum"])
    assert result.info["thin"] == 0 and result.return_mean > 11.5


@pytest.mark.parametrize("agent, error", [("dqn", -1e9), pytest.param("ppo", 1e9, marks=slow)])
def test_a_reward_that_is_huge_once_ruins_nothing(agent, error):
    run = learned(agent, "Glitch", 40_000, env_kwargs={"error": error}).run
    assert beliefrl.evaluate(run, episodes=100, deterministic=True).return_mean == 8


@pytest.mark.parametrize("agent, wage", [("dqn", 5000), pytest.param("ppo", -100, marks=slow)])
def test_a_constant_in_the_rewards_changes_nothing_but_the_values(agent, wage, capfd):
    result = learned(agent, "Quiz", 40_000, env_kwargs={"wage": wage}, quiet=False)
    assert result.return_mean > 8 * wage + 7.9 and f"Return {8 * wage + 8:,}"[:-1] in capfd.readouterr().err
    policy = beliefrl.load("run")
    belief = policy.initial_belief(0)
    for left in range(8, 0, -1):  # It cannot see the time, and so guesses how often the other 1.5 will come.
        exact = (wage + 1) * (1 - 0.99**left) / 0.01
        assert policy.predict_values(3, belief, wage) == pytest.approx(exact, abs=1.5 * 8)
        belief = policy.act(3, belief, wage)[1]


@pytest.mark.parametrize("agent", ["dqn", pytest.param("drqn", marks=slow)])
def test_exploring_does_not_count_against_a_path(agent):
    assert learned(agent, "Ledge", 60_000).return_mean == 2
    policy = beliefrl.load("run")
    assert policy.predict_qvalues(0, policy.initial_belief(), 0.0)[1] == pytest.approx(1.96, rel=0.05)


@pytest.mark.parametrize("agent", ["dqn", "drqn", "sac-lstm", "ppo"])
def test_every_agent_and_way_in_has_the_same_discount(agent):
    from beliefrl import settings

    ways = [{}, {"offline": True, "demos": "log.csv"}, *[{"team": "vdn"}] * (agent == "drqn")]
    configs = [
        settings.resolve({"agent": agent, **way}, kind) for way in ways for kind in ("vector", "image")
    ]
    assert {config.gamma for config in configs} == {0.99}


def test_only_a_chosen_discount_is_inherited(no_xla, capfd):
    learned("a3c", "Quiz", 8, gamma=0.5, quiet=False, final_episodes=1)
    assert "discount   0.5, so a reward counts half after 1 steps" in capfd.readouterr().err
    assert beliefrl.describe(init="run").settings["gamma"].value == 0.5
    run = Run.open("run")
    Run(run.path, run.config, run.spec).save_config()  # As if it had been a default.
    assert beliefrl.describe(init="run").settings["gamma"].value == 0.99


@pytest.mark.parametrize(
    "agent, team, env, best",
    [
        ("dqn", "independent", "Relay", 6),
        ("dqn", "vdn", "Legacy", 2),
        ("drqn", "qmix", "Relay", 6),
        ("ppo", "central", "Legacy", 2),
        ("reinforce-lstm", "independent", "Relay", 6),
    ],
)
@pytest.mark.slow
def test_a_member_learns_from_what_it_is_paid_while_it_is_away(agent, team, env, best):
    assert learned(agent, env, 40_000, team=team).return_mean > 0.95 * best


@pytest.mark.slow
def test_a_member_that_is_cut_off_has_not_died():
    learned("dqn", "Overtime", 30_000, team="vdn", gamma=0.75)
    policy = beliefrl.load("run")
    values = policy.predict_values({"a": 1, "b": 2}, policy.initial_belief(), 0)
    assert values == pytest.approx({"a": 4, "b": 4}, abs=0.2)


@slow
@pytest.mark.parametrize(
    "kwargs",
    [
        {"ground": 0, "values": [1, 2]},
        {"ground": 200, "values": [199, 201]},
        {"ground": 0, "values": [0, 255]},
        {"ground": 0, "values": [0, 3], "channels": 3},
    ],
)
def test_a_faint_or_lone_thing_in_a_picture_is_seen(kwargs):
    assert learned("dqn", "Beacon", 6000, env_kwargs=kwargs).return_mean == 8


@pytest.mark.slow
def test_a_resumed_run_forgets_the_old_task():
    assert learned("dqn", "Quiz", 40_000).return_mean == 8
    result = beliefrl.resume("run", steps=55_000, env_kwargs={"flipped": True}, quiet=True)
    assert result.return_mean == 8 and saved("run")["schedule_start"] >= 40_000


@slow
def test_attention_gets_a_burn_in_once_episodes_outgrow_its_sequences(capfd):
    assert beliefrl.describe(env="trap_envs:Stamina", memory="attention").settings["burn_in"].value == 0
    result = learned("drqn", "Stamina", 30_000, memory="attention")
    assert "goes on with --burn-in 32" in capfd.readouterr().err
    assert Run.open("run").config.burn_in == 32 and result.steps >= 30_000 and result.return_mean > 58


@pytest.mark.slow
def test_a_text_that_varies_is_read():
    assert learned("dqn", "Order", 10_000).return_mean == 8
    assert play(beliefrl.load("run"), trap_envs.Order())[1] == 8


def test_a_text_that_changes_only_later_is_refused_with_the_remedy(no_xla):
    options = {"env_kwargs": {"from_step": 20}, "final_episodes": 1}
    with pytest.raises(beliefrl.UsageError, match="--observation-kind order=text"):
        learned("a3c", "Order", 2000, **options)
    learned("a3c", "Order", 2000, out="again", observation_kind="order=text", **options)
    assert [part.words for part in Run.open("again").spec.parts] == [False, True]
