"""Saving, resuming, and what goes wrong during a run."""

import contextlib
import errno
import json
import os
import shutil
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
import tensorflow as tf
import toy_envs
from kit import FIXTURES, QUICK, SPEC, assert_same, config_for, saved, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import beliefrl
from beliefrl import TrainingError, UsageError
from beliefrl.system import machine
from beliefrl.training.backend.device import Compiler
from beliefrl.training.storage import checkpoints, rundir
from beliefrl.training.storage.metrics import read_metrics
from beliefrl.training.storage.metrics_log import MetricsLog
from beliefrl.training.storage.rundir import Run


def contents(folder):
    return {
        path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"
    }


@pytest.mark.slow
def test_a_resumed_run_is_the_run_that_never_stopped(monkeypatch):
    monkeypatch.setattr(checkpoints, "_PIECE_CELLS", 50)
    options = {"replay": "prioritized", "replay_size": 160, "learning_starts": 50, "batch_size": 8}
    options |= {"sequence_length": 4, "burn_in": 2, "dropout": 0.1, "frame_stack": 2, "target_period": 70}
    options |= {**QUICK, "memory_size": 4, "schedule_steps": 800, "env_kwargs": {"length": 3}}
    whole = train("drqn", "tf/TMaze-v0", "whole", steps=800, **options)
    train("drqn", "tf/TMaze-v0", "halves", steps=400, **options)
    assert not np.array_equal(saved("halves")["memory/0"], saved("whole")["memory/0"])
    shutil.move("halves", "moved")
    resumed = beliefrl.resume("moved", steps=800, quiet=True)
    assert_same(saved("moved"), saved("whole"))
    assert (resumed.steps, resumed.updates, resumed.return_mean) == (
        whole.steps,
        whole.updates,
        whole.return_mean,
    )
    assert len(list(Path("moved/checkpoints/steps").iterdir())) <= 6  # Overwritten rows leave the disk too.


@pytest.mark.slow
def test_the_same_seed_gives_the_same_run_and_each_function_is_traced_once(no_xla, monkeypatch):
    traces, traced = [], Compiler.traced

    def counting(self, function):
        return traced(self, lambda *arguments: (traces.append(function), function(*arguments))[1])

    monkeypatch.setattr(Compiler, "traced", counting)
    options = {**QUICK, "steps": 300, "eval_every": 100, "eval_episodes": 3}
    results = [
        train("reinforce", "CartPole-v1", out, seed=seed, **options) for out, seed in ("a1", "b1", "c2")
    ]
    assert len(traces) == len(set(traces)) == 4  # Act, learn, evaluate, and read the ring.
    assert_same(saved("a"), saved("b"))
    assert results[0].return_mean == results[1].return_mean
    assert not np.array_equal(saved("a")["policy/0"], saved("c")["policy/0"])


