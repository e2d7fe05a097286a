"""From what the user gave to a Config: checking, then defaults, preset, file and flags in that order."""

import dataclasses
import json
import math
import numbers
import os
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any

from .config import Config
from .console import notice
from .errors import UsageError, suggest
from .registry import AGENTS, PRESETS

FIELDS = {field.name: field for field in dataclasses.fields(Config)}
DERIVED = ("schedule_steps", "eval_every", "checkpoint_every", "epsilon_steps", "updates_per_session")
_REPLAY_ONLY = ("replay_size", "learning_starts", "burn_in")
ENCODERS = ("auto", "mlp", "grid", "small", "nature", "two-conv", "pooled")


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
        raise UsageError(f"{flag(name)} must be a {'whole ' * (kind is int)}number, not {value!r}.")
    if low is not None and number < low:
        raise UsageError(f"{flag(name)} must be at least {low:g}, not {value}.")
    if high is not None and number > high:
        raise UsageError(f"{flag(name)} must be at most {high:,.16g}, not {value}.")
    return kind(number)


def _scalar(name: str, value: Any, kind: type) -> Any:
    limits = FIELDS[name].metadata
    if kind in (int, float):
        value = to_number(name, value, kind, limits["low"], limits["high"])
        if limits["above"] is not None and value <= limits["above"]:
            raise UsageError(f"{flag(name)} must be above {limits['above']:g}, not {value}.")
    elif not isinstance(value, kind):
        raise UsageError(
            f"{flag(name)} must be {'true or false' if kind is bool else 'text'}, not {value!r}."
        )
    names: Any = {"agent": AGENTS, "preset": PRESETS, "features": ENCODERS}.get(name, limits["choices"])
    if names and value not in names and not (name == "features" and ":" in value):
        raise UsageError(
            f"{flag(name)} cannot be {value!r}.{suggest(value, names)} Choices: {', '.join(names)}."
        )
    return value


def _checked(name: str, value: Any) -> Any:
    kind = kind_of(name)
    if name == "ray" and isinstance(value, bool):
        return "local" if value else None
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
            raise UsageError(f"There is no setting {key!r}.{suggest(name, FIELDS)}")
        if name in checked:
            raise UsageError(f"The setting {name} is given twice.")
        checked[name] = _checked(name, value)
    return checked


def read_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The settings in a TOML file, and its `out` if it has one."""
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        out = {"out": str(table.pop("out"))} if "out" in table else {}
        return check(table) | out
    except UnicodeDecodeError as error:
        raise UsageError(f"Cannot read the config file {path}: save it as UTF-8.") from error
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the config file {path}: {error}") from error


def choose(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The user's choices that apply to their agent, on top of their preset's."""
    given = check(settings)
    if not given.get("env"):
        raise UsageError("Name an environment with --env, such as --env tf/TMaze-v0.")
    agent = given.setdefault("agent", Config.agent)
    traits = AGENTS[agent].traits

    replay = f" with --replay {given.get('replay', Config.replay)}"

    def why_unused(name: str) -> str | None:
        """None if the setting applies; otherwise the flag that rules it out, or "" if the agent does."""
        if (needs := FIELDS[name].metadata["needs"]) and not needs & traits:
            return ""
        if name == "workers" and "a3c" not in traits and not given.get("ray"):
            return " without --ray"
        if name in _REPLAY_ONLY and given.get("replay") == "none":
            return replay
        if name.startswith("priority_") and given.get("replay") != "prioritized":
            return replay
        if name in ("replay_ratio", "epochs") and given.get("updates_per_session"):
            return " with --updates-per-session"
        return None

    unused = {name: reason for name in given if (reason := why_unused(name)) is not None}
    for reason in dict.fromkeys(unused.values()):
        names = ", ".join(flag(name) for name in unused if unused[name] == reason)
        notice(f"{names}: not used by {agent}{reason}.")
    return {name: value for name, value in _on_preset(given).items() if why_unused(name) is None}


def _on_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    preset = PRESETS[given["preset"]][1] if given.get("preset") else {}
    return _implied(preset) | _implied(given)


def _implied(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Alone, --n-step asks for plain n-step returns, and --target-period for hard target updates."""
    pairs = (("n_step", "td_lambda"), ("target_period", "target_tau"))
    return {implied: 1.0 for name, implied in pairs if settings.get(name)} | dict(settings)


def resolve(chosen: Mapping[str, Any], observation_kind: str = "vector") -> Config:
    """Fill in the defaults for this agent and kind of observation, and those that follow from others."""
    entry = AGENTS[chosen["agent"]]
    defaults = {**entry.defaults["vector"], **entry.defaults[observation_kind]}
    if observation_kind == "image":
        defaults |= {"eval_episodes": 8, "final_episodes": 24}
    if chosen.get("features") == "mlp":
        defaults["hidden"] = entry.defaults["vector"].get("hidden", Config.hidden)
    config = Config(**defaults | dict(chosen))
    if config.replay == "none" and "t_max" not in chosen:  # A sequence then lies inside one session.
        config = dataclasses.replace(config, t_max=max(config.t_max, config.sequence_length or 1))
    if len(config.resize) > 2:
        raise UsageError("--resize takes a height and a width, or one size for both.")
    if config.target_return is not None and config.eval_every == 0:
        raise UsageError("--target-return needs evaluations, but --eval-every 0 turns them off.")

    schedule = config.schedule_steps or config.steps
    session = config.n_envs * config.t_max
    batch_size = config.batch_size or session
    if "q" in entry.traits:
        updates = max(1, round(config.replay_ratio * session / max(batch_size, config.sequence_length or 1)))
    else:
        length = min(config.sequence_length or config.t_max, config.t_max) if config.memory != "none" else 1
        sequences = config.n_envs * math.ceil(config.t_max / length)
        updates = config.epochs * math.ceil(sequences / max(1, batch_size // length))
    derived: dict[str, Any] = {
        "schedule_steps": schedule,
        "eval_every": max(1, schedule // 20),
        "checkpoint_every": max(1, schedule // 10),
        "epsilon_steps": max(1, schedule // 5),
        "updates_per_session": updates,
    }
    unset = {name: value for name, value in derived.items() if getattr(config, name) is None}
    return dataclasses.replace(config, **unset)


def choices_behind(config: Config, observation_kind: str) -> dict[str, Any]:
    """Choices that lead to `config`, without those that follow from the defaults or from each other."""
    values = dataclasses.asdict(config)
    chosen = {name: values[name] for name in ("agent", "env", "steps", "preset") if values[name]}
    while True:
        reached = dataclasses.asdict(resolve(_on_preset(chosen), observation_kind))
        differing = [name for name in values if name not in chosen and values[name] != reached[name]]
        if not differing:
            return chosen
        causes = [name for name in differing if name not in DERIVED]
        chosen |= {name: values[name] for name in causes or differing}
