"""Only that the scripts still run. What they measure is not judged here."""

import importlib
import re
import sys

import pytest

from beliefrl import settings
from beliefrl.cli import flags
from benchmarks import scaling, speed, tasks


def test_every_benchmarks_flags_are_valid():
    lines = [task.command(0) for table in tasks.TABLES.values() for task in table]
    lines += [speed.SOLVE, *(work[0] for work in speed.WORK.values())]
    lines += [f"{shared} {side}" for shared, *sides in scaling.PAIRS.values() for side in sides]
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
        ("kills", ["--kills", "1"]),
    ],
)
@pytest.mark.slow
def test_the_script_prints_a_row_of_figures(script, words, monkeypatch, capsys, no_xla):
    monkeypatch.setattr(sys, "argv", [script, *words])
    importlib.import_module(f"benchmarks.{script}").main()
    assert re.fullmatch(r"\| .*\| [\d,.]+ \|.*", capsys.readouterr().out.splitlines()[-1])
