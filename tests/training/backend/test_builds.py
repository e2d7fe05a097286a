import gc
import weakref

import pytest
from kit import QUICK, assert_same, saved, train

import beliefrl
from beliefrl import settings
from beliefrl.training.backend import builds, calls
from beliefrl.training.build_keys import UNTRACED

REPLAY = {"learning_starts": 8, "batch_size": 8, "replay_size": 600, "sequence_length": 4}
RATES = {"lr": 0.01, "lr_end": 0.5, "feature_lr": 0.002, "gamma": 0.9, "schedule_steps": 90}
OTHER = RATES | {"seed": 3, "steps": 80, "checkpoint_every": 40, "eval_max_steps": 30, "restarts": 1}
Q = {"epsilon_start": 0.5, "epsilon_end": 0.2, "epsilon_steps": 30, "qvalue_lr": 0.003}
CASES = {
    "drqn": ("drqn", "Cue", REPLAY | {"curiosity": 1.0, "replay": "prioritized"}, Q | {"memory_pace": 0.5}),
    "compiled": (
        "ppo-lstm",
        "tf/CartPole-v1",
        {},
        {"memory_lr": 0.003, "value_lr": 0.02, "policy_lr": 0.003},
    ),
    "sac": ("sac", "Steer", REPLAY, {"policy_lr": 0.003}),
    "pictures": ("dqn", "Picture", REPLAY | {"overlap": True}, Q),
    "team": ("drqn", "team_envs:Signal", REPLAY | {"team": "qmix"}, Q),
    "episodes": ("reinforce", "Masked", {"dropout": 0.2}, {}),
    "attention": ("drqn", "Cue", REPLAY | {"memory": "attention", "memory_size": 8, "explore_rare": True}, Q),
}


@pytest.fixture
def traces(monkeypatch):
    """A list that grows whenever a function is traced."""
    made, usual = [], calls.FixedCall.__init__

    def noting(self, function, *arguments):
        made.append(function)
        usual(self, function, *arguments)

    monkeypatch.setattr(calls.FixedCall, "__init__", noting)
    return made


@pytest.mark.parametrize(
    "case", [x if x in ("drqn", "compiled") else pytest.param(x, marks=pytest.mark.slow) for x in CASES]
)
def test_a_later_run_traces_nothing_and_is_the_same_as_alone(case, traces, no_xla):
    agent, env, options, changes = CASES[case]
    options = QUICK | {"eval_every": 40, "eval_episodes": 2} | options
    train(agent, env, "first", **options | {"steps": 64})
    traces.clear()
    later = train(agent, env, "later", **options | OTHER | changes)
    assert not traces
    builds.forget_builds()
    alone = train(agent, env, "alone", **options | OTHER | changes)
    assert traces and later.updates and later.returns == alone.returns
    assert_same(saved("later"), saved("alone"))


def test_every_untraced_setting_exists():
    assert set(UNTRACED) <= set(settings.FIELDS)


@pytest.mark.parametrize("change", [{"td_lambda": 0.3}, {"env_kwargs": {"length": 3}}])
@pytest.mark.slow
def test_a_run_whose_graph_differs_shares_nothing_with_an_earlier_one(change, no_xla):
    options = QUICK | {"steps": 64}
    train("ppo", "tf/TMaze-v0", "first", **options)
    train("ppo", "tf/TMaze-v0", "later", **options | change)
    builds.forget_builds()
    train("ppo", "tf/TMaze-v0", "alone", **options | change)
    assert_same(saved("later"), saved("alone"))


def test_loaded_policies_share_a_program_and_keep_their_own_weights(traces, no_xla):
    for seed in (0, 1):
        train("dqn", "Cue", f"run{seed}", **QUICK | REPLAY, steps=32, seed=seed)

    def qvalues(policy):
        return policy.predict_qvalues(
            [1.0] * policy.agent.spec.parts[0].shape[0], policy.initial_belief(), 0.0
        )

    first = beliefrl.load("run0")
    before, score = qvalues(first), beliefrl.evaluate("run0")
    traces.clear()
    second, scores = qvalues(beliefrl.load("run1")), beliefrl.evaluate("run1")
    assert beliefrl.resume("run0", steps=64, quiet=True).steps >= 64
    assert len(traces) == 1  # Writing the saved replay back.
    assert_same(qvalues(first), before)
    builds.forget_builds()
    assert_same(qvalues(beliefrl.load("run1")), second)
    assert (second != before).any() and beliefrl.evaluate("run1").returns == scores.returns and score.returns


def test_a_kept_build_lets_its_variables_go(monkeypatch, no_xla):
    handles, usual = [], builds.Build.note

    def noting(self, create, **keywords):
        handles.append(weakref.ref((variable := usual(self, create, **keywords)).handle))
        return variable

    monkeypatch.setattr(builds.Build, "note", noting)
    train("drqn", "Cue", **QUICK | REPLAY, steps=32)
    gc.collect()
    assert builds._kept and handles and not any(handle() is not None for handle in handles)
