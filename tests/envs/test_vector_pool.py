import gymnasium as gym
import numpy as np
import odd_envs
import pytest
import toy_envs
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from kit import QUICK, assert_same, train

import beliefrl
from beliefrl import UsageError
from beliefrl.envs.info import InfoFilter
from beliefrl.envs.loading import EnvRecipe
from beliefrl.envs.source import EnvSource


class Counter(toy_envs.Toy):
    """Every episode is the same: it ends after `length` steps, by a time limit if that is even."""

    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(3)

    def observe(self):
        return self.time

    def info(self):
        return {"action_mask": np.int8([1, self.time % 2, 0]), "time": self.time}

    def step(self, action):
        assert self.info()["action_mask"][action] and self.time < self.length
        observation, _, ended, _, info = super().step(action)
        return (
            observation,
            float(self.time),
            ended and self.length % 2 == 1,
            ended and self.length % 2 == 0,
            info,
        )


class Opaque(gym.vector.VectorEnv):
    """Like a user's own: it cannot seed or reset one environment alone."""

    def __init__(self, inner):
        vars(self).update(
            {
                name: getattr(inner, name)
                for name in ("num_envs", "single_action_space", "single_observation_space")
            }
        )
        self.metadata, self.step, self._inner = {"autoreset_mode": inner.autoreset_mode}, inner.step, inner

    def reset(self, *, seed=None, options=None):
        return self._inner.reset(seed=seed)


def vector(mode):
    return SyncVectorEnv([lambda: Counter(3), lambda: Counter(4)], autoreset_mode=mode)


def rollout(make, count=12, **options):
    with EnvSource(EnvRecipe(make, **options)) as source:
        pool = source.open_pool(2, None, info=InfoFilter(["time"]))
        return [pool.reset([0, 1]), *(pool.step(np.zeros((2, 1), np.int64)) for _ in range(count))]


@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_gives_what_the_ordinary_pool_gives(mode, limit):
    lengths = iter([3, 4])
    ordinary = rollout(lambda: Counter(next(lengths)), max_episode_steps=limit)
    for found, expected in zip(rollout(lambda: vector(mode), max_episode_steps=limit), ordinary, strict=True):
        goes_on = ~(
            expected.terminated | expected.truncated
        )  # A last observation's mask may be that of a reset.
        assert_same(found._replace(mask=found.mask[goes_on]), expected._replace(mask=expected.mask[goes_on]))


def test_without_single_resets_a_last_step_leads_to_the_next_first():
    steps = rollout(lambda: Opaque(vector(AutoresetMode.SAME_STEP)), 4)
    assert [step.observation[0][0, 0] for step in steps] == [0, 1, 2, 0, 1]
    assert [(step.first[0], step.terminated[0], step.reward[0]) for step in steps[3:]] == [
        (1, 1, 3),
        (0, 0, 1),
    ]
    assert steps[3].infos[0] == {"time": 3}
    with pytest.raises(UsageError, match="cannot reset one episode alone"):
        rollout(lambda: Opaque(vector(AutoresetMode.NEXT_STEP)), max_episode_steps=2)


def test_a_vector_environment_of_its_own_size_is_learned_and_says_its_limits(no_xla, capsys):
    def make():
        return Opaque(
            SyncVectorEnv([lambda: odd_envs.Signal(1)] * 12, autoreset_mode=AutoresetMode.SAME_STEP)
        )

    result = train("a3c", make, steps=12_000, t_max=8, eval_every=0, final_episodes=30)
    assert result.return_mean > 0.9 and result.steps == 12_000
    assert "one seed for all" in capsys.readouterr().err
    controlled = beliefrl.evaluate(controller="odd_envs:names_the_cue", env=make, episodes=3, record="out")
    assert controlled.returns == [1, 1, 1] and len(controlled.recordings) == 3


def test_envpool_trains_and_evaluates_the_same_twice(no_xla):
    assert train("a3c", "envpool/CartPole-v1", steps=100, **QUICK).updates > 0
    first, second = (beliefrl.evaluate("run", episodes=5) for _ in range(2))
    assert first == second and len(set(first.returns)) > 1 and first.returns == first.lengths
    with pytest.raises(UsageError, match="Did you mean CartPole-v1"):
        train("a3c", "envpool/CartPol-v1", "other")


def test_resetting_one_environment_does_not_spoil_the_returns_that_are_reported():
    steps = rollout(lambda: gym.wrappers.vector.RecordEpisodeStatistics(vector(AutoresetMode.DISABLED)), 30)
    assert {float(step.infos[1].get("episode.r", 10)) for step in steps if step.truncated[1]} == {10}


def test_one_vector_environment_serves_one_pool_only():
    env = vector(AutoresetMode.NEXT_STEP)
    with (
        EnvSource(EnvRecipe(lambda: env)) as source,
        pytest.raises(UsageError, match="same environment twice"),
    ):
        source.open_pool(2, None), source.open_pool(2, None)
