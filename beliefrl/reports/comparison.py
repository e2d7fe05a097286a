"""A comparison as one self-contained HTML page, and as CSV."""

import csv
import io
import json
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
from .statistics import FEWEST_FOR_AN_INTERVAL, by_env, interquartile_mean, label_of, table


def draw_curves(summaries: Sequence[AgentSummary]) -> Figure:
    """A row for each environment. An arm has the same colour in all."""
    envs, labels = by_env(summaries), list(dict.fromkeys(map(label_of, summaries)))
    figure = Figure(figsize=(10, 3.4 * len(envs) + 0.3 + 0.12 * len(labels)), dpi=110, layout="constrained")
    rows = figure.subplots(len(envs), 2, sharey="row", squeeze=False)
    for panels, (env, arms) in zip(rows, envs.items(), strict=True):
        for arm in arms:
            _draw_arm(panels, arm, f"C{labels.index(label_of(arm))}")
        for panel, label in zip(panels, ("steps", "seconds of training"), strict=True):
            panel.set_xlabel(label)
            panel.grid(alpha=0.3)
        panels[0].set_ylabel("evaluation return")
        panels[0].set_title(as_text(env), loc="left")
    if lines := {line.get_label(): line for panels in rows for line in panels[0].lines}:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_arm(panels: Sequence[Any], arm: AgentSummary, colour: str) -> None:
    runs = [read_metrics(Path(run)) for run in arm.runs]
    is_evaluated = all(any("eval_return" in row for row in rows) for rows in runs)
    y, label = "eval_return" if is_evaluated else "episode_return", as_text(label_of(arm))
    for panel, x in zip(panels, ("step", "seconds"), strict=True):
        if not runs and arm.returns:
            panel.axhline(arm.returns[0], color=colour, linestyle="--", label=label)
        if curves := [points for rows in runs if (points := curve(rows, x, y)).size]:
            grid = np.linspace(min(c[0, 0] for c in curves), max(c[0, -1] for c in curves), 200)
            values = np.stack([np.interp(grid, *points) for points in curves], axis=-1)
            name = label if is_evaluated else f"{label} (training episodes)"
            panel.plot(
                grid,
                interquartile_mean(values),
                color=colour,
                label=name,
                marker="o",
                markevery=[-1],
                markersize=3,
            )
            panel.fill_between(grid, values.min(-1), values.max(-1), color=colour, alpha=0.15, linewidth=0)


def write_csv(path: Path, summaries: Sequence[AgentSummary]) -> None:
    rows = []
    for arm in summaries:
        low, high = (
            arm.return_interval
            if arm.return_interval and len(arm.returns) >= FEWEST_FOR_AN_INTERVAL
            else (None, None)
        )
        settings = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in arm.settings.items()
        }
        figures = {"return_iqm": arm.return_iqm, "return_low": low, "return_high": high}
        counts = {
            "steps_per_second": arm.steps_per_second,
            "runs": len(arm.returns),
            "failed": len(arm.failures),
        }
        info = {f"info/{key}": value for key, value in arm.info.items()}
        rows.append({"env": arm.env, "agent": arm.agent, **settings, **figures, **counts, **info})
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(rows)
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
        title=f"Agents on {envs[0] if len(envs) == 1 else f'{len(envs)} environments'}",
        results=table(result.results),
        aggregate=table(result.aggregate, "normalised score") if result.aggregate else None,
        notes=result.notes,
        failures=[failure for summary in result.results for failure in summary.failures],
        curves=write_picture(page.with_name("curves.png"), draw_curves(result.results)),
        differences=differences,
        episodes={
            label: {path.suffix: path for path in folder.glob("episode-000.*")}
            for label, folder in recordings.items()
        },
        commands=commands,
    )
