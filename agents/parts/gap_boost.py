"""Advantage learning (Bellemare et al., 2016)."""

import tensorflow as tf

from ...networks.distributions import select
from ..batches import Estimates, Window
from ..losses import best_legal, gap_penalty
from .interface import Shaper


class GapBoost(Shaper):
    """Trains a Q agent's worse actions further below its best one, so that errors cannot swap them."""

    is_shipped = True

    def __init__(self, boost: float) -> None:
        self._boost = boost

    def targets(self, targets: tf.Tensor, window: Window, estimates: Estimates) -> tf.Tensor:
        actions, q = self.agent.qvalue.actions, estimates.extras["target_qvalues"]
        best = best_legal(q, actions.legal(window.inputs.mask[:-1]))
        return targets - gap_penalty(select(q, actions.number(window.actions)), best, self._boost)

    def plain_qvalues(self, q: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        return q + gap_penalty(q, best_legal(q, legal)[..., None], self._boost)
