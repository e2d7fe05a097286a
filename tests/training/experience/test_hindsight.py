import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from kit import QUICK, agent_for, train

import beliefrl
from beliefrl import UsageError
from beliefrl.envs.spaces import read_spaces
from beliefrl.training.experience.hindsight import Hindsight

SHORT = QUICK | {"steps": 400, "learning_starts": 8, "batch_size": 8, "replay_size": 600}


@pytest.mark.parametrize("env", ["Lamps", "LampsOneByOne"])
def test_each_retold_episode_is_a_real_one_that_ends_where_it_first_reaches_its_goal(
    env, monkeypatch, no_xla
):
    sessions, usual = [], Hindsight.retold

    def keeping(self, data):
        sessions.append(usual(self, data))
        return sessions[-1]

    monkeypatch.setattr(Hindsight, "retold", keeping)
    train("dqn", f"shaped_envs:{env}", **SHORT, hindsight=0.75)
    achieved, desired = (np.concatenate([x.observation[place] for x in sessions]) for place in (0, 1))
    action, reward, first, valid, terminated = (
        np.concatenate([getattr(x, name) for x in sessions])[:-1]
        for name in ("action", "reward", "first", "valid", "terminated")
    )
    assert valid.shape[1] == 6 and valid.sum() > 500
    np.testing.assert_array_equal((achieved[1:] != achieved[:-1])[valid], (action == np.arange(4))[valid])
    np.testing.assert_array_equal(desired[1:][valid], desired[:-1][valid])
    has_reached = (achieved[1:] == desired[:-1]).all(axis=-1)
    np.testing.assert_array_equal(reward[valid], has_reached[valid] - 1.0)
    np.testing.assert_array_equal(terminated, valid & has_reached)
    assert first[2:][terminated[:-2]].all() and not (valid[1:] & terminated[:-1]).any()
    assert terminated[:-1][valid[:-1] & ~valid[1:]].all()


def test_it_is_on_for_agents_with_replay_where_there_are_goals():
    def share(agent, env, **options):
        found = beliefrl.describe(agent=agent, env=f"shaped_envs:{env}", **options).parts
        return "hindsight" in [part.name for part in found]

    assert share("dqn", "Lamps") and share("drqn", "Lamps")
    assert not (share("ppo", "Lamps") or share("dqn", "Doors") or share("dqn", "Lamps", hindsight=0))
    assert not share("drqn", "Lamps", trial_episodes=2)


def test_rounding_across_a_threshold_is_no_disagreement(no_xla):
    assert train("dqn", "shaped_envs:Tenths", **SHORT).updates


@pytest.mark.parametrize(
    "env, options, message",
    [
        ("Lamps", {"env_kwargs": {"toll": 0.5}}, "compute_reward gives .* for a step that paid"),
        ("Doors", {"hindsight": 0.5}, "needs a Gymnasium environment with compute_reward"),
    ],
)
def test_an_environment_that_cannot_give_true_rewards_is_refused(env, options, message, no_xla):
    with pytest.raises(UsageError, match=message):
        train("dqn", f"shaped_envs:{env}", **SHORT | options)


@pytest.mark.slow
def test_it_runs_with_a_memory_and_priorities_in_subprocesses_and_resumes(no_xla):
    result = train("drqn", "shaped_envs:Lamps", **SHORT, replay="prioritized", subprocesses=True)
    assert 0 < result.updates < beliefrl.resume("run", steps=600, quiet=True).updates


@pytest.mark.slow
def test_it_reaches_goals_that_chance_never_would():
    result = train("dqn", "shaped_envs:Lamps", env_kwargs={"count": 14}, steps=60_000)
    assert result.info["is_success"] > 0.9


def test_a_goal_that_no_real_episode_had_is_on_the_scale_of_those_achieved():
    goal = spaces.Box(-99, 99, (1,))
    spec = read_spaces(spaces.Dict(achieved_goal=goal, desired_goal=goal), spaces.Discrete(2))
    scaler = agent_for("dqn", spec, relative_goals=True).scaler
    achieved, desired = np.float32([[[1], [2], [3], [4]]]), np.full((1, 4, 1), 5, np.float32)
    scaler.observe((achieved, desired), np.zeros((1, 4), np.float32), tf.ones((1, 4), bool))
    scaled, both = scaler.observation((achieved[0], achieved[0, ::-1])), np.array([1, 2, 3, 4, 5, 5, 5, 5])
    np.testing.assert_allclose(scaled[1][:, 0], (both[3::-1] - both.mean()) / both.std(), rtol=1e-5)
    (gap,) = scaler.goal_gap(scaled)
    np.testing.assert_allclose(gap[:, 0], np.array([3, 1, -1, -3]) / both.std(), rtol=1e-5)
