"""A comparison as one self-contained HTML page."""

import base64
import io
import mimetypes
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..files import atomic_write
from ..results import AgentSummary
from ..training.storage.metrics import read_metrics
from .curves import as_text, curve
from .statistics import interquartile_mean, table

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h1 { overflow-wrap: anywhere }
img, video { max-width: 100% }
table { border-collapse: collapse }
th, td { padding: .3rem 1rem; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child { text-align: left }
pre { background: #f5f5f5; padding: .8rem; overflow: auto; max-height: 24rem; font-size: 13px }
.episodes { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 1rem }
"""


def _embedded(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def draw_curves(summaries: Sequence[AgentSummary]) -> bytes:
    figure = Figure(figsize=(10, 3.8), dpi=110, layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for number, summary in enumerate(summaries):
        runs = [read_metrics(Path(run)) for run in summary.runs]
        y = (
            "eval_return"
            if all(any("eval_return" in row for row in rows) for rows in runs)
            else "episode_return"
        )
        for panel, x in zip(panels, ("step", "seconds"), strict=True):
            if not (curves := [points for rows in runs if (points := curve(rows, x, y)).size]):
                continue
            grid = np.linspace(min(c[0, 0] for c in curves), max(c[0, -1] for c in curves), 200)
            values = np.stack([np.interp(grid, *points) for points in curves], axis=-1)
            label = as_text(summary.agent) + " (training episodes)" * (y != "eval_return")
            panel.plot(grid, interquartile_mean(values), color=f"C{number}", label=label)
            panel.fill_between(
                grid, values.min(-1), values.max(-1), color=f"C{number}", alpha=0.15, linewidth=0
            )
    for panel, label in zip(panels, ("steps", "seconds of training"), strict=True):
        panel.set_xlabel(label)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("evaluation return")
    if panels[0].lines:
        panels[1].legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _episode(agent: str, folder: Path) -> str:
    pieces = [f"<h3>{escape(agent)}</h3>"]
    for suffix, template in (
        (".mp4", '<video controls loop muted src="{}"></video>'),
        (".png", '<img alt="Rewards, action scores and belief over one episode" src="{}">'),
    ):
        if (path := folder / f"episode-000{suffix}").exists():
            pieces.append(template.format(_embedded(path.read_bytes(), mimetypes.types_map[suffix])))
    if (text := folder / "episode-000.txt").exists():
        pieces.append(f"<pre>{escape(text.read_text(encoding='utf-8'))}</pre>")
    return f"<section>{''.join(pieces)}</section>"


def write_report(
    out: Path,
    env: str,
    summaries: Sequence[AgentSummary],
    recordings: Mapping[str, Path],
    commands: Sequence[str],
) -> Path:
    curves = draw_curves(summaries)
    (out / "curves.png").write_bytes(curves)
    heading, *rows = table(summaries)
    cells = [("th", heading), *(("td", row) for row in rows)]
    body = "".join(
        "<tr>" + "".join(f"<{tag}>{escape(x)}</{tag}>" for x in row) + "</tr>" for tag, row in cells
    )
    failures = "\n".join(failure for summary in summaries for failure in summary.failures)
    listing = "\n".join(commands)
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Agents on {escape(env)}</title>
<style>{_STYLE}</style>
<h1>Agents on {escape(env)}</h1>
<h2>Final return</h2>
<table>{body}</table>
<p>Each run's best checkpoint plays the same fresh episodes. The return is the interquartile mean (IQM) of
the runs' means, with a bootstrap interval. With few runs, that interval is too narrow.</p>
{f"<h2>Failures</h2><pre>{escape(failures)}</pre>" if failures else ""}
<h2>Learning curves</h2>
<img alt="Return against steps and against seconds" src="{_embedded(curves, "image/png")}">
<p>Lines are the IQM over runs; bands reach from the worst run to the best. Seconds leave out compilation
and evaluation.</p>
<h2>One episode of each agent</h2>
<div class="episodes">{"".join(_episode(agent, folder) for agent, folder in recordings.items())}</div>
<h2>Commands</h2>
<pre>{escape(listing)}</pre>
</html>
"""
    with atomic_write(out / "report.html") as file:
        file.write(page.encode())
    return out / "report.html"