def test_a_run_directory_and_the_callback(no_xla, capsys):
    rows = []
    Path("a.toml").write_text('steps = 1000\nlr = 0.5\ngamma = 0.5\nagent = "a3c"\nenv = "toy_envs:Nested"')

    def callback(row):
        rows.append(row)
        return row["step"] >= 100

    result = beliefrl.train(config="a.toml", lr=0.01, callback=callback, **QUICK | {"eval_every": 40})
    errors = capsys.readouterr().err
    assert errors.count("leaves out the constant text mission") == 1 and "grid + mlp" in errors
    closing, note = errors.splitlines()[-2:]
    assert closing.endswith(f"eval {result.run}") and f"stopped the run at step {result.steps}" in note
    run = Run.open(result.run)
    assert (run.config.lr, run.config.gamma, run.path.parent) == (0.01, 0.5, Path("runs"))
    assert 100 <= result.steps < 120 and read_metrics(run.path) == rows
    assert {row["episode_length"] for row in rows} == {3}
    events = EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("loss/value")
    assert [event.value for event in events] == pytest.approx([row["loss/value"] for row in rows])
    assert (run.path / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    assert beliefrl.evaluate(run.path, episodes=2).return_mean == result.return_mean

    before = contents(run.path)
    with pytest.raises(UsageError, match="never writes over"):
        train("a3c", "Toy", run.path)
    with run.locked(), pytest.raises(UsageError, match="Another process"):
        beliefrl.resume(run.path)
    with pytest.raises(UsageError, match="do not fit"):
        beliefrl.evaluate(run.path, env="CartPole-v1")
    assert contents(run.path) == before


def test_a_mistake_found_on_the_first_step_leaves_the_folder_free(no_xla):
    with pytest.raises(UsageError, match="old Gym API"):
        train("a3c", "OldStep", **QUICK)
    assert not list(Path("run").iterdir())


def test_target_return_stops_the_run(no_xla):
    assert train("a3c", "Toy", steps=10_000, target_return=1, **QUICK | {"eval_every": 50}).steps < 60


@pytest.mark.parametrize("source", ["observation", "reward"])
def test_nan_from_the_environment_stops_the_run_and_keeps_the_last_checkpoint(source, no_xla):
    options = {**QUICK, "n_envs": 1, "checkpoint_every": 16, "env_kwargs": {"fault": source, "at": 43}}
    with pytest.raises(TrainingError, match=f"environment's {source} at step 43"):
        train("a3c", "Faulty", **options)
    assert saved("run")["steps"] == 32


def test_nan_from_a_compiled_environment_or_in_the_loss_stops_the_run(no_xla):
    from beliefrl.envs.compiled.tmaze import TMaze

    class Broken(TMaze):
        def advance(self, state, action, noise):
            after, reward, terminated = super().advance(state, action, noise)
            return after, tf.where(state.time == 5, np.nan, reward), terminated

    with pytest.raises(TrainingError, match="reward at step 6"):
        train("a3c", Broken, "a", **QUICK | {"n_envs": 1})
    with pytest.raises(TrainingError, match=r"loss or its gradient at step \d"):
        train("a3c", "Toy", "b", reward_norm=1e30, **QUICK)
    assert all(np.isfinite(array).all() for array in saved("b").values())


@pytest.mark.parametrize("workers", [1, 2])
def test_an_environments_error_comes_unwrapped_and_the_run_resumes(workers, no_xla):
    Path("armed").touch()
    options = {**QUICK, "workers": workers, "eval_max_steps": 5, "env_kwargs": {"armed": "armed"}}
    threads = threading.active_count()
    with pytest.raises(toy_envs.SimulatorError, match="gearbox"):
        train("a3c", "Faulty", steps=400, **options)
    assert saved("run")["steps"] >= 72 and threading.active_count() <= threads + 1  # tqdm's monitor.
    Path("armed").unlink()
    assert beliefrl.resume("run", quiet=True).steps >= 400


@pytest.mark.slow
def test_a_run_resumes_after_an_environments_subprocess_died(no_xla):
    Path("armed").touch()
    options = {**QUICK, "n_envs": 1, "eval_max_steps": 5, "env_kwargs": {"fault": "die", "armed": "armed"}}
    with pytest.raises(TrainingError, match="subprocess died"):
        train("a3c", "Faulty", steps=80, subprocesses=True, **options)
    assert saved("run")["steps"] == 36
    Path("armed").unlink()
    assert beliefrl.resume("run", quiet=True).steps == 80


def test_workers_abandon_their_sessions_when_the_run_stops(no_xla):
    taken = []

    class Interrupting(toy_envs.Toy):
        def reward(self, action):
            if threading.current_thread() is threading.main_thread():  # A probe before the run.
                return 1.0
            taken.append(action)
            if len(taken) == 10:
                raise toy_envs.SimulatorError(1, "one worker")
            time.sleep(0.005)
            return 1.0

    with pytest.raises(toy_envs.SimulatorError):
        train("a3c", lambda: Interrupting(0), **QUICK | {"workers": 2, "t_max": 4000})
    assert len(taken) < 8000


def test_in_another_environment_the_best_checkpoint_is_scored_again(no_xla):
    train("a3c", "Toy", steps=40, env_kwargs={"length": 10}, **QUICK | {"eval_every": 20})
    steps = beliefrl.resume("run", steps=80, env_kwargs={"length": 5}, quiet=True).steps
    assert saved("run", "best")["steps"] == steps >= 80


def test_a_run_goes_on_in_the_compiled_form_of_its_environment(no_xla):
    shutil.copytree(FIXTURES / "dqn", "run")
    assert beliefrl.resume("run", steps=500, env="tf/CartPole-v1", quiet=True).steps >= 500


def test_a_refused_resume_changes_nothing(no_xla):
    run = Path(shutil.copytree(FIXTURES / "ppo", "run"))
    (run / "metrics.csv").write_text("step\nmany\n")
    before = contents(run)
    for steps, message in [(100, "--steps is the total"), (900, "metrics.csv is damaged")]:
        with pytest.raises(UsageError, match=message):
            beliefrl.resume(run, steps=steps)
        assert contents(run) == before


@pytest.mark.slow
def test_memory_stays_flat_once_replay_is_full():
    megabytes = []
    options = {
        "hidden": [8],
        "replay_size": 10_000,
        "replay_ratio": 0.5,
        "eval_every": 0,
        "final_episodes": 1,
    }
    measure = lambda _: megabytes.append(psutil.Process().memory_info().rss / 1e6)  # noqa: E731
    train("dqn", "tf/CartPole-v1", steps=1_000_000, callback=measure, **options)
    assert megabytes[-1] - megabytes[len(megabytes) // 3] < 15  # Keeping the steps would take over 20.


def test_a_full_disk_keeps_the_previous_checkpoint(no_xla, monkeypatch):
    def full(file, **arrays):
        file.write(b"half a checkpoint")
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_the_disk(row):
        if row["step"] > 50:
            monkeypatch.setattr(np, "savez", full)

    with pytest.raises(OSError, match=r"Cannot write .*latest\.npz: No space"):
        train("a3c", "Toy", steps=400, checkpoint_every=40, callback=fill_the_disk, **QUICK)
    assert beliefrl.load("run").agent.steps.numpy() == 40
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["latest.npz"]


@pytest.mark.parametrize("eval_every", [0, 100])
def test_an_episode_that_never_ends_is_cut_at_a_stated_cap(eval_every, no_xla, capsys):
    options = {**QUICK, "episode_cap": 20, "eval_max_steps": 30, "eval_every": eval_every}
    result = train("reinforce", "Toy", steps=200, env_kwargs={"length": 0}, **options)
    errors = capsys.readouterr().err
    assert "cap of 20 steps" in errors and "had not ended after 30 steps" in errors
    assert (result.updates, result.return_mean) == (5, 30)


def test_an_environment_tied_to_its_thread_stays_on_the_main_one(no_xla):
    train("a3c", "ThreadBound", steps=40, **QUICK | {"eval_every": 20})
    assert beliefrl.evaluate("run", episodes=1, record="videos").recordings == ["videos/episode-000.mp4"]
    assert toy_envs.ThreadBound.threads == {threading.main_thread()}


def test_a_simulator_that_allows_one_instance(no_xla):
    assert train("a3c", "OnlyOne", steps=40, **QUICK | {"n_envs": 1}).return_mean == 3
    assert toy_envs.OnlyOne.made == toy_envs.OnlyOne.closed == 1


def _edit_config(run, **changes):
    data = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(
        json.dumps(data | {"config": data["config"] | changes.pop("config", {})} | changes)
    )


def _plant_pickle(run):
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("executed"),)

    for which in ("best", "latest"):
        np.savez(
            run / "checkpoints" / f"{which}.npz", **dict.fromkeys(saved(run, which), np.array(Payload()))
        )


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda run: _edit_config(run, format=99), "newer"),
        (lambda run: _edit_config(run, config={"warp": 9}), "setting warp.*Upgrade"),
        (lambda run: _edit_config(run, spec=None), "damaged"),
        (lambda run: _edit_config(run, config={"hidden": [9]}), "does not fit its config"),
        (lambda run: _edit_config(run, config={"features": "planted:net"}), "allow_imports"),
        (lambda run: (run / "config.json").write_text("{"), "damaged"),
        (lambda run: (run / "config.json").unlink(), "not a run directory"),
        (lambda run: (run / "checkpoints/best.npz").write_bytes(b"PK\x03\x04 cut short"), "damaged"),
        (_plant_pickle, "damaged"),
    ],
)
def test_a_damaged_run_gets_a_clear_error_and_nothing_is_executed_or_deleted(damage, message):
    Path("planted.py").write_text("open('executed', 'w')")
    run = Path(shutil.copytree(FIXTURES / "drqn", "run"))
    damage(run)
    before = contents(run)
    for command in (beliefrl.load, lambda run: beliefrl.export(run, "out")):
        with pytest.raises(UsageError, match=message):
            command(run)
    assert contents(run) == before and not Path("executed").exists()


