"""Recordings, teams and studies in unusual surroundings."""

import csv
import errno
import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import team_envs
import tensorflow as tf
import toy_envs
from kit import QUICK, ROOT, config_for, train
from pettingzoo.utils import BaseWrapper, parallel_to_aec

import beliefrl
from beliefrl import UsageError, cli
from beliefrl.agents import Agent
from beliefrl.commands import jobs, ray_jobs
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.logs.reading import read_logs
from beliefrl.envs.source import EnvSource
from beliefrl.reports.comparison import write_csv
from beliefrl.results import AgentSummary
from beliefrl.system import compile_cache
from beliefrl.system.usercode import import_module
from beliefrl.training import assemble
from beliefrl.training.backend.device import Compiler
from beliefrl.training.storage.metrics import read_metrics
from beliefrl.training.trainers import ray_cluster


@pytest.mark.parametrize("env", [team_envs.MaskedByMethod, team_envs.MaskedOneByOne])
def test_a_teams_masks_may_come_from_a_method(env):
    assert beliefrl.evaluate(env=env, controller="random").return_mean == 8


def test_an_episode_that_goes_on_with_no_one_in_it_is_refused(no_xla):
    with pytest.raises(UsageError, match="Agents come back"):
        train("a3c", team_envs.Lull, **QUICK)


def test_a_wrapper_gets_a_turn_based_environment_as_it_was_made():
    def in_turns():
        env = parallel_to_aec(team_envs.Crowd(["a", "b"]))
        env.metadata = {"is_parallelizable": True}
        return env

    with EnvSource(EnvRecipe(in_turns, wrappers=(f"pettingzoo.utils:{BaseWrapper.__name__}",))) as source:
        assert source.spec.team.names == ("a", "b")


def test_workers_without_shared_memory_lose_no_step_after_a_reset():
    def make(num_envs):
        member = functools.partial(toy_envs.Toy, 3)
        return gym.vector.AsyncVectorEnv([member] * num_envs, shared_memory=False, context="spawn")

    assert beliefrl.evaluate(env=lambda: make(1), controller="random", episodes=4).lengths == [3] * 4


class Canvas(toy_envs.Toy):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, fault=None):
        super().__init__(2)
        self.fault = fault

    def render(self):
        if self.fault == "raises":
            raise RuntimeError("mujoco has no OpenGL context")
        is_drawn = (
            self.fault != "blank" and os.environ["SDL_VIDEODRIVER"] != "dummy"
        )  # As highway-env decides.
        return np.uint8(255 * is_drawn * np.eye(16))


@pytest.mark.parametrize(
    "fault, suffix, said",
    [(None, ".mp4", ""), ("blank", ".mp4", "is blank"), ("raises", ".npz", "libosmesa6")],
)
def test_a_recording_shows_the_scene_or_says_why_not(fault, suffix, said, capsys, monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    (path,) = beliefrl.evaluate(
        env=lambda: Canvas(fault), controller="random", episodes=1, record="out"
    ).recordings
    errors = capsys.readouterr().err
    assert Path(path).suffix == suffix and said in errors and bool(errors) == bool(said)
    assert np.load("out/episode-000.npz")["rewards"].tolist() == [1, 1]


def test_a_central_critics_input_does_not_grow_with_a_crowd():
    def inputs(count):
        with EnvSource(EnvRecipe(team_envs.Crowd, {"names": count})) as source:
            agent = assemble.make_agent(config_for("ppo", team="central", hidden=[4]), source.spec)
        return agent.value.weights[0].shape[0]

    assert inputs(3) == 4 + 3 * 4 and inputs(20) == inputs(100) == 4 + 4


def test_names_stay_text_in_tables(no_xla):
    arm = AgentSummary("dqn", [], [], -1.5, None, None, [], "env", {"lr": -1}, name="=cmd()")
    write_csv(Path("results.csv"), [arm])
    (row,) = csv.DictReader(Path("results.csv").read_text().splitlines())
    assert (row["name"], row["return_iqm"], row["lr"]) == ("'=cmd()", "-1.5", "-1")
    names = ["a\nb", "c\rd"]
    train("a3c", "team_envs:Crowd", steps=8, env_kwargs={"names": names}, **QUICK | {"eval_every": 8})
    beliefrl.resume("run", steps=16, quiet=True)
    rows = [row for row in read_metrics(Path("run")) if "eval_return" in row]
    assert [[row[f"eval_return/{name}"] for name in names] for row in rows] == [[1, 1]] * 2


def test_logs_have_no_team():
    with pytest.raises(UsageError, match="logs hold only one"):
        beliefrl.train("dqn", offline=True, demos="log.csv", team="vdn")


def test_a_cached_program_without_its_checksum_is_compiled_again(tmp_path):
    (program := tmp_path / "machine" / "new.pb").parent.mkdir()
    program.write_bytes(b"cut o")
    compile_cache.tidy(tmp_path, program.parent)
    assert not program.exists()


def test_describe_prints_its_table_in_an_ascii_locale():
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, ROOT / "run.py", "describe"], env=ascii_only, capture_output=True)
    assert done.returncode == 0 and b"| multi-step" in done.stdout


