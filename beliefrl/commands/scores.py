"""Playing the episodes that a comparison needs beyond its runs' own results. Each outcome is kept on disk."""

import json
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..settings import Config, as_words
from ..settings.schema import CODE_SETTINGS, OF_CONTROLLERS
from ..system.console import say
from ..system.files import make_folder, read_json, write_json
from ..training.storage.rundir import Run, slug
from .inputs import OF_THE_ENV, checksums
from .jobs import run_jobs

# What a saved run's evaluation can be given; and what a baseline takes over from the runs beside it.
OF_A_SCORE = ("env", "env_kwargs", "eval_max_steps", "info", "at_most", "restarts", "opponent")
OF_A_BASELINE = (*OF_A_SCORE, "eval_env_kwargs", *OF_CONTROLLERS)


class Scoring(NamedTuple):
    """An `eval` command, and a checksum of all that its outcome depends on."""

    words: list[str]
    checksum: str


def baseline_scoring(controller: str, config: Config) -> Scoring:
    values = vars(config.as_evaluated())
    terms = {name: values[name] for name in OF_A_BASELINE if values[name]} | {"controller": controller}
    terms |= {"choose_from": ""} if config.choose_from == "" else {}
    return _scoring(["eval", "--episodes", str(config.final_episodes), *as_words(terms)], terms, b"")


def run_scoring(run: Run, config: Config, episodes: int) -> Scoring:
    """For playing `run` in the environment of `config`."""
    terms = {name: getattr(config.as_evaluated(), name) for name in OF_A_SCORE}
    words, checkpoint = ["eval", str(run.path), "--episodes", str(episodes)], run.checkpoint("best")
    code = {name: getattr(config, name) for name in ("wrapper", *CODE_SETTINGS)}
    return _scoring(
        [*words, *as_words(terms)], terms | code, checkpoint.read_bytes() if checkpoint.exists() else b""
    )


def _scoring(words: list[str], settings: Mapping[str, Any], weights: bytes) -> Scoring:
    return Scoring(words, f"{zlib.crc32(repr([words, checksums(settings)]).encode() + weights):08x}")


def own_score(run: Run) -> dict[str, Any] | None:
    """Its result, unless the environment was edited since, or the result lacks what a verdict needs."""
    result, now = run.result(), checksums({name: getattr(run.config, name) for name in OF_THE_ENV})
    is_current = all(run.inputs.get(name) == checksum for name, checksum in now.items())
    return (
        result if result and is_current and (not run.config.at_most or "limit_intervals" in result) else None
    )


def score(
    commands: Mapping[Path, Scoring], out: Path, jobs: int | None, failures: dict[Path, str]
) -> dict[Path, Any]:
    """The result of each `eval` command, under the same key. The others' errors go into `failures`."""
    files = {key: out / "scores" / f"{slug(key.name)}-{each.checksum}.json" for key, each in commands.items()}
    for key, outcome in run_jobs(
        {key: commands[key].words for key in files if not files[key].exists()}, jobs
    ):
        if outcome.error:
            failures[key] = outcome.error
            say(f"Scoring {key} failed: {outcome.error}")
        else:
            make_folder(out / "scores")
            write_json(files[key], json.loads(outcome.output))
    return {key: read_json(file) for key, file in files.items() if key not in failures}


def record(commands: Mapping[str, Scoring], out: Path, jobs: int | None) -> dict[str, Path]:
    """A folder with a recording of each `eval` command, by its label."""
    folders = {
        label: out / "recordings" / f"{slug(label)}-{each.checksum}" for label, each in commands.items()
    }
    missing = {}
    for label, folder in folders.items():
        if not (folder / "episode-000.png").exists():
            shutil.rmtree(folder, ignore_errors=True)
            missing[folder] = [*commands[label].words, "--record", str(folder)]
    for folder, outcome in run_jobs(missing, jobs):
        if outcome.error:
            say(f"Could not record {missing[folder][1]}: {outcome.error}")
    return folders
