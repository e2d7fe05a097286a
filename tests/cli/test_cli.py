import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from kit import FIXTURES, QUICK, ROOT, finish, saved, start, wait_for

import beliefrl
from beliefrl import settings
from beliefrl.cli import main
from beliefrl.training.storage.metrics import read_metrics

SMALL = settings.as_words(settings.check(QUICK))
OWN_ENV = """
import gymnasium as gym
class Mine(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action):
        print("chatter")
        return 0, 7, True, False, {}
"""


@pytest.mark.parametrize(
    "words, message",
    [
        ("--agnet dqn", "Did you mean --agent"),
        ("--agent drqm --env x", "Did you mean drqn"),
        ("evl run", "Did you mean eval"),
        ("--agent dqn", "--env"),
        ("--env CartPole-v1 --steps many", "whole number"),
        ("--env CartPole-v1 --env-kwargs {a:1}", "must be JSON"),
        ("--env CartPole-v1 --config gone.toml", "gone.toml"),
        ("--env CartPole-v1 --replay-size 1e13", "GB"),
        ("--env Pendulum-v1 --agent dqn", "ppo"),
        ("eval nowhere", "not a run directory"),
        (f"eval {FIXTURES}/drqn --episodes 0", "at least 1"),
        ("export nowhere", "--out"),
        ("compare --agents dqn --env CartPol-v1", "Did you mean"),
    ],
)
def test_a_mistake_exits_with_2_in_a_few_lines_and_leaves_nothing(words, message, capsys):
    assert main(words.split()) == 2
    output, errors = capsys.readouterr()
    assert message in errors and len(errors.splitlines()) <= 2 and not output
    assert not os.listdir()


def test_asking_for_a_gpu_that_is_not_there_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr("tensorflow.config.list_logical_devices", lambda kind: [])
    assert main(["--env", "CartPole-v1", "--device", "gpu"]) == 2
    assert "sees no GPU" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", [["--help"], ["eval", "--help"], ["--agnet", "x"], ["--agent", "x"], ["list"]]
)
def test_help_and_mistakes_do_not_import_tensorflow(words):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", ROOT / "run.py", *words], capture_output=True, text=True
    )
    assert "beliefrl.cli" in result.stderr and "tensorflow" not in result.stderr
    assert result.returncode == (2 if "x" in words else 0)


@pytest.mark.slow
def test_the_checkout_trains_beside_a_users_own_envs_folder():
    Path("envs").mkdir()  # No __init__.py, so the checkout's envs/ would win.
    Path("envs/mine.py").write_text(OWN_ENV)
    words = ["--agent", "a3c", "--env", "envs.mine:Mine", "--steps", "1e2", "--subprocesses", "--json"]
    output, errors = finish(start(*words, *SMALL))
    result = json.loads(output)
    assert (result["return_mean"], result["steps"], result["updates"], result["device"]) == (
        7,
        100,
        25,
        "cpu",
    )
    assert "WARNING" not in errors and "I0000" not in errors
    assert errors.splitlines()[-1].endswith(f"run.py eval {result['run']}")


@pytest.mark.slow
def test_the_wheel_trains_outside_the_checkout_beside_a_users_envs_file():
    shutil.copytree(
        ROOT, "source", ignore=shutil.ignore_patterns(".*", "tests", "runs", "build", "benchmarks")
    )
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "./source"], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", *Path().glob("*.whl")], check=True)
    assert {path.name.split("-")[0] for path in Path("site").iterdir()} == {"beliefrl", "bin"}
    Path("envs.py").write_text("import tensorflow" + OWN_ENV)
    words = ["--agent", "a3c", "--env", "envs:Mine", "--steps", "100", "--json", *SMALL]
    fresh = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    result = subprocess.run(
        ["site/bin/beliefrl", *words], env=fresh | {"PYTHONPATH": "site"}, capture_output=True, text=True
    )
    assert result.returncode == 0 and "I0000" not in result.stderr, result.stderr
    assert json.loads(result.stdout)["return_mean"] == 7


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_during_a_slow_step_saves_the_run(number):
    kwargs = json.dumps({"quick": 60, "seconds": 3600})  # Waiting for this step would time the test out.
    process = start(
        "--agent", "a3c", "--env", "toy_envs:Slow", "--env-kwargs", kwargs, "--out", "run", *SMALL
    )
    wait_for(Path("slow").exists)
    process.send_signal(number)
    _, errors = finish(process, 130)
    assert "resume run" in errors and "Traceback" not in errors and saved("run")["steps"] > 0


@pytest.mark.slow
def test_a_run_killed_while_it_saves_all_the_time_loads_and_resumes(no_xla):
    words = ["--agent", "dqn", "--env", "CartPole-v1", "--checkpoint-every", 1, "--learning-starts", 0]
    process = start(*words, "--replay-size", 64, "--out", "run", *SMALL)
    wait_for(lambda: len(read_metrics(Path("run"))) > 20)
    time.sleep(0.013)
    process.kill()
    finish(process, -signal.SIGKILL)
    steps = int(beliefrl.load("run").agent.steps.numpy())
    assert beliefrl.resume("run", steps=steps + 50, quiet=True).steps >= steps + 50 > 100
    logged = [row["step"] for row in read_metrics(Path("run"))]
    assert logged == sorted(set(logged))


@pytest.mark.slow
def test_stuck_workers_do_not_keep_a_run_from_saving_and_exiting():
    process = start("--agent", "a3c", "--env", "odd_envs:Stuck", "--workers", 2, "--out", "run", *SMALL)
    wait_for(Path("stuck").exists)
    process.terminate()
    assert "resume run" in finish(process, 130)[1] and saved("run")["steps"] > 0


@pytest.mark.slow
def test_what_c_code_prints_stays_out_of_the_json(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    output, errors = finish(start("eval", "--controller", "random", "--env", "odd_envs:ChattyInC", "--json"))
    assert json.loads(output)["lengths"] == [10] * 10 and errors.count("a line from C") == 100


def test_a_recording_that_is_stopped_leaves_whole_files_only(monkeypatch):
    frames = []

    def render(self):
        frames.append(self.time)
        if len(frames) == 6:
            os.kill(os.getpid(), signal.SIGTERM)
        return np.zeros((9, 9, 3), np.uint8)

    monkeypatch.setattr("toy_envs.Picture.render", render)
    assert main(["eval", "--controller", "random", "--env", "toy_envs:Picture", "--record", "out"]) == 130
    assert sorted(os.listdir("out")) == ["episode-000.mp4", "episode-000.npz", "episode-000.png"]
