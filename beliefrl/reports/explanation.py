"""The pictures of `explain`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ..specs import EnvSpec

_FRAMES = 8


def draw_spans(returns: Mapping[int, Sequence[float]]) -> Figure:
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    panel, spans = figure.subplots(), list(returns)
    errors = [np.std(values) / np.sqrt(len(values)) for values in returns.values()]
    panel.errorbar(spans, [np.mean(values) for values in returns.values()], errors, marker="o", capsize=3)
    panel.set(xscale="log", xlabel="observations remembered, the current one included", ylabel="return")
    panel.set_xticks(spans, [*map(str, spans[:-1]), f"\nall {spans[-1]}"])
    panel.xaxis.set_minor_locator(NullLocator())
    panel.grid(alpha=0.3)
    return figure


def draw_attention(weights: np.ndarray) -> Figure:
    """`weights` is `[layers, heads, T, T]`."""
    layers, heads = weights.shape[:2]
    figure = Figure(figsize=(10, 0.4 + layers * min(3.5, 10 / heads)), dpi=120, layout="constrained")
    panels = figure.subplots(layers, heads, sharex=True, sharey=True, squeeze=False)
    for (layer, head), panel in np.ndenumerate(panels):
        panel.imshow(np.sqrt(weights[layer, head]), cmap="Greys", vmin=0, vmax=1, interpolation="nearest")
        name = f"layer {layer}, head {head}" if layers > 1 else f"head {head}"
        panel.set(title=name, xlabel="step looked at", ylabel="step")
        panel.label_outer()
    return figure


def draw_frames(observations: Sequence[np.ndarray], spec: EnvSpec) -> Figure | None:
    """Evenly spaced steps of each encoded image or grid, or None if there is none."""
    pictures = [
        values
        for values, part in zip(observations, spec.parts, strict=True)
        if part.kind in ("image", "grid")
    ]
    if not pictures:
        return None
    steps = np.unique(np.linspace(0, len(pictures[0]) - 1, _FRAMES).astype(int))
    figure = Figure(figsize=(9, 1.5 * len(pictures)), layout="constrained")
    panels: Any = figure.subplots(len(pictures), len(steps), squeeze=False)
    for row, values in zip(panels, pictures, strict=True):
        shown = values[steps].astype(float) if values.shape[-1] == 3 else values[steps].mean(axis=-1)
        shown = (shown - shown.min()) / (np.ptp(shown) or 1)
        for panel, step, frame in zip(row, steps, shown, strict=True):
            panel.imshow(frame, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
            panel.set(title=f"step {step}", xticks=[], yticks=[])
    return figure
