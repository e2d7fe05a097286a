"""One episode over time: rewards, what the agent thought of its actions, and what it remembered."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..specs import ActionSpec

_SCORES = {
    "qvalues": "Q-value",
    "probabilities": "probability",
    "action_means": "mean action",
    "scores": "score",
}
_MOST_LINES = 10


def draw_episode(trajectory: Mapping[str, Any], action: ActionSpec, path: Path) -> None:
    rewards, beliefs = trajectory["rewards"], trajectory["beliefs"]
    name = next(name for name in _SCORES if name in trajectory)
    scores, steps = trajectory[name], np.arange(len(rewards))
    heights = [1, 1.5, 2.5][: 3 if beliefs.size else 2]
    figure = Figure(figsize=(9, 1 + 1.2 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    dots = {"marker": "." if len(steps) <= 100 else ""}

    def heat_map(panel: Any, values: np.ndarray, **colours: Any) -> None:
        picture = panel.imshow(values.T, aspect="auto", interpolation="nearest", **colours)
        figure.colorbar(picture, cax=panel.inset_axes((1.02, 0, 0.02, 1)))

    panels[0].plot(steps, rewards, color="0.2", drawstyle="steps-mid", **dots)
    panels[0].set(ylabel="reward", title=f"Return {rewards.sum():.4g} in {len(steps)} steps")
    if scores.shape[1] > _MOST_LINES:
        heat_map(panels[1], scores)
        panels[1].set_ylabel(f"{_SCORES[name]}\nof each action")
    else:
        first, word = (action.starts[0], "action") if action.kind == "discrete" else (0, "output")
        labels = [f"{word} {first + index}" for index in range(scores.shape[1])]
        for line, label in zip(scores.T, labels, strict=True):
            panels[1].plot(steps, line, label=label, **dots)
        panels[1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
        panels[1].set_ylabel(_SCORES[name])
    if beliefs.size:
        limit = max(np.percentile(np.abs(beliefs), 98), 1e-6)
        heat_map(panels[2], beliefs, cmap="RdBu_r", vmin=-limit, vmax=limit)
        panels[2].set_ylabel("belief unit")
    panels[-1].set_xlabel("step")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.savefig(path)
