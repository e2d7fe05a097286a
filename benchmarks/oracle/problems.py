"""Random tabular problems, and their solutions by backward induction."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

STAGES, WIDTH, ACTIONS = 4, 4, 3
STATES = STAGES * WIDTH  # One more number stands for the end.
GAMMA = 0.99


class Problem:
    """Each action leads to a state of the next stage. Some states pay more, so it matters where it leads."""

    def __init__(self, seed: int) -> None:
        random = np.random.default_rng([seed, 0])
        self.rewards = random.random((STATES, ACTIONS)) + 2 * random.random((STATES, 1)) - 1.5
        self.moves = random.dirichlet([0.2] * WIDTH, (STATES, ACTIONS))
        self.qvalues = self.rewards.copy()
        for state in reversed(range(STATES - WIDTH)):
            later = self.qvalues[self.next_states(state)].max(axis=1)
            self.qvalues[state] += GAMMA * self.moves[state] @ later
        self.regrets = self.qvalues.max(axis=1, keepdims=True) - self.qvalues

    @staticmethod
    def next_states(state: int) -> np.ndarray:
        return (state // WIDTH + 1) * WIDTH + np.arange(WIDTH)


class Plain(gym.Env):
    """A problem with one-hot observations. `choices` lists the states and actions since it was made."""

    observation_space = spaces.Box(0, 1, (STATES + 1,))
    action_space: Any = spaces.Discrete(ACTIONS)

    def __init__(self, problem: int) -> None:
        self.seed, self.problem = problem, Problem(problem)
        self.starts = WIDTH  # An episode starts in one of that many first states.
        self.choices: list[tuple[int, int]] | None = None  # Only kept once it is set to a list.
        self._reached, self._shown = self.problem.moves.cumsum(-1), np.eye(STATES + 1, dtype=np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(self.starts))
        return self._shown[self.state], {}

    def step(self, action: Any) -> Any:
        state, action = self.state, int(action)
        if self.choices is not None:
            self.choices.append((state, action))
        place = min(int(self._reached[state, action].searchsorted(self.np_random.random())), WIDTH - 1)
        self.state = min((state // WIDTH + 1) * WIDTH + place, STATES)
        return self._shown[self.state], self.problem.rewards[state, action], self.state == STATES, False, {}
