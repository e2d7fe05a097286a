"""The trials of a search, against each of its settings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from ..display import cell_text
from ..settings.search_space import Space
from .curves import as_text

_COLUMNS = 3
_LETTERS_ACROSS = 30  # How many letters fit under a panel.


def draw_trials(space: Space, trials: Sequence[tuple[str, float | None, dict[str, Any]]]) -> Figure:
    """Each trial is its state, its score and its settings."""
    rows = math.ceil(len(space) / _COLUMNS)
    figure = Figure(figsize=(10, 2.6 * rows), layout="constrained")
    panels = list(figure.subplots(rows, _COLUMNS, sharey=True, squeeze=False).flat)
    for panel, (name, entry) in zip(panels, space.items(), strict=False):
        for state, score, tried in trials:
            if score is not None and name in tried:
                place = entry.index(tried[name]) if isinstance(entry, list) else tried[name]
                panel.plot(place, score, "oC0" if state == "complete" else "xC7", alpha=0.7)
        if isinstance(entry, list):
            labels = [as_text(cell_text(value)) for value in entry]
            is_crowded = len(labels) * max(map(len, labels)) > _LETTERS_ACROSS
            slant: Any = {"rotation": 35, "ha": "right"} if is_crowded else {}
            panel.set_xticks(range(len(entry)), labels, **slant)
        elif entry.get("log"):
            panel.set_xscale("log")
            ticks = np.geomspace(entry["low"], entry["high"], 3)
            panel.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
            panel.xaxis.set_minor_formatter(NullFormatter())
        else:
            panel.xaxis.set_major_locator(MaxNLocator(3))
        panel.set(xlabel=name, ylabel="score")
        panel.grid(alpha=0.3)
    for panel in panels[len(space) :]:
        panel.remove()
    return figure
