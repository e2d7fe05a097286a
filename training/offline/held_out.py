"""Episodes that training never sees, and what an agent would have done in them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...agents import Agent, Belief
from ...agents.body import make_inputs
from ...envs.logs.episodes import Episode
from ...networks.tensors import nest_map
from ..backend.device import Compiler

_NEAR = 0.1  # Continuous actions agree within this, with their bounds at ±1.


class Judged(NamedTuple):
    """What the agent makes of each held-out step, episode after episode."""

    hidden: np.ndarray
    value: np.ndarray
    scores: np.ndarray
    agrees: np.ndarray  # Whether the agent would have acted as the log did.
    has_alternatives: np.ndarray
    log_likelihood: np.ndarray  # Of the logged action, under the agent's model of the logs.


class HeldOut:
    """Leads an agent through logged episodes. Its memory gets the logged actions, not its own."""

    def __init__(self, agent: Agent, compiler: Compiler, episodes: Sequence[Episode]) -> None:
        self._agent, self.episodes = agent, episodes
        self._size = min(len(episodes), 16 if agent.spec.observation_kind == "image" else 256)
        self._step = compiler(self._judge_step)

    def _judge_step(self, seen: Any, belief: Belief, logged: tf.Tensor) -> tuple[Judged, Belief]:
        agent = self._agent
        observation, first, mask = nest_map(lambda x: x[None], seen)
        inputs, frames = make_inputs(agent.spec, observation, first, mask, belief)
        hidden, memory = agent.advance(inputs, belief.memory)
        decision = agent.decide(hidden, inputs.mask[0], tf.fill([self._size, agent.noise_size], 0.5))
        agrees = tf.reduce_all(tf.abs(tf.cast(decision.action - logged, tf.float32)) <= _NEAR, axis=-1)
        has_alternatives, likelihood = tf.zeros_like(agrees), tf.zeros_like(decision.value)
        if support := agent.support:
            own = tf.split(hidden, len(agent.bodies), axis=-1)[0]
            has_alternatives = support.has_alternatives(own, inputs.mask[0])
            likelihood = support.log_likelihood(own, logged)
        judged = Judged(
            tf.cast(hidden, tf.float32), decision.value, decision.scores, agrees, has_alternatives, likelihood
        )
        return judged, Belief(memory, logged, belief.reward, frames)

    def judge(self) -> Judged:
        starts = range(0, len(self.episodes), self._size)
        each = [
            steps
            for start in starts
            for steps in self._judge_side_by_side(self.episodes[start : start + self._size])
        ]
        return Judged._make(map(np.concatenate, zip(*each, strict=True)))

    def _judge_side_by_side(self, episodes: Sequence[Episode]) -> list[Judged]:
        longest = max(len(episode.rewards) for episode in episodes)
        filled = [*episodes, *[episodes[0]] * (self._size - len(episodes))]
        fields = [(each.observations, each.masks, each.actions, each.rewards) for each in filled]
        steps = np.arange(longest)
        padded = nest_map(
            lambda *arrays: np.stack([x[np.minimum(steps, len(x) - 1)] for x in arrays], 1), *fields
        )
        observations, masks, actions, rewards = padded
        belief, rows = self._agent.initial_belief(self._size), []
        for time in range(longest):
            seen = (tuple(part[time] for part in observations), np.full(self._size, time == 0), masks[time])
            previous_reward = tf.constant(rewards[time - 1])  # A first step ignores it.
            judged, belief = self._step(seen, belief._replace(reward=previous_reward), actions[time])
            rows.append(judged)
        columns = [np.array([np.asarray(x) for x in column]) for column in zip(*rows, strict=True)]
        return [
            Judged._make(x[: len(each.rewards), slot] for x in columns) for slot, each in enumerate(episodes)
        ]
