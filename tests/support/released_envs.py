"""The environments that the runs in tests/fixtures were trained on. Never change them."""

import gymnasium as gym
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from beliefrl.envs.compiled import CompiledEnv

OBSERVATIONS = {
    "vector": spaces.Box(-9, 9, (3,)),
    "image": spaces.Box(0, 255, (38, 38), np.uint8),
    "table": spaces.Box(-9, 9, (37, 36)),
    "grid": spaces.Box(0, 9, (6, 5, 5), np.uint8),
    "dict": spaces.Dict(level=spaces.Box(-9, 9, (2,)), card=spaces.Discrete(300)),
}


def pattern(space, level):
    """Observations `[B, ...]` that differ from cell to cell and with `level`, which is `[B]`."""
    if isinstance(space, spaces.Dict):
        return {key: pattern(inner, level) for key, inner in space.items()}
    cells = np.arange(int(np.prod(space.shape)), dtype=np.float32)
    values = 4.5 + 4 * tf.sin(level[:, None] * 3 + cells)
    return tf.cast(tf.reshape(values, [-1, *space.shape]), space.dtype)


class Released(CompiledEnv):
    time_limit = 6

    def __init__(self, observation="vector", box=False, masked=False):
        super().__init__()
        self.observation_space, self.masked = OBSERVATIONS[observation], masked
        self.action_space = spaces.Box(0, 2, ()) if box else spaces.Discrete(3)

    def start(self, noise):
        return noise[:, 0]

    def advance(self, state, action, noise):
        return noise[:, 0], -tf.abs(tf.cast(action, tf.float32) - 2 * state), noise[:, 0] > 0.9

    def observe(self, state):
        return pattern(self.observation_space, state)

    def legal_actions(self, state):
        return tf.stack([state > -1, state > 0.3, state < 0.7], axis=1) if self.masked else None


class ManyActions(Released):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Discrete(12)


class Gauge(gym.Env):
    """In Python, so that it has an info: a hidden `level`, and a `cost`."""

    action_space = spaces.Discrete(3)

    def __init__(self, observation="vector"):
        self.observation_space = OBSERVATIONS[observation]

    def _show(self):
        self.level = float(self.np_random.random())
        return pattern(self.observation_space, tf.constant([self.level]))[0].numpy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._show(), {"level": self.level}

    def step(self, action):
        reward, self.time = -abs(action - 2 * self.level), self.time + 1
        return self._show(), reward, False, self.time == 6, {"level": self.level, "cost": float(action == 2)}


class Pair:
    """Two gauges, as a PettingZoo team."""

    possible_agents, metadata = ("a", "b"), {}

    def __init__(self):
        self.gauges = {name: Gauge() for name in self.possible_agents}

    def observation_space(self, agent):
        return OBSERVATIONS["vector"]

    def action_space(self, agent):
        return Gauge.action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.gauges)
        seen = {name: gauge.reset(seed=seed and seed + ord(name))[0] for name, gauge in self.gauges.items()}
        return seen, {name: {} for name in seen}

    def step(self, actions):
        steps = [self.gauges[name].step(action) for name, action in actions.items()]
        self.agents = [] if steps[0][3] else self.agents
        return tuple(dict(zip(actions, values, strict=True)) for values in zip(*steps, strict=True))

    def close(self):
        pass


def answers(policy):
    """What a policy does and thinks on three steps: its actions, its memory and any values."""
    spec = policy.agent.spec
    own = spec.team.members[0] if spec.team else spec
    space = OBSERVATIONS["image" if own.parts[0].kind == "image" else "vector"]
    belief, found = policy.initial_belief(0), []
    for level in (0.5, 0.25, 0.9):
        seen, reward = pattern(space, tf.constant([level]))[0].numpy(), -level
        if spec.team:
            seen, reward = {"a": seen, "b": seen[::-1]}, {"a": reward, "b": 2 * reward}
        if policy.agent.has_values:
            found.append(policy.predict_values(seen, belief, reward))
        action, belief = policy.act(seen, belief, reward)
        found += [action, [state.sum() for state in belief.memory]]
    return [float(x) for values in tf.nest.flatten(found) for x in np.ravel(values)]
