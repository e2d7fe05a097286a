"""The Q-value network."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..errors import UsageError
from ..specs import ActionSpec
from .layers import Head, LayerStyle, output_layer
from .sets import ItemScores, split_items

MAX_JOINT_ACTIONS = 4096


class JointActions:
    """Numbers every combination of a discrete action's dimensions, the last one counting fastest."""

    def __init__(self, spec: ActionSpec) -> None:
        others = "Use ppo, a3c or reinforce, or sac if all are continuous; or their -lstm forms."
        if spec.low:
            raise UsageError(
                f"dqn and drqn need discrete actions, but these have continuous values. {others}"
            )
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
        # A dimension with no legal choice is ignored, so its first choice stands for all.
        dimensions = np.repeat(np.arange(self._spec.width), self._spec.sizes)
        starts = np.cumsum((0, *self._spec.sizes[:-1]))
        counts = tf.cast(mask, tf.float32) @ (dimensions[:, None] == dimensions).astype(np.float32)
        mask |= (counts == 0) & np.isin(np.arange(len(dimensions)), starts)
        flags = self._table + starts
        return tf.reduce_all(tf.gather(mask, flags, axis=mask.shape.rank - 1), axis=-1)


class QValueNet(Head):
    """From `[N, hidden]` to Q-values `[N, joint actions]`, in the rewards' own units.

    Args:
        actions: the `action` of an `EnvSpec`.
        hidden: the sizes of its own dense layers.
        dueling: Q = V + A - mean(A) (Wang et al., 2016).
        reward_head: Q = R + F, where R predicts the immediate reward alone and F all that follows.
        recall_size: with `--recall-size`, the numbers for each action at the end of the hidden vector.
        style: how its dense layers are made.
    """

    def __init__(
        self,
        actions: ActionSpec,
        hidden: Sequence[int] = (),
        *,
        dueling: bool = True,
        reward_head: bool = False,
        recall_size: int = 0,
        style: LayerStyle | None = None,
    ) -> None:
        joint = JointActions(actions)
        chooses_item = actions.chosen_from is not None
        super().__init__(hidden, 1 if chooses_item else joint.count + dueling, style)
        self.actions, self.dueling, self._spec = joint, dueling, actions
        self.reward_readout = output_layer(1 if chooses_item else joint.count) if reward_head else None
        self.item_values = ItemScores() if chooses_item else None
        self.item_rewards = ItemScores() if chooses_item and reward_head else None
        # Each gives the weights with which an action's slot adds to its value.
        self._recall_size = recall_size
        self.query = output_layer(recall_size) if recall_size else None
        self.reward_query = output_layer(recall_size) if recall_size and reward_head else None

    def weights_in_units(self) -> dict[str, list[tf.Variable]]:
        groups = {
            "value": (self.readout, self.query, self.item_values and self.item_values.readout),
            "reward": (
                self.reward_readout,
                self.reward_query,
                self.item_rewards and self.item_rewards.readout,
            ),
        }
        return {
            unit: [weight for layer in group if layer is not None for weight in layer.weights]
            for unit, group in groups.items()
        }

    def call(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        rewards, rest = self.parts(hidden, training)
        return rest if rewards is None else rewards + rest

    def parts(self, hidden: tf.Tensor, training: bool = False) -> tuple[tf.Tensor | None, tf.Tensor]:
        """R and F; or None and Q, without a reward head."""
        if self.item_values:
            return self._parts_of_items(hidden, training)
        slots = None
        if self._recall_size:
            shape = [self._recall_size, self.actions.count]
            hidden, slots = hidden[:, : -math.prod(shape)], hidden[:, -math.prod(shape) :]
            slots = tf.reshape(tf.cast(slots, tf.float32), [-1, *shape])
        hidden = self.hidden(hidden, training=training)

        def with_slots(values: tf.Tensor, query: Any) -> tf.Tensor:
            return (
                values if slots is None else values + tf.reduce_sum(query(hidden)[..., None] * slots, axis=1)
            )

        rewards = None
        if self.reward_readout is not None:
            rewards = with_slots(self.reward_readout(hidden), self.reward_query)
        outputs = self.readout(hidden)
        if not self.dueling:
            return rewards, with_slots(outputs, self.query)
        value, advantages = outputs[:, :1], with_slots(outputs[:, 1:], self.query)
        return rewards, value + advantages - tf.reduce_mean(advantages, axis=-1, keepdims=True)

    def _parts_of_items(self, hidden: tf.Tensor, training: bool) -> tuple[tf.Tensor | None, tf.Tensor]:
        hidden, items = split_items(self._spec, hidden)
        assert items and self.item_values
        hidden = self.hidden(hidden, training=training)
        scores, present = self.item_values(hidden, items), tf.cast(items.present[..., 0], tf.float32)
        if self.dueling:
            count = tf.maximum(tf.reduce_sum(present, axis=-1, keepdims=True), 1.0)
            scores -= present * tf.reduce_sum(scores, axis=-1, keepdims=True) / count
        rewards = None
        if self.reward_readout and self.item_rewards:
            rewards = self.reward_readout(hidden) + self.item_rewards(hidden, items)
        return rewards, self.readout(hidden) + scores
