"""Setting the prices of limits by feedback: a PI controller on each multiplier (Stooke et al., 2020)."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..agents.parts.priced_limits import PricedLimits
from ..limits import Limit
from .evaluation import Scores

_LOWEST, _START, _HIGHEST = 0.01, 0.2, 1000.0  # Of a multiplier. The lowest stands for 0.
_FIRST_GAIN = 0.3  # The share by which a usual error moves it, at each row of metrics.
_TURNS_TO_HALVE = 3  # The gain falls each time that the error changes its sign (Kesten, 1958), and recovers.
_PROPORTIONAL = 0.5  # In steps of the integral.
# It aims this many of the episodes' deviations inside a limit: two standard errors of a mean of 100.
_MARGIN = 0.2


class PriceController:
    """It works on logarithms and on errors relative to the recent ones, so no unit matters.

    Training episodes come often but explore. So evaluations tell how far the saved agent lies from them.
    """

    def __init__(self, part: PricedLimits, limits: Sequence[Limit]) -> None:
        self._part, self._limits = part, limits

    def adjust(self, row: Mapping[str, float], scores: Scores | None) -> dict[str, float]:
        """After a row of metrics, and its evaluation if it has one. Gives the prices, as more columns."""
        state, multipliers = self._part.controller.numpy(), self._part.multipliers.numpy()
        for place, limit in enumerate(self._limits):
            if (trained := limit.value_in(row, "info/")) is None:
                continue
            integral, usual_error, offset, turns, last_error = state[:, place]
            if scores and (evaluated := limit.value_in(scores.info_means(_MARGIN))) is not None:
                # One evaluation of weights that had a bad moment must not move it far.
                reach = usual_error or math.inf
                offset += np.clip(evaluated - trained - offset, -reach, reach) / 2
            error = trained + offset - limit.most
            usual_error = 0.8 * (usual_error or abs(error)) + 0.2 * min(
                abs(error), 3 * usual_error or math.inf
            )
            turns = turns + 1 if error * last_error < 0 else 0.9 * turns
            step = _FIRST_GAIN / (1 + turns / _TURNS_TO_HALVE) * np.clip(error / (usual_error or 1), -2, 2)
            integral = np.clip(integral + step, math.log(_LOWEST / _START), math.log(_HIGHEST / _START))
            state[:, place] = integral, usual_error, offset, turns, error
            multipliers[place] = max(_START * math.exp(integral + _PROPORTIONAL * step) - _LOWEST, 0)
        self._part.controller.assign(state)
        self._part.multipliers.assign(multipliers)
        prices = zip(self._limits, self._part.prices().numpy().tolist(), strict=True)
        return {f"price/{limit.name}": price for limit, price in prices}
