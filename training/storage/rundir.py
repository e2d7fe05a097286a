"""A run directory's config and paths. Reading one imports and executes nothing."""

import contextlib
import dataclasses
import importlib.metadata
import itertools
import json
import os
import platform
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from ... import __version__
from ...errors import UsageError
from ...settings import CHOSEN_SOURCES, FIELDS, Config, Resolved, check
from ...specs import EnvSpec
from ...system.files import locked, read_json, write_json
from .migrations import FORMAT, upgraded

_PACKAGES = ("tensorflow", "tf-keras", "gymnasium", "numpy")
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"  # Machines may share a folder.

PathLike = str | os.PathLike[str]


class _NewerError(Exception):
    """A run is from a later release."""


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-.")[-80:] or "env"


def is_run(path: PathLike) -> bool:
    return os.path.isfile(os.path.join(path, "config.json"))


def unused_path(stem: str) -> Path:
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for name in names if not (path := Path("runs") / name).exists())


def require_unused(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        hint = f", or go on with: resume {path}" if (path / "config.json").exists() else "."
        raise UsageError(
            f"{path} exists, and training never writes over anything. Choose another --out{hint}"
        )


def _remove_dead_drafts(folder: Path) -> None:
    """Delete the half-made run directories that killed processes left on this machine."""
    for draft in folder.glob(f".{_HOST}-*.partial"):
        if not psutil.pid_exists(int(draft.name.split("-")[1])):
            shutil.rmtree(draft, ignore_errors=True)


@dataclasses.dataclass(frozen=True)
class Run:
    path: Path
    config: Config
    spec: EnvSpec
    env_is_importable: bool = True  # False for a function that only the training process had.
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Where each setting came from.
    rows: Mapping[str, str] = dataclasses.field(default_factory=dict)
    inputs: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Checksums of the user's files.
    seen_seeds: Sequence[int] = ()  # Seeds of the recordings that it learned from. Scoring avoids them.
    changes: Sequence[Mapping[str, Any]] = ()  # Of settings since it started: step, setting, before, after.

    @classmethod
    def open(cls, path: PathLike) -> "Run":
        path = Path(path)
        if not is_run(path):
            raise UsageError(f"{path} is not a run directory: it has no config.json.")
        try:
            data = json.loads((path / "config.json").read_text(encoding="utf-8-sig"))
            if data["format"] <= FORMAT:
                data = upgraded(data)
                if unknown := data["config"].keys() - FIELDS.keys():
                    raise _NewerError(f"{path} has the setting {min(unknown)}, which this release lacks")
                config = Config(**check(data["config"]))
                spec, sources = EnvSpec.from_json(data["spec"]), dict(data["sources"])
                importable, inputs, seeds = data["env_is_importable"], data["inputs"], data["seen_seeds"]
                rows, changes = dict(data["rows"]), list(data.get("changes", ()))
                return cls(path, config, spec, importable, sources, rows, dict(inputs), list(seeds), changes)
        except _NewerError as error:
            raise UsageError(f"{error}. Upgrade beliefrl.") from None
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UsageError(f"{path / 'config.json'} is damaged: {error!r}") from error
        raise UsageError(
            f"{path} has format {data['format']}, which is newer than {FORMAT}. Upgrade beliefrl."
        )

    def resolved(self) -> Resolved:
        return Resolved(self.config, {name: self.sources.get(name, "default") for name in FIELDS}, self.rows)

    def with_settings(self, **changes: Any) -> "Run":
        """A copy with these settings changed, as if by flags."""
        sources = {**self.sources, **dict.fromkeys(changes, "flag")}
        if "steps" in changes:  # The schedules keep their length, so it is no longer a default.
            sources["schedule_steps"] = "run"
        rows = {name: row for name, row in self.rows.items() if sources.get(name) not in CHOSEN_SOURCES}
        return dataclasses.replace(
            self, config=dataclasses.replace(self.config, **changes), sources=sources, rows=rows
        )

    def result(self) -> dict[str, Any] | None:
        """What result.json says; None unless the run has ended."""
        path = self.path / "result.json"
        if not path.exists():
            return None
        result = read_json(path)
        if not (isinstance(result, dict) and "return_mean" in result):
            raise UsageError(f"{path} is damaged: it has no return_mean.")
        return result

    def save_config(self) -> None:
        versions = {"beliefrl": __version__, "python": platform.python_version()}
        for package in _PACKAGES:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions[package] = importlib.metadata.version(package)
        data = {
            "format": FORMAT,
            "versions": versions,
            "config": dataclasses.asdict(self.config),
            "sources": {name: source for name, source in self.sources.items() if source != "default"},
            "env_is_importable": self.env_is_importable,
            "rows": self.rows,
            "inputs": self.inputs,
            "seen_seeds": self.seen_seeds,
            "changes": self.changes,
            "spec": dataclasses.asdict(self.spec),
        }
        write_json(self.path / "config.json", data)

    @contextlib.contextmanager
    def creating(self) -> Iterator["Run"]:
        """Yields a draft that then takes this run's place, so that a run directory is never half made."""
        target = self.path.resolve()
        draft = dataclasses.replace(
            self, path=target.with_name(f".{_HOST}-{os.getpid()}-{uuid.uuid4().hex}.partial")
        )
        try:
            _remove_dead_drafts(target.parent)
            (draft.path / "checkpoints").mkdir(parents=True)
        except OSError as error:
            raise UsageError(f"Cannot write a run to {self.path}: {error.strerror}.") from error
        try:
            draft.save_config()
            yield draft
            require_unused(self.path)
            if target.exists():  # An empty folder may be a mount point or the working directory, so it stays.
                for name in ("checkpoints", "config.json"):
                    shutil.move(draft.path / name, target)
            else:
                draft.path.rename(target)
        finally:
            shutil.rmtree(draft.path, ignore_errors=True)

    def discard(self) -> None:
        """Leave the folder empty."""
        for folder in ("checkpoints", "tensorboard"):
            shutil.rmtree(self.path / folder, ignore_errors=True)
        for file in ("config.json", "metrics.csv", ".lock"):
            (self.path / file).unlink(missing_ok=True)

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return locked(self.path)

    def checkpoint(self, which: str) -> Path:
        """Until an evaluation has chosen a best checkpoint, it is the latest."""
        if which not in ("best", "latest"):
            raise UsageError(f"--checkpoint is best or latest, not {which!r}.")
        path = self.path / "checkpoints" / f"{which}.npz"
        return path if path.exists() else path.with_name("latest.npz")
