"""Final returns with default flags, on 100 episodes that played no part in choosing the checkpoint."""

import argparse
import re
import statistics
from concurrent.futures import ThreadPoolExecutor

from beliefrl.machine import core_count

from .harness import heading, row, train

CATCH = "examples/catch.py:Catch"
# Agent, environment, steps, the return to reach (None for a baseline), other flags.
TASKS: list[tuple[str, str, int, float | None, str]] = [
    ("drqn", "popgym-RepeatFirstEasy-v0", 300_000, 0.95, ""),
    ("drqn", "popgym-RepeatFirstEasy-v0", 300_000, 0.95, "--no-previous-action --no-previous-reward"),
    ("drqn", "popgym-RepeatPreviousEasy-v0", 500_000, 0.95, ""),
    ("drqn", "tf/CartPoleNoVelocity-v1", 500_000, 475, ""),
    ("drqn", "tf/TMaze-v0", 1_000_000, 0.95, '--env-kwargs {"length":20}'),
    ("dqn", "tf/TMaze-v0", 1_000_000, None, '--env-kwargs {"length":20}'),
    ("dqn", "CartPole-v1", 200_000, 475, ""),
    ("dqn", "CartPole-v1", 200_000, 475, "--replay prioritized --n-step 3"),
    ("dqn", "CartPole-v1", 200_000, 475, "--precision mixed"),
    *((agent, "CartPole-v1", 500_000, 475, "") for agent in ("a3c", "reinforce", "ppo")),
    ("a3c", "CartPole-v1", 500_000, 475, "--workers 2"),
    *((agent, "tf/CartPoleNoVelocity-v1", 1_000_000, 475, "") for agent in ("a3c-lstm", "ppo-lstm")),
    *((agent, "tf/TMaze-v0", 2_000_000, 0.95, "") for agent in ("a3c-lstm", "reinforce-lstm", "ppo-lstm")),
    ("ppo", "Pendulum-v1", 500_000, -200, ""),
    ("dqn", "Taxi-v4", 500_000, 7, ""),
    ("drqn", "MiniGrid-Empty-Random-6x6-v0", 300_000, 0.9, ""),
    ("drqn", CATCH, 150_000, 0.9, "--flicker 0.5 --final-episodes 100"),
    ("dqn", CATCH, 150_000, None, "--flicker 0.5 --final-episodes 100"),
    ("dqn", "MinAtar/Breakout-v1", 3_000_000, 10, ""),
    *(
        (agent, f"popgym-{task}Easy-v0", 1_000_000, 0.98, "")
        for task in ("RepeatFirst", "RepeatPrevious", "PositionOnlyCartPole")
        for agent in ("drqn", "ppo-lstm")
    ),
    ("drqn", "popgym-NoisyPositionOnlyCartPoleEasy-v0", 1_500_000, 0.97, ""),
    ("ppo-lstm", "popgym-HigherLowerEasy-v0", 1_500_000, 0.515, "--final-episodes 2000"),
    ("drqn", "popgym-CountRecallEasy-v0", 1_500_000, 0.8, ""),
    ("a3c-lstm", "tf/TMaze-v0", 5_000_000, 0.95, '--env-kwargs {"length":100} --preset long-memory'),
    ("dqn", "Acrobot-v1", 500_000, -85, ""),
    ("dqn", "MountainCar-v0", 500_000, -110, ""),
    *((agent, "LunarLander-v3", 1_000_000, 200, "") for agent in ("dqn", "ppo")),
    ("a3c", "CartPole-v1", 500_000, 475, "--ray --workers 2"),
    ("drqn", "popgym-RepeatFirstEasy-v0", 300_000, 0.95, "--ray --workers 2"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression on 'AGENT ENV STEPS FLAGS'")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=core_count(), help="runs at a time")
    parser.add_argument("--shrink", type=float, default=1, help="divide the steps by this, to try the script")
    arguments = parser.parse_args()
    tasks = [task for task in TASKS if re.search(arguments.only, "{0} {1} {2} {4}".format(*task))]
    threads = dict.fromkeys(
        ["TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"], str(max(1, core_count() // arguments.jobs))
    )
    heading("agent", "environment", "steps", "flags", "goal", "median", "seeds")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        started = [
            [
                pool.submit(
                    train,
                    f"--agent {agent} --env {env} --steps {steps // arguments.shrink} --seed {seed} {flags}",
                    threads,
                )
                for seed in arguments.seeds
            ]
            for agent, env, steps, _, flags in tasks
        ]
        for (agent, env, steps, goal, flags), runs in zip(tasks, started, strict=True):
            returns = [run.result()["return_mean"] for run in runs]
            median = statistics.median(returns)
            verdict = f"{median:.4g}" + " (missed)" * (goal is not None and median < goal)
            each = ", ".join(f"{value:.4g}" for value in returns)
            row(
                agent,
                env,
                f"{steps // arguments.shrink:,.0f}",
                flags and f"`{flags}`",
                goal or "",
                verdict,
                each,
            )


if __name__ == "__main__":
    main()
