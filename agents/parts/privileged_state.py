"""Training with what only the simulator knows. Acting is never handed any of it."""

from typing import Any

import tensorflow as tf

from ...networks.state import StateNet
from ...networks.tensors import merge_time, split_time
from ...settings import Config
from ...specs import EnvSpec
from ..batches import Inputs, Minibatch, Outputs
from ..losses import huber_loss
from ..scaling.moments import Moments
from ..style import make_style
from .interface import CriticInput, Loss

_WEIGHT = 0.1  # The prediction loss is kept small: much of a state is unpredictable, and only adds noise.


class PrivilegedState(CriticInput, Loss):
    """The body learns to predict the state (Lambrechts et al., 2024), and a critic is shown it.

    A critic keeps the history too: on the state alone, its values are biased (Baisero and Amato, 2022).
    Numbers that are not finite are unknown, as they are in demonstrations. Without a `head`, nothing is
    predicted.
    """

    is_shipped = True

    def __init__(self, head: StateNet | None) -> None:
        self._head = head

    @classmethod
    def from_config(cls, config: Config, spec: EnvSpec) -> "PrivilegedState | None":
        """A team's `state()` is used without `--state`. Its critic or mixer sees it; no head predicts it."""
        head = (
            StateNet(spec.state_size, config.head_hidden, make_style(config))
            if config.state and spec.state
            else None
        )
        return cls(head) if spec.state else None

    def build(self) -> None:
        if self._head is not None:
            self.agent.add_head("state", self._head)
        self._moments = Moments(self.agent.spec.state_size)

    def statistics(self) -> dict[str, tf.Variable]:
        return {"state_scale": self._moments.sums}

    def prepare(self, session: Any) -> None:
        state = session.states[0][:-1]
        self._moments.add(state, tf.math.is_finite(state))

    def _scaled(self, inputs: Inputs) -> tuple[tf.Tensor, tf.Tensor]:
        """The scaled state `[T * B, size]` with zeros where it is unknown, and a mask of what is known."""
        state = merge_time(inputs.state[0])
        # Until the first session is counted, nothing tells their scale.
        is_known = tf.math.is_finite(state) & (self._moments.sums[0] > 0)
        scaled = self._moments.standardised(tf.where(is_known, state, 0.0), frames=1)
        return tf.where(is_known, scaled, 0.0), tf.cast(is_known, tf.float32)

    def for_critic(self, hidden: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        scaled, known = self._scaled(inputs)
        return tf.concat([scaled, 1 - tf.reduce_mean(known, axis=-1, keepdims=True)], axis=-1)

    def __call__(self, outputs: Outputs, batch: Minibatch) -> dict[str, tf.Tensor]:
        if self._head is None:
            return {}
        scaled, known = self._scaled(batch.inputs)
        predicted = self._head(self.agent.without_items(outputs.hidden), training=outputs.training)
        errors = tf.reduce_mean(known * huber_loss(scaled - predicted), axis=-1)
        return {"state": _WEIGHT * split_time(errors, batch.weights.shape[0])}
