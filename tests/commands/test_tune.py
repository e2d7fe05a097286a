"""The search itself. Its runs are stand-ins whose scores follow from their flags."""

import dataclasses
import json
import sqlite3
import threading
import tomllib
from pathlib import Path
from unittest import mock

import pytest
from kit import SPEC, config_for

import beliefrl
from beliefrl import TrainingError, UsageError, settings
from beliefrl.cli import flags
from beliefrl.commands import jobs, search
from beliefrl.commands.inputs import checksums
from beliefrl.commands.jobs import Outcome
from beliefrl.settings.search_space import require_effects, usual_space
from beliefrl.training.storage.rundir import Run

SPACE = {"gamma": {"low": 0.1, "high": 0.9}, "hidden": [[4], [8, 8]]}


@pytest.fixture
def started(monkeypatch):
    """The seed of each job. A lower gamma scores higher; seed 1001 fails, and 1003 is stopped once."""
    seeds = []

    def run_job(words, slot, is_hopeless=lambda: False):
        command, given = flags.parse([word for word in words if word != "--quiet"])
        path = Path(given.pop("out" if command == "train" else "run"))
        config = Run.open(path).config if command == "resume" else settings.resolve(settings.choose(given))
        seeds.append(config.seed)
        if config.seed == 1001 or Path("outage").exists():
            return Outcome("", "the simulator is gone")
        path.mkdir(parents=True, exist_ok=True)
        Run(path, config, SPEC, inputs=checksums(vars(config))).save_config()
        if config.seed == 1003 and command == "train":
            slot.stop.set()
            raise KeyboardInterrupt
        rows = ["step,seconds,eval_return,eval_info/risk"]
        for step in range(1, 11):
            rows.append(f"{step},{step},{-config.gamma},{1 - config.gamma}")
            (path / "metrics.csv").write_text("\n".join([*rows, ""]))
            if is_hopeless():
                return Outcome("", "Interrupted.")
        (path / "result.json").write_text(result := json.dumps({"return_mean": -config.gamma}))
        return Outcome(result, None)

    monkeypatch.setattr(search, "run_job", run_job)
    monkeypatch.setattr(jobs, "run_job", lambda words, slot: run_job(words, slot))
    return seeds


@pytest.mark.slow
def test_a_search_is_resumed_prunes_survives_a_failure_and_is_confirmed_on_fresh_seeds(started):
    options = {
        "trials": 14,
        "steps": 100,
        "space": SPACE,
        "jobs": 1,
        "out": "a?b%20",
        "env_kwargs": {"length": 2},
    }
    with pytest.raises(KeyboardInterrupt):
        beliefrl.tune("a3c", "toy_envs:Toy", **options)
    result = beliefrl.tune("a3c", "toy_envs:Toy", **options)
    assert started.count(1003) == 2 and started.count(1000) == 1 and sorted(started)[:6] == [0, 0, 1, 1, 2, 2]
    assert sum(result.trials.values()) == 14 and result.trials["failed"] == 1 and result.trials["pruned"] > 0
    assert result.default_returns == [-0.99] * 3 and result.best_returns == [-result.settings["gamma"]] * 3
    assert (
        result.settings["gamma"] < 0.3
        and "every run with the best settings beat" in Path(result.report).read_text()
    )
    assert tomllib.loads(Path(result.config).read_text())["agent"] == "a3c"
    expected = {
        "agent": "a3c",
        "env": "toy_envs:Toy",
        "steps": 100,
        "env_kwargs": {"length": 2},
        **result.settings,
    }
    assert settings.read_file(result.config) == expected
    count = len(started)
    assert beliefrl.tune("a3c", "toy_envs:Toy", **options) == result and started[count:] == [1001]


