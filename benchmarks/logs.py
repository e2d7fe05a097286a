"""Learning from logs: each case writes a CSV file, trains on it with no environment, and is scored in one.

Each finished case is kept in --results, and is not run again. Flags that it does not know go to every run.
"""

import argparse
import csv
import json
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import beliefrl
from beliefrl import cli
from beliefrl.commands.study import folder_name
from beliefrl.display import cell_text
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.logs.reading import read_logs
from beliefrl.system.usercode import import_object

from .harness import ROOT, heading, row

INVENTORY, TIGER = "benchmarks.pomdps:Inventory", "benchmarks.pomdps:Tiger"
PENDULUM, RULES = "benchmarks.envs:pendulum_without_velocity", "benchmarks.rules:"
TEACHER = "teacher"  # A sac-lstm that was trained in the environment.

Actor = Callable[[Any, float], Any]  # From an observation and the previous reward to an action.


class Case(NamedTuple):
    agent: str
    env: str
    episodes: int
    writers: tuple[str, ...]  # They take turns.
    reference: str = ""
    scored_on: int = 1000


CASES = {
    "one rule": Case("drqn", INVENTORY, 200, (f"{RULES}FixedLevel",), f"{RULES}FixedLevel"),
    "three rules": Case(
        "drqn", INVENTORY, 600, (f"{RULES}OrderUpTo", f"{RULES}TooLittle", "random"), f"{RULES}OrderUpTo"
    ),
    "three rules, imitated": Case(
        "a3c-lstm", INVENTORY, 600, (f"{RULES}OrderUpTo", f"{RULES}TooLittle", "random")
    ),
    "tiger": Case("drqn", TIGER, 2000, ("random",), f"{RULES}ListenTwice"),
    "pendulum": Case("sac-lstm", PENDULUM, 200, (TEACHER, "random"), scored_on=200),
}


def ignoring_rewards(rule: Callable[[Any], Any]) -> Actor:
    return lambda observation, reward: rule(observation)


def actors(writer: str, env: Any, case: Case, folder: Path) -> Callable[[], Actor]:
    """Makes one for each episode."""
    if writer == "random":
        return lambda: lambda observation, reward: env.action_space.sample()
    if writer != TEACHER:
        return lambda: ignoring_rewards(import_object(writer)())
    if not (folder / TEACHER / "result.json").exists():
        beliefrl.train(
            case.agent, case.env, steps=40_000, target_return=-170, out=folder / TEACHER, quiet=True
        )
    policy = beliefrl.load(folder / TEACHER)

    def make() -> Actor:
        belief = policy.initial_belief(0)

        def act(observation: Any, reward: float) -> Any:
            nonlocal belief
            action, belief = policy.act(observation, belief, reward)
            return action

        return act

    return make


def logged_rows(case: Case, folder: Path) -> Iterator[list[Any]]:
    env = EnvRecipe(case.env).make()
    env.action_space.seed(0)
    makers = [actors(writer, env, case, folder) for writer in case.writers]
    for episode in range(case.episodes):
        (observation, _), reward, ended, act = (
            env.reset(seed=episode),
            0.0,
            False,
            makers[episode % len(makers)](),
        )
        while not ended:
            seen, action = np.ravel(observation).tolist(), act(observation, reward)
            observation, reward, terminated, truncated, _ = env.step(action)
            ended = terminated or truncated
            yield [episode, np.ravel(action)[0], reward, terminated, *seen]


def write_logs(case: Case, path: Path) -> list[str]:
    """Gives the observation's columns."""
    if not path.exists():
        rows = list(logged_rows(case, path.parent))
        with path.open("w", newline="") as file:
            seen = [f"x{index}" for index in range(len(rows[0]) - 4)]
            csv.writer(file).writerows([["episode", "action", "reward", "terminated", *seen], *rows])
    with path.open() as file:
        return file.readline().strip().split(",")[4:]


def run_case(name: str, seed: int, flags: Sequence[str], folder: Path) -> dict[str, Any]:
    case, run = CASES[name], folder / folder_name(" ".join([name, str(seed), *flags]))
    if not (run / "scores.json").exists():
        logs = folder / f"{folder_name(name.removesuffix(', imitated'))}.csv"
        columns = f"observation={','.join(write_logs(case, logs))}"
        given = cli.flags.parse(["--agent", case.agent, "--seed", str(seed), *flags])[1]
        result = beliefrl.train(offline=True, demos=logs, columns=[columns], out=run, quiet=True, **given)
        options: dict[str, Any] = {"env": case.env, "episodes": case.scored_on, "seed": seed}
        true = beliefrl.evaluate(run, **options).return_mean
        reference = (
            beliefrl.evaluate(controller=case.reference, **options).return_mean if case.reference else None
        )
        (run / "scores.json").write_text(json.dumps({**vars(result), "true": true, "reference": reference}))
    return json.loads((run / "scores.json").read_text())


def time_loading(folder: Path) -> None:
    import resource

    heading("rows", "seconds", "peak MB")
    for rows in (500_000, 1_000_000, 2_000_000):
        path, draws = folder / "large.csv", np.random.default_rng(0)
        with path.open("w") as file:
            file.write("episode,step,stock,sales,action,reward\n")
            for episode in range(rows // 100):
                steps = enumerate(draws.integers(21, size=(100, 4)).tolist())
                file.writelines(f"{episode},{t},{a},{b},{c},{d / 10}\n" for t, (a, b, c, d) in steps)
        started = time.perf_counter()
        read_logs(str(path), None, ["observation=stock,sales"])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        row(f"{rows:,}", f"{time.perf_counter() - started:.1f}", peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--loading", action="store_true", help="time the reading of large tables instead")
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks" / ".results" / "logs")
    arguments, flags = parser.parse_known_args()
    arguments.results.mkdir(parents=True, exist_ok=True)
    if arguments.loading:
        return time_loading(arguments.results)
    heading("logs", "seed", "logged", "reference", "return", "estimate", "interval", "agreement")
    for name in arguments.cases:
        for seed in arguments.seeds:
            found = run_case(name, seed, flags, arguments.results)
            figures = (
                "logged_return",
                "reference",
                "true",
                "estimated_return",
                "estimate_interval",
                "agreement",
            )
            row(name, seed, *(cell_text(found[figure]) for figure in figures))


if __name__ == "__main__":
    main()
