"""Only that the scripts still run. What they measure is not judged here."""

import importlib
import re
import sys

import pytest

import beliefrl
from beliefrl import settings
from beliefrl.cli import flags
from benchmarks import scaling, speed, suite, tasks


def test_every_benchmarks_flags_are_valid():
    lines = [task.command(0) for table in tasks.TABLES.values() for task in table]
    lines += [speed.SOLVE, *(work[0] for work in speed.WORK.values())]
    lines += [f"{shared} {side}" for shared, *sides in scaling.PAIRS.values() for side in sides]
    lines += [" ".join(task.words("drqn", 0)) for family in suite.FAMILIES.values() for task in family]
    for line in lines:
        given = settings.check(flags.parse(line.split())[1])
        assert given.items() <= settings.choose(given).items(), line


@pytest.mark.parametrize(
    "script, words",
    [
        (
            "learning",
            ["--only", " a3c CartPole-v1 500000 $", "--seeds", "0", "--results", "kept", "--shrink", "2000"],
        ),
        ("speed", ["--only", "a3c, CartPole", "--repeats", "1", "--no-peers", "--shrink", "200"]),
        ("scaling", ["--only", "priorities", "--repeats", "1"]),
        (
            "suite",
            [
                "--agent",
                "a3c",
                "--families",
                "operations",
                "--results",
                "kept",
                "--shrink",
                "1000",
                "--jobs",
                "1",
            ],
        ),
        ("kills", ["--kills", "1"]),
    ],
)
@pytest.mark.slow
def test_the_script_prints_a_row_of_figures(script, words, monkeypatch, capsys, no_xla):
    monkeypatch.setattr(sys, "argv", [script, *words])
    importlib.import_module(f"benchmarks.{script}").main()
    assert re.fullmatch(r"\| .*\| [\d,.]+ \|.*", capsys.readouterr().out.splitlines()[-1])


@pytest.mark.parametrize(
    "env, rule",
    [
        ("Tiger", "ListenTwice"),
        ("RockSample", "VisitRocks"),
        ("Inventory", "OrderUpTo"),
        ("Heating", "Preheat"),
        ("Maintenance", "ServiceWhenLoud"),
    ],
)
def test_the_suites_references_are_those_of_its_rules(env, rule):
    (task,) = [task for family in suite.FAMILIES.values() for task in family if task.env.endswith(f":{env}")]
    result = beliefrl.evaluate(controller=f"benchmarks.rules:{rule}", env=task.env, episodes=100)
    assert result.return_mean == pytest.approx(task.reference, abs=3 * result.return_std / 10)
