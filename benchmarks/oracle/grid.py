"""The oracle's grid: every agent on every guise that it can take. It fails if a score is too low.

Each finished run is kept in --results, and is not run again. Use a new folder when the code changes.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
from pathlib import Path
from typing import Any

from beliefrl.cli import flags
from beliefrl.commands.study import folder_name
from beliefrl.settings import as_words, check
from beliefrl.settings.registry import AGENTS

from ..harness import ROOT, heading, row
from .trials import ALL_GUISES, Verdict, can_take, trial

_RUNS_PER_PROCESS = 50  # Compiling leaves a little in memory each time.


def kept_trial(agent: str, guise: str, seed: int, settings: dict[str, Any], results: Path) -> Verdict:
    path = results / f"{folder_name('-'.join([agent, guise, str(seed), *as_words(settings)]))}.json"
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            path.write_text(json.dumps(trial(agent, guise, seed, Path(folder), **settings)))
    return Verdict(*json.loads(path.read_text()))


def cell(guise: str, verdicts: list[Verdict]) -> str:
    """The mean over the seeds, in bold if it fails."""
    if not verdicts:
        return ""
    score = statistics.fmean(verdict.score for verdict in verdicts)
    errors = [verdict.value_error for verdict in verdicts if verdict.value_error is not None]
    text = f"{score:.2f}" + (f" ({statistics.fmean(errors):.1%})" if errors else "")
    passes = score >= (0.95 if guise == "plain" else 0.9) and max(errors, default=0) <= 0.05
    return text if passes else f"**{text}**"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--guises", nargs="+", choices=ALL_GUISES, default=ALL_GUISES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="each draws a problem")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on one thread each")
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks" / ".results" / "oracle")
    arguments, words = parser.parse_known_args()
    settings = check(flags.parse(words)[1])
    arguments.results.mkdir(parents=True, exist_ok=True)
    os.environ["TF_NUM_INTRAOP_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    context, has_failed = multiprocessing.get_context("spawn"), False
    with context.Pool(arguments.jobs, maxtasksperchild=_RUNS_PER_PROCESS) as pool:
        started = {
            (agent, guise): [
                pool.apply_async(kept_trial, (agent, guise, seed, settings, arguments.results))
                for seed in arguments.seeds
                if can_take(agent, guise)
            ]
            for agent in arguments.agents  # So that a process can reuse its compiled programs.
            for guise in arguments.guises
        }
        heading("guise", *arguments.agents)
        for guise in arguments.guises:
            cells = [cell(guise, [run.get() for run in started[x, guise]]) for x in arguments.agents]
            has_failed |= any(text.startswith("*") for text in cells)
            row(guise, *cells)
    return int(has_failed)
