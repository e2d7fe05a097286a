"""Writes docs/flags.md from the config: python -m beliefrl.cli.reference > docs/flags.md"""

import dataclasses
from collections.abc import Iterable
from typing import Any

from .. import settings
from ..settings import Config
from ..settings.presets import PRESETS
from ..settings.registry import AGENTS, LONGEST_SHORT_EPISODE, MEMORIES, MIXING_DRQN, MIXING_DRQN_DENSE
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
        "by agent" if flags.depends_on_agent(field.name) else _show(getattr(Config(), field.name)),
        ", ".join(limits["choices"]) or " ".join(bounds),
        ", ".join(agents) or "all",
    ]


def _defaults(kind: str) -> str:
    configs, plain = (
        [dataclasses.asdict(settings.resolve({"agent": agent}, of)) for agent in AGENTS]
        for of in (kind, "vector")
    )
    rows = []
    for name, field in settings.FIELDS.items():
        differs = any(config[name] != other[name] for config, other in zip(configs, plain, strict=True))
        if name not in settings.DERIVED and (flags.depends_on_agent(name) if kind == "vector" else differs):
            needs = field.metadata["needs"]
            applies = [not needs or bool(needs & entry.traits) for entry in AGENTS.values()]
            cells = [
                _show(config[name]) if shown else "" for config, shown in zip(configs, applies, strict=True)
            ]
            rows.append([f"`{settings.flag(name)}`", *cells])
    return _table(["flag", *AGENTS], *rows)


def reference() -> str:
    sections = [
        "# Flags",
        "Generated from the settings schema. A TOML file and `beliefrl.train` take the same names. Each "
        "switch has a `--no-` form, and whole numbers may be written as `1e6`.",
    ]
    for group in GROUPS:
        rows = list(map(_setting_row, dataclasses.fields(group)))
        sections += [f"## {group.__doc__}", _table(["flag", "meaning", "default", "values", "agents"], *rows)]
    sections += ["## Defaults by agent", _defaults("vector")]
    for kind in ("grid", "image"):
        sections += [f"If the observation has {'an' if kind == 'image' else 'a'} {kind}:", _defaults(kind)]
    for memory, entry in MEMORIES.items():
        rows = [
            [
                ", ".join(
                    name for name, agent in AGENTS.items() if {needs.split()[0], "recurrent"} <= agent.traits
                ),
                " ".join(needs.split()[1:]) or "any",
                f"`{' '.join(settings.as_words(values))}`",
            ]
            for needs, values in entry.needs.defaults.items()
        ]
        if rows:
            sections += [f"With `--memory {memory}`:", _table(["agents", "observation", "flags"], *rows)]
    mixing = " ".join(settings.as_words(MIXING_DRQN))
    dense = " ".join(settings.as_words(MIXING_DRQN_DENSE))
    sections.append(
        f"With `--team vdn` or `qmix` and a vector observation, drqn has `{mixing}`. "
        f"If episodes have at most {LONGEST_SHORT_EPISODE} steps, and random play gets several rewards in "
        f"each, it has `{dense}`."
    )
    sections.append(
        "Sequences and minibatches then grow to [hold an episode](memory.md#sequences-follow-episodes)."
    )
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
