"""One episode over time: rewards, what the agent did and thought, and what it remembered."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..specs import ActionSpec
from .curves import as_text

_SCORES = {
    "qvalues": "Q-value",
    "probabilities": "probability",
    "action_means": "mean action",
    "scores": "score",
}
_MOST_LINES = 10

Panel = tuple[float, Callable[[Any], None]]  # Its height, and what draws it.


def draw_episode(trajectory: Mapping[str, Any], action: ActionSpec, *, in_full: bool = False) -> Figure:
    """`in_full` adds the observations, the actions and the values."""
    rewards = trajectory["rewards"]
    scores = next((name for name in _SCORES if name in trajectory), None)
    panels = [_series("reward", rewards[:, None], [], height=1)]
    if in_full:
        panels += _named(trajectory, "observation", len(rewards))
    if in_full or not scores:
        panels += _named(trajectory, "actions", len(rewards))
    if scores and not (in_full and scores == "action_means"):  # Those would repeat the actions, rescaled.
        first, word = (action.starts[0], "action") if action.kind == "discrete" else (0, "output")
        labels = [f"{word} {first + index}" for index in range(trajectory[scores].shape[1])]
        if scores == "qvalues" and len(labels) > _MOST_LINES:
            panels.append(_series("Q less the best", advantages(trajectory), labels, height=1.5))
        else:
            panels.append(_series(_SCORES[scores], trajectory[scores], labels, height=1.5))
    if in_full and "values" in trajectory:
        panels.append(_series("value", trajectory["values"][:, None], [], height=1))
    if np.size(beliefs := trajectory.get("beliefs", ())):
        limit = max(np.percentile(np.abs(beliefs), 98), 1e-6)
        colours = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
        panels.append((2.5, functools.partial(_heat_map, label="belief unit", values=beliefs, **colours)))

    heights = [height for height, _ in panels]
    figure = Figure(figsize=(9, 1 + 1.2 * sum(heights)), layout="constrained")
    axes = figure.subplots(len(panels), sharex=True, height_ratios=heights)
    for panel, (_, draw) in zip(axes, panels, strict=True):
        draw(panel)
    axes[0].set_title(f"Return {rewards.sum():.4g} in {len(rewards)} steps")
    axes[-1].set_xlabel("step")
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def advantages(trajectory: Mapping[str, Any]) -> np.ndarray:
    """Each Q less the step's best. Q varies far more over time than by action, which would hide the gaps."""
    q = trajectory["qvalues"]
    if "masks" in trajectory and trajectory["masks"].shape[1] == q.shape[1]:
        q = np.where(trajectory["masks"][:-1], q, np.nan)
    return q - np.nanmax(q, axis=1, keepdims=True)


def _named(trajectory: Mapping[str, Any], stem: str, length: int) -> list[Panel]:
    """A panel for each part. Pictures are left to the video."""
    panels = []
    for name, values in trajectory.items():
        if name.split(".")[0] == stem and values.ndim <= 2:
            columns = values[:length].reshape(length, -1)
            labels = [f"[{index}]" for index in range(columns.shape[1])] if values.ndim == 2 else []
            panels.append(_series(as_text(name), columns, labels, height=1.3))
    return panels


def _series(label: str, values: np.ndarray, names: list[str], height: float) -> Panel:
    def lines(panel: Any) -> None:
        panel.plot(values, marker="." if len(values) <= 100 else "", drawstyle="steps-mid")
        if len(names) > 1:
            panel.legend(names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
        panel.set_ylabel(label)

    return height, lines if values.shape[1] <= _MOST_LINES else functools.partial(
        _heat_map, label=label, values=values
    )


def _heat_map(panel: Any, label: str, values: np.ndarray, **colours: Any) -> None:
    picture = panel.imshow(values.T, aspect="auto", interpolation="nearest", **colours)
    panel.figure.colorbar(picture, cax=panel.inset_axes((1.02, 0, 0.02, 1)))
    panel.set_ylabel(label)
