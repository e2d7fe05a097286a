"""The command line's grammar. Training flags are generated from the config."""

import argparse
import dataclasses
import typing
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from ..errors import UsageError, suggest
from ..settings import FIELDS, flag, kind_of
from ..settings.registry import AGENTS
from ..settings.schema import GROUPS, PREPROCESSING


class _Parser(argparse.ArgumentParser):
    """Gives only the arguments that were typed, and answers a mistake with its nearest fix."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See --help.")

    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        for word in words:
            name = word.partition("=")[0]
            if name.startswith("--") and name not in self.flags():
                raise UsageError(f"There is no flag {name}.{suggest(name, self.flags())}")
        return vars(self.parse_args(words))


def show(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return " ".join(map(str, value)) or "none" if isinstance(value, tuple) else str(value)


def depends_on_agent(name: str) -> bool:
    return any(name in entry.defaults["vector"] for entry in AGENTS.values())


def _default_of(name: str) -> str:
    default = FIELDS[name].default
    if depends_on_agent(name):
        return " (default: depends on the agent)"
    return "" if default in (None, "", (), dataclasses.MISSING) else f" (default: {show(default)})"


def _add_setting(parser: Any, name: str, help: str | None = None) -> None:
    kind, choices = kind_of(name), FIELDS[name].metadata["choices"]
    options: dict[str, Any] = {"metavar": "|".join(choices) or {int: "N", float: "X"}.get(kind, name.upper())}
    if kind is bool:
        options = {"action": argparse.BooleanOptionalAction}
    elif typing.get_origin(kind) is tuple:
        options = (
            {"nargs": "*", "action": "extend", "metavar": "NAME"}
            if typing.get_args(kind)[0] is str
            else {"nargs": "*", "metavar": "N"}
        )
    elif name == "ray":
        options = {"nargs": "?", "const": "local", "metavar": "ADDRESS"}
    parser.add_argument(flag(name), help=help or FIELDS[name].metadata["help"] + _default_of(name), **options)


def _add_settings(parser: _Parser, leave_out: Sequence[str] = ()) -> None:
    parser.add_argument(
        "--config", metavar="FILE.toml", help="settings by the same names; flags win over them"
    )
    for group_class in GROUPS:
        group = parser.add_argument_group(group_class.__doc__)
        for field in dataclasses.fields(group_class):
            if field.name not in leave_out:
                _add_setting(group, field.name)


SUMMARIES = {
    "train": "Train an agent. This is the default command.",
    "eval": "Play fresh episodes with a saved agent, and record them.",
    "resume": "Go on with a run from its latest checkpoint.",
    "compare": "Train several agents on several seeds, and write one report.",
    "export": "Write a saved agent as a SavedModel and a LiteRT file.",
    "list": "Show the agents, environments and presets.",
}


def make_parser(command: str) -> _Parser:
    usage = {
        "train": "[train] --agent AGENT --env ENV [flags]",
        "compare": "compare [RUN ...] [--agents AGENT ... --env ENV] [flags]",
        "list": "list",
    }.get(command, f"{command} RUN [flags]")
    others = "\n".join(f"  {name:9}{summary}" for name, summary in SUMMARIES.items())
    description = (
        f"commands, each with its own --help:\n{others}" if command == "train" else SUMMARIES[command]
    )
    parser = _Parser(
        usage=f"beliefrl {usage}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--version", action="version", version=f"beliefrl {__version__}")
    add("--json", action="store_true", help="print the result on standard output, as one JSON object")
    if command in ("resume", "export"):
        add("run", metavar="RUN", help="a run directory")
    if command in ("train", "resume"):
        add("--quiet", action="store_true", help="no summary and no progress bar")
    if command in ("eval", "export"):
        add("--checkpoint", metavar="best|latest", help="(default: best)")
    if command in ("eval", "resume"):
        _add_setting(parser, "env", "the environment, if it has moved or changed")
        _add_setting(
            parser, "env_kwargs", "keywords to change, as a JSON object; with --env, all the keywords"
        )
        _add_setting(parser, "device")
    if command == "train":
        add("--out", metavar="RUN", help="the new run directory (default: under runs/)")
        _add_settings(parser)
    elif command == "resume":
        _add_setting(parser, "steps", "the steps to reach in all (default: the run's own)")
        _add_setting(parser, "ray", "another Ray cluster, for a run that was started on one")
    elif command == "eval":
        add("run", metavar="RUN", nargs="?", help="a run directory")
        add(
            "--controller",
            metavar="NAME",
            help="play random, or your class or function, in place of an agent",
        )
        add("--episodes", metavar="N", help="(default: 10)")
        _add_setting(parser, "info", "numbers from info, each as KEY[:last|sum|mean] (default: the run's)")
        for name in PREPROCESSING:
            _add_setting(parser, name, f"without a run: {FIELDS[name].metadata['help']}")
        _add_setting(parser, "seed", "seed of the episodes (default: 0)")
        add(
            "--record", metavar="DIR", help="write a video, a trajectory and a belief picture of each episode"
        )
        add("--video", metavar="mp4|gif", help="(default: mp4)")
        add("--wipe-memory", action="store_true", help="zero the recurrent state at every step")
        mode = parser.add_mutually_exclusive_group().add_argument
        mode("--deterministic", action="store_true", help="take the greedy or most likely action")
        mode("--stochastic", action="store_false", dest="deterministic", help="choose as in training")
        _add_setting(parser, "eval_max_steps", FIELDS["eval_max_steps"].metadata["help"])
    elif command == "export":
        add("--out", metavar="DIR", required=True, help="a new folder")
        add("--onnx", action="store_true", help="also write policy.onnx")
        add(
            "--allow-imports",
            action="store_true",
            help="import the agent, memory or network that the run names",
        )
    elif command == "compare":
        add("runs", metavar="RUN", nargs="*", help="existing run directories to include")
        add("--agents", metavar="AGENT", nargs="+", help="the agents to train")
        add("--seeds", metavar="N", help="seeds for each agent, counting up from --seed (default: 3)")
        add("--jobs", metavar="N", help="runs at a time (default: the number of cores)")
        add("--out", metavar="DIR", help="for the runs and the report (default: under runs/)")
        _add_settings(parser, leave_out=["agent"])
    return parser


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and its arguments by their Python names."""
    command = "train"
    if words and not words[0].startswith("-"):
        command, *words = words
        if command not in SUMMARIES:
            raise UsageError(f"There is no command {command!r}.{suggest(command, SUMMARIES)} See --help.")
    return command, make_parser(command).parse(words)
