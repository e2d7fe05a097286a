"""Acting from Python, one step of a batch at a time."""

from typing import Any

import numpy as np
import tensorflow as tf

from ..agents import Agent, Belief
from ..envs.pools.interface import TimeStep
from ..networks.tensors import nest_map
from .backend.device import Compiler


class Actor:
    """Acts as in training, and computes only the next belief, which holds the action.

    `call` must be refreshed whenever the weights have changed.
    """

    def __init__(self, agent: Agent, compiler: Compiler, columns: int, snapshot: bool) -> None:
        def act(observation: Any, first: Any, mask: Any, belief: Belief, noise: Any) -> list[tf.Tensor]:
            _, after = agent.act(observation, first, mask, belief, noise)
            return [after.action, *after.memory, *tf.nest.flatten(after.frames)]

        self.call = compiler.acting(act, columns, snapshot)

    def __call__(self, observation: Any, first: Any, mask: Any, belief: Belief, noise: Any) -> Belief:
        action, *carried = self.call(observation, first, mask, belief, noise)
        states, parts = len(belief.memory), len(observation)
        frames = tuple(tuple(carried[at : at + parts]) for at in range(states, len(carried), parts))
        return Belief(tuple(carried[:states]), action, belief.reward, frames)


def where_acting(acting: np.ndarray, after: Any, before: Any) -> Any:
    """From nested arrays `[B, ...]`: the rows of `after` where `acting`, and else those of `before`."""
    if isinstance(after, tuple):
        rows = (where_acting(acting, *pair) for pair in zip(after, before, strict=True))
        return getattr(after, "_make", tuple)(rows)
    after = np.asarray(after)
    return np.where(acting.reshape(-1, *[1] * (after.ndim - 1)), after, before)


class HeldBeliefs:
    """Of the players of a pool of games. While one waits, its belief stays, and its rewards add up."""

    def __init__(self, blank: Belief) -> None:
        self.belief: Belief = nest_map(np.asarray, blank)
        self.moves = np.zeros(len(self.belief.reward), np.int64)  # In its episode so far.

    def see(self, step: TimeStep) -> Belief:
        """The belief for the moves after this step. They are `first` where `moves` is 0."""
        restarts = step.of_envs.first.repeat(len(self.moves) // len(step.of_envs.first))
        self.moves = np.where(restarts | step.truncated, 0, self.moves)
        owed = np.where(self.moves > 0, self.belief.reward + step.reward, 0).astype(np.float32)
        self.belief = self.belief._replace(reward=owed)
        return self.belief

    def keep(self, acting: np.ndarray, after: Belief) -> None:
        unpaid = after._replace(reward=np.zeros_like(self.belief.reward))
        self.belief, self.moves = where_acting(acting, unpaid, self.belief), self.moves + acting