def test_a_feature_network_of_ones_own_is_imported_only_when_told(no_xla, capsys):
    Path("nets.py").write_text(
        "import tf_keras as k\n"
        "def make(): return k.Sequential([k.layers.Dense(4), k.layers.BatchNormalization()])"
    )
    train("dqn", "Cue", steps=100, learning_starts=0, features="nets.py:make", **QUICK)
    assert beliefrl.load("run", allow_imports=True).agent.body.feature.describe() == "make"
    beliefrl.evaluate("run", episodes=1)
    assert "importing toy_envs, nets.py" in capsys.readouterr().err


def test_a_kill_right_after_moving_to_a_compiled_environment_leaves_a_run_that_resumes(no_xla, monkeypatch):
    shutil.copytree(FIXTURES / "dqn", "run")
    save_config = Run.save_config

    def snapshots(self):
        shutil.copytree("run", "before")
        save_config(self)
        shutil.copytree("run", "after")
        raise SystemExit

    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(Run, "save_config", snapshots)
        beliefrl.resume("run", steps=500, env="tf/CartPole-v1", quiet=True)
    for folder, env in (("before", "CartPole-v1"), ("after", "tf/CartPole-v1")):
        assert beliefrl.resume(folder, steps=420, quiet=True).env == env


def test_a_draft_of_a_killed_process_is_removed(no_xla):
    dead, alive = (Path(f".{rundir._HOST}-{pid}-abc.partial") for pid in (2**22 + 1, os.getpid()))
    for draft in (dead, alive):
        draft.mkdir()
    with Run(Path("run"), config_for("a3c"), SPEC).creating():
        pass
    assert not dead.exists() and alive.exists()


