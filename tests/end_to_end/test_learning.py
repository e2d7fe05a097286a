"""Every agent learns, through the path that users take."""

from pathlib import Path

import numpy as np
import pytest
import toy_envs
from kit import play, train

import beliefrl
from beliefrl.training.storage.metrics import read_metrics

SHORT = {"eval_every": 0, "checkpoint_every": 0}
# Many small updates, so that values settle within a few thousand steps.
VALUES = {**SHORT, "gamma": 0.9, "n_envs": 4, "t_max": 8, "hidden": [16], "lr": 0.01, "final_episodes": 1}


@pytest.mark.parametrize(
    "agent, steps",
    [
        ("drqn", 40_000),
        pytest.param("a3c-lstm", 100_000, marks=pytest.mark.slow),
        pytest.param("reinforce-lstm", 60_000, marks=pytest.mark.slow),
        ("ppo-lstm", 40_000),
    ],
)
def test_each_recurrent_agent_remembers_a_cue_for_ten_steps(agent, steps):
    result = train(agent, "Cue", steps=steps, previous_action=False, previous_reward=False, **SHORT)
    assert result.return_mean >= 0.95
    if agent == "drqn":
        assert beliefrl.evaluate("run", episodes=200, wipe_memory=True).return_mean < 0.62


@pytest.mark.parametrize("agent", ["dqn", "a3c"])
def test_agents_without_memory_stay_at_chance(agent, no_xla):
    assert 0.35 < train(agent, "Cue", steps=10_000, **SHORT).return_mean < 0.65


