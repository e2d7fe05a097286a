"""The arms of a comparison: planning them, naming those of existing runs, and finding how they differ."""

import itertools
import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .. import settings
from ..errors import UsageError
from ..settings import Config
from ..settings.schema import PREPROCESSING
from ..system.held import reference_to
from ..training.storage.rundir import Run

# A ranking is fair only where these agree, so labels show them even between different agents.
_TERMS = ("steps", *PREPROCESSING)
_INPUTS = {"previous_action": "the previous action", "previous_reward": "the previous reward"}
_OF_ONE_RUN = ("seed", "device", "ray")
_SWITCHES = {"true": True, "on": True, "false": False, "off": False}


@dataclass
class Arm:
    """An agent with its varied settings, or a baseline, on one environment."""

    env: str
    agent: str
    varied: dict[str, Any] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    name: str = ""  # If the user gave it one.
    is_baseline: bool = False

    @property
    def label(self) -> str:
        return self.name or " ".join([self.agent, *settings.as_words(self.varied)])


class NamedArms(NamedTuple):
    """The tables `[arms.NAME]`, by their names."""

    trained: dict[str, dict[str, Any]]
    saved: dict[str, list[Path]]
    controllers: dict[str, str]


def read_named_arms(tables: Any) -> NamedArms:
    """Each has settings to train with, or the key `runs`, or the key `controller`."""
    if not isinstance(tables, Mapping) or not all(isinstance(table, Mapping) for table in tables.values()):
        raise UsageError("arms must have a table for each arm, such as [arms.careful].")
    arms = NamedArms({}, {}, {})
    for name, table in tables.items():
        if not table.keys() & {"runs", "controller"}:
            arms.trained[str(name)] = settings.check(table)
            if "seed" in table:
                raise UsageError(f"The arm {name!r} cannot have a seed of its own. All count up from --seed.")
            continue
        (key, value), *others = table.items()
        value = reference_to(value) if key == "controller" and callable(value) else value
        values = list(value) if key == "runs" and isinstance(value, list | tuple) else [value]
        if others or not values or not all(isinstance(each, str | os.PathLike) for each in values):
            raise UsageError(
                f"The arm {name!r} takes a list of `runs`, or one `controller`, and then nothing else."
            )
        if key == "runs":
            arms.saved[str(name)] = list(map(Path, values))
        else:
            arms.controllers[str(name)] = str(value)
    return arms


def env_label(config: Config, leave_out: Collection[str] = ()) -> str:
    """Of the environment that a run is scored in, without the keywords of the settings in `leave_out`."""
    kwargs: dict[str, Any] = {}
    for name in ("env_kwargs", "eval_env_kwargs"):
        kwargs |= {} if name in leave_out else getattr(config, name)
    return f"{config.env} {json.dumps(kwargs, sort_keys=True)}" if kwargs else config.env


def read_variations(vary: Mapping[str, Any] | Sequence[str] | str) -> dict[str, list[Any]]:
    """From a table of lists, or from entries such as "lr=0.001,0.003"."""
    if isinstance(vary, Mapping):
        pairs = list(vary.items())
    elif not isinstance(vary, Sequence):
        raise UsageError(f"vary must be a table of lists, such as lr = [0.001, 0.003], not {vary!r}.")
    else:
        entries = [str(entry).partition("=") for entry in ([vary] if isinstance(vary, str) else vary)]
        pairs = [
            (key, [text.strip() for text in values.split(",")] if values else None)
            for key, _, values in entries
        ]
    variations: dict[str, list[Any]] = {}
    for key, values in pairs:
        name = key.removeprefix("--").replace("-", "_")
        if not isinstance(values, list | tuple) or not values:
            raise UsageError(f"--vary needs a list of values for {key}, such as lr=0.001,0.003.")
        if name in ("agent", "env", "seed"):
            raise UsageError(f"To vary the {name}, use --{name}s.")
        if name in settings.FIELDS and settings.kind_of(name) is bool:
            values = [_SWITCHES.get(str(value).lower(), value) for value in values]
        variations.setdefault(name, []).extend(settings.check({name: value})[name] for value in values)
    return variations


def combinations(variations: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(variations, values, strict=True)) for values in itertools.product(*variations.values())]


def grouped(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs that differ only in their seed. A label has the agent, and the flags that set its groups apart."""
    configs = [run.config for run in runs]

    def flags_apart(config: Config) -> list[str]:
        rivals = [other for other in configs if other.agent == config.agent]
        names = [name for name in settings.FIELDS if name not in _OF_ONE_RUN]
        values = {name: [getattr(c, name) for c in (configs if name in _TERMS else rivals)] for name in names}
        varied = [name for name in names if any(value != getattr(config, name) for value in values[name])]
        derived = settings.DERIVED if set(varied) - set(settings.DERIVED) else ()
        return settings.as_words({name: getattr(config, name) for name in varied if name not in derived})

    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(" ".join([run.config.agent, *flags_apart(run.config)]), []).append(run)
    return groups


def unasked_differences(configs: Mapping[str, Config], varied: Sequence[str]) -> list[list[Any]]:
    """A table of the settings that differ between arms though nobody varied them; empty if there are none."""
    traits = {
        label: settings.entry_for(config.agent, config.memory).traits for label, config in configs.items()
    }
    rows = []
    for name, setting in settings.FIELDS.items():
        needs = setting.metadata["needs"]
        values = {
            label: getattr(config, name)
            for label, config in configs.items()
            if not needs or needs & traits[label]
        }
        if (
            name not in ("agent", *_OF_ONE_RUN, *settings.DERIVED, *varied)
            and len(set(map(repr, values.values()))) > 1
        ):
            rows.append([settings.flag(name), *(values.get(label) for label in configs)])
    return [["setting", *configs], *rows] if rows else []


def notes_on_inputs(configs: Mapping[str, Config], varied: Sequence[str]) -> list[str]:
    notes = []
    for name, words in _INPUTS.items():
        getting = [label for label, config in configs.items() if getattr(config, name)]
        if name not in varied and 0 < len(getting) < len(configs):
            notes.append(
                f"Only {', '.join(getting)} also got {words} as an input, so a gain need not come from "
                f"memory. {settings.flag(name)} or {settings.flag(f'no_{name}')} makes all alike."
            )
    return notes
