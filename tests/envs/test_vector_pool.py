import functools

import gymnasium as gym
import numpy as np
import odd_envs
import pytest
import toy_envs
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from kit import QUICK, assert_same, train

import beliefrl
from beliefrl import UsageError
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.pools.info import InfoFilter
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


class Thrifty(Counter):
    """Writes every observation into one array, and gives its mask by a method."""

    observation_space = gym.spaces.Box(0, 9, (1,))

    def observe(self):
        self.buffer = getattr(self, "buffer", np.zeros(1, np.float32))
        self.buffer[0] = self.time
        return self.buffer

    def action_mask(self):
        return np.int8([1, self.time % 2, self.time == 4])

    def info(self):
        return {"time": self.time, "visits": {0: 1}}

    def step(self, action):
        assert self.action_mask()[action] and self.time < self.length
        observation, _, ended, _, info = toy_envs.Toy.step(self, action)
        return observation, 1.0, False, ended, info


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


def vector(mode, kind=Counter):
    return SyncVectorEnv([lambda: kind(3), lambda: kind(4)], autoreset_mode=mode)


def rollout(make, count=12, **options):
    with EnvSource(EnvRecipe(make, **options)) as source:
        pool = source.open_pool(2, None, info=InfoFilter(["time"]))
        return [pool.reset([0, 1]), *(pool.step(np.zeros((2, 1), np.int64)) for _ in range(count))]


def ordinary_rollout(kind, **options):
    lengths = iter([3, 4])
    return rollout(lambda: kind(next(lengths)), **options)


@pytest.mark.parametrize("kind", [Counter, Thrifty])
@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_gives_what_the_ordinary_pool_gives(mode, limit, kind):
    found = rollout(lambda: vector(mode, kind), max_episode_steps=limit)
    assert_same(found, ordinary_rollout(kind, max_episode_steps=limit))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_infos_may_come_as_a_list(mode):
    assert_same(rollout(lambda: wrappers.DictInfoToList(vector(mode))), ordinary_rollout(Counter))


@pytest.mark.slow
def test_a_mask_method_is_found_in_other_processes_and_on_the_vector_environment():
    def own():
        env = Opaque(vector(AutoresetMode.NEXT_STEP, Thrifty))
        env.action_mask = lambda: env._inner.call("action_mask")
        return env

    for make in (own, lambda: AsyncVectorEnv([lambda: Thrifty(3), lambda: Thrifty(4)], context="spawn")):
        assert_same(rollout(make), ordinary_rollout(Thrifty))


class Joining(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:3], False, {}


def limited():
    return gym.wrappers.RecordEpisodeStatistics(gym.wrappers.TimeLimit(toy_envs.Cue(), 6000))


@pytest.mark.parametrize("kind", [SyncVectorEnv, functools.partial(AsyncVectorEnv, context="spawn")])
@pytest.mark.parametrize("make, limit", [(limited, 6000), (lambda: Joining(gym.make("CartPole-v1")), None)])
@pytest.mark.slow
def test_the_time_limit_is_that_of_the_environments_with_their_wrappers(kind, make, limit):
    with EnvSource(EnvRecipe(lambda: kind([make]))) as source:
        assert source.time_limit == limit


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


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_episode_reports_its_own_return_beneath_a_reward_wrapper(mode, is_inside):
    def make():
        if is_inside:
            env = vector(mode, lambda length: gym.wrappers.RecordEpisodeStatistics(Counter(length)))
        else:
            env = wrappers.RecordEpisodeStatistics(vector(mode))
        return wrappers.ClipReward(env, 0, 0.1)

    steps = rollout(make, 30)
    assert [step.infos[0]["episode.r"] for step in steps if step.terminated[0]] == [1 + 2 + 3] * 7
    assert [step.infos[1]["episode.r"] for step in steps if step.truncated[1]] == [1 + 2 + 3 + 4] * 6


def test_a_wrapper_that_refuses_partial_resets_is_not_asked_for_one():
    def make():
        return wrappers.NormalizeObservation(vector(AutoresetMode.NEXT_STEP, Thrifty))

    with pytest.raises(UsageError, match=r"--max-episode-steps.*cannot reset one episode alone"):
        rollout(make, max_episode_steps=2)


def test_an_environment_that_does_not_keep_to_its_mode_is_told(capsys):
    undeclared = Opaque(vector(AutoresetMode.SAME_STEP))
    undeclared.metadata = {}
    assert "autoreset_mode" in EnvSource(EnvRecipe(lambda: undeclared)).limits[-1]
    with pytest.raises(UsageError, match="to AutoresetMode"):
        rollout(lambda: undeclared)

    faithful = Opaque(vector(AutoresetMode.DISABLED))
    faithful.reset = faithful._inner.reset
    steps, ordinary = rollout(lambda: faithful), ordinary_rollout(Counter)
    assert [step.observation[0][0, 0] for step in steps[:7]] == [0, 1, 2, 0, 1, 2, 0]  # Ends are merged,
    assert [step.observation[0][1, 0] for step in steps] == [  # but not time limits.
        step.observation[0][1, 0] for step in ordinary
    ]
    assert not capsys.readouterr().err
    with pytest.raises(UsageError, match="reset_mask"):
        rollout(lambda: Opaque(vector(AutoresetMode.DISABLED)))


def test_one_vector_environment_serves_one_pool_only():
    env = vector(AutoresetMode.NEXT_STEP)
    with (
        EnvSource(EnvRecipe(lambda: env)) as source,
        pytest.raises(UsageError, match="same environment twice"),
    ):
        source.open_pool(2, None), source.open_pool(2, None)
