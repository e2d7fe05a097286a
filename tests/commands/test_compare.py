import contextlib
import csv
import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
from kit import (
    ENVIRONMENT,
    FIXTURES,
    QUICK,
    SPEC,
    assert_same,
    config_for,
    finish,
    saved,
    start,
    train,
    wait_for,
)

import beliefrl
from beliefrl import UsageError, settings
from beliefrl.cli import flags
from beliefrl.commands import jobs
from beliefrl.commands.arms import grouped, notes_on_inputs, read_variations, unasked_differences
from beliefrl.limits import read_limits
from beliefrl.reports.answer import answer, paired_difference, with_differences
from beliefrl.reports.comparison import draw_curves
from beliefrl.reports.statistics import aggregate, interquartile_mean, noise_of_runs
from beliefrl.results import AgentSummary
from beliefrl.training.storage.rundir import Run


def test_statistics():
    assert interquartile_mean(np.array([100, 1, 2, 3, 6, -50, 0, 7])) == 3
    # Winsorised, these are 1, 1, 2, 4, 4, whose squared deviations add up to 9.2. Three values are kept.
    assert noise_of_runs([-70, 1, 2, 4, 90]) == pytest.approx((9.2 / 3 / 2, 2))


@pytest.mark.slow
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


@pytest.mark.slow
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
        return list(grouped(runs))

    assert labels(lr=0.5) == ["dqn", "drqn"]
    assert labels(flicker=0.5) == ["dqn --flicker 0.5", "drqn --flicker 0.0"]


@pytest.fixture
def in_this_process(monkeypatch, no_xla):
    def run_job(words, slot):
        command, arguments = flags.parse(words)
        result = {"train": beliefrl.train, "eval": beliefrl.evaluate}[command](**arguments)
        return jobs.Outcome(json.dumps(dataclasses.asdict(result)), None)

    monkeypatch.setattr(jobs, "run_job", run_job)


@pytest.mark.slow
def test_a_grid_from_a_file_over_two_environments_with_a_baseline(capsys, in_this_process):
    Path("grid.toml").write_text(
        'agents = ["a3c"]\nenvs = ["odd_envs:Reports", "toy_envs:Toy"]\nbaselines = ["random"]\nseeds = 1\n'
        'info = ["time:sum"]\n[vary]\nhead-hidden = [[], [2, 2]]\nmemory = ["lstm", "gru"]'
    )
    result = beliefrl.compare(config="grid.toml", steps=8, jobs=1, **QUICK)
    arms = [("a3c", {"head_hidden": ()}), ("a3c", {"head_hidden": (2, 2)}), ("random", {})]
    envs = ("odd_envs:Reports", "toy_envs:Toy")
    assert [(s.env, s.agent, s.settings) for s in result.results] == [
        (env, *arm) for env in envs for arm in arms
    ]
    assert [s.info for s in result.results] == [{"time": 10, "is_success": 1}] * 3 + [{"time": 0}] * 3
    assert Run.open(result.results[4].runs[0]).config.head_hidden == (2, 2)
    rows = list(csv.DictReader(Path(result.table).read_text().splitlines()))
    assert [row["env"] for row in rows] == [s.env for s in result.results] + ["all"] * 3
    assert (rows[1]["head_hidden"], rows[1]["info/time"], rows[4]["return_iqm"]) == ("[2, 2]", "10.0", "1.0")
    assert (
        "Too few seeds" in capsys.readouterr().err
        and "Over all environments" in Path(result.report).read_text()
    )
    assert "<img" in result._repr_html_()

    Path(result.results[0].runs[0], "result.json").write_text('{"return_me')
    with pytest.raises(UsageError, match=r"result\.json is damaged"):
        beliefrl.compare(config="grid.toml", steps=8, jobs=1, **QUICK)


