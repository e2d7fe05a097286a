"""Against a real Ray with two nodes on loopback."""

import json
import math
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import psutil
import pytest
from kit import ROOT, finish, saved, start, train, wait_for

from beliefrl import UsageError
from beliefrl.envs.pools.restarts import Restarts
from beliefrl.training.storage.metrics import read_metrics
from beliefrl.training.storage.rundir import Run
from beliefrl.training.trainers.ray import _RayTrainer, actor_epsilons, cpus_for_each
from beliefrl.training.trainers.ray_cluster import LongWait

ENV = """
import os, pathlib
import gymnasium as gym
import ray  # As users may, before beliefrl has set it up.
from rules import pays

class Remote(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def __init__(self, folder):
        if "RAY_JOB_ID" in os.environ:
            pathlib.Path(folder, f"{os.getpid()}.pid").write_text(os.environ["RAY_RAYLET_PID"])
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.cue, {}
    def step(self, action):
        return self.cue, pays(action, self.cue), True, False, {"cost": 3}
"""
SHORT_SESSIONS = ["--n-envs", 16, "--t-max", 16]
OWN = ["--memory", f"{ROOT}/examples/lru.py:LRU", "--info", "cost", "--no-align-sequences"]
pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def cluster():
    script = [sys.executable, ROOT / "tests/support/ray_nodes.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(script, env=os.environ | {"PYTHONPATH": ""}, **pipes) as nodes:
        yield nodes.stdout.readline().strip()


@pytest.fixture
def env(tmp_path):
    """In a folder that the workers cannot import from, and with a module of its own."""
    Path("sim").mkdir()
    Path("sim/remote.py").write_text(ENV)
    Path("sim/rules.py").write_text("def pays(action, cue): return float(action == cue)")
    return ["--env", "sim/remote.py:Remote", "--env-kwargs", f'{{"folder": "{tmp_path}"}}', "--eval-every", 0]


def actors():
    return {int(path.stem): path.read_text() for path in Path().glob("*.pid")}


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def score(run):
    return json.loads(Path(run, "result.json").read_text())["return_mean"]


def test_epsilons_spread_from_the_runs_own():
    assert actor_epsilons(0.003, 3) == pytest.approx([0.003, 0.03, 0.3])
    assert actor_epsilons(0.05, 1) == [0.05]


@pytest.mark.slow
def test_a_killed_actor_is_replaced_and_replay_keeps_its_ratio(cluster, env):
    process = start(
        "--agent", "drqn", *env, "--steps", 30_000, "--workers", 2, "--ray", cluster, "--out", "run", *OWN
    )
    wait_for(lambda: read_metrics(Path("run")) or process.poll() is not None)
    assert len(set(actors().values())) == 2  # One on each node.
    os.kill(min(actors()), signal.SIGKILL)
    _, errors = finish(process)
    assert "is being replaced" in errors and len(actors()) == 3 and score("run") == 1
    assert {row["info/cost"] for row in read_metrics(Path("run"))} == {3}
    config, state = Run.open("run").config, saved("run")
    sessions = state["experience/steps/written"] // config.t_max
    unready = math.ceil(config.sequence_length / config.t_max)  # Until replay holds one whole sequence.
    assert 0 <= sessions - state["updates"] / (2 * config.updates_per_session) <= unready
    wait_for(lambda: not any(map(psutil.pid_exists, actors())), 30)


@pytest.mark.slow
def test_a_killed_driver_leaves_no_process_and_resumes(cluster, env):
    words = ["--steps", 1e9, "--schedule-steps", 20_000, "--workers", 2, "--ray", "--out", "run"]
    process = start("--agent", "a3c", *env, *SHORT_SESSIONS, *words)
    wait_for(lambda: len(read_metrics(Path("run"))) > 2 or process.poll() is not None)
    family = psutil.Process(process.pid).children(recursive=True)
    sockets = [
        link.laddr.ip for member in family for link in member.net_connections() if link.status == "LISTEN"
    ]
    assert sockets and all(ip.endswith("127.0.0.1") for ip in sockets)
    process.kill()
    finish(process, -signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, family)), 60)
    finish(start("resume", "run", "--steps", int(saved("run")["steps"]) + 10_000, "--ray", cluster))
    assert score("run") >= 0.95


@pytest.mark.slow
def test_an_address_where_no_ray_listens_is_refused_at_once():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(UsageError, match="Cannot connect to Ray"):
            train("a3c", "Toy", ray=address)
    assert not os.listdir()


@pytest.mark.slow
def test_compare_gets_its_runs_back(cluster, env):
    words = ["--agents", "a3c", "--seeds", 1, "--steps", 10_000, "--ray", cluster, "--out", "out"]
    finish(start("compare", *env, *SHORT_SESSIONS, *words))
    assert actors() and score("out/a3c-seed0") >= 0.95
    assert Run.open("out/a3c-seed0").config.env == "sim/remote.py:Remote"


def test_actors_ask_for_shares_that_fit_on_the_nodes():
    assert [cpus_for_each(nodes, 3) for nodes in ([1, 1], [2], [8, 0], [0])] == [0.5, 0.66, 1, 0]


def test_a_long_wait_is_announced_once(monkeypatch, capsys):
    monkeypatch.setattr(LongWait, "SECONDS", -1)
    waiting = LongWait(mock.Mock(available_resources=dict, cluster_resources=lambda: {"CPU": 2.0}))
    waiting.check()
    waiting.check()
    assert capsys.readouterr().err.count("0 of its 2 CPUs are free") == 1


def test_an_actor_that_ran_out_of_memory_is_replaced():
    import ray.exceptions

    trainer = mock.Mock(_pending={"lost": 0, "good": 1}, _deaths=[0, 0], _restarts=Restarts())
    trainer._ray.exceptions = ray.exceptions
    trainer._ray.wait.side_effect = [(["lost"], []), (["good"], [])]
    trainer._ray.get.side_effect = [ray.exceptions.OutOfMemoryError("killed"), ("session", 0)]
    assert _RayTrainer._receive(trainer) == (1, "session") and trainer._replace.call_args.args[0] == 0


@pytest.mark.slow
def test_actors_are_told_the_progress_and_share_the_restarts(cluster):
    options = {"ray": cluster, "workers": 2, "n_envs": 2, "t_max": 4, "eval_every": 0, "final_episodes": 1}
    train("a3c", "simulators:Lesson", "told", steps=400, **options)
    assert 0.9 < read_metrics(Path("told"))[-1]["episode_return"] <= 1
    with pytest.raises(ConnectionError, match="All 40 --restarts"):
        train("a3c", "simulators:Flaky", steps=1000, restarts=40, **options)
    assert 200 < saved("run")["steps"] < 300  # Six steps for each.


@pytest.mark.slow
@pytest.mark.parametrize("agent, own", [("a3c-lstm", {"entropy": 0.05}), ("dqn", {})])
def test_a_limit_holds_on_ray(agent, own, cluster):
    """Both play greedily, with no sampling error. Entropy lets a3c recover from a price that overshoots."""
    options = {"ray": cluster, "workers": 2, "n_envs": 8, "t_max": 8, "hidden": [16], "eval_episodes": 64}
    result = train(agent, "simulators:Throttle", steps=30_000, at_most="wear:mean=0.3", **options, **own)
    assert result.within_limits and result.return_mean > 0.42
