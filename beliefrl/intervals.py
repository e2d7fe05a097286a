"""Confidence intervals that hold for small samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Noise(NamedTuple):
    """One source of an estimate's error: the variance that it adds, and how well that is known."""

    variance: float
    freedom: float


def t_quantile(level: float, freedom: float) -> float:
    """Student's, two-sided. With t = sqrt(freedom) tan(angle), the density is a power of the cosine."""
    freedom = min(max(freedom, 1), 10_000)
    angles = np.linspace(0, math.pi / 2, 20_001)
    areas = np.append(0, np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1)))
    return math.sqrt(freedom) * math.tan(np.interp(level * areas[-1], areas, angles))


def noise_of_mean(values: Sequence[float] | np.ndarray) -> Noise:
    count = len(values)
    return Noise(float(np.var(values, ddof=1)) / count if count > 1 else 0.0, count - 1)


def interval(estimate: float, *noises: Noise, level: float = 0.95) -> tuple[float, float]:
    """Each noise counts with its own quantile (Cochran and Cox), which errs on the wide side."""
    found = [noise for noise in noises if noise.variance]
    weighted = sum(noise.variance * t_quantile(level, noise.freedom) for noise in found)
    reach = weighted / math.sqrt(sum(noise.variance for noise in found)) if found else 0.0
    return estimate - reach, estimate + reach


def interval_of_cost(values: Sequence[float]) -> tuple[float, float]:
    """Of the mean of a number that may be 0 in most episodes, where a few would hide how often it is not.

    It also spans Wilson's interval of that share, times the size of the other values, or 1 if there are none.
    """
    array, count, z = np.array(values, float), len(values), 1.96
    if count < 2 or not np.isfinite(array).all():
        return -math.inf, math.inf
    low, high = interval(float(array.mean()), noise_of_mean(array))
    share = int(np.count_nonzero(array)) / count
    if array.min() < 0 or share == 1:
        return low, high
    size = float(array.mean()) / share if share else 1.0
    middle, reach = (
        share + z * z / 2 / count,
        z * math.sqrt((share * (1 - share) + z * z / 4 / count) / count),
    )
    ends = [size * (middle + side * reach) / (1 + z * z / count) for side in (-1, 1)]
    return max(0.0, min(low, ends[0])), max(high, ends[1])
