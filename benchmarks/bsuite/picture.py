"""bsuite's scores by category, beside DreamerV3's."""

import statistics
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from .episodes import sweep

# From a reprint of Table 13 of Hafner et al., "Mastering Diverse Domains through World Models".
DREAMER = {
    **{"bandit": 0.96, "bandit_noise": 0.75, "bandit_scale": 0.78},
    **{"catch": 0.96, "catch_noise": 0.53, "catch_scale": 0.94},
    **{"cartpole": 0.93, "cartpole_noise": 0.93, "cartpole_scale": 0.92, "cartpole_swingup": 0.03},
    **{"mountain_car": 0.92, "mountain_car_noise": 0.87, "mountain_car_scale": 0.90},
    **{"deep_sea": 0.0, "deep_sea_stochastic": 0.0, "discounting_chain": 0.40},
    **{"memory_len": 0.65, "memory_size": 0.59, "umbrella_length": 0.78, "umbrella_distract": 0.74},
}


def by_category(scores: Mapping[str, float]) -> dict[str, float]:
    """An experiment counts in each category that bsuite tags it with."""
    tags = sorted({tag for name in scores for tag in sweep(name).TAGS})
    return {tag: statistics.fmean(x for name, x in scores.items() if tag in sweep(name).TAGS) for tag in tags}


def draw(agent: str, scores: Mapping[str, float], path: Path) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    axes = figure.subplots()
    sides = [(agent, scores, "#2a6fb0"), ("DreamerV3", {name: DREAMER[name] for name in scores}, "#b5b5b5")]
    for side, (label, each, colour) in enumerate(sides):
        bars = by_category(each) | {f"all {len(each)}": statistics.fmean(each.values())}
        places = np.arange(len(bars))
        drawn = axes.bar(places + 0.4 * side - 0.2, list(bars.values()), 0.4, label=label, color=colour)
        axes.bar_label(drawn, fmt="%.2f", fontsize=8)
    axes.set_xticks(places, [name.replace("_", "\n") for name in bars])
    axes.set(ylim=(0, 1.1), ylabel="bsuite score")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=2, loc="upper right")
    figure.savefig(path, dpi=110)
