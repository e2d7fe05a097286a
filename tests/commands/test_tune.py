"""The search itself. Its runs are stand-ins whose scores follow from their flags."""

import json
import tomllib
from pathlib import Path

import pytest
from kit import SPEC

import beliefrl
from beliefrl import UsageError, settings
from beliefrl.cli import flags
from beliefrl.commands import jobs, tune
from beliefrl.commands.jobs import Outcome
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
        if config.seed == 1001:
            return Outcome("", "the simulator is gone")
        path.mkdir(parents=True, exist_ok=True)
        Run(path, config, SPEC).save_config()
        if config.seed == 1003 and command == "train":
            slot.stop.set()
            raise KeyboardInterrupt
        rows = ["step,seconds,eval_return"]
        for step in range(1, 11):
            rows.append(f"{step},{step},{-config.gamma}")
            (path / "metrics.csv").write_text("\n".join([*rows, ""]))
            if is_hopeless():
                return Outcome("", "Interrupted.")
        (path / "result.json").write_text(result := json.dumps({"return_mean": -config.gamma}))
        return Outcome(result, None)

    monkeypatch.setattr(tune, "run_job", run_job)
    monkeypatch.setattr(jobs, "run_job", lambda words, slot: run_job(words, slot))
    return seeds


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
    assert beliefrl.tune("a3c", "toy_envs:Toy", **options) == result and len(started) == count


@pytest.mark.parametrize(
    "text, message",
    [
        ("[space]\ngama = [0.5]", "Did you mean gamma"),
        ("[space]\ngamma = [2]", "at most 1"),
        ("[space]\nlr = {low = 0, high = 1, log = true}", "above 0 on a log scale"),
        ("[space]\nlr = 0.1", "list of choices, or a range"),
        ("lr = 0.1\n[space]\nlr = [0.2]", "both set and searched"),
    ],
)
def test_a_bad_space_is_refused(text, message):
    Path("a.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        beliefrl.tune("a3c", "toy_envs:Toy", config="a.toml")
