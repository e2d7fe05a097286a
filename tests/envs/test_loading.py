import sys
from pathlib import Path

import numpy as np
import pytest
import toy_envs

from beliefrl import UsageError
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.source import EnvSource


@pytest.mark.parametrize(
    "name", ["toy_envs:ToyClock-v0", "toy_envs:Clock", f"{toy_envs.__file__}:Clock", toy_envs.Clock]
)
def test_every_way_to_name_an_environment(name):
    env = EnvRecipe(name, {"length": 3}).make().unwrapped
    assert (type(env).__name__, env.length) == ("Clock", 3)


@pytest.mark.parametrize(
    "name, description",
    [
        ("popgym-RepeatFirstEasy-v0", "category of 4"),
        ("MiniGrid-Empty-Random-6x6-v0", "direction: category of 4; image: grid of 7 x 7 x 3"),
        ("MinAtar/Breakout-v1", "grid of 10 x 10 x 4"),
        ("Taxi-v4", "discrete of 6, masked"),
    ],
)
def test_plugins_need_no_import(name, description):
    with EnvSource(EnvRecipe(name)) as source:
        assert description in str(source.spec)


def test_a_gymnasium_id_is_never_swapped_for_its_compiled_twin():
    assert EnvSource(EnvRecipe("CartPole-v1")).compiled is None
    assert EnvSource(EnvRecipe("tf/CartPole-v1", flicker=0.1)).compiled is None
    assert EnvSource(EnvRecipe("tf/CartPole-v1")).compiled is not None


@pytest.mark.parametrize("name", ["toy_envs:ToyClock-v0", "toy_envs:Toy", "tf/CartPole-v1", "tf/Pendulum-v1"])
def test_max_episode_steps_replaces_the_limit(name):
    assert EnvSource(EnvRecipe(name, max_episode_steps=700)).time_limit == 700


@pytest.mark.parametrize(
    "recipe, message",
    [
        (EnvRecipe("Cartpol-v1"), "Did you mean CartPole-v1"),
        (EnvRecipe("popgym-RepeatFirstEsy-v0"), "popgym-RepeatFirstEasy-v0"),
        (EnvRecipe("toy_envs:Clok"), "Did you mean Clock"),
        (EnvRecipe("nowhere:Env"), "Cannot import nowhere"),
        (EnvRecipe("gone.py:Env"), "no file"),
        (EnvRecipe("tf/TMaze-v0", {"lenght": 3}), "lenght.*it takes length"),
        (EnvRecipe("tf/TMaze-v0", {"length": 0}), "at least 1"),
        (EnvRecipe("toy_envs:OldReset"), "old Gym API"),
        (EnvRecipe(lambda: 3), "not a gymnasium.Env"),
        (EnvRecipe("CartPole-v1", grayscale=True), "need a uint8 picture"),
    ],
)
def test_mistakes_name_their_cause(recipe, message):
    with pytest.raises(UsageError, match=message):
        EnvSource(recipe)


def test_a_missing_package_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "minigrid", None)
    with pytest.raises(UsageError, match=r'pip install ".\[minigrid\]"'):
        EnvRecipe("MiniGrid-NotRegistered-v0").make()


@pytest.mark.parametrize("name", ["ALE/SpaceInvaders-v5", "SpaceInvadersNoFrameskip-v4"])
def test_atari_skips_frames_once_and_scores_whole_games(name):
    env = EnvRecipe(name).make()
    observation, start = env.reset(seed=0)
    assert (observation.shape, observation.dtype) == ((84, 84), np.uint8)
    assert env.step(0)[4]["episode_frame_number"] == start["episode_frame_number"] + 4
    rewards, terminated = [], False
    while not terminated:
        _, reward, terminated, _, info = env.step(1)
        rewards.append(reward)
    assert info["lives"] == 0 and max(rewards) > 1


def test_wrappers_resize_grayscale_and_flicker():
    Path("mine.py").write_text(
        "import gymnasium\ndef double(env): return gymnasium.wrappers.TransformReward(env, lambda r: 2 * r)"
    )
    options = {"wrappers": ("mine.py:double",), "resize": (8, 6), "grayscale": True, "flicker": 0.3}
    env = EnvRecipe("toy_envs:Picture", {"shape": [3, 20, 30]}, **options).make()
    frames = np.array([env.reset(seed=seed)[0] for seed in range(400)])
    assert frames.shape[1:] == env.observation_space.shape == (8, 6, 1)
    assert set(np.unique(frames)) == {0, 100, 200} and 0.23 < (frames == 0).mean() < 0.37
    assert env.step(0)[1] == 2


def test_a_time_limit_counts_only_outside_wrappers_that_may_join_episodes():
    assert EnvSource(EnvRecipe("CartPole-v1", wrappers=("toy_envs:ThreeTrials",))).time_limit is None
    assert (
        EnvSource(EnvRecipe("CartPole-v1", wrappers=("gymnasium.wrappers:NormalizeReward",))).time_limit
        == 500
    )
    assert EnvSource(EnvRecipe("tf/CartPole-v1", flicker=0.5)).time_limit == 500


def test_a_missing_package_and_a_wrapper_that_wants_arguments_are_named():
    with pytest.raises(UsageError, match="needs another package"):
        EnvRecipe("Ant-v3").make()
    with pytest.raises(UsageError, match=r"environment alone.*stack_size"):
        EnvRecipe("CartPole-v1", wrappers=("gymnasium.wrappers:FrameStackObservation",)).make()
