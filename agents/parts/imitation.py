"""Copying the actions of demonstrations. On the agent's own steps, these losses add nothing."""

from collections.abc import Sequence

import tensorflow as tf

from ..batches import Minibatch, Outputs
from ..losses import large_margin_loss
from .interface import Loss

_MARGIN = 0.1  # In value units: how far a demonstrated action should lie above the others.


class LargeMargin(Loss):
    """For Q agents (Hester et al., 2018)."""

    is_shipped = True

    def __call__(self, outputs: Outputs, batch: Minibatch) -> dict[str, tf.Tensor]:
        if batch.imitation is None:
            return {}
        actions, q = self.agent.qvalue.actions, outputs.heads["qvalues"] / self.agent.scale.unit()
        misses = large_margin_loss(
            q, actions.legal(batch.inputs.mask), actions.number(batch.actions), _MARGIN
        )
        return {"imitation": batch.imitation * misses}


class BehaviourCloning(Loss):
    """For agents with a policy (Rajeswaran et al., 2018; Fujimoto and Gu, 2021)."""

    is_shipped = True

    def __init__(self, trains: Sequence[str] | None = None) -> None:
        self.trains = trains

    def __call__(self, outputs: Outputs, batch: Minibatch) -> dict[str, tf.Tensor]:
        if batch.imitation is None:
            return {}
        return {"imitation": batch.imitation * outputs.heads["policy"].imitation_loss(batch.actions)}
