"""The command line's grammar. Training flags are generated from the config."""

import argparse
import dataclasses
import typing
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from ..errors import UsageError, suggest
from ..settings import FIELDS, flag, kind_of
from ..settings.checking import REMOVED
from ..settings.defaults import table
from ..settings.schema import CODE_SETTINGS, GROUPS, OF_CONTROLLERS
from .short_help import SHORT_HELP, ShortHelp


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
                raise UsageError(
                    f"There is no flag {name}.{REMOVED.get(name) or suggest(name, self.flags())}"
                )
        return vars(self.parse_args(words))


def show(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return " ".join(map(str, value)) or "none" if isinstance(value, tuple) else str(value)


def depends_on_agent(name: str) -> bool:
    return any(name in row.values for row in table() if row.source == "agent" and "--" not in row.condition)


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
    elif name == "choose_from":
        options = {"nargs": "?", "const": "", "metavar": "KEY"}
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
    "eval": "Play fresh episodes with a saved agent or a controller, and record them.",
    "resume": "Go on with a run from its latest checkpoint.",
    "describe": "Say what a run is made of, or what these flags would train.",
    "compare": "Train agents and settings on environments and seeds, and write one report.",
    "tune": "Search for better settings, and check them on fresh seeds.",
    "explain": "Write a page on what a saved agent remembers.",
    "export": "Write a saved agent as a SavedModel, a LiteRT file and, if asked, ONNX.",
    "list": "Show the agents, memories, environments and presets.",
}
TRAINING_COMMANDS = ("train", "describe", "compare", "tune")
_USAGES = {
    "train": "[train] --agent AGENT --env ENV [flags]",
    "eval": "eval RUN [flags] | eval --controller NAME --env ENV [flags]",
    "compare": "compare [RUN ...] [--agents AGENT ... --envs ENV ...] [flags]",
    "tune": "tune --agent AGENT --env ENV [--trials N] [--steps N] [flags]",
    "describe": "describe RUN | describe [the flags of train]",
    "list": "list",
}


def _add_quiet(parser: _Parser) -> None:
    parser.add_argument("--quiet", action="store_true", help="print only the result")


def _add_checkpoint(parser: _Parser) -> None:
    parser.add_argument("--checkpoint", metavar="best|latest", help="(default: best)")


_ROOM = "room for a set's items, or a graph's nodes (default: the run's)"


def _add_run_in_its_env(parser: _Parser, **options: Any) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory", **options)
    _add_setting(parser, "env", "the environment, if it has moved or changed")
    _add_setting(parser, "env_kwargs", "keywords to change, as a JSON object; with --env, all the keywords")
    _add_setting(parser, "device")


def _add_episodes(parser: _Parser, default: int) -> None:
    _add_checkpoint(parser)
    parser.add_argument("--episodes", metavar="N", help=f"(default: {default})")
    _add_setting(parser, "seed", "seed of the episodes (default: 0)")
    _add_setting(parser, "eval_max_steps")
    _add_setting(parser, "max_items", _ROOM)


def _add_study(parser: _Parser, seeds: str) -> None:
    parser.add_argument("--seeds", metavar="N", help=f"{seeds}, counting up from --seed (default: 3)")
    parser.add_argument(
        "--jobs", metavar="N", help="runs at a time (default: one for each core, or two for each GPU)"
    )
    parser.add_argument("--out", metavar="DIR", help="for the runs and the report (default: under runs/)")


def _train(parser: _Parser) -> None:
    _add_quiet(parser)
    parser.add_argument("--out", metavar="RUN", help="the new run directory (default: under runs/)")
    _add_settings(parser)


def _describe(parser: _Parser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="?", help="a run directory")
    _train(parser)


def _resume(parser: _Parser) -> None:
    _add_quiet(parser)
    _add_run_in_its_env(parser)
    _add_setting(parser, "steps", "the steps to reach in all (default: the run's own)")
    _add_setting(parser, "ray", "another Ray cluster, for a run that was started on one")
    _add_setting(parser, "restarts", "how often a failed environment is made anew (default: the run's)")
    _add_settings(parser, leave_out=["env", "env_kwargs", "device", "steps", "ray", "restarts"])


