"""Settings as users type them: reading, checking, and spelling them out as flags again."""

import dataclasses
import json
import math
import numbers
import os
import pkgutil
import tomllib
import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any

from ..errors import UsageError, suggest
from ..system.held import reference_to
from .presets import PRESETS
from .registry import AGENTS, MEMORIES
from .schema import CODE_SETTINGS, ENCODERS, Config

FIELDS = {field.name: field for field in dataclasses.fields(Config)}
REMOVED = {"--priority-norm": " Leave it out: importance weights always have a mean of 1 over the replay."}
_NAMES: dict[str, Any] = {
    "agent": AGENTS,
    "preset": PRESETS,
    "features": ENCODERS,
    "memory": (*MEMORIES, "none"),
}
_TAKING_CODE = (*CODE_SETTINGS, "env", "wrapper", "opponent")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_words(settings: Mapping[str, Any]) -> list[str]:
    """The flags that give these settings."""
    words = []
    for name, value in settings.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif isinstance(value, tuple):
            words += [flag(name), *map(str, value)]
        elif value is not None:
            text = json.dumps(value) if isinstance(value, dict) else str(value)
            words += [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
    return words


def kind_of(name: str) -> Any:
    """A setting's type, without its `| None`."""
    annotation = FIELDS[name].type
    return typing.get_args(annotation)[0] if isinstance(annotation, UnionType) else annotation


def to_number(name: str, value: Any, kind: type, low: float | None = None, high: float | None = None) -> Any:
    """Takes numbers and their spellings, 1e6 for a whole number among them."""
    try:
        number = float(value) if isinstance(value, str | numbers.Real) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if isinstance(value, bool) or not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise UsageError(
            f"{flag(name)} must be a {'whole number' if kind is int else 'number'}, not {value!r}."
        )
    if low is not None and number < low:
        raise UsageError(f"{flag(name)} must be at least {low:g}, not {value}.")
    if high is not None and number > high:
        raise UsageError(f"{flag(name)} must be at most {high:,.16g}, not {value}.")
    return kind(number)


def _scalar(name: str, value: Any, kind: type) -> Any:
    limits = FIELDS[name].metadata
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif name in _TAKING_CODE and callable(value):
        value = reference_to(value)
    if kind in (int, float):
        value = to_number(name, value, kind, limits["low"], limits["high"])
        if limits["above"] is not None and value <= limits["above"]:
            raise UsageError(f"{flag(name)} must be above {limits['above']:g}, not {value}.")
    elif not isinstance(value, kind):
        raise UsageError(
            f"{flag(name)} must be {'true or false' if kind is bool else 'text'}, not {value!r}."
        )
    names = _NAMES.get(name, limits["choices"])
    if names and value not in names and not (name in CODE_SETTINGS and ":" in value):
        own = ", or your own as module:name or path/to/file.py:name" if name in CODE_SETTINGS else ""
        raise UsageError(
            f"{flag(name)} cannot be {value!r}.{suggest(value, names)} Choices: {', '.join(names)}{own}."
        )
    return value


def _checked(name: str, value: Any) -> Any:
    kind = kind_of(name)
    if name == "ray" and isinstance(value, bool):
        return "local" if value else None
    if name == "choose_from" and isinstance(value, int):  # True for the only set, or a place in a Tuple.
        return {"True": "", "False": None}.get(str(value), str(value))
    if value is None and NoneType in typing.get_args(FIELDS[name].type):
        return None
    if typing.get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_scalar(name, item, typing.get_args(kind)[0]) for item in items)
    if typing.get_origin(kind) is dict:
        try:
            value = json.loads(value if isinstance(value, str) else json.dumps(value))
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"""{flag(name)} must be JSON, such as '{{"length": 20}}': {error}."""
            ) from error
        if not isinstance(value, dict):
            raise UsageError(f"""{flag(name)} must be a JSON object, such as '{{"length": 20}}'.""")
        return value
    return _scalar(name, value, kind)


def check(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings under their proper names and types."""
    checked = {}
    for key, value in settings.items():
        name = key.replace("-", "_")
        if name not in FIELDS:
            raise UsageError(
                f"There is no setting {key!r}.{REMOVED.get(flag(name)) or suggest(name, FIELDS)}"
            )
        if name in checked:
            raise UsageError(f"The setting {name} is given twice.")
        checked[name] = _checked(name, _short_name(name, value, settings.get("memory")))
    return checked


def _short_name(name: str, value: Any, memory: Any) -> Any:
    """Of a shipped class. One that serves two agents is the recurrent one if it is given a memory."""
    if name not in ("agent", "memory") or not isinstance(value, type):
        return value
    entries = _NAMES[name] if name == "agent" else MEMORIES
    names = [short for short, entry in entries.items() if pkgutil.resolve_name(entry.reference) is value]
    return names[0 if memory in (None, "none") else -1] if names else value


def read_file(path: str | os.PathLike[str], own_keys: Collection[str] = ()) -> dict[str, Any]:
    """The settings in a TOML file. Its `out` and the command's `own_keys` come as they are."""
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        out = {"out": str(table.pop("out"))} if "out" in table else {}
        own = {key: table.pop(key) for key in own_keys if key in table}
        return check(table) | out | own
    except UnicodeDecodeError as error:
        raise UsageError(f"Cannot read the config file {path}: save it as UTF-8.") from error
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the config file {path}: {error}") from error


def imported_names(settings: Mapping[str, Any]) -> dict[str, str]:
    """The user's own agent, memory and feature network, by the settings that name them."""
    return {name: settings[name] for name in CODE_SETTINGS if ":" in settings.get(name, "")}
