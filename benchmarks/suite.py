"""The broad suite: one score for an agent, from sixteen short tasks in eight families.

Each finished run is kept in --results, and is not run again. Use a new folder when the code changes.
Flags that this script does not know go to every run, as `--preset textbook` does.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import beliefrl
from beliefrl import cli
from beliefrl.commands.study import folder_name

from .harness import ROOT, heading, row


class Task(NamedTuple):
    """A return of `floor` scores 0, and one of `reference` 1. docs/benchmarks.md says where they are from."""

    env: str
    steps: int
    floor: float
    reference: float
    flags: str = ""
    episodes: int = 300

    def words(self, agent: str, seed: int) -> list[str]:
        return f"--agent {agent} --env {self.env} --steps {self.steps} --seed {seed} {self.flags}".split()

    def score(self, mean_return: float) -> float:
        return max(0.0, (mean_return - self.floor) / (self.reference - self.floor))


_OWN = "benchmarks.pomdps:"
FAMILIES = {
    "recall": [
        Task("popgym-RepeatPreviousEasy-v0", 100_000, -0.5, 1, episodes=100),
        Task("popgym-CountRecallEasy-v0", 200_000, -0.93, 1, episodes=100),
    ],
    "games": [
        Task("popgym-MineSweeperEasy-v0", 200_000, -0.22, 0.69, episodes=500),
        Task("popgym-MultiarmedBanditEasy-v0", 200_000, 0, 0.63, episodes=150),
    ],
    "control": [
        Task("popgym-NoisyPositionOnlyCartPoleMedium-v0", 150_000, 0.11, 0.66),
        Task("tf/Acrobot-v1", 150_000, -498, -80, episodes=100),
    ],
    "information": [Task(f"{_OWN}Tiger", 150_000, -60, 66), Task(f"{_OWN}RockSample", 250_000, 10, 50)],
    "exploration": [
        Task(f"{_OWN}DeepSea", 50_000, 0, 0.99, episodes=10),
        Task("tf/MountainCar-v0", 200_000, -200, -110, episodes=100),
    ],
    "operations": [Task(f"{_OWN}Inventory", 200_000, 395, 610), Task(f"{_OWN}Heating", 100_000, -41, -11)],
    "mazes": [
        Task("tf/TMaze-v0", 300_000, 0, 1, '--env-kwargs {"length":40}'),
        Task("MiniGrid-DoorKey-5x5-v0", 60_000, 0.05, 0.96, episodes=32),
    ],
    "chance": [
        Task(f"{_OWN}Maintenance", 150_000, 26, 80, episodes=1000),
        Task("examples/catch.py:Catch", 50_000, 0.13, 1, "--resize 9 7 --flicker 0.5"),
    ],
}


def mean_return(words: list[str], episodes: int, seed: int, results: Path) -> float:
    """Each seed has episodes of its own, so tuning never sees those of a reported seed."""
    path = results / f"{folder_name(' '.join(words))}.json"
    if not path.exists():
        started = time.process_time()
        with tempfile.TemporaryDirectory() as run:
            if cli.main([*words, "--final-episodes", "16", "--quiet", "--out", run]):
                raise RuntimeError(f"This run failed: {' '.join(words)}")
            found = beliefrl.evaluate(run, episodes=episodes, seed=seed).return_mean
        seconds = time.process_time() - started
        path.write_text(json.dumps({"words": words, "return": found, "core_seconds": seconds}))
    return json.loads(path.read_text())["return"]


def without(part: str, words: list[str]) -> list[str]:
    """Where the part is off anyway, the words stay as they are, and so does the run that they name."""
    parts = beliefrl.describe(**cli.flags.parse(words)[1]).parts
    return [*words, *(word for each in parts if each.name == part for word in each.off.split())]


def run_task(task: Task, words: list[str], part: str | None, seed: int, results: Path) -> float:
    return mean_return(without(part, words) if part else words, task.episodes, seed, results)


def print_tables(returns: dict[str, dict[Task, float]], families: Sequence[str]) -> None:
    """`returns` has a mean over the seeds for each arm and task."""
    heading("return (score)", *returns)
    for task in (task for family in families for task in FAMILIES[family]):
        row(task.env, *(f"{arm[task]:.3g} ({task.score(arm[task]):.2f})" for arm in returns.values()))
    heading("score", "all", *families)
    for name, arm in returns.items():
        scores = [statistics.fmean(task.score(arm[task]) for task in FAMILIES[family]) for family in families]
        row(name, f"{statistics.fmean(scores):.3f}", *(f"{score:.2f}" for score in scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--agent", default="drqn")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument(
        "--without", nargs="+", default=[], metavar="PART", help="also leave each out in turn"
    )
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on one thread each")
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks" / ".results" / "suite")
    parser.add_argument("--shrink", type=int, default=1, help="divide the steps by this, to try the script")
    arguments, flags = parser.parse_known_args()
    arguments.results.mkdir(parents=True, exist_ok=True)
    os.environ["TF_NUM_INTRAOP_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    tasks = [task for family in arguments.families for task in FAMILIES[family]]
    arms = {" ".join([arguments.agent, *flags]): None} | {f"no {part}": part for part in arguments.without}
    returns = {}
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        for name, part in arms.items():  # In turn, because a later arm may reuse runs of the first.
            started = {}
            for task in tasks:
                short = task._replace(steps=task.steps // arguments.shrink)
                started[task] = [
                    pool.submit(
                        run_task,
                        task,
                        short.words(arguments.agent, seed) + flags,
                        part,
                        seed,
                        arguments.results,
                    )
                    for seed in arguments.seeds
                ]
            returns[name] = {task: statistics.fmean(run.result() for run in started[task]) for task in tasks}
    print_tables(returns, arguments.families)


if __name__ == "__main__":
    main()
