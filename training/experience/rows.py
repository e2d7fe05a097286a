"""A step as rings store it."""

from typing import Any, NamedTuple

import tensorflow as tf

from ...specs import EnvSpec
from ..transitions import Transitions


class Row(NamedTuple):
    """A step as rings store it: with the observation before it only, so that each frame is stored once."""

    observation: Any
    first: Any
    mask: Any
    action: Any
    reward: Any
    terminated: Any
    truncated: Any
    valid: Any
    costs: Any = ()
    state: Any = ()
    present: Any = ()

    @classmethod
    def spec(cls, spec: EnvSpec, limits: int = 0) -> "Row":
        flag = tf.TensorSpec([], tf.bool)
        observation = tuple(tf.TensorSpec(part.shape, part.dtype) for part in spec.parts)
        mask = tf.TensorSpec([spec.action.mask_size], tf.bool)
        action = tf.TensorSpec([spec.action.width], spec.action.dtype)
        costs = (tf.TensorSpec([limits]),) if limits else ()
        state = (tf.TensorSpec([spec.state_size]),) if spec.state else ()
        reward, present = tf.TensorSpec([]), (flag,) if spec.team else ()
        return cls(observation, flag, mask, action, reward, flag, flag, flag, costs, state, present)

    @classmethod
    def of(cls, data: Transitions) -> "Row":
        observation, first, mask, state, present = tf.nest.map_structure(
            lambda x: x[:-1], (data.observations, data.first, data.masks, data.states, data.present)
        )
        outcome = (data.rewards, data.terminated, data.truncated, data.valid, data.costs)
        return cls(observation, first, mask, data.actions, *outcome, state, present)

    def flags(self) -> "Row":
        """Without what is large."""
        return self._replace(observation=(), mask=self.first, action=self.first, costs=(), state=())

    def transitions(self) -> Transitions:
        """Of `[T + 1, B]` consecutive rows."""
        steps = (x[:-1] for x in (self.action, self.reward, self.terminated, self.truncated, self.valid))
        action, reward, terminated, truncated, valid = steps
        if not self.present:  # A team's member starts anew when it returns, and `update` tells those apart.
            valid &= ~self.first[1:] | terminated | truncated  # A resume may have broken the episode off.
        outcome, costs = (reward, terminated, truncated, valid), tuple(x[:-1] for x in self.costs)
        return Transitions(
            self.observation, self.first, action, *outcome, self.mask, None, costs, self.state, self.present
        )
