"""Linear probes (Alain and Bengio, 2016): how well a number can be read off some features."""

import numpy as np

_MOST_FEATURES = 1024
_PENALTIES = 10.0 ** np.arange(-7, 3)
_FEWEST_ROWS = 5  # In each of the three sets.


def narrowed(features: np.ndarray) -> np.ndarray:
    """A picture has too many columns to fit, so it is projected at random."""
    if features.shape[1] <= _MOST_FEATURES:
        return features
    return features @ np.random.default_rng(0).standard_normal(
        (features.shape[1], _MOST_FEATURES), np.float32
    )


def held_out_r2(features: np.ndarray, targets: np.ndarray, episodes: np.ndarray) -> float | None:
    """R² of ridge regression on a quarter of the episodes. Another quarter chooses the penalty.

    Steps of one episode are alike, so splitting by step would reward learning the episode by heart.
    None if the target hardly varies, or has too few values that are not NaN.
    """
    known, fold = np.isfinite(targets), episodes % 4
    fit, choose, test = known & (fold < 2), known & (fold == 2), known & (fold == 3)
    if (
        min(map(np.sum, (fit, choose, test))) < _FEWEST_ROWS
        or min(np.ptp(targets[fit]), np.ptp(targets[test])) == 0
    ):
        return None
    features = features.astype(np.float64)
    spread = features[fit].std(axis=0)
    x = (features - features[fit].mean(axis=0)) / np.where(spread > 1e-6, spread, np.inf)
    y = targets - targets[fit].mean()
    sizes, directions = np.linalg.eigh(x[fit].T @ x[fit] / fit.sum())
    along = directions.T @ (x[fit].T @ y[fit] / fit.sum())
    candidates = [directions @ (along / (sizes + penalty)) for penalty in _PENALTIES]
    weights = min(candidates, key=lambda weights: np.mean((x[choose] @ weights - y[choose]) ** 2))
    return float(1 - np.mean((x[test] @ weights - y[test]) ** 2) / np.var(y[test]))
