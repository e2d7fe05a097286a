"""Playing with a belief that is rebuilt, at every step, from only the last few observations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..agents import Agent
from ..envs.pools.interface import TimeStep
from ..networks.tensors import nest_map
from .backend.device import Compiler
from .experience.ring import Ring
from .players import AgentPlayer, Move


class ShortMemoryPlayer(AgentPlayer):
    """Set `span` to any number up to `longest`. One compiled function serves them all."""

    def __init__(self, agent: Agent, compiler: Compiler, size: int, longest: int) -> None:
        super().__init__(agent, compiler, size)
        self.span = longest
        parts = tuple(tf.TensorSpec(part.shape, part.dtype) for part in agent.spec.parts)
        action = tf.TensorSpec([agent.spec.action.width], agent.spec.action.dtype)
        self._history = Ring((parts, action, tf.TensorSpec([])), longest, size)  # With what led to each.
        self._rebuild_and_act = compiler(self._replay)

    def begin(self, seeds: Sequence[int]) -> None:
        super().begin(seeds)
        self._time, self._action = 0, np.asarray(self.belief.action)

    def move(self, step: TimeStep) -> Move:
        row = (step.observation, self._action, step.reward.astype(np.float32))
        times = np.int64(max(0, self._time + 1 - self.span)), np.int64(self._time)
        self._action = np.asarray(self._rebuild_and_act(row, step.mask, self.next_noise(), *times))
        self._time += 1
        return Move(self._action, {})

    def _replay(
        self, row: Any, mask: tf.Tensor, noise: tf.Tensor, start: tf.Tensor, now: tf.Tensor
    ) -> tf.Tensor:
        self._history.write(now[None], nest_map(lambda x: x[None], row))

        def step(time: tf.Tensor, belief: Any) -> Any:
            observation, action, reward = nest_map(lambda x: x[0], self._history.read(time[None]))
            first = tf.fill(reward.shape, time == start)
            _, after = self.agent.act(
                observation, first, mask, belief._replace(action=action, reward=reward), noise
            )
            return time + 1, nest_map(lambda new, old: tf.ensure_shape(new, old.shape), after, belief)

        blank = self.agent.initial_belief(mask.shape[0])
        return tf.while_loop(lambda time, _: time <= now, step, (start, blank))[1].action
