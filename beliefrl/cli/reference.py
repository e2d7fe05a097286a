"""Writes docs/flags.md from the config: python -m beliefrl.cli.reference > docs/flags.md"""

import dataclasses
from collections.abc import Iterable
from typing import Any

from .. import settings
from ..settings import Config
from ..settings.defaults import DERIVED_ROWS, Row, table
from ..settings.presets import PRESETS
from ..settings.registry import AGENTS, MEMORIES
from ..settings.schema import GROUPS
from . import flags


def _table(*rows: Iterable[str]) -> str:
    heading, *body = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([heading, "|---" * (heading.count(" | ") + 1) + "|", *body])


def _show(value: Any) -> str:
    return "" if value in (None, "", {}) else flags.show(value)


def _setting_row(field: dataclasses.Field[Any]) -> list[str]:
    limits, needs = field.metadata, field.metadata["needs"]
    words = {"low": "from", "above": "above", "high": "to"}
    bounds = [f"{word} {limits[key]:,.10g}" for key, word in words.items() if limits[key] not in (None, 1e15)]
    agents = [name for name, entry in AGENTS.items() if needs & entry.traits]
    if field.name == "recall_size":
        agents = [name for name in agents if "recurrent" in AGENTS[name].traits]
    return [
        f"`{settings.flag(field.name)}`",
        limits["help"],
        _show(getattr(Config(), field.name)),
        ", ".join(row.name for row in table(*MEMORIES) if field.name in row.values),
        ", ".join(limits["choices"]) or " ".join(bounds),
        ", ".join(agents) or "all",
    ]


def _default_row(row: Row) -> list[str]:
    unset = [f"no {settings.flag(name)}" for name, value in row.values.items() if value is None]
    values = ", ".join([f"`{' '.join(settings.as_words(row.values))}`", *unset])
    return [
        row.name,
        f"`{row.condition}`" if row.condition else "always",
        values if row.values else (row.rule.__doc__ or "").splitlines()[0],
    ]


def reference() -> str:
    sections = [
        "# Flags",
        "Generated from the settings schema. A TOML file and `beliefrl.train` take the same names. Each "
        "switch has a `--no-` form, and whole numbers may be written as `1e6`.",
    ]
    for group in GROUPS:
        rows = list(map(_setting_row, dataclasses.fields(group)))
        sections += [
            f"## {group.__doc__}",
            _table(["flag", "meaning", "default", "rows that change it", "values", "agents"], *rows),
        ]
    traits = [[name, " ".join(sorted(entry.traits))] for name, entry in AGENTS.items()]
    sections += [
        "## Table of defaults",
        "A setting has the value of the last row that applies, or else the default above. A class's own "
        "defaults, a preset, a config file and flags win over that, in this order. `describe` names the row "
        "behind each value.",
        "A row applies if each word of its condition holds: an agent's trait, a setting's value, the kind "
        "of observation, or a flag that was given. `a|b` means either, and `!a` means not. `shipped` is any "
        "agent of this page, or a subclass of one.",
        _table(["row", "condition", "sets"], *map(_default_row, [*table(*MEMORIES), *DERIVED_ROWS])),
        _table(["agent", "traits"], *traits),
    ]
    presets = [
        [f"`{name}`", text, f"`{' '.join(settings.as_words(values))}`" if values else "see [Parts](parts.md)"]
        for name, (text, values) in PRESETS.items()
    ]
    sections += ["## Presets", _table(["preset", "for", "flags"], *presets), "## Commands"]
    for command, summary in flags.SUMMARIES.items():
        is_training = command in flags.TRAINING_COMMANDS
        own = [
            [f"`{action.option_strings[0]}`", action.help or ""]
            for action in flags.make_parser(command)._actions
            if action.option_strings
            and action.dest not in ("help", "help_all", "version")
            and not (is_training and action.dest in settings.FIELDS)
        ]
        also = " It takes the settings above too." if is_training else ""
        sections += [f"### {command}", summary + also, _table(["flag", "meaning"], *own)]
    return "\n\n".join(sections)


if __name__ == "__main__":
    print(reference())
