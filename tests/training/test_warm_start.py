"""Controllers, demonstrations and fine-tuning."""

import contextlib
import shutil
import threading
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import odd_envs
import pytest
import toy_envs
from kit import FIXTURES, QUICK, assert_same, saved, train

import beliefrl
from beliefrl import UsageError
from beliefrl.envs.logs.reading import read_logs
from beliefrl.envs.spaces import read_spaces
from beliefrl.training.storage.rundir import Run
from beliefrl.training.trainers import threads

SIGNAL = read_spaces(odd_envs.Signal.observation_space, odd_envs.Signal.action_space)
BRIEF = {"eval_every": 0, "final_episodes": 20, "hidden": [16], "n_envs": 4, "t_max": 8, "demo_updates": 100}


class Recall(toy_envs.Cue):
    """A Box action must follow a cue that was shown three steps before."""

    action_space = gym.spaces.Box(10.0, 20.0, (1,))

    def reward(self, action):
        return float(self.time == self.length and (action[0] > 15) == self.cue)


def write_demos(env, choose, count=12):
    """As `eval --record` writes them, without the time that its pictures take."""
    Path("demos").mkdir()
    for seed in range(count):
        observations, actions, rewards, ended = [env.reset(seed=seed)[0]], [], [], False
        while not ended:
            actions.append(choose(env))
            observation, reward, ended, _, _ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(reward)
        np.savez(
            f"demos/{seed}.npz", observation=observations, actions=actions, rewards=rewards, terminated=True
        )


def test_a_controller_plays_the_episodes_that_an_agent_plays_and_its_recordings_are_demonstrations(no_xla):
    Path("mine.py").write_text(
        "class Count:\n  n = 0\n  def __call__(self, seen):\n    self.n += 1\n    return int(self.n > 2)"
    )
    train("a3c", "odd_envs:Signal", steps=8, **QUICK)
    beliefrl.evaluate("run", episodes=2, seed=3, record="agent")
    result = beliefrl.evaluate(
        controller="mine.py:Count", env="odd_envs:Signal", episodes=2, seed=3, record="demos"
    )
    ours, theirs = read_logs("demos", SIGNAL).episodes, read_logs("agent", SIGNAL).episodes
    assert_same([episode.observations for episode in ours], [episode.observations for episode in theirs])
    assert [episode.actions[:, 0].tolist() for episode in ours] == [[0, 0] + [1] * 8] * 2
    assert [episode.rewards.sum() for episode in ours] == pytest.approx(result.returns)
    assert beliefrl.evaluate("run", controller="odd_envs:names_the_cue").return_mean == pytest.approx(1)
    assert 0.3 < beliefrl.evaluate(controller="random", env="odd_envs:MaskInside").return_mean * 1.5 < 0.7
    with pytest.raises(UsageError, match=r"builtins:len does not fit.*lies outside"):
        beliefrl.evaluate(
            controller="builtins:len", env=lambda: odd_envs.Shows(gym.spaces.Box(0, 1, (5,)), np.ones(5))
        )


@pytest.mark.parametrize("agent, options", [("drqn", {}), ("reinforce-lstm", {}), ("sac-lstm", {"lr": 0.01})])
@pytest.mark.slow
def test_a_memory_is_learned_from_demonstrations_and_kept(agent, options, no_xla):
    is_box = agent == "sac-lstm"
    make = (lambda: Recall(4)) if is_box else (lambda: toy_envs.Cue(4))
    write_demos(make(), lambda env: np.float32([12 + 6 * env.cue]) if is_box else env.cue * (env.time == 3))
    small = {
        "sequence_length": 4,
        "memory_size": 8,
        "head_hidden": [16],
        "learning_starts": 0,
        "replay_ratio": 8,
    }
    result = train(agent, make, steps=200, demos="demos", **BRIEF | small | options)
    assert result.return_mean == 1 and result.updates > 105 and 200 <= result.steps < 240


