import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.utils.env_checker import check_env

from beliefrl.envs import COMPILED
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.pools.serial import GymPool
from beliefrl.envs.source import EnvSource

RIGHT, UP, LEFT, DOWN = range(4)


@pytest.mark.parametrize("name", ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "Pendulum-v1"])
def test_step_by_step_against_gymnasium(name):
    ours, theirs = gym.make(f"tf/{name}"), gym.make(name)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    theirs.action_space.seed(0)
    endings = set()
    for seed in range(3):
        np.testing.assert_allclose(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0], atol=1e-6)
        done = False
        while not done:
            state = np.array(theirs.unwrapped.state)
            ours.unwrapped.state = tf.constant(state[None], tf.float32)  # Chaos would magnify rounding.
            action = theirs.action_space.sample()
            if seed and name in ("Acrobot-v1", "MountainCar-v0"):
                action = 2 * int(state[-1] > 0)  # Pumping energy in reaches the goal.
            found, expected = ours.step(action), theirs.step(action)
            np.testing.assert_allclose([*found[0], found[1]], [*expected[0], expected[1]], atol=2e-4)
            assert found[2:4] == expected[2:4]
            done = any(expected[2:4])
        endings.add(expected[2])
    assert (True in endings) == (name != "Pendulum-v1")


def test_cartpole_without_velocity_shows_position_and_angle():
    full = gym.make("tf/CartPole-v1").reset(seed=3)[0]
    np.testing.assert_array_equal(gym.make("tf/CartPoleNoVelocity-v1").reset(seed=3)[0], full[[0, 2]])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", COMPILED)
def test_each_is_a_gymnasium_environment_that_renders(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gym.make(name, render_mode="rgb_array").unwrapped
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert env.render().shape[2] == 3 and env.render().std() > 1


def test_tmaze_rules():
    env, cues = gym.make("tf/TMaze-v0", length=2), []
    for seed in range(40):
        observation, _ = env.reset(seed=seed)
        cues.append(observation[3])
        assert observation[:3].tolist() == [1, 0, 0]
        steps = [env.step(action) for action in (RIGHT, RIGHT, UP)]
        assert [step[0].tolist() for step in steps[:2]] == [[0, 1, 0, 0], [0, 0, 1, 0]]
        assert [step[1:4] for step in steps] == [(0, False, False)] * 2 + [(cues[-1] == 1, True, False)]
        env.reset(seed=seed)
        assert [env.step(action)[1] for action in (LEFT, RIGHT, DOWN)] == [-0.5, 0, 0]
    assert set(cues) == {-1, 1} and abs(np.mean(cues)) < 0.4


def test_the_compiled_pool_steps_like_gymnasiums_vector_environment():
    source = EnvSource(EnvRecipe("tf/CartPole-v1", max_episode_steps=12))
    pools = source.open_pool(4, tf.function), GymPool(source.recipe.make, source.spec, 4)
    history = [[pool.reset([1, 2, 3, 4]) for pool in pools]]
    for actions in np.random.default_rng(0).random((40, 4, 1)) < [[0], [0.5], [0.5], [1]]:
        history.append([pool.step(actions.astype(np.int64)) for pool in pools])
    for compiled, plain in history:
        tf.nest.map_structure(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), compiled[:5], plain[:5]
        )
        np.testing.assert_array_equal(compiled.truncated, plain.truncated & ~plain.terminated)
    assert np.any([step.truncated for step, _ in history]) and np.any(
        [step.terminated for step, _ in history]
    )
