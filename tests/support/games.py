"""Turn-based games with known answers."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Scripted(AECEnv):
    """Each move is (player, what it pays to whom, who is out after it). A player sees the move's number.

    b moves twice in a row. c is paid before its first move and after its last, and drops out. d never moves.
    """

    metadata, render_mode = {"name": "scripted", "render_modes": ["ansi"]}, None
    MOVES = (
        ("a", {"a": 1, "c": 2}, ""),
        ("b", {"a": 4}, ""),
        ("b", {"b": 8}, ""),
        ("c", {"b": 16}, ""),
        ("a", {"c": 32}, "c"),
        ("b", {"a": 64, "b": 128, "d": 256}, "abd"),
    )

    def __init__(self, moves=6, forgets_to_clear=False, ante=0):
        self.possible_agents, self.script = list("abcd"), self.MOVES[:moves]
        self.forgets_to_clear, self.ante = forgets_to_clear, ante

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.float32([self.time])

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.agent_selection = list("abcd"), 0, "a"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, -self.ante) for _ in range(2))
        self.terminations = dict.fromkeys(self.agents, not self.script)
        self.truncations, self.infos = dict.fromkeys(self.agents, False), {x: {} for x in self.agents}
        self._skip_agent_selection = None

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        mover, paid, out = self.script[self.time]
        assert mover == self.agent_selection and action in (0, 1)
        if not self.forgets_to_clear:
            self._cumulative_rewards[mover] = 0
        self.time, self.rewards = self.time + 1, dict.fromkeys(self.agents, 0) | paid
        self._accumulate_rewards()
        self.terminations |= dict.fromkeys(out if self.time < len(self.script) else self.agents, True)
        self.agent_selection = self.script[self.time % len(self.script)][0]
        self._deads_step_first()

    def render(self):
        return f"move {self.time}"

    def close(self):
        pass


class Pennies(ParallelEnv):
    """Both show a coin at once. `same` wins 1 if they match, and else `other` does."""

    metadata, possible_agents = {"name": "pennies"}, ("same", "other")

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        won, self.agents = 1 if actions["same"] == actions["other"] else -1, []
        return dict.fromkeys(actions, 0), {"same": won, "other": -won}, dict.fromkeys(actions, True), {}, {}


def heads(observations):
    return dict.fromkeys(observations, 1)


def tails(observations):
    return 0
