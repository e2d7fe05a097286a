"""Checksums of the user's files behind a run or a score, which tell a study when that is out of date."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..settings.schema import CODE_SETTINGS
from ..system.held import was_passed
from ..system.usercode import local_files

OF_THE_ENV = ("env", "wrapper", "env_kwargs", "eval_env_kwargs")


def checksums(settings: Mapping[str, Any]) -> dict[str, str]:
    """By the setting that names the files. Installed packages do not count."""
    found: dict[str, str] = {}
    for name in (*OF_THE_ENV, *CODE_SETTINGS, "controller", "opponent", "demos", "init"):
        digest, files = hashlib.sha256(), sorted(set(_files(name, settings.get(name) or ())))
        for file in files:
            with file.open("rb") as opened:
                digest.update(hashlib.file_digest(opened, "sha256").digest())
        found |= {name: digest.hexdigest()[:16]} if files else {}
    return found


def _files(name: str, value: Any) -> Iterator[Path]:
    if isinstance(value, Mapping | tuple | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _files(name, inner)
    elif name == "init" or (name == "opponent" and os.path.isdir(value)):
        yield from Path(value).glob("checkpoints/*.npz")
    elif name == "demos" or (name.endswith("kwargs") and isinstance(value, str)):
        if os.path.isfile(path := os.path.expanduser(value)):
            yield Path(path)
        elif name == "demos":  # An environment's folder may be where it writes.
            yield from filter(Path.is_file, Path(path).glob("**/[!.]*"))
    elif isinstance(value, str) and ":" in value and not was_passed(value):
        yield from local_files(value.rpartition(":")[0])
