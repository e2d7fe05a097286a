"""What `compare` and `tune` share: a folder that one command can come back to, and the runs in it."""

import contextlib
import itertools
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..display import cell_text
from ..errors import UsageError
from ..settings import as_words, flag
from ..system.console import say
from ..system.files import locked, make_folder, read_json, write_json
from ..training.storage.rundir import Run, require_unused, slug
from .inputs import checksums
from .jobs import run_jobs

Plan = Mapping[Path, dict[str, Any]]  # The choices of each run.
_SECONDS_TO_STOP = 60


def folder_name(text: str) -> str:
    """Different texts get different names, even where `slug` makes them alike."""
    return text if slug(text) == text else f"{slug(text)}-{zlib.crc32(text.encode()) % 16**6:06x}"


def claim(out: Path | None, kind: str, name: str, terms: Mapping[str, Any], more: object = "") -> Path:
    """The study's folder. The same command finds the same one again; other `terms` are refused there."""
    text = json.dumps(terms, sort_keys=True)
    out = out or Path("runs") / f"{kind}-{slug(name)}-{zlib.crc32(f'{text}{more}'.encode()) % 16**6:06x}"
    manifest = out / f"{kind}.json"
    if not manifest.exists():
        require_unused(out)
        make_folder(out)
        write_json(manifest, json.loads(text))
    if (earlier := read_json(manifest)) != json.loads(text):
        raise UsageError(
            f"{out} holds a study with other settings: {json.dumps(earlier)}. Choose another --out."
        )
    return out


def train_words(choices: Mapping[str, Any], path: Path) -> list[str]:
    return [*as_words(choices), "--out", str(path)]


def start_or_resume(choices: Mapping[str, Any], path: Path) -> list[str]:
    return [
        *(["resume", str(path)] if (path / "config.json").exists() else train_words(choices, path)),
        "--quiet",
    ]


def wait_for_orphans(paths: Iterable[Path]) -> None:
    """The runs of a study that was killed take a moment to save and stop."""
    for path in paths:
        if (path / "config.json").exists():
            with contextlib.suppress(UsageError), locked(path, _SECONDS_TO_STOP):
                pass  # If one stays locked, its job says so.


def set_aside_outdated(paths: Iterable[Path]) -> list[Path]:
    """Moves away, and gives, the runs whose environment, logs or other files were edited since."""
    outdated = []
    for run in [Run.open(path) for path in paths if (path / "config.json").exists()]:
        now = checksums(vars(run.config))
        if changed := [name for name in {*now, *run.inputs} if now.get(name) != run.inputs.get(name)]:
            names = (f"{run.path.name}-{number}" for number in itertools.count(1))
            aside = next(x for name in names if not (x := run.path.parent / "outdated" / name).exists())
            make_folder(aside.parent)
            run.path.rename(aside)
            say(f"The files of {flag(min(changed))} have changed, so {run.path} is set aside as {aside}.")
            outdated.append(run.path)
    return outdated


def train_missing(planned: Plan, ray: str | None, jobs: int | None) -> dict[Path, str]:
    """Returns the errors of the runs that failed."""
    wait_for_orphans(planned)
    set_aside_outdated(planned)
    missing = [path for path in planned if not (path / "result.json").exists()]
    remote = {path: planned[path] for path in missing if ray and not path.exists()}
    local = {path: start_or_resume(planned[path], path) for path in missing if path not in remote}
    batches = [
        run_jobs(local, jobs, use_gpus=any(choices.get("device") != "cpu" for choices in planned.values()))
    ]
    if ray and remote:
        from .ray_jobs import train_on_ray

        for path in remote:
            make_folder(path.parent)
        batches.append(train_on_ray(remote, ray))
    if planned:
        say(f"{len(planned) - len(missing)} of {len(planned)} runs are done already.")
    failures = {}
    for outcomes in batches:
        for path, outcome in outcomes:
            if outcome.error:
                failures[path] = outcome.error
                say(f"{path} failed: {outcome.error}")
            else:
                say(f"{path}: return {cell_text(json.loads(outcome.output)['return_mean'])}")
    return failures


def final_scores(
    runs: Sequence[Run], jobs: int | None, failures: dict[Path, str]
) -> dict[Path, dict[str, Any]]:
    """Each run's own result. A run that was stopped early has none, and is evaluated now."""
    scores = {run.path: result for run in runs if (result := run.result())}
    stopped = {
        run.path: ["eval", str(run.path), "--episodes", str(run.config.final_episodes)]
        for run in runs
        if run.path not in scores
    }
    for path, outcome in run_jobs(stopped, jobs):
        if outcome.error:
            failures[path] = outcome.error
        else:
            scores[path] = json.loads(outcome.output)
    return scores
