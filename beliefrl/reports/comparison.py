"""A comparison as one self-contained HTML page, and as CSV."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..results import AgentSummary, CompareResult
from ..system.files import atomic_write
from ..training.storage.metrics import read_metrics
from .curves import as_text, curve
from .pages import write_page, write_picture
from .statistics import by_env, interquartile_mean, label_of, match_tables, table


def _wrapped(label: str, width: int) -> str:
    return as_text("\n".join(textwrap.wrap(label, width, max_lines=3, break_on_hyphens=False)))


def draw_differences(summaries: Sequence[AgentSummary]) -> Figure | None:
    """A panel for each environment in which some arm has a paired interval."""
    envs = {
        env: arms for env, arms in by_env(summaries).items() if any(arm.difference_interval for arm in arms)
    }
    if not envs:
        return None
    heights = [1 + 0.55 * len(arms) for arms in envs.values()]
    figure = Figure(figsize=(9, sum(heights)), dpi=110, layout="constrained")
    panels = figure.subplots(len(envs), squeeze=False, height_ratios=heights)[:, 0]
    for panel, (env, arms) in zip(panels, envs.items(), strict=True):
        for place, arm in enumerate(arms):
            colour, marker = ("C3", "X") if arm.within_limits is False else ("C0", "o")
            if arm.difference_interval:
                panel.plot(arm.difference_interval, [place] * 2, color=colour)
            panel.plot(arm.difference or 0 if arm.returns else np.nan, place, marker, color=colour)
        panel.axvline(0, color="0.5", linestyle="--", linewidth=1)
        panel.set_yticks(range(len(arms)), [_wrapped(label_of(arm), 36) for arm in arms])
        panel.set(xlabel="difference in return", ylim=(len(arms) - 0.5, -0.5))
        panel.set_title(_wrapped(env, 60), loc="left")
        panel.grid(axis="x", alpha=0.3)
    return figure


def draw_curves(summaries: Sequence[AgentSummary]) -> Figure | None:
    """A row of learning curves for each environment that has any. An arm has the same colour in all."""
    curves = [(arm, *_curves_of(arm)) for arm in summaries]
    curves = [(arm, label, by_axis) for arm, label, by_axis in curves if by_axis[0]]
    if not curves:
        return None
    envs, labels = (
        list(dict.fromkeys(names))
        for names in zip(*((arm.env, label) for arm, label, _ in curves), strict=True)
    )
    legend_height = 0.3 + 0.2 * sum(1 + label.count("\n") for label in labels)
    figure = Figure(figsize=(10, 3.4 * len(envs) + legend_height), dpi=110, layout="constrained")
    rows = figure.subplots(len(envs), 2, sharey="row", squeeze=False)
    for arm, label, by_axis in curves:
        for panel, runs in zip(rows[envs.index(arm.env)], by_axis, strict=True):
            _draw_runs(panel, runs, label, f"C{labels.index(label)}")
    for panels, env in zip(rows, envs, strict=True):
        for panel, label in zip(panels, ("steps", "seconds of training"), strict=True):
            panel.set_xlabel(label)
            panel.grid(alpha=0.3)
        panels[0].set_ylabel("return while training")
        panels[0].set_title(_wrapped(env, 50) if len(envs) > 1 else "", loc="left")
    lines = {line.get_label(): line for panels in rows for line in panels[0].lines}
    figure.legend(lines.values(), lines, loc="outside lower center", frameon=False)
    return figure


def _curves_of(arm: AgentSummary) -> tuple[str, list[list[np.ndarray]]]:
    """The arm's label; and each run's points against steps, then against seconds."""
    runs = [read_metrics(Path(run)) for run in arm.runs]
    is_evaluated = all(any("eval_return" in row for row in rows) for rows in runs)
    y = "eval_return" if is_evaluated else "episode_return"
    remarks = ["training episodes"] * (not is_evaluated) + ["unfinished"] * bool(arm.unfinished)
    label = _wrapped(label_of(arm), 90) + (f" ({', '.join(remarks)})" if remarks else "")
    return label, [
        [points for rows in runs if (points := curve(rows, x, y)).size] for x in ("step", "seconds")
    ]


def _draw_runs(panel: Any, runs: Sequence[np.ndarray], label: str, colour: str) -> None:
    grid = np.linspace(min(points[0, 0] for points in runs), max(points[0, -1] for points in runs), 200)
    values = np.stack([np.interp(grid, *points) for points in runs], axis=-1)
    panel.plot(
        grid, interquartile_mean(values), color=colour, label=label, marker="o", markevery=[-1], markersize=3
    )
    panel.fill_between(grid, values.min(-1), values.max(-1), color=colour, alpha=0.15, linewidth=0)


def write_curves(path: Path, summaries: Sequence[AgentSummary]) -> Path | None:
    path.unlink(missing_ok=True)
    return write_picture(path, figure) if (figure := draw_curves(summaries)) else None


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run a text that starts like a formula. An apostrophe keeps it text."""
    is_formula = (
        isinstance(value, str) and re.match(r"\s*[-=+@]", value) and not re.fullmatch(r"[-+.\de]+", value)
    )
    return f"'{value}" if is_formula else value


def write_csv(path: Path, summaries: Sequence[AgentSummary]) -> None:
    rows: list[dict[str, Any]] = []
    for arm in summaries:
        low, high = arm.return_interval or (None, None)
        settings = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in arm.settings.items()
        }
        figures = {"return_iqm": arm.return_iqm, "return_low": low, "return_high": high}
        figures |= {"return_std": arm.return_std, "return_worst_tenth": arm.return_worst_tenth}
        low, high = arm.difference_interval or (None, None)
        figures |= {"difference": arm.difference, "difference_low": low, "difference_high": high}
        counts = {
            "steps_per_second": arm.steps_per_second,
            "runs": len(arm.returns),
            "failed": len(arm.failures),
            "unfinished": len(arm.unfinished),
            "within_limits": arm.within_limits,
        }
        info = {f"info/{key}": value for key, value in arm.info.items()}
        rows.append(
            {"env": arm.env, "name": arm.name, "agent": arm.agent, **settings, **figures, **counts, **info}
        )
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n"
    )
    header = {name: name for name in writer.fieldnames}
    writer.writerows({name: _as_cell(value) for name, value in row.items()} for row in [header, *rows])
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())


def write_report(
    result: CompareResult,
    differences: Mapping[str, Any],
    recordings: Mapping[str, Path],
    commands: Sequence[str],
) -> None:
    page, envs = Path(result.report), list(by_env(result.results))
    write_csv(Path(result.table), [*result.results, *result.aggregate])
    write_page(
        page,
        "comparison.html",
        title=f"Comparison on {envs[0] if len(envs) == 1 else f'{len(envs)} environments'}",
        results=table(result.results),
        aggregate=table(result.aggregate, "normalised score") if result.aggregate else None,
        matches=match_tables(result.matches),
        notes=result.notes,
        failures=[failure for summary in result.results for failure in summary.failures],
        answer=result.answer,
        gaps=draw_differences(result.results),
        curves=write_curves(page.with_name("curves.png"), result.results),
        differences=differences,
        episodes={
            label: {path.suffix: path for path in folder.glob("episode-000.*")}
            for label, folder in recordings.items()
            if (folder / "episode-000.png").exists()
        },
        commands=commands,
    )
