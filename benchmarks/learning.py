"""Final returns with default flags, on episodes that played no part in choosing the checkpoint.

Each finished run is kept in --results, and is not run again. Delete that folder when the defaults change.
"""

import argparse
import json
import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from beliefrl.commands.study import folder_name
from beliefrl.system.files import write_json
from beliefrl.system.machine import core_count

from .harness import ROOT, heading, row, train
from .tasks import TABLES, Task


def result_of(command: str, folder: Path, threads: int) -> dict[str, Any]:
    path = folder / f"{folder_name(command)}.json"
    if not path.exists():
        environment = dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"], str(threads))
        write_json(path, train(command, environment))
    return json.loads(path.read_text())


def print_row(task: Task, results: list[dict[str, Any]]) -> None:
    returns = [result["return_mean"] for result in results]
    median = statistics.median(returns)
    verdict = f"{median:.4g}, **missed**" if task.goal is not None and median < task.goal else f"{median:.4g}"
    taken = statistics.median(result["steps"] for result in results)
    flags, each = task.flags and f"`{task.flags}`", ", ".join(f"{value:.4g}" for value in returns)
    row(task.agent, task.env, flags, f"{task.steps:,}", task.goal or "", verdict, each, f"{taken:,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression on 'TABLE AGENT ENV STEPS FLAGS'")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=core_count(), help="runs at a time")
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks" / ".results")
    parser.add_argument("--shrink", type=float, default=1, help="divide the steps by this, to try the script")
    arguments = parser.parse_args()
    arguments.results.mkdir(parents=True, exist_ok=True)
    tasks = [
        task
        for name, table in TABLES.items()
        for task in table
        if re.search(arguments.only, f"{name} {task}")
    ]
    threads = max(1, core_count() // arguments.jobs)
    heading("agent", "environment", "flags", "budget", "goal", "median", "seeds", "steps taken")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        commands = [
            [task.command(seed, arguments.shrink) for seed in arguments.seeds[: task.seeds]] for task in tasks
        ]
        started = {
            command: pool.submit(result_of, command, arguments.results, threads)
            for command in dict.fromkeys(command for each in commands for command in each)
        }
        for task, each in zip(tasks, commands, strict=True):
            print_row(task, [started[command].result() for command in each])


if __name__ == "__main__":
    main()
