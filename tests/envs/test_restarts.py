"""Environments that raise or die, and those that allow one instance."""

import multiprocessing
from pathlib import Path

import numpy as np
import pytest
import simulators
from gymnasium.vector import SyncVectorEnv
from kit import QUICK, train

import beliefrl
from beliefrl import TrainingError, UsageError, cli
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.pools import restarts
from beliefrl.envs.pools.restarts import Restarts
from beliefrl.envs.source import EnvSource
from beliefrl.training.storage.metrics import read_metrics

KINDS = [("Flaky", {}, False), ("Flaky", {"dies": True}, True), ("flaky_vector", {}, False)]


@pytest.mark.parametrize("name, kwargs, subprocesses", KINDS)
def test_a_restart_starts_an_episode_without_ending_one(name, kwargs, subprocesses):
    with EnvSource(EnvRecipe(f"simulators:{name}", kwargs), None, Restarts(1)) as source:
        pool = source.open_pool(1, None, subprocesses=subprocesses)
        steps = [pool.reset([0]), *(pool.step(np.zeros((1, 1), np.int64)) for _ in range(15))]
        with pytest.raises(
            (ConnectionError, TrainingError), match=r"(?s)(no answer|exit code 139).*All 1 --restarts"
        ):
            pool.step(np.zeros((1, 1), np.int64))
    assert [step.observation[0].item() for step in steps] == [0, 1, 2, 3, 4, 0, 1, 2] * 2
    assert np.flatnonzero([step.terminated[0] or step.truncated[0] for step in steps]).tolist() == [4, 12]
    assert np.flatnonzero([not step.is_real[0] for step in steps]).tolist() == [0, 5, 8, 13]
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("agent, options", [("drqn", {}), ("reinforce", {}), ("a3c", {"workers": 2})])
def test_no_return_and_no_info_crosses_a_break(agent, options, no_xla):
    options = (
        QUICK | options | {"eval_every": 100, "eval_episodes": 4, "final_episodes": 9, "info": "one:sum"}
    )
    result = train(agent, "simulators:Flaky", steps=200, restarts=500, **options)
    assert (result.return_mean, result.return_std, result.info) == (1, 0, {"one": 4})
    rows = [row for row in read_metrics(Path("run")) if "info/one" in row]
    assert {(row["episode_return"], row["episode_length"], row["info/one"]) for row in rows} == {(1, 4, 4)}
    recorded = beliefrl.evaluate("run", episodes=2, record="out")
    assert recorded.lengths == [4, 4] == [len(np.load(path)["rewards"]) for path in recorded.recordings]


def test_without_restarts_the_error_names_the_flag_and_resume_takes_it(no_xla, capsys):
    words = "--agent a3c --env simulators:Flaky --steps 40 --n-envs 1 --t-max 4 --eval-every 0 --out run"
    assert cli.main([*words.split(), "--final-episodes", "1"]) == 1
    assert "resume with --restarts N" in capsys.readouterr().err
    assert beliefrl.resume("run", restarts=20, quiet=True).steps >= 40


def test_a_failure_to_come_back_costs_a_restart_and_a_users_mistake_none(monkeypatch):
    monkeypatch.setattr(restarts, "_SECONDS_BETWEEN_TRIES", 0)
    budget, answers = Restarts(5), iter([0, 0, 2])
    assert budget.recover(OSError(), lambda: 4 / next(answers)) == 2 and budget.used == 3
    with pytest.raises(UsageError):
        budget.recover(UsageError(), int)
    assert budget.used == 3


@pytest.mark.parametrize("options", [{}, {"n_envs": 1, "eval_every": 8}, {"subprocesses": True}])
def test_a_second_instance_that_fails_names_the_flags(options, no_xla):
    with pytest.raises(FileExistsError, match="--n-envs 1 --eval-every 0"):
        train("a3c", simulators.OneSeat, steps=16, **QUICK | options)


def test_one_instance_is_enough_even_to_evaluate_elsewhere(no_xla):
    options = QUICK | {"n_envs": 1, "eval_env_kwargs": {"era": "future"}}
    assert train("a3c-lstm", simulators.OneSeat, steps=16, **options).steps >= 16


@pytest.mark.parametrize("name, subprocesses", [("last_worker_dies", False), ("LeavesAHelper", True)])
def test_a_death_is_seen_and_closing_does_not_hang(name, subprocesses):
    with (
        EnvSource(EnvRecipe(f"simulators:{name}")) as source,
        pytest.raises(TrainingError, match="exit code 139"),
    ):
        source.measure_episodes(100, subprocesses)


@pytest.mark.parametrize("make", [simulators.Deaf, lambda: SyncVectorEnv([simulators.Deaf])])
def test_a_failure_in_set_progress_is_restarted_too(make):
    with EnvSource(EnvRecipe(make), None, Restarts(1)) as source:
        pool, firsts = source.open_pool(1, None), []
        pool.reset([0])
        for fraction in (0.1, 0.2):
            pool.set_progress(fraction)
            firsts.append(pool.step(np.zeros((1, 1), np.int64)).first[0])
    assert firsts == [False, True] and source.restarts.used == 1
