"""A model of whoever chose the actions in logs."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ..specs import ActionSpec
from .layers import Head, LayerStyle
from .qvalue import JointActions

_LEAST_LOG_STD = math.log(0.01)  # With the action's bounds at ±1.


class BehaviourNet(Head):
    """From `[N, hidden]` to the log-probability of each choice; or to means and log deviations.

    Choices are often quantities. So a bell curve over their order is added to their free logits, which lets
    neighbours share what is learned. It starts flat, and stays so if the order means nothing.
    """

    def __init__(self, actions: ActionSpec, hidden: Sequence[int], style: LayerStyle | None = None) -> None:
        choices = None if actions.low else JointActions(actions)
        super().__init__(hidden, choices.count + 2 if choices else 2 * actions.width, style)
        self.choices = choices

    def call(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        outputs = self.readout(self.hidden(hidden, training=training))
        if self.choices:
            logits, centre, sharpness = outputs[:, :-2], outputs[:, -2:-1], outputs[:, -1:]
            places = np.linspace(-1, 1, self.choices.count, dtype=np.float32)
            steepest = math.log(2.0 * self.choices.count**2)
            steepness = tf.exp(steepest - tf.nn.softplus(steepest + 1 - sharpness))
            return tf.nn.log_softmax(logits - steepness * tf.square(places - centre))
        means, spreads = tf.split(outputs, 2, axis=-1)
        return tf.concat([means, _LEAST_LOG_STD + tf.nn.softplus(spreads + 4.0)], axis=-1)
