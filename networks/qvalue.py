"""The Q-value network."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tf_keras import layers

from ..errors import UsageError
from ..specs import ActionSpec
from .layers import LayerStyle, mlp, output_layer

MAX_JOINT_ACTIONS = 4096


class JointActions:
    """Numbers every combination of a discrete action's dimensions, the last one counting fastest."""

    def __init__(self, spec: ActionSpec) -> None:
        others = "Use a3c, ppo or reinforce, or their -lstm forms."
        if spec.kind == "box":
            raise UsageError(f"dqn and drqn need discrete actions, but these are continuous. {others}")
        self.count = math.prod(spec.sizes)
        if spec.width > 1 and self.count > MAX_JOINT_ACTIONS:
            raise UsageError(
                f"dqn and drqn enumerate up to {MAX_JOINT_ACTIONS:,} combinations of actions, but there are "
                f"{self.count:,}. {others}"
            )
        self._spec = spec
        self._table = np.array(list(np.ndindex(spec.sizes)), np.int64)

    def number(self, actions: tf.Tensor) -> tf.Tensor:
        strides = [math.prod(self._spec.sizes[axis + 1 :]) for axis in range(self._spec.width)]
        return tf.reduce_sum(actions * strides, axis=-1)

    def action(self, numbers: tf.Tensor) -> tf.Tensor:
        return numbers[..., None] if self._spec.width == 1 else tf.gather(self._table, numbers)

    def legal(self, mask: tf.Tensor) -> tf.Tensor:
        if self._spec.width == 1 or mask.shape[-1] == 1:
            return mask
        flags = self._table + np.cumsum((0, *self._spec.sizes[:-1]))
        return tf.reduce_all(tf.gather(mask, flags, axis=mask.shape.rank - 1), axis=-1)


class QValueNet(layers.Layer):
    """From `[N, hidden]` to Q-values `[N, joint actions]`. Its `readout` holds weights in units of reward."""

    def __init__(
        self,
        actions: ActionSpec,
        hidden: Sequence[int] = (),
        *,
        dueling: bool = True,
        style: LayerStyle | None = None,
    ) -> None:
        super().__init__(autocast=False)
        self.actions, self.dueling = JointActions(actions), dueling
        self.hidden = mlp(hidden, style or LayerStyle())
        self.readout = output_layer(self.actions.count + dueling)

    def call(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        outputs = self.readout(self.hidden(hidden, training=training))
        if not self.dueling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - tf.reduce_mean(advantages, axis=-1, keepdims=True)