def test_tensorboard_keeps_no_point_that_a_kill_made_stale(tmp_path):
    for resumed_at, rows in ((0, [(1, 1.0), (2, 2.0), (3, 3.0)]), (1, [(2, 20.0)])):
        with contextlib.closing(MetricsLog(tmp_path, ["step"], resumed_at)) as log:
            for step, value in rows:
                log.write({"step": step, "late": value})
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("late")
    assert [(event.step, event.value) for event in events] == [(1, 1), (2, 20)]
    assert read_metrics(tmp_path) == [{"step": 1, "late": 1}, {"step": 2, "late": 20}]


def test_info_reaches_the_metrics_from_threads_and_the_recordings(no_xla):
    options = {"info": ["time:sum", "even:mean"], "workers": 2, "eval_every": 40}
    result, expected = (
        train("a3c", "odd_envs:Reports", steps=80, **QUICK | options),
        {"time": 10, "even": 30, "is_success": 1},
    )
    rows = read_metrics(Path("run"))
    for prefix in ("info", "eval_info"):
        assert {
            key: {row[name] for row in rows if (name := f"{prefix}/{key}") in row} for key in expected
        } == {key: {value} for key, value in expected.items()}
    evaluation = beliefrl.evaluate("run", episodes=1, record="out")
    assert result.info == evaluation.info == expected and "<img" in result._repr_html_()
    trajectory = np.load(evaluation.recordings[0])
    np.testing.assert_array_equal(trajectory["info.even"], [np.nan, 20, np.nan, 40])
    assert trajectory["info.deep.pair"].shape == (4, 2) and "info.name" not in trajectory


def test_gymnasiums_normalizers_are_refused(no_xla):
    with pytest.raises(beliefrl.UsageError, match="NormalizeObservation and NormalizeReward"):
        train("a3c", "odd_envs:normalized", steps=60, **QUICK)


def test_returns_are_the_tasks_own_under_a_wrapper_that_scales_rewards(no_xla):
    def scaled():
        return gym.wrappers.TransformReward(
            gym.wrappers.RecordEpisodeStatistics(toy_envs.Toy(3)), lambda r: 9 * r
        )

    assert train("a3c", scaled, steps=60, **QUICK).return_mean == 3
    assert {row["episode_return"] for row in read_metrics(Path("run")) if "episode_return" in row} == {3}


@pytest.mark.slow
def test_one_step_on_each_session_whatever_the_sequences_and_the_same_luck_twice(no_xla):
    options = {
        **QUICK,
        "t_max": 8,
        "sequence_length": 3,
        "memory": "attention",
        "memory_size": 4,
        "workers": 2,
    }
    result = train("a3c-lstm", "odd_envs:GlobalLuck", steps=64, env_kwargs={"length": 50}, **options)
    assert result.updates == result.steps / 16
    assert beliefrl.evaluate("run", episodes=2).returns == beliefrl.evaluate("run", episodes=2).returns


def test_an_update_that_cannot_fit_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(machine, "_free_memory", lambda: 7e9)
    with pytest.raises(UsageError, match=r"An update on 2,560 steps would need 9.\d GB"):
        train("a3c", "Picture", t_max=320, env_kwargs={"shape": [240, 320, 3]})
    assert not os.listdir()
