"""Learning curves, from metrics.csv."""

import json
from collections.abc import Sequence

import numpy as np

from ..system.files import atomic_write
from ..training.storage.metrics import read_metrics
from ..training.storage.rundir import Run

Rows = Sequence[dict[str, float]]


def curve(rows: Rows, x: str, y: str) -> np.ndarray:
    """The columns `x` and `y` as `[2, points]`, from the rows that have a `y`."""
    return np.array([(row[x], row[y]) for row in rows if y in row], float).reshape(-1, 2).T


def as_text(name: str) -> str:
    """Keeps Matplotlib from reading a name as a formula."""
    return name.replace("$", r"\$")


def draw_learning_curve(run: Run) -> None:
    from matplotlib.figure import Figure  # Slow to import, and not needed until a run ends.

    rows = read_metrics(run.path)
    figure = Figure(figsize=(7, 4))
    axes = figure.add_axes((0.12, 0.13, 0.85, 0.78))
    if run.config.offline:
        for name in ("agreement", "alternatives"):
            axes.plot(*curve(rows, "step", f"held_out/{name}"), "o-", markersize=4, label=name)
        axes.set(xlabel="logged steps trained on", ylabel="share of held-out steps", ylim=(0, 1.02))
    else:
        axes.plot(*curve(rows, "step", "episode_return"), color="0.6", label="training episodes")
        changed = f" with {json.dumps(run.config.eval_env_kwargs)}" if run.config.eval_env_kwargs else ""
        axes.plot(
            *curve(rows, "step", "eval_return"), "o-", markersize=4, label=as_text(f"evaluation{changed}")
        )
        axes.set(xlabel="steps", ylabel="return")
    task = run.config.demos if run.config.offline else run.config.env or "your own loop"
    axes.set_title(as_text(f"{run.config.agent} on {task}"))
    axes.grid(alpha=0.3)
    axes.legend()
    with atomic_write(run.path / "learning_curve.png") as file:
        figure.savefig(file, format="png")
