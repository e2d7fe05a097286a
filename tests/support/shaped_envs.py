"""Environments with sets, graphs, goals and tasks."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ROW = spaces.Box(-9, 9, (2,))
CARD = spaces.Dict(size=ROW, suit=spaces.Discrete(3, start=1), serial=spaces.Discrete(2000))
FORMS = ("stacked", "listed", "table", "graph")


class Hand(gym.Env):
    """Up to `most` items, at times none. A choice pays its first number; an absent one is an error."""

    def __init__(self, form="stacked", most=4, fault=None, actions=None):
        self.action_space = spaces.Discrete(actions or max(6, most))
        self.form, self.most, self.fault = form, most, fault
        self.observation_space = {
            "stacked": spaces.Sequence(ROW, stack=True),
            "listed": spaces.Dict(cards=spaces.Sequence(CARD), clock=spaces.Discrete(2)),
            "table": spaces.Box(-9, 9, (most, 2)),
            "graph": spaces.Graph(ROW, spaces.Box(0, 9, (1,))),
        }[form]

    def shown(self, rows, order=None):
        """With `order`, the same thing with item `order[i]` in place `i`."""
        order = np.arange(len(rows)) if order is None else order
        if self.form == "listed":
            cards = [{"size": x, "suit": 1 + int(x[0] > 1), "serial": int(900 * x[1])} for x in rows[order]]
            return {"cards": tuple(cards), "clock": 1}
        if self.form == "graph":
            chain = np.column_stack([np.arange(1, len(rows)), np.arange(1, len(rows)) // 2])
            links = np.argsort(order)[chain] + (self.fault == "link") * len(rows)
            return spaces.GraphInstance(rows[order], rows[1:, 1:], links)
        padding = max(0, self.most - len(rows)) * (self.form == "table")
        return np.pad(rows[order], [(0, padding), (0, 0)])

    def _deal(self):
        count = self.np_random.integers(self.most + 1)
        self.rows = self.np_random.uniform(0.1, 2, (count, 2)).astype(np.float32)
        return self.shown(self.rows)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._deal(), {}

    def step(self, action):
        assert action < max(len(self.rows), 1)
        reward, self.time = self.rows[action, 0] if len(self.rows) else 0.0, self.time + 1
        return self._deal(), reward, self.time == 5, False, {}


def hands(num_envs):
    return gym.vector.SyncVectorEnv([Hand] * num_envs)


class Table:
    """Two players with a `Hand` each."""

    possible_agents, metadata = ("north", "south"), dict()  # noqa: C408

    def __init__(self):
        self.hands = {name: Hand() for name in self.possible_agents}

    def observation_space(self, agent):
        return self.hands[agent].observation_space

    def action_space(self, agent):
        return self.hands[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.hands)
        return {name: hand.reset(seed=seed)[0] for name, hand in self.hands.items()}, {}

    def step(self, actions):
        steps = {name: self.hands[name].step(action) for name, action in actions.items()}
        self.agents = [name for name, step in steps.items() if not step[2]]
        return tuple({name: step[field] for name, step in steps.items()} for field in range(5))

    def close(self):
        pass


class Lamps(gym.Env):
    """Each action toggles a lamp. A step costs 1 until they show the goal. `toll` is a hidden cost."""

    def __init__(self, count=4, toll=0.0):
        self.action_space, self.toll = spaces.Discrete(count), toll
        self.observation_space = spaces.Dict(
            achieved_goal=spaces.MultiBinary(count), desired_goal=spaces.MultiBinary(count)
        )

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return np.all(achieved_goal == desired_goal, axis=-1)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def _seen(self):
        return {"achieved_goal": self.lit.copy(), "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, (self.lit, self.goal) = 0, self.np_random.integers(2, size=(2, self.action_space.n))
        return self._seen(), {}

    def step(self, action):
        self.lit[action], self.time = 1 - self.lit[action], self.time + 1
        is_done, reward = (x(self.lit, self.goal, {}) for x in (self.compute_terminated, self.compute_reward))
        is_late = self.time == self.action_space.n + 2
        return self._seen(), reward - self.toll, is_done, is_late, {"is_success": is_done}


class LampsOneByOne(Lamps):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return np.array_equal(achieved_goal, desired_goal)


class Doors(gym.Env):
    """One step, in which one of two doors pays. Which one follows from the seed."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door = self.np_random.integers(2)
        return 0, {}

    def step(self, action):
        return 0, float(action == self.door), True, False, {}


class TaskDoors(Doors):
    def new_task(self):
        self.door = self.np_random.integers(2)

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        return 0, {}


class Tenths(gym.Env):
    """Every step ends 0.1 from the goal, give or take what float64 rounds."""

    observation_space = spaces.Dict(
        dict.fromkeys(("achieved_goal", "desired_goal"), spaces.Box(0, 9, (1,), float))
    )
    action_space = spaces.Discrete(2)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (abs(achieved_goal - desired_goal)[..., 0] <= 0.1) - 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.integers(50, size=1) / 10
        return {"achieved_goal": self.goal, "desired_goal": self.goal}, {}

    def step(self, action):
        seen = {"achieved_goal": self.goal + 0.1, "desired_goal": self.goal}
        return seen, self.compute_reward(**seen, info={}), True, False, {}
