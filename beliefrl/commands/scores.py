"""Playing the episodes that a comparison needs beyond its runs' own results. Each outcome is kept on disk."""

import json
import shutil
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..settings import Config, as_words
from ..settings.schema import PREPROCESSING
from ..system.console import say
from ..system.files import make_folder, read_json, write_json
from ..training.storage.rundir import Run, slug
from .jobs import run_jobs

# What a saved run's evaluation can be given; and what a baseline takes over from the runs beside it.
OF_A_SCORE = ("env", "env_kwargs", "eval_max_steps", "info", "at_most", "restarts")
OF_A_BASELINE = (*OF_A_SCORE, "eval_env_kwargs", *PREPROCESSING)


def baseline_words(controller: str, config: Config) -> list[str]:
    values = vars(config.as_evaluated())
    terms = as_words({name: values[name] for name in OF_A_BASELINE if values[name]})
    return ["eval", "--controller", controller, "--episodes", str(config.final_episodes), *terms]


def run_words(run: Run, config: Config, episodes: int) -> list[str]:
    """For playing `run` in the environment of `config`."""
    terms = {name: getattr(config.as_evaluated(), name) for name in OF_A_SCORE}
    return ["eval", str(run.path), "--episodes", str(episodes), *as_words(terms)]


def _checksum(words: Sequence[str]) -> str:
    """It also covers the weights, since a run may have been trained further."""
    checkpoint = None if words[1].startswith("--") else Run.open(words[1]).checkpoint("best")
    weights = checkpoint.read_bytes() if checkpoint and checkpoint.exists() else b""
    return f"{zlib.crc32(repr(list(words)).encode() + weights):08x}"


def score(
    commands: Mapping[Path, Sequence[str]], out: Path, jobs: int | None, failures: dict[Path, str]
) -> dict[Path, Any]:
    """The result of each `eval` command, under the same key. The others' errors go into `failures`."""
    files = {
        key: out / "scores" / f"{slug(key.name)}-{_checksum(words)}.json" for key, words in commands.items()
    }
    for key, outcome in run_jobs({key: commands[key] for key in files if not files[key].exists()}, jobs):
        if outcome.error:
            failures[key] = outcome.error
            say(f"Scoring {key} failed: {outcome.error}")
        else:
            make_folder(out / "scores")
            write_json(files[key], json.loads(outcome.output))
    return {key: read_json(file) for key, file in files.items() if key not in failures}


def record(commands: Mapping[str, Sequence[str]], out: Path, jobs: int | None) -> dict[str, Path]:
    """A folder with a recording of each `eval` command, by its label."""
    folders = {
        label: out / "recordings" / f"{slug(label)}-{_checksum(words)}" for label, words in commands.items()
    }
    missing = {}
    for label, folder in folders.items():
        if not (folder / "episode-000.png").exists():
            shutil.rmtree(folder, ignore_errors=True)
            missing[folder] = [*commands[label], "--record", str(folder)]
    for folder, outcome in run_jobs(missing, jobs):
        if outcome.error:
            say(f"Could not record {missing[folder][1]}: {outcome.error}")
    return folders