def test_a_pipe_that_raises_as_on_windows_gives_the_workers_status(monkeypatch):
    worker = subprocess.Popen(
        [sys.executable, "-c", "exit(3)"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    )

    class Closed:
        def write(self, data):
            raise OSError(errno.EINVAL, "Invalid argument")

    with worker.stdin, worker.stdout:
        worker.stdin = Closed()
        monkeypatch.setattr(jobs.Slot, "_start_worker", lambda slot: worker)
        assert jobs.Slot().run({}, lambda: False) == 3


@pytest.mark.slow
def test_ray_gets_whole_paths_and_only_the_files_that_are_imported(tmp_path):
    Path("world.py").write_text("def make():\n    import lazy_helper\n")
    for name in ("lazy_helper.py", "passwords.py", "log.csv"):
        Path(name).touch()
    module = import_module("world.py")
    ray_cluster._stage(sent := tmp_path / "sent")
    del sys.modules[module.__name__]
    assert (sent / "lazy_helper.py").exists() and not (sent / "passwords.py").exists()
    assert ray_jobs._for_worker("demos", "log.csv") == str(tmp_path.resolve() / "log.csv")


def test_a_minari_dataset_without_spaces_runs_no_code():
    Path("set/data").mkdir(parents=True)
    Path("set/data/metadata.json").write_text(json.dumps({"env_spec": '{"entry_point": "trap:run"}'}))
    with pytest.raises(UsageError, match="would run the code"), EnvSource(EnvRecipe(toy_envs.Toy)) as source:
        read_logs("set", source.spec)


def test_on_a_gpu_beliefs_stay_tensors_between_steps(monkeypatch, no_xla):
    monkeypatch.setattr(Agent, "is_on_gpu", True)
    config = config_for("a3c-lstm", activation="gelu", **QUICK)
    with EnvSource(EnvRecipe(toy_envs.Toy)) as source:
        compiler = Compiler(agent := assemble.make_agent(config, source.spec))
        collector = assemble.make_collector(agent, config, source.open_pool(2, compiler), compiler)
        belief = collector.collect().transitions.belief
    assert all(map(tf.is_tensor, belief.memory)) and len(collector.act.made._single) >= len(belief.memory)


def test_small_messages(no_xla, capsys):
    assert cli.main(["--env", "highway-fast-v9"]) == 2 and "module:highway-fast-v9" in capsys.readouterr().err
    words = ["--agent", "a3c", "--env", "toy_envs:Toy", "--steps", "8", "--out"]
    assert cli.main([*words, "quiet", "--quiet"]) == 0 and capsys.readouterr().out.startswith(
        "Return 1 ± 0 on 100"
    )
    assert cli.main([*words, "loud"]) == 0 and "then 100 final episodes\n" in capsys.readouterr().err