@pytest.mark.parametrize(
    "agent, options",
    [
        ("dqn", {"steps": 40_000, "epsilon_steps": 8000, "replay": "prioritized", "precision": "mixed"}),
        ("a3c", {"steps": 1_000_000, "workers": 2}),
        ("reinforce", {"steps": 300_000}),
        ("ppo", {"steps": 100_000}),
    ],
)
@pytest.mark.slow
def test_cartpole_is_learned_on_the_compiled_path(agent, options):
    assert train(agent, "tf/CartPole-v1", eval_every=options["steps"] // 8, **options).return_mean > 400
    rows = read_metrics(Path("run"))
    # REINFORCE waits for whole episodes, so its last row may hold no update.
    logged = {name for row in rows[-3 if agent == "reinforce" else -1 :] for name in row}
    own = (
        {"loss/q", "q_mean", "q_spread", "epsilon", "loss_scale"}
        if agent == "dqn"
        else {"loss/value", "entropy"}
    )
    assert {"td_error", "grad_norm/feature", "steps_per_second", "eval_return"} | own <= logged


@pytest.mark.parametrize(
    "agent, env, options, expected",
    [
        *((agent, "Toy", {}, 1) for agent in ("dqn", "ppo")),
        *(
            (agent, "Toy", {"env_kwargs": {"length": 0}, "max_episode_steps": 5}, 10)
            for agent in ("dqn", "drqn", "a3c", "ppo")
        ),
        ("reinforce-lstm", "Toy", {"env_kwargs": {"length": 0}, "max_episode_steps": 5}, 4.095),
        *((agent, "Clock", {"env_kwargs": {"length": 5}}, 4.095) for agent in ("dqn", "a3c")),
        ("dqn", "Toy", {"reward_norm": 3, "replay": "none", "batch_size": 16}, 3),
    ],
)
def test_values_are_right(agent, env, options, expected, no_xla):
    small = {
        "batch_size": 32,
        "sequence_length": 4,
        "memory_size": 4,
        "learning_starts": 0,
        "target_tau": 0.2,
    }
    train(agent, env, steps=8000, **VALUES, **small | {"updates_per_session": 2} | options)
    policy = beliefrl.load("run")
    step = (getattr(toy_envs, env)().reset()[0], policy.initial_belief(), 0.0)
    assert policy.predict_values(*step) == pytest.approx(expected, rel=0.03)
    if agent.endswith("qn"):
        np.testing.assert_allclose(policy.predict_qvalues(*step), expected, rtol=0.03)


@pytest.mark.parametrize(
    "agent, replay",
    [
        ("drqn", "uniform"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in (("drqn", "prioritized"), ("sac-lstm", "prioritized"))
        ),
    ],
)
@pytest.mark.slow
def test_values_are_right_where_episodes_end_by_chance(agent, replay):
    sizes = {"sequence_length": 6, "batch_size": 96, "memory_size": 4, "head_hidden": [8], "replay_ratio": 8}
    options = {"env_kwargs": {"box": agent != "drqn"}, "replay": replay, "temperature": 1e-4, "lr_end": 0.01}
    train(agent, "Hazard", steps=20_000, **VALUES, **sizes, **options)
    policy = beliefrl.load("run")
    value = policy.predict_values(np.ones(1), policy.initial_belief(), 0.0)
    assert value == pytest.approx(1 / (1 - 0.9 * 0.85), rel=0.05)


@pytest.mark.parametrize("agent, steps", [("dqn", 3000), ("a3c", 20_000)])
@pytest.mark.parametrize("rewards, observations", [(1000, 1), (0.001, 1000)])
def test_units_do_not_matter_with_default_flags(agent, steps, rewards, observations, no_xla):
    kwargs = {"length": 1, "reward_scale": rewards, "observation_scale": observations}
    assert train(agent, "Cue", steps=steps, env_kwargs=kwargs, **SHORT).return_mean >= 0.95 * rewards


@pytest.mark.parametrize(
    "agent, kind",
    [
        ("dqn", "shifted"),
        ("dqn", "multi_discrete"),
        ("dqn", "multi_binary"),
        ("ppo", "multi_discrete"),
        ("a3c", "multi_binary"),
        ("ppo", "box"),
    ],
)
def test_each_kind_of_action_is_learned(agent, kind, no_xla):
    train(agent, "Match", steps=20_000 if kind == "box" else 6000, env_kwargs={"kind": kind}, **SHORT)
    policy = beliefrl.load("run")
    assert all(play(policy, toy_envs.Match(kind), seed, deterministic=True)[1] > 0.8 for seed in range(6))


@pytest.mark.parametrize("agent, env", [("dqn", "Masked"), ("ppo", "MaskedByMethod")])
def test_no_action_is_ever_illegal(agent, env, no_xla):
    train(agent, env, steps=3000, **SHORT)  # The environment raises on an illegal action.
    for deterministic in (True, False):
        assert beliefrl.evaluate("run", episodes=200, deterministic=deterministic).return_mean > 0.4


@pytest.mark.parametrize(
    "agent, env, kwargs, steps",
    [
        ("ppo", "Orders", {"mixed": True}, 6000),
        ("dqn", "MaskInside", {}, 3000),
        ("dqn", "Codes", {}, 5000),
        ("ppo", "OneUnitIdle", {}, 10_000),
        ("dqn", "Spike", {}, 8000),
        ("a3c", "Spike", {}, 60_000),
    ],
)
def test_environments_that_are_easy_to_misread_are_learned(agent, env, kwargs, steps, no_xla):
    assert train(agent, f"odd_envs:{env}", steps=steps, env_kwargs=kwargs, **SHORT).return_mean >= 0.9


@pytest.mark.slow
def test_attention_finds_a_fixed_delay_in_episodes_of_varying_length():
    assert train("drqn", "Delayed", steps=50_000, memory="attention", **SHORT).return_mean >= 0.9


@pytest.mark.slow
def test_attention_recalls_which_of_many_actions_it_has_taken():
    assert train("drqn", "NoRepeats", steps=30_000, memory="attention", **SHORT).return_mean >= 0.98


def test_sac_learns(no_xla):
    options = {"env_kwargs": {"kind": "box"}, "learning_starts": 100, "batch_size": 32, "replay_ratio": 16}
    assert train("sac", "Match", steps=1500, lr=0.005, head_hidden=[32], **options, **SHORT).return_mean > 0.8


def test_an_agent_learns_from_pixels():
    def pixels():
        env = toy_envs.Picture()
        env.reward = lambda action: float(action == env.cue)
        return env

    assert train("dqn", pixels, steps=2500, frame_stack=2, **SHORT).return_mean == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent, fault", [("ppo", {"fault": 1e6, "at": 2}), ("dqn", {"fault": -9999, "share": 0.02})]
)
def test_bad_readings_do_not_keep_an_agent_from_learning(agent, fault):
    assert train(agent, "simulators:Gauge", steps=12_000, env_kwargs=fault, eval_every=0).return_mean > 0.95
