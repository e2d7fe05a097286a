import shutil
from pathlib import Path

import numpy as np
import pytest
from kit import ENVIRONMENT, FIXTURES, QUICK, SPEC, config_for

import beliefrl
from beliefrl import UsageError
from beliefrl.commands.compare import _grouped
from beliefrl.reports.statistics import bootstrap_interval, interquartile_mean
from beliefrl.training.storage.rundir import Run


def test_statistics():
    assert interquartile_mean(np.array([100, 1, 2, 3, 6, -50, 0, 7])) == 3
    assert bootstrap_interval([0, 1]) == (0, 1)
    low, high = bootstrap_interval(np.linspace(-1, 1, 100))
    assert -0.2 < low < -0.1 < 0.1 < high < 0.2


def test_a_failed_run_loses_nothing_and_a_second_call_does_only_what_is_missing(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    Path("my <b>envs").mkdir()
    Path("my <b>envs/$a$.py").write_text("from toy_envs import Match")
    options = {"env": "my <b>envs/$a$.py:Match", "env_kwargs": {"kind": "box"}, "steps": 60, **QUICK}
    result = beliefrl.compare(["a3c", "dqn"], seeds=1, **options)  # dqn refuses continuous actions.
    failed, finished = sorted(result.results, key=lambda summary: len(summary.returns))
    assert (finished.agent, len(finished.returns), failed.agent) == ("a3c", 1, "dqn")
    assert "need discrete actions" in failed.failures[0]
    page = Path(result.report).read_text()
    assert "my &lt;b&gt;envs" in page and "<b>" not in page and "--agent a3c" in page
    assert page.count("src=") == page.count('src="data:') == 2
    assert Path(result.report).parent.parent == Path("runs")

    checkpoint = Path(finished.runs[0], "checkpoints/latest.npz")
    written = checkpoint.stat().st_mtime_ns
    assert beliefrl.compare(["a3c"], seeds=1, **options).results == [finished]
    assert checkpoint.stat().st_mtime_ns == written
    with pytest.raises(UsageError, match="other settings"):
        beliefrl.compare(["a3c"], out=Path(result.report).parent, **options | {"steps": 70})
    with pytest.raises(UsageError, match="share one environment"):
        beliefrl.compare(runs=[*finished.runs, FIXTURES / "drqn"])


def test_existing_runs_are_reported_with_a_video():
    runs = [shutil.copytree(FIXTURES / "drqn", name) for name in ("a", "b")]
    Path("b/result.json").unlink()  # As if it had been interrupted.
    result = beliefrl.compare(runs=runs, out="report")
    (summary,) = result.results
    assert summary.returns[0] == summary.returns[1] == summary.return_iqm
    assert 'src="data:video/mp4' in Path(result.report).read_text()


def test_labels_show_unequal_terms_even_between_agents():
    def labels(**changes):
        runs = [
            Run(Path(a), config_for(a, **more), SPEC, True) for a, more in (("dqn", changes), ("drqn", {}))
        ]
        return list(_grouped(runs))

    assert labels(lr=0.5) == ["dqn", "drqn"]
    assert labels(flicker=0.5) == ["dqn --flicker 0.5", "drqn --flicker 0.0"]
