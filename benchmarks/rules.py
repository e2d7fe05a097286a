"""Simple controllers for the tasks of pomdps.py. Their returns are the broad suite's references."""

import collections
import math

import numpy as np

from benchmarks.pomdps import Maintenance, RockSample, Tiger


class ListenTwice:
    """Opens a door once the tiger has been heard twice more behind the other."""

    lead = 0

    def __call__(self, heard: int) -> int:
        self.lead = 0 if heard == Tiger.SILENCE else self.lead + (1 if heard else -1)
        return {2: 0, -2: 1}.get(self.lead, Tiger.LISTEN)


class VisitRocks:
    """Walks from rock to rock, checks each from close by, and samples the good ones."""

    def __init__(self) -> None:
        self.left = collections.deque([1, 0, 2, 4, 7, 5, 6, 3])

    def __call__(self, observation: np.ndarray) -> int:
        x, y, reading = observation.tolist()
        if reading != RockSample.NO_READING:
            self.left.popleft()
        if reading == 1:
            return RockSample.SAMPLE
        to_x, to_y = RockSample.ROCKS[self.left[0]] if self.left else (7, y)
        if (to_x, to_y) == (x, y):
            return RockSample.SAMPLE + 1 + self.left[0]
        return RockSample.MOVES.index((np.sign(to_x - x), 0) if to_x != x else (0, np.sign(to_y - y)))


class OrderUpTo:
    """Keeps 20 units plus four days of smoothed sales in stock or on order."""

    units, days = 20, 4

    def __init__(self) -> None:
        self.on_order, self.usual_sales = collections.deque([8] * 4, maxlen=4), 8.0

    def __call__(self, observation: np.ndarray) -> int:
        stock, sales = observation.tolist()
        self.usual_sales = 0.8 * self.usual_sales + 0.2 * sales
        shortfall = self.units + self.days * self.usual_sales - stock - sum(self.on_order)
        self.on_order.append(min(max(round(shortfall), 0), 20))
        return self.on_order[-1]


class FixedLevel(OrderUpTo):
    units, days = 48, 0


class TooLittle(OrderUpTo):
    units, days = 15, 0


class Preheat:
    """Proportional and integral control, from four hours before the room is used."""

    integral = 0.4

    def __call__(self, observation: np.ndarray) -> int:
        reading, _, sine, cosine = observation[:4].tolist()
        hour = math.atan2(sine, cosine) / math.tau % 1 * 24
        if not 3.9 < hour < 17.4:
            return int(reading < 15)
        self.integral = min(max(self.integral + 0.01 * (20.5 - reading), 0), 1)
        return min(max(round(4 * (self.integral + 0.15 * (20.5 - reading))), 0), 4)


class ServiceWhenLoud:
    """Services the machine once its smoothed rattle passes a threshold."""

    rattle = 0.0

    def __call__(self, observation: np.ndarray) -> int:
        self.rattle = 0.7 * self.rattle + 0.3 * float(observation[0])
        if self.rattle < 1.1:
            return Maintenance.RUN
        self.rattle = 0.0
        return Maintenance.SERVICE
