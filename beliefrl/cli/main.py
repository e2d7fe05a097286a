"""The command line: runs a command, prints its result, and turns errors into exit statuses."""

import contextlib
import dataclasses
import errno
import io
import json
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from .. import api
from ..display import cell_text
from ..errors import TrainingError, UsageError, WriteError
from ..results import (
    CompareResult,
    DescribeResult,
    EvalResult,
    ExplainResult,
    ExportResult,
    TrainResult,
    TuneResult,
    result_line,
    score_text,
)
from ..settings.presets import PRESETS
from ..settings.registry import AGENTS, MEMORIES
from ..system import process
from ..system.console import command, redirected, say
from . import flags

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OTHER_ENVS = (
    "Any Gymnasium id works too, those of popgym, minigrid, ale-py and minatar among them; so does "
    "envpool/ID. "
    "Name your own as module:Id-v0, module:name or path/to/file.py:name."
)


def _catalog() -> dict[str, Any]:
    from ..envs import COMPILED

    return {
        "agents": {name: entry.summary for name, entry in AGENTS.items()},
        "memories": {name: entry.summary for name, entry in MEMORIES.items()},
        "environments": dict.fromkeys(COMPILED, "compiled"),
        "presets": {name: summary for name, (summary, _) in PRESETS.items()},
    }


_COMMANDS: dict[str, Callable[..., Any]] = {
    "train": api.train,
    "resume": api.resume,
    "describe": api.describe,
    "eval": api.evaluate,
    "compare": api.compare,
    "tune": api.tune,
    "explain": api.explain,
    "export": api.export,
    "list": _catalog,
}


def _columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _markdown(rows: list[list[Any]]) -> list[str]:
    """Aligned, so that it reads in a terminal too."""
    cells = [[flags.show(cell).replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells]


def _as_text(result: Any) -> list[str]:
    if isinstance(result, EvalResult):
        mean_length = sum(result.lengths) / len(result.lengths)
        episodes = f"episode{'s' * (len(result.returns) > 1)} of mean length {mean_length:,.5g}"
        return [*result.recordings, score_text(result, episodes)]
    if isinstance(result, DescribeResult):
        parts, settings = (_markdown(rows) for rows in result.tables())
        title = f"{result.agent} ({result.paper})" if result.paper else result.agent
        departures = (
            [f"{title}, with these parts:", "", *parts] if result.parts else [f"{title}, with no parts."]
        )
        return [*departures, "", *settings]
    if isinstance(result, ExportResult):
        paths = [result.saved_model, result.tflite, result.signature, result.onnx]
        return [f"{name}: {folder}" for name, folder in result.folders.items()] or [x for x in paths if x]
    if isinstance(result, CompareResult):
        from ..reports.statistics import match_tables, table

        overall = ["", *_columns(table(result.aggregate, "normalised score"))] if result.aggregate else []
        return [
            *result.answer,
            "",
            *_columns(table(result.results)),
            *overall,
            *(line for rows in match_tables(result.matches).values() for line in ["", *_columns(rows)]),
            f"Report: {result.report}",
            f"Table: {result.table}",
        ]
    if isinstance(result, TuneResult):
        rows = [["settings", "return on fresh seeds", "each seed"]]
        rows.append(["best", cell_text(result.best_return), cell_text(result.best_returns)])
        rows.append(["defaults", cell_text(result.default_return), cell_text(result.default_returns)])
        return [
            *_columns(rows),
            f"Report: {result.report}",
            *([f"Train with: {command('--config', result.config)}"] if result.beats_defaults() else []),
        ]
    if isinstance(result, ExplainResult):
        return [
            f"Return by observations remembered: {cell_text(result.return_by_span)}",
            f"Return without the reward as an input: {cell_text(result.return_without_reward)}",
            *(f"R² of {key} from the {cell_text(fits)}" for key, fits in result.probes.items()),
            f"Report: {result.report}",
        ]
    if isinstance(result, dict):
        lines = []
        for title, entries in result.items():
            lines += [title, *(f"  {name:26}{summary}" for name, summary in entries.items()), ""]
        return [*lines, _OTHER_ENVS]
    return []


def _run(words: Sequence[str]) -> int:
    name, arguments = flags.parse(words or ["--help"])
    as_json = arguments.pop("json", False)
    # Whatever an environment prints must not get into the JSON.
    with contextlib.ExitStack() as stack:
        if as_json:
            stack.enter_context(redirected(1, 2))
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        result = _COMMANDS[name](**arguments)
    if as_json:
        print(json.dumps(result if isinstance(result, dict) else dataclasses.asdict(result)))
    elif isinstance(result, TrainResult) and arguments.get("quiet"):  # Otherwise training has said it.
        print(result_line(result))
    elif lines := _as_text(result):
        print("\n".join(lines))
    return int(isinstance(result, CompareResult) and any(summary.failures for summary in result.results))


def main(words: Sequence[str] | None = None) -> int:
    if words is None:  # Started as a program, not called by one.
        process.claim()
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # A locale may lack characters such as λ.
                stream.reconfigure(errors="backslashreplace")
    try:
        return _run(sys.argv[1:] if words is None else words)
    except UsageError as error:
        say(f"error: {error}")
        return 2
    except (TrainingError, WriteError) as error:
        say("\n".join([f"error: {error}", *getattr(error, "__notes__", ())]))
        return 1
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:  # As for a library's temporary file.
            say(f"error: Cannot write {error.filename or 'a file'}: {error.strerror}.")
        else:
            traceback.print_exc()
        return 1
