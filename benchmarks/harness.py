"""What the benchmarks share."""

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
NO_CACHE = {"BELIEFRL_CACHE": "off"}
NO_EXTRAS = "--eval-every 0 --checkpoint-every 0 --final-episodes 1"


def run_json(
    command: Sequence[object], environment: Mapping[str, str] | None = None, folder: Path = ROOT
) -> dict[str, Any]:
    """The JSON object on a command's last line, plus the `wall_seconds` that the whole process took."""
    started = time.perf_counter()
    process = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env={**os.environ, **(environment or {})},
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{process.stderr[-2000:]}")
    return json.loads(process.stdout.splitlines()[-1]) | {"wall_seconds": time.perf_counter() - started}


def cli(*words: object, environment: Mapping[str, str] | None = None) -> dict[str, Any]:
    return run_json([sys.executable, "run.py", *words, "--json"], environment)


def train(flags: str, environment: Mapping[str, str] | None = None) -> dict[str, Any]:
    """One run in a fresh process and a temporary folder. `flags` is split at spaces."""
    with tempfile.TemporaryDirectory() as folder:
        return cli(*flags.split(), "--quiet", "--out", Path(folder, "run"), environment=environment)


def spread(values: Sequence[float], form: str = ",.0f") -> str:
    """The median, then the lowest and the highest."""
    middle = format(statistics.median(values), form)
    return middle if len(values) == 1 else f"{middle} ({min(values):{form}} to {max(values):{form}})"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print(
        f"\n{os.cpu_count()} cores, Python {platform.python_version()}, TensorFlow {version('tensorflow')}\n"
    )
    row(*cells)
    row(*["---"] * len(cells))
