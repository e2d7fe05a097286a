"""Speed and memory against sizes and workers, and start-up time. Run it on an idle machine."""

import argparse
import importlib
import itertools
import os
import pty
import re
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

import beliefrl
from beliefrl.system.startup import import_tensorflow

from .harness import NO_EXTRAS, ROOT, heading, row, spread, train

_DQN = "--agent dqn --env tf/CartPole-v1 --hidden 64 64 --n-step 1"
_DRQN = "--agent drqn --env tf/CartPoleNoVelocity-v1 --steps 6e4 --t-max 160 --n-envs 8"
_A3C = "--agent a3c --env tf/CartPole-v1 --steps 1e7"
_RAY = "--agent a3c --env benchmarks/envs.py:sleepy_cartpole --n-envs 4 --max-episode-steps 100 --ray"
# The shared flags, and those before and after the change.
PAIRS = {
    "replay times 10": (f"{_DQN} --steps 1e6", "--replay-size 1e5", "--replay-size 1e6"),
    "run length times 10": (_DQN, "--steps 1e5", "--steps 1e6"),
    "pool times 10": (_A3C, "--n-envs 16 --steps 3e6", "--n-envs 160"),
    "sequence length times 10, as many sequences": (
        _DRQN,
        "--sequence-length 16 --batch-size 128",
        "--sequence-length 160 --batch-size 1280",
    ),
    "sequence length times 10, a tenth as many": (
        f"{_DRQN} --batch-size 1280",
        "--sequence-length 16",
        "--sequence-length 160",
    ),
    "attention for the LSTM, episodes of 103": (
        "--agent drqn --env popgym-RepeatPreviousMedium-v0 --steps 6e4",
        "--memory lstm",
        "--memory attention",
    ),
    **{
        f"curiosity, {agent}": (
            f"--agent {agent} --env benchmarks.pomdps:RockSample --steps 1e5",
            "--curiosity 0",
            "--curiosity 1",
        )
        for agent in ("drqn", "ppo-lstm")
    },
    "a vector environment for 16 ordinary ones": (
        "--agent a3c --n-envs 16 --steps 4e5",
        "--env CartPole-v1",
        "--env benchmarks/envs.py:vector_cartpole",
    ),
    "a set's items times 10": (
        "--agent dqn --env benchmarks/envs.py:Crowd --choose-from --learning-starts 0 --replay-size 2000",
        '--steps 8000 --env-kwargs {"count":20}',
        '--steps 2000 --env-kwargs {"count":200}',
    ),
    "a graph's nodes times 10": (
        "--agent dqn --env examples/relay.py:Relay --choose-from --learning-starts 0 --replay-size 2000",
        '--steps 4000 --env-kwargs {"stations":20}',
        '--steps 1000 --env-kwargs {"stations":200}',
    ),
    "two A3C threads": (_A3C, "--workers 1", "--workers 2"),
    "four Ray actors, 5 ms a step": (_RAY, "--workers 1 --steps 1500", "--workers 4 --steps 6000"),
}