def test_scores_are_normalised_from_the_random_baseline_to_the_best_run():
    scores = {
        ("a", "x"): [30, 20],
        ("a", "random"): [10],
        ("b", "x"): [-1, -3],
        ("b", "random"): [-5],
        ("a", "y"): [25],
    }
    arms = [
        AgentSummary(agent, [], values, 0, None, None, [], env) for (env, agent), values in scores.items()
    ]
    assert [(s.agent, s.returns, s.return_iqm) for s in aggregate(arms)] == [
        ("x", [1, 0.5, 1, 0.5], 0.75),
        ("random", [0, 0], 0),
    ]


def test_differences_that_nobody_varied_are_reported():
    configs = {agent: config_for(agent) for agent in ("dqn", "drqn")}
    assert "Only drqn also got the previous reward" in notes_on_inputs(configs, [])[1]
    names = [row[0] for row in unasked_differences(configs, ["lr"])]
    assert "--hidden" in names and not {"--lr", "--gamma", "--memory-size"} & set(names)


def test_variations_from_the_command_line():
    found = read_variations(["memory=lstm,gru", "layer-norm=on,false", "hidden=4, 8", "lr=1e-3"])
    assert found == {
        "memory": ["lstm", "gru"],
        "layer_norm": [True, False],
        "hidden": [(4,), (8,)],
        "lr": [0.001],
    }
    for entry, message in [
        ("lr", "list of values"),
        ("seed=1,2", "use --seeds"),
        ("memry=a", "Did you mean memory"),
    ]:
        with pytest.raises(UsageError, match=message):
            read_variations([entry])


def test_jobs_are_spread_over_the_gpus(monkeypatch):
    monkeypatch.setattr(jobs, "core_count", lambda: 16)
    slots = jobs.share_machine(None, 9, ["0", "3"], None)
    assert [(slot.gpu, slot.threads) for slot in slots] == [("0", 4), ("3", 4), ("0", 4), ("3", 4)]


@pytest.mark.slow
def test_no_run_outlives_a_comparison_that_is_killed():
    process = start("compare", "--agents", "a3c", "--seeds", 1, "--env", "toy_envs:Slow", "--steps", 1e9)
    wait_for(Path("slow").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    assert children
    wait_for(
        lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children),
        30,
    )


def test_a_vary_that_is_no_table_is_refused():
    Path("a.toml").write_text("vary = 3")
    with pytest.raises(UsageError, match="vary must be a table"):
        beliefrl.compare(["a3c"], "toy_envs:Toy", config="a.toml")


def runs(*returns, **fields):
    return [{"return_mean": np.mean(each), "returns": list(each), **fields} for each in returns]


def test_pairing_takes_the_episodes_luck_out_of_the_interval_but_not_the_seeds():
    random = np.random.default_rng(0)
    luck = random.normal(0, 100, 400)
    gain = random.normal(3, 2, 400)
    difference, (low, high) = paired_difference(runs(luck + gain), runs([*luck, 1e9]))
    assert difference == pytest.approx(gain.mean())
    assert (low, high) == pytest.approx((difference - 0.196, difference + 0.196), abs=0.04)
    low, high = paired_difference(runs(luck - 5, luck + 3, luck + 11), runs(luck))[1]
    assert low < 0 < high
    low, high = paired_difference(runs(luck + gain), runs(luck, seeds=range(1000, 1400)))[1]
    assert low < -5 and high > 5  # Other episodes are no pairs.


def test_the_answer_names_the_best_arm_within_the_limits():
    def arm(name, level, wear):
        fields = {"name": name, "info": {"wear": wear}, "within_limits": wear <= 1}
        return AgentSummary(name, [], [level], level, None, None, [], "Shop", **fields), runs(
            [level - 1, level + 1]
        )

    def said(*arms):
        return answer(with_differences(*zip(*arms, strict=True), 0), 0, read_limits(["wear=1"]))

    text = said(arm("rule", 5, 0), arm("bold", 9, 2), arm("careful", 7, 0.5))
    assert "careful is the best within the limits, at 7. That is 2 above rule" in text
    assert "+2 to +2" in text and "wear (last) is 0.5" in text and "within the limits: bold" in text
    assert "NO arm is within the limits" in said(arm("rule", 5, 3), arm("bold", 9, 2))
    assert "rule has the highest return, at 5. The next, timid, is 4 below" in said(
        arm("rule", 5, 0), arm("timid", 1, 0)
    )


