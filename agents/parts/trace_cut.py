"""Keeping what exploration costs out of multi-step returns (Watkins, 1989)."""

import tensorflow as tf

from ...settings import Config
from ...specs import EnvSpec
from ..batches import Estimates, Window
from ..schedule import Schedule, fade_steps
from .interface import Shaper


class TraceCut(Shaper):
    """A return stops, and bootstraps, before a replayed action that the agent would not take now.

    Otherwise a path beside a cliff would be valued as if the agent kept stepping off it. Uncut returns learn
    faster while most actions are random (Kozuno et al., 2021), so the cut is phased in over `steps`.
    """

    is_shipped = True

    def __init__(self, steps: int) -> None:
        self._uncut = Schedule(1.0, 0.0, steps)

    @classmethod
    def from_config(cls, config: Config, spec: EnvSpec) -> "TraceCut | None":
        return cls(fade_steps(config)) if config.cut_traces else None

    def lambdas(self, lambdas: tf.Tensor, window: Window, estimates: Estimates) -> tf.Tensor:
        """A continuous action is never repeated exactly, so with those every return is cut."""
        is_greedy = estimates.extras.get("next_is_greedy", False)
        return tf.where(is_greedy, lambdas, lambdas * self._uncut(self.agent.clock()))