def _seconds(command: list[object], until: str, cache: object = "off") -> float:
    """Until the command prints a match of `until` on a terminal; in a pipe, the bar is drawn only rarely."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    started, printed = time.perf_counter(), b""
    environment = os.environ | {"BELIEFRL_CACHE": str(cache)}
    with subprocess.Popen(
        [sys.executable, *map(str, command)], cwd=ROOT, env=environment, stdout=theirs, stderr=theirs
    ) as process:
        os.close(theirs)
        try:
            while not re.search(until.encode(), printed):
                printed += (more := os.read(ours, 4096))
                if not more:
                    raise OSError("The command has ended.")
            return time.perf_counter() - started
        except OSError as error:
            raise RuntimeError(printed.decode()) from error
        finally:
            process.kill()
            os.close(ours)


def _first_session(agent: str, env: str, cache: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command: list[object] = ["run.py", "--agent", agent, "--env", env, "--out", Path(folder, "run")]
        return _seconds(command, r"\| [1-9][\d.k]*/", cache)


def start_up(repeats: int) -> None:
    heading("to the end of the first session", "import, s", "first run, s", "ratio", "second run, s", "ratio")
    for agent, env in itertools.product(("dqn", "drqn"), ("CartPole-v1", "tf/CartPole-v1")):
        imports, firsts, seconds = [], [], []
        for _ in range(repeats):  # In turn, so that a slow minute hits both sides.
            imports.append(_seconds(["-c", "import tensorflow; print('=done')"], "=done"))
            with tempfile.TemporaryDirectory() as cache:
                firsts.append(_first_session(agent, env, cache))
                seconds.append(_first_session(agent, env, cache))
        cells = [spread(imports, ".1f")]
        for times in (firsts, seconds):
            ratios = [ours / bare for ours, bare in zip(times, imports, strict=True)]
            cells += [spread(times, ".1f"), spread(ratios, ".2f")]
        row(f"{agent}, {env}", *cells)


def priorities(repeats: int) -> None:
    import_tensorflow()
    import tensorflow as tf

    from beliefrl.networks.random import RandomStream
    from beliefrl.networks.tensors import repeat
    from beliefrl.training.experience.priorities import SumTree

    def microseconds(size: int) -> list[float]:
        tree, random = SumTree(size), RandomStream(0)
        for start in range(0, size, 50_000):
            tf.function(tree.set, jit_compile=True)(start + tf.range(50_000, dtype=tf.int64), tf.ones(50_000))
        draws = tf.function(
            lambda: repeat(tf.constant(5000), lambda: tree.set(*tree.draw(64, random))), jit_compile=True
        )
        draws()
        times = [(time.perf_counter(), draws(), time.perf_counter()) for _ in range(repeats)]
        return [(end - start) / 5000 * 1e6 for start, _, end in times]

    heading("prioritized buffer", "µs to draw 64 and update them")
    for size in (100_000, 1_000_000):
        row(f"{size:,}", spread(microseconds(size)))


def memory(repeats: int) -> None:
    resident: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"steps": 10_000_000, "hidden": [32], "replay_ratio": 1, "quiet": True}
        record = lambda _: resident.append(psutil.Process().memory_info().rss / 1e6)  # noqa: E731
        beliefrl.train("dqn", "tf/CartPole-v1", out=folder, callback=record, **options)
    heading("10,000,000 steps of dqn", "resident MB")
    for share in (20, 50, 100):
        row(f"after {share}%", f"{resident[len(resident) * share // 100 - 1]:.0f}")


def _speaker_listener_alone(steps: int) -> float:
    """Its steps/s with no agent: the actions are drawn once."""
    env = importlib.import_module("mpe2.simple_speaker_listener_v4").parallel_env()
    actions = {agent: env.action_space(agent).sample() for agent in env.possible_agents}
    env.reset(seed=0)
    started = time.perf_counter()
    for _ in range(steps):
        env.step(actions)
        if not env.agents:
            env.reset()
    return steps / (time.perf_counter() - started)


def team(repeats: int) -> None:
    flags = f"--agent drqn --team vdn --env mpe2:simple_speaker_listener_v4 --steps 30000 {NO_EXTRAS}"
    speeds = [(_speaker_listener_alone(20_000), train(flags)["steps_per_second"]) for _ in range(repeats)]
    alone, training = zip(*speeds, strict=True)
    heading("speaker-listener", "steps/s of the environment alone", "in training", "ratio")
    row("drqn, vdn", spread(alone), spread(training), spread([b / a for a, b in speeds], ".2f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression on the rows' and functions' names")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    heading("change", "steps/s before", "after", "ratio")
    for name, (shared, *sides) in PAIRS.items():
        if re.search(arguments.only, name):
            speeds = [
                [train(f"{shared} {side} {NO_EXTRAS}")["steps_per_second"] for side in sides]
                for _ in range(arguments.repeats)
            ]
            before, after = zip(*speeds, strict=True)
            row(name, spread(before), spread(after), spread([b / a for a, b in speeds], ".2f"))
    others: list[Callable[[int], None]] = [start_up, priorities, memory, team]
    for measure in others:
        if re.search(arguments.only, measure.__name__):
            measure(arguments.repeats)


if __name__ == "__main__":
    main()