def test_saved_runs_are_scored_on_one_environment_under_their_names(in_this_process):
    for name, price in (("a", 2), ("b", 3)):
        train("a3c", "simulators:Shop", name, steps=8, env_kwargs={"price": price}, **QUICK)
    Path("b/result.json").unlink()
    Path("arms.toml").write_text(
        '[arms."<i>old"]\nruns = ["a"]\n[arms.today]\ncontroller = "simulators:orders_ten"'
    )
    options = {"env_kwargs": {"price": 50}, "final_episodes": 200, "at_most": "large:mean=0.1", "jobs": 1}
    result = beliefrl.compare(runs=["b"], env="simulators:Shop", config="arms.toml", out="out", **options)
    old, other, today = result.results
    assert [arm.name for arm in result.results] == ["<i>old", "a3c", "today"] and other.unfinished == ["b"]
    assert {arm.env for arm in result.results} == {'simulators:Shop {"price": 50}'}
    assert today.return_iqm == pytest.approx(25, abs=6) and today.within_limits and old.within_limits is False
    assert (
        old.difference == pytest.approx(old.return_iqm - today.return_iqm) and old.difference_interval[1] < 0
    )
    page = Path(result.report).read_text()
    assert (
        page.index("today is the best within") < page.index("<table")
        and "<i>" not in page
        and "1 unfinished" in page
    )


@pytest.mark.slow
def test_an_arm_has_settings_of_its_own_and_no_empty_plot_is_drawn(in_this_process):
    arms = {"slow": {"lr": 0.0}, "other": {"agent": "reinforce", "at_most": "cost=1"}}
    options = {"env": "toy_envs:Toy", "seeds": 1, "steps": 8, "jobs": 1, **QUICK}
    slow, other = beliefrl.compare(arms=arms, agent="a3c", out="out", **options).results
    assert (slow.name, slow.agent, Run.open(slow.runs[0]).config.lr) == ("slow", "a3c", 0)
    assert (other.agent, other.difference, other.difference_interval) == ("reinforce", 0, (0, 0))
    assert slow.within_limits is other.within_limits is True  # A cost that is never given counts as 0.
    figure = draw_curves([dataclasses.replace(arm, name=f"{arm.name} " * 90) for arm in (slow, other)])
    figure.draw_without_rendering()
    legend = figure.legends[0].get_window_extent()
    assert figure.bbox.contains(*legend.min) and figure.bbox.contains(*legend.max)
    only_rules = beliefrl.compare(baselines=["random"], env="toy_envs:Toy", out="rules")
    assert "<img" not in Path(only_rules.report).read_text()


@pytest.mark.slow
def test_a_workers_later_run_is_the_same_as_alone_and_other_rates_compile_nothing_new(monkeypatch):
    monkeypatch.setenv("BELIEFRL_CACHE", str(Path("cache").absolute()))
    monkeypatch.delenv("TF_XLA_FLAGS")  # It names the cache that all tests share.
    options = {"hidden": [8], "learning_starts": 0, "eval_every": 0, "final_episodes": 2}
    words = ["--agent", "dqn", "--env", "tf/CartPole-v1", *settings.as_words(settings.check(options))]
    changed = [*words, "--steps", "600", "--lr", "0.01", "--gamma", "0.9", "--seed", "1"]
    with contextlib.closing(jobs.Slot()) as slot:
        assert "Nowhere" in jobs.run_job(["--env", "Nowhere-v0"], slot).error
        assert jobs.run_job([*words, "--steps", "300", "--out", "first"], slot).error is None
        programs = set(Path("cache").rglob("*.pb"))
        assert jobs.run_job([*changed, "--out", "later"], slot).error is None
    assert programs and set(Path("cache").rglob("*.pb")) == programs
    finish(start(*changed, "--out", "alone"))
    assert_same(saved("later"), saved("alone"))