def test_trials_that_an_outage_failed_are_tried_again_and_the_best_is_the_value_tried(started):
    options = {"trials": 1, "seeds": 1, "steps": 100, "space": {"gamma": [0.9999]}, "out": "study"}
    Path("outage").touch()
    with pytest.raises(TrainingError, match="tries them again"):
        beliefrl.tune("a3c", "toy_envs:Toy", **options)
    Path("outage").unlink()
    result = beliefrl.tune("a3c", "toy_envs:Toy", **options)
    assert result.trials == {"complete": 1, "pruned": 0, "failed": 0} and started[:2] == [1000, 1000]
    assert result.settings == {"gamma": 0.9999} and "gamma = 0.9999" in Path(result.config).read_text()
    page = Path(result.report).read_text()
    assert "Keep the defaults" in page and "best.toml" not in page and "luck" not in page


def test_parallel_trials_that_were_stopped_go_on_once_each(started, monkeypatch):
    options = {"trials": 6, "seeds": 1, "steps": 100, "space": SPACE, "jobs": 6, "out": "study", "seed": 10}
    meeting = threading.Barrier(6)

    def stopped(words, slot, is_hopeless):
        meeting.wait(60)
        raise KeyboardInterrupt

    for _ in range(2):
        with mock.patch.object(search, "run_job", stopped), pytest.raises(KeyboardInterrupt):
            beliefrl.tune("a3c", "toy_envs:Toy", **options)
    result = beliefrl.tune("a3c", "toy_envs:Toy", **options)
    assert sorted(started) == [10, 10, *range(1010, 1016)] and sum(result.trials.values()) == 6


def test_init_brings_its_keywords_and_refuses_a_search_of_its_networks(started):
    config = dataclasses.replace(config_for("a3c", env_kwargs={"length": 7}), env="toy_envs:Cue")
    Path("parent").mkdir()
    Run(Path("parent"), config, SPEC).save_config()
    result = beliefrl.tune(init="parent", trials=1, seeds=1, steps=100, space={"lr": [0.1]}, out="study")
    assert Run.open("study/trials/000").config.env_kwargs == {"length": 7}
    assert settings.read_file(result.config)["env_kwargs"] == {"length": 7}
    with pytest.raises(UsageError, match="--hidden comes from"):
        beliefrl.tune(init="parent", space={"hidden": [[3]]})


def test_the_usual_space_has_only_what_counts():
    def usual(**chosen):
        return usual_space({"agent": "drqn", **chosen}).keys()

    assert usual() - usual(updates_per_session=2, lr=0.1) == {"replay_ratio", "lr"}
    assert usual() - usual(preset="textbook") == {"gap_boost", "target_tau"}
    require_effects({"memory": ["lstm", "attention"], "memory_span": [8, 16]}, {"agent": "drqn"})


def test_a_full_disk_under_the_database_is_an_error_that_names_the_folder(started, monkeypatch):
    connect = sqlite3.connect

    def nearly_full(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("pragma max_page_count = 2")
        return connection

    monkeypatch.setattr(sqlite3, "connect", nearly_full)
    with pytest.raises(OSError, match=r"Cannot write study.*full"):
        beliefrl.tune("a3c", "toy_envs:Toy", out="study")


@pytest.mark.parametrize(
    "text, message",
    [
        ("[space]\ngama = [0.5]", "Did you mean gamma"),
        ("[space]\ngamma = [2]", "at most 1"),
        ("[space]\nlr = {low = 0, high = 1, log = true}", "above 0 on a log scale"),
        ("[space]\ngap_boost = [0.5]", "cannot search --gap-boost: it is not used by a3c"),
        ("[space]\nlr = 0.1", "list of choices, or a range"),
        ("lr = 0.1\n[space]\nlr = [0.2]", "both set and searched"),
    ],
)
def test_a_bad_space_is_refused(text, message):
    Path("a.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        beliefrl.tune("a3c", "toy_envs:Toy", config="a.toml")


def test_the_best_trial_is_one_within_the_limits(started):
    options = {
        "trials": 8,
        "seeds": 1,
        "steps": 100,
        "seed": 10,
        "jobs": 1,
        "space": {"gamma": [0.2, 0.5, 0.8]},
    }
    result = beliefrl.tune("a3c", "toy_envs:Toy", at_most="risk=0.6", **options)
    assert result.settings == {"gamma": 0.5} and not result.trials["pruned"]
