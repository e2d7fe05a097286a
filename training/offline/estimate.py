"""Estimating a policy's return from another's episodes: fitted Q evaluation (Le et al., 2019), made linear.

The value of the rest of an episode is fitted by least-squares temporal differences (Lagoudakis and Parr,
2003), on the held-out steps where the policy agrees with the log. So no other action's value is guessed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...envs.logs.episodes import Episode
from .held_out import Judged
from .split import FEWEST_EPISODES

_SCORES, _SIZES = 4, (4, 16)  # How many main directions of the scores, and of the hidden vector, a fit gets.
_KNOTS = 6  # Points of the piecewise linear curve by which the value depends on the step number.
_STEPS_PER_FEATURE = 5
_FOLDS, _RESAMPLES = 100, 1000


class Estimate(NamedTuple):
    mean: float
    interval: tuple[float, float]


class NoEstimateError(Exception):
    """Its text says why."""


def estimate_return(episodes: Sequence[Episode], judged: Judged) -> Estimate:
    """The policy's undiscounted return, over episodes as long as the logged ones."""
    if len(episodes) < FEWEST_EPISODES:
        raise NoEstimateError(f"that takes {5 * FEWEST_EPISODES} logged episodes or more")
    times = np.concatenate([np.arange(len(episode.rewards)) for episode in episodes])
    rewards = np.concatenate([episode.rewards for episode in episodes]).astype(np.float64)
    features = _features(judged, times)
    features = [each for each in features if judged.agrees.sum() >= _STEPS_PER_FEATURE * each.shape[1]]
    if len(features) < 3 or judged.agrees[times == 0].sum() < FEWEST_EPISODES:
        raise NoEstimateError("too few held-out steps show the actions that it would take")
    fits = np.array([_fit(each, rewards, times, judged.agrees) for each in features])
    estimate = Estimate(float(np.median(fits[:, 0])), (float(fits[:, 1].min()), float(fits[:, 2].max())))
    returns = [float(episode.rewards.sum()) for episode in episodes]
    if not np.ptp(estimate.interval) <= np.ptp(returns) / 2 + 1e-3 * np.abs(returns).max():
        raise NoEstimateError("the held-out steps allow too wide a range of returns")
    return estimate


def _main_directions(values: np.ndarray, count: int) -> np.ndarray:
    """Principal components, each with a deviation of 1."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    directions = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]
    return directions / (directions.std(axis=0) + 1e-4 * directions.std(axis=0).max() + 1e-30)


def _features(judged: Judged, times: np.ndarray) -> list[np.ndarray]:
    """Feature sets for several fits, whose disagreement widens the interval. All have the time and value."""
    share = times / (times.max() + 1)
    knots = np.linspace(0, 1, min(_KNOTS, times.max() + 1))
    course = np.stack([np.interp(share, knots, row) for row in np.eye(len(knots))], axis=1)
    value, scores = _main_directions(judged.value[:, None], 1), judged.scores
    gaps = scores - scores.mean(axis=1, keepdims=True) if scores.shape[1] > 1 else scores
    others = [_main_directions(gaps, _SCORES), *(_main_directions(judged.hidden, size) for size in _SIZES)]
    states = [value, *(np.hstack([value, other]) for other in others)]
    return [np.hstack([course, state, state * (1 - share[:, None])]) for state in states]


def _fit(features: np.ndarray, rewards: np.ndarray, times: np.ndarray, used: np.ndarray) -> list[float]:
    """The mean value of the first steps, and its 99% interval from resampling episodes (Hao et al., 2021)."""
    following = np.roll(features * (times > 0)[:, None], -1, axis=0)  # Nothing follows a last step.
    folds = (np.cumsum(times == 0) - 1) % _FOLDS
    sums = []
    for fold in np.unique(folds):
        steps, firsts = (folds == fold) & used, (folds == fold) & (times == 0)
        own = features[steps]
        sums.append(
            (own.T @ (own - following[steps]), own.T @ rewards[steps], features[firsts].sum(0), firsts.sum())
        )
    random = np.random.default_rng(0)
    counts = np.vstack(
        [np.ones(len(sums)), random.multinomial(len(sums), [1 / len(sums)] * len(sums), _RESAMPLES)]
    )
    matrix, vector, starts, episodes = (np.tensordot(counts, np.array(x), 1) for x in zip(*sums, strict=True))
    weights = np.linalg.solve(matrix + 1e-3 * np.eye(features.shape[1]), vector[..., None])[..., 0]
    values = (weights * starts).sum(axis=1) / episodes
    return [values[0], *np.percentile(values[1:], [0.5, 99.5])]