def _eval(parser: _Parser) -> None:
    add = parser.add_argument
    _add_run_in_its_env(parser, nargs="?")
    _add_episodes(parser, default=10)
    add("--controller", metavar="NAME", help="play random, or your class or function, in place of an agent")
    _add_setting(parser, "info", "numbers from info, each as KEY[:last|sum|mean|max] (default: the run's)")
    _add_setting(parser, "restarts", "how often a failed environment is made anew (default: the run's)")
    _add_setting(parser, "at_most", "limits to check, each as KEY[:last|sum|mean|max]=X (default: the run's)")
    _add_setting(parser, "opponent", "in a game: random, runs or controllers (default: the run's)")
    add("--record", metavar="DIR", help="write a video, a trajectory and a belief picture of each episode")
    add("--pick", metavar="first|worst|best", help="which episodes to record (default: first)")
    add("--videos", metavar="N", help="how many to record (default: all; of the worst or best, 1)")
    add("--video", metavar="mp4|gif", help="(default: mp4)")
    add("--wipe-memory", action="store_true", help="zero the recurrent state at every step")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--deterministic", action="store_true", help="take the greedy or most likely action")
    mode("--stochastic", action="store_false", dest="deterministic", help="choose as in training")
    for name in CODE_SETTINGS:
        _add_setting(parser, name, "the run's own, if it has moved or was passed from Python")
    for name in OF_CONTROLLERS:
        _add_setting(parser, name, f"without a run: {FIELDS[name].metadata['help']}")


def _compare(parser: _Parser) -> None:
    add, many = parser.add_argument, dict[str, Any](nargs="+", action="extend")
    add("runs", metavar="RUN", nargs="*", help="existing run directories to include")
    add("--agents", metavar="AGENT", help="the agents to train", **many)
    add("--envs", metavar="ENV", help="several environments, in place of --env", **many)
    add("--vary", metavar="SETTING=A,B", help="train with each value; several give every combination", **many)
    add("--baselines", metavar="NAME", help="controllers to score too: random, or your own", **many)
    _add_study(parser, "seeds for each arm")
    _add_settings(parser, leave_out=["agent"])


def _tune(parser: _Parser) -> None:
    parser.add_argument("--trials", metavar="N", help="runs of --steps each to search with (default: 20)")
    _add_study(parser, "fresh seeds for the best settings and for the defaults")
    _add_settings(parser)


def _explain(parser: _Parser) -> None:
    _add_run_in_its_env(parser)
    _add_episodes(parser, default=64)
    parser.add_argument("--seconds", metavar="X", help="the time for trying shorter memories (default: 60)")
    parser.add_argument("--out", metavar="DIR", help="for explanation.html (default: the run's directory)")


def _export(parser: _Parser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run directory")
    _add_checkpoint(parser)
    add("--out", metavar="DIR", required=True, help="a new folder")
    add("--onnx", action="store_true", help="also write policy.onnx")
    _add_setting(parser, "max_items", _ROOM)
    for name in CODE_SETTINGS:
        _add_setting(parser, name, "the run's own, if it has moved or was passed from Python")
    add("--allow-imports", action="store_true", help="import the agent, memory or network that the run names")


_GRAMMARS = {
    "train": _train,
    "resume": _resume,
    "describe": _describe,
    "eval": _eval,
    "compare": _compare,
    "tune": _tune,
    "explain": _explain,
    "export": _export,
}


def make_parser(command: str) -> _Parser:
    others = "\n".join(f"  {name:9}{summary}" for name, summary in SUMMARIES.items())
    parser = _Parser(
        usage=f"beliefrl {_USAGES.get(command, f'{command} RUN [flags]')}",
        description=f"commands, each with its own --help:\n{others}"
        if command == "train"
        else SUMMARIES[command],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    if command in SHORT_HELP:
        parser.add_argument("-h", "--help", action=ShortHelp, const=command, nargs=0, help="the common flags")
    else:
        parser.add_argument("-h", "--help", action="help", help="every flag")
    parser.add_argument("--help-all", action="help", help="every flag")
    parser.add_argument("--version", action="version", version=f"beliefrl {__version__}")
    parser.add_argument(
        "--json", action="store_true", help="print the result on standard output, as one JSON object"
    )
    if command in _GRAMMARS:
        _GRAMMARS[command](parser)
    return parser


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and its arguments by their Python names."""
    command = "train"
    if words and not words[0].startswith("-"):
        command, *words = words
        if command not in SUMMARIES:
            raise UsageError(f"There is no command {command!r}.{suggest(command, SUMMARIES)} See --help.")
    return command, make_parser(command).parse(words)
