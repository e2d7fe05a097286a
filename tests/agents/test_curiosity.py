from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from kit import QUICK, agent_for, random_transitions, train

import beliefrl
from beliefrl.agents.parts.curiosity import Curiosity
from beliefrl.envs.spaces import read_spaces
from beliefrl.training.storage.metrics import read_metrics
from beliefrl.training.update import update

ROOMS = read_spaces(spaces.Discrete(5000), spaces.Discrete(2))


def curious(spec=ROOMS, **options):
    agent = agent_for("dqn", spec, hidden=[4], n_step=1, **{"curiosity": 1, "steps": 1000} | options)
    return agent, agent.parts_of(Curiosity)[0]


def show(agent, observations, rewards=0.0):
    """`observations` is `[T, B, ...]`."""
    shape = observations.shape[:2]
    agent.observe((tf.constant(observations),), tf.zeros(shape) + rewards, tf.ones(shape, bool))


def rooms(*numbers):
    return np.array(numbers, np.int64).reshape(-1, 1, 1)


def test_novelty_is_one_over_the_root_of_the_count_and_comes_once_in_an_episode():
    agent, part = curious()
    show(agent, rooms(*[7] * 3, *[4000] * 15))
    first = tf.constant([True, False, False, False, True, False])[:, None]
    found = part.novelty((tf.constant(rooms(7, 8, 7, 4000, 7, 7)),), first)
    np.testing.assert_allclose(found[:, 0], [1 / 2, 1, 0, 1 / 4, 1 / 2, 0], rtol=1e-6)


@pytest.mark.parametrize(
    "rewards, options, unit",
    [
        ([6, 0, 0, 0], {}, 3),
        ([6000, 0, 0, 0], {}, 3000),
        ([6, 0, 0, 0], {"reward_norm": 2}, 6),
        ([6, 0, 0, 0], {"clip_rewards": True}, 0.5),
        ([6, 0, 0, 0], {"curiosity": 3}, 9),
        ([-6, 0, 0, 0], {}, 30),
        ([-6, 6, 0, 0], {}, 18**0.5),
    ],
)
def test_the_bonus_is_standardised_follows_the_rewards_and_fades(rewards, options, unit):
    agent, _ = curious(lr=0, **options)
    show(agent, rooms(1, 1, 1, 9), np.float32(rewards)[:, None])
    data = random_transitions(3, 1, observations=rooms(0, 1, 2, 2), rewards=np.zeros((3, 1)))
    novelty = np.array([1 / 2, 1, 0])
    for steps, left in ((0, 1), (300, 0.5), (600, 0), (900, 0)):
        agent.steps.assign(steps)
        expected = left * unit * (novelty - novelty.mean()) / novelty.std()
        found = update(agent, data, discount_factor=0).td_errors[:, 0]  # The values are still zero.
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4 * unit)


def test_a_first_gain_among_many_costs_does_not_shrink_the_bonus():
    agent, part = curious()
    costs = np.full((500, 1), -0.001, np.float32)
    show(agent, rooms(*range(500)), costs)
    assert float(part.unit()) == pytest.approx(0.01, rel=1e-3)
    costs[-1] = 1
    show(agent, rooms(*range(500)), costs)
    assert float(part.unit()) >= 0.01


@pytest.mark.parametrize("kind", ["noisy sensors", "stacked pictures"])
def test_a_new_place_is_more_novel_than_a_new_reading_of_an_old_one(kind):
    random, frames = np.random.default_rng(0), 1 if kind == "noisy sensors" else 2

    def readings(places):
        if kind == "noisy sensors":  # Three tell the place, and three nothing.
            sensors = random.normal(0, 0.1, (len(places), 1, 6))
            sensors[:, 0, :3] += np.eye(3)[places]
            return sensors.astype(np.float32)
        pictures = random.integers(100, 110, (len(places), 1, 40, 40, 1), np.uint8)
        pictures[np.arange(len(places)), 0, 10 * np.array(places) + 5] = 255
        return pictures

    space = spaces.Box(-9, 9, (6,)) if frames == 1 else spaces.Box(0, 255, (40, 40, 1), np.uint8)
    agent, part = curious(read_spaces(space, spaces.Discrete(2)), frame_stack=frames)
    for _ in range(32):
        show(agent, readings([0, 1] * 200 + [2]))
    stacked = np.concatenate([readings([0] * 200)] * (frames - 1) + [readings([1, 2] * 100)], axis=-1)
    novelty = part.novelty((tf.constant(stacked),), tf.ones([200, 1], bool)).numpy()
    assert novelty[1::2].mean() > 1.5 * novelty[::2].mean()


@pytest.mark.parametrize(
    "agent",
    ["a3c", *(pytest.param(name, marks=pytest.mark.slow) for name in ("drqn", "sac", "reinforce"))],
)
def test_each_kind_of_agent_can_be_curious_and_no_return_shows_it(agent, no_xla):
    options = {
        "env_kwargs": {"box": "sac" in agent},
        "learning_starts": 0,
        "workers": 2 if agent == "a3c" else 1,
    }
    train(agent, "Hazard", steps=300, curiosity=100, **options, **QUICK)
    rows = [row for row in read_metrics(Path("run")) if "episode_return" in row]
    assert rows and all(row["episode_return"] == pytest.approx(row["episode_length"]) for row in rows)
    assert beliefrl.resume("run", steps=400, quiet=True).steps >= 400
    assert beliefrl.evaluate("run", episodes=2).return_mean >= 1


@pytest.mark.slow
def test_curiosity_opens_a_lock_that_chance_does_not_and_leaves_the_values_right():
    options = {"steps": 40_000, "eval_every": 0, "final_episodes": 1, "gamma": 0.9}
    assert train("dqn", "simulators:Lock", "plain", **options).return_mean < 0.1
    assert train("dqn", "simulators:Lock", curiosity=1, **options).return_mean == pytest.approx(0.989)
    policy = beliefrl.load("run")
    value = 0.9**11 - 0.001 * (1 - 0.9**11) / 0.1
    assert policy.predict_values(0, policy.initial_belief()) == pytest.approx(value, rel=0.05)
