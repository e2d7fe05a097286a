import gymnasium as gym
import pytest
from kit import QUICK, train
from shaped_envs import Doors, TaskDoors

import beliefrl
from beliefrl import UsageError
from beliefrl.envs.loading.trials import NEW_EPISODE, Trials


def first_door(observation):
    return 0


@pytest.mark.parametrize("kind", [Doors, TaskDoors])
def test_a_task_lasts_for_a_trial_and_follows_the_seed(kind):
    def played(seed):
        env, trials = Trials(gym.wrappers.RecordEpisodeStatistics(kind()), 3), []
        for number in range(20):
            env.reset(seed=None if number else seed)
            _, rewards, ends, _, infos = zip(*(env.step(0) for _ in range(3)), strict=True)
            assert ends == (False, False, True) and [NEW_EPISODE in x for x in infos] == [True, True, False]
            assert infos[-1]["episode"]["r"] == sum(rewards)
            trials.append(rewards)
        return trials

    assert set(played(0)) == {(0, 0, 0), (1, 1, 1)} and played(0) == played(0) != played(1)


def test_the_returns_by_episode_add_up_to_the_trials():
    result = beliefrl.evaluate(controller=f"{__file__}:first_door", env="shaped_envs:Doors", trial_episodes=4)
    assert 0 < result.return_mean < 4 and result.returns_by_episode == [result.return_mean / 4] * 4


@pytest.mark.slow
def test_a_memory_finds_the_door_in_one_episode_and_keeps_to_it():
    result = train("ppo-lstm", "shaped_envs:TaskDoors", trial_episodes=3, steps=30_000)
    assert result.returns_by_episode[0] < 0.7 and result.returns_by_episode[1:] == [1, 1]
    policy = beliefrl.load("run")
    tried, belief = policy.act(0, policy.initial_belief(), 0.0)
    assert [policy.act(0, belief, paid, new_episode=True)[0] for paid in (1.0, 0.0)] == [tried, 1 - tried]


@pytest.mark.parametrize("env", ["hands", "Table"])
def test_teams_and_vector_environments_are_refused(env):
    with pytest.raises(UsageError, match="needs single Gymnasium environments"):
        train("ppo-lstm", f"shaped_envs:{env}", **QUICK, trial_episodes=2)