@pytest.mark.slow
def test_a3cs_threads_rehearse_too(no_xla):
    write_demos(odd_envs.Signal(), lambda env: env.cue)
    result = train("a3c", "odd_envs:Signal", steps=200, demos="demos", workers=2, **BRIEF | {"lr": 0.01})
    assert result.return_mean > 0.9 and result.updates >= 100 + 1.5 * result.steps // 32


@pytest.mark.slow
def test_a3cs_threads_never_trace_the_shared_learner_at_once(no_xla, monkeypatch):
    meeting, met, merge = threading.Barrier(2), [], threads.merge

    def merge_after_waiting_for_the_other(*arguments):
        with contextlib.suppress(threading.BrokenBarrierError):
            met.append(meeting.wait(timeout=3))
        return merge(*arguments)

    monkeypatch.setattr(threads, "merge", merge_after_waiting_for_the_other)
    train("a3c", "odd_envs:Signal", steps=40, workers=2, **BRIEF)
    assert meeting.broken and not met


@pytest.mark.parametrize(
    "change, message",
    [
        ({"observation": np.zeros((11, 3))}, r"shape is \(3,\), not \(1,\)"),
        ({"observation": np.zeros((10, 1))}, "should have 11 rows"),
        ({"actions": np.full(10, 2)}, "lies outside"),
        ({"rewards": np.full(10, np.nan)}, "NaN"),
        ({"actions": None}, "has no actions"),
    ],
)
def test_a_demonstration_that_does_not_fit_is_named_with_the_difference(change, message):
    write_demos(odd_envs.Signal(), lambda env: 0, count=2)
    arrays = dict(np.load("demos/1.npz")) | change
    np.savez("demos/1.npz", **{name: values for name, values in arrays.items() if values is not None})
    with pytest.raises(UsageError, match=f"demos/1.npz does not fit.*{message}"):
        read_logs("demos", SIGNAL)


def test_a_minari_dataset_is_read_by_its_id_or_its_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    import minari

    env = gym.make("CartPole-v1")
    start, ends = env.reset(seed=0)[0], [False, False, True]
    seen = [start, *(env.step(action)[0] for action in (1, 0, 1))]
    buffer = minari.data_collector.EpisodeBuffer(
        observations=seen,
        actions=[1, 0, 1],
        rewards=[1.0] * 3,
        terminations=[False] * 3,
        truncations=ends,
        infos={},
    )
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers("pole/short-v0", [buffer], env)
    for source in ("pole/short-v0", str(tmp_path / "pole/short-v0")):
        (episode,) = read_logs(source, read_spaces(env.observation_space, env.action_space)).episodes
        assert episode.actions[:, 0].tolist() == [1, 0, 1] and not episode.terminated
        np.testing.assert_array_equal(episode.observations[0][0], start)
    with pytest.raises(UsageError, match="neither a folder"):
        read_logs("pole/none-v0", SIGNAL)


def test_init_takes_weights_and_scaling_but_starts_its_own_schedules(no_xla):
    parent = shutil.copytree(FIXTURES / "drqn", "parent")
    before = {path: path.read_bytes() for path in Path(parent).rglob("*.*")}
    options = {"env_kwargs": {"length": 3}, "lr": 0.0, "n_envs": 2, "t_max": 4, "eval_every": 0}
    beliefrl.train(init=parent, out="run", steps=8, quiet=True, **options)
    old, new, config = saved(parent, "best"), saved("run"), Run.open("run").config
    for name in ("feature/0", "memory/0", "qvalue/1"):
        assert_same([new[name], new[f"target/{name}"]], [old[name]] * 2)
    assert new["steps"] < 16 and new["input_scale/observation"][0, 0] == old["steps"] + new["steps"]
    assert (config.env, config.schedule_steps, config.epsilon_start, config.reward_head) == (
        "tf/TMaze-v0",
        8,
        0.1,
        False,
    )
    assert before == {path: path.read_bytes() for path in Path(parent).rglob("*.*")}
    for wrong, message in [
        ({"memory_size": 99}, "--memory-size comes from"),
        ({"env": "CartPole-v1"}, "do not fit"),
    ]:
        with pytest.raises(UsageError, match=message):
            beliefrl.train(init=parent, out="other", **wrong)
