"""A shop's orders: a simulator, the rule in use today, and a log of past decisions.

python examples/shop.py  # Writes shop.csv; docs/logs.md goes on from there.
"""

import collections
import csv
from typing import Any

import gymnasium as gym
import numpy as np

DAYS, DELIVERY_DAYS, LARGEST_ORDER = 60, 4, 20
DEMAND_BY_SEASON = (4, 8, 12, 8)


class Shop(gym.Env):
    """A sale earns 1, and a unit in stock costs 0.1 a night. Demand that finds no stock is lost."""

    observation_space = gym.spaces.Box(0, np.inf, (2,))
    action_space = gym.spaces.Discrete(LARGEST_ORDER + 1)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.day, self.stock, self.season = 0, 20, int(self.np_random.integers(4))
        self.on_order = collections.deque([8] * DELIVERY_DAYS)
        return np.array([self.stock, 8], np.float32), {}

    def step(self, action: Any) -> Any:
        self.stock += self.on_order.popleft()
        self.on_order.append(int(action))
        demand = int(self.np_random.poisson(DEMAND_BY_SEASON[self.season]))
        sales = min(demand, self.stock)
        self.day, self.stock = self.day + 1, self.stock - sales
        if self.np_random.random() < 0.05:
            self.season = (self.season + 1) % 4
        observation, info = np.array([self.stock, sales], np.float32), {"stockout": float(demand > sales)}
        return observation, sales - 0.1 * self.stock, False, self.day == DAYS, info


class Today:
    """Orders up to a fixed level, counting what is on its way."""

    def __init__(self, level: int = 75) -> None:
        self.level, self.on_order = level, collections.deque([8] * DELIVERY_DAYS, maxlen=DELIVERY_DAYS)

    def __call__(self, observation: np.ndarray) -> int:
        self.on_order.append(
            min(max(self.level - int(observation[0]) - sum(self.on_order), 0), LARGEST_ORDER)
        )
        return self.on_order[-1]


def write_log(path: str, episodes: int = 600) -> None:
    """Three managers take turns, each with a level of their own."""
    shop = Shop()
    with open(path, "w", newline="") as file:
        log = csv.writer(file)
        log.writerow(["period", "day", "stock", "sales", "order", "profit"])
        for period in range(episodes):
            manager, (observation, _) = Today((75, 50, 25)[period % 3]), shop.reset(seed=period)
            for day in range(DAYS):
                seen, order = observation.astype(int), manager(observation)
                observation, profit, *_ = shop.step(order)
                log.writerow([period, day, *seen, order, round(profit, 2)])


if __name__ == "__main__":
    write_log("shop.csv")
