import numpy as np
import pytest

from beliefrl.envs.loading import atari
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.pools.vector import VectorPool
from beliefrl.envs.source import EnvSource


def played(recipe, for_training, steps):
    with EnvSource(recipe) as source:
        pool, draws = source.open_pool(1, None, for_training=for_training), np.random.default_rng(0)
        assert isinstance(pool, VectorPool) == for_training
        rows = [pool.reset([0]), *(pool.step(draws.integers(6, size=(1, 1))) for _ in range(steps))]
    return [np.array([x[field] for x in rows]) for field in (0, 2, 3, 4, 5)]


def test_the_vector_environment_gives_the_frames_true_rewards_and_ends_of_a_single_game(monkeypatch):
    monkeypatch.setattr(atari, "_MOST_NO_OPS", 0)  # Each draws their number in its own way.
    recipe = EnvRecipe("SpaceInvadersNoFrameskip-v4", max_episode_steps=150)
    single, vector = (played(recipe, for_training, 151) for for_training in (False, True))
    for ours, theirs in zip(single, vector, strict=True):
        np.testing.assert_array_equal(ours[:-1], theirs[:-1])
    _, first, rewards, _, truncated = vector
    assert rewards.max() > 1 and truncated[150] and first[151]


def test_it_flickers_too():
    frames = played(EnvRecipe("PongNoFrameskip-v4", flicker=0.25), True, 300)[0]
    assert np.mean([not frame.any() for frame in frames]) == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize(
    "options, sticky",
    [
        ({}, 0.25),
        ({"kwargs": {"mode": 1}}, None),
        ({"resize": (42,)}, None),
        ({"kwargs": {"obs_type": "ram"}}, None),
    ],
)
def test_it_is_used_only_where_it_plays_the_same_game(options, sticky):
    with EnvSource(EnvRecipe("ALE/Pong-v5", **options)) as source:
        assert (source.faster_vector and source.faster_vector.keywords["repeat_action_probability"]) == sticky
