"""Kills a run with SIGKILL at random moments. Each time it must load, and resume from where it was saved."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import beliefrl

from .harness import ROOT, heading, row

# A checkpoint after every session, so that most kills land inside one.
FLAGS = (
    "--agent dqn --env CartPole-v1 --steps 1e9 --schedule-steps 2e4 --replay-size 5000 --checkpoint-every 1"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills, moments = parser.parse_args().kills, random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        run, steps = Path(folder, "run"), [0]
        latest = run / "checkpoints" / "latest.npz"
        for kill in range(kills):
            words = ["resume", str(run)] if kill else [*FLAGS.split(), "--out", str(run)]
            before = latest.stat().st_mtime_ns if kill else None
            with subprocess.Popen([sys.executable, "run.py", *words, "--quiet"], cwd=ROOT) as process:
                while process.poll() is None and not (
                    latest.exists() and latest.stat().st_mtime_ns != before
                ):
                    time.sleep(0.01)
                time.sleep(moments.random())
                if process.poll() is not None:
                    raise SystemExit(f"The run ended by itself after {kill} kills.")
                process.kill()
            beliefrl.load(run)
            steps.append(int(beliefrl.load(run, checkpoint="latest").agent.steps.numpy()))
        if steps != sorted(steps):
            raise SystemExit(f"The run lost progress: {steps}")
        result = beliefrl.resume(run, steps=steps[-1] + 1000, quiet=True)
    heading("kills survived", "steps at the end", "return")
    row(kills, f"{result.steps:,}", f"{result.return_mean:.4g}")


if __name__ == "__main__":
    main()
