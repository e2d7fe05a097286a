"""The part of an agent below its heads: scaled inputs, features, memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from ..networks.actions import action_features
from ..networks.feature import FeatureNet
from ..networks.memory import HiddenState, LargeBelief, Memory
from ..networks.sets import items_width
from ..networks.tensors import merge_time, nest_map, split_time, where
from ..specs import ActionSpec, EnvSpec
from .batches import Belief, Inputs, Parts
from .code_bits import CodeBits
from .scaling import InputScaler


def _choosable(action: ActionSpec, observations: Parts, masks: tf.Tensor) -> tf.Tensor:
    """Without the items that are absent. Where none is left, the action is 0."""
    if action.chosen_from is None:
        return masks
    count = action.sizes[0]
    present = observations[action.chosen_from][:, :, :count, 0]
    legal = masks & (tf.pad(present, [[0, 0], [0, 0], [0, count - present.shape[-1]]]) > 0)
    return legal | (~tf.reduce_any(legal, axis=-1, keepdims=True) & (np.arange(count) == 0))


def make_inputs(
    spec: EnvSpec,
    observations: Parts,
    first: tf.Tensor,
    masks: tf.Tensor,
    belief: Belief,
    actions: tf.Tensor | None = None,
    rewards: tf.Tensor | None = None,
) -> tuple[Inputs, tuple[Parts, ...]]:
    """The inputs of `[T, B]` steps, and the frames to carry on from the last.

    `actions` and `rewards` are those between the steps, so a single step has none. A frame from before an
    episode's start is replaced by its first one.
    """

    def shifted(carried: tf.Tensor, later: tf.Tensor | None) -> tf.Tensor:
        return carried[None] if later is None else tf.concat([carried[None], later], axis=0)

    frames = [observations]
    for carried in belief.frames:
        frames.append(
            tuple(
                where(first, now, shifted(before, newer[:-1] if first.shape[0] > 1 else None))
                for now, before, newer in zip(observations, carried, frames[-1], strict=True)
            )
        )
    stacked = nest_map(lambda *stack: tf.concat(stack, axis=-1), *reversed(frames))
    masks = _choosable(spec.action, observations, masks)
    inputs = Inputs(stacked, first, masks, shifted(belief.action, actions), shifted(belief.reward, rewards))
    return inputs, nest_map(lambda steps: steps[-1], tuple(frames[:-1]))


@dataclass(frozen=True)
class Body:
    feature: FeatureNet
    memory: HiddenState
    scaler: InputScaler
    code_bits: CodeBits
    action: ActionSpec
    previous_action: bool
    previous_reward: bool
    start_flag: bool

    def __call__(
        self, inputs: Inputs, memory: Memory, *, training: bool = False, skip: int = 0
    ) -> tuple[tf.Tensor, Memory]:
        """Hidden vectors `[T * B, size]` past the first `skip` steps, and the memory after each step.

        A large memory is never stacked, and gives `()` instead.
        """
        if skip and not memory:  # Nothing carries over, so the skipped steps need not be computed.
            return self(nest_map(lambda steps: steps[skip:], inputs), memory, training=training)
        arguments, items = self._memory_arguments(inputs, memory, training)
        if isinstance(self.memory, LargeBelief):
            hidden, memories = self.memory(*arguments)[0], ()
        else:
            if not self.memory.built:
                self.memory(*arguments)
            hidden, memories = self.memory.unroll(*arguments)
        hidden = _followed_by(items, hidden)
        return hidden[skip * inputs.first.shape[1] :] if skip else hidden, tuple(memories)

    def advance(self, inputs: Inputs, memory: Memory) -> tuple[tf.Tensor, Memory]:
        """Hidden vectors `[T * B, size]`, and the memory after the last step."""
        arguments, items = self._memory_arguments(inputs, memory, training=False)
        hidden, memory = self.memory(*arguments)
        return _followed_by(items, hidden), tuple(memory)

    def _memory_arguments(self, inputs: Inputs, memory: Memory, training: bool) -> tuple[Any, Any]:
        """And the items that can be chosen, which pass it by."""
        actions = [inputs.previous_action] if self.memory.takes_previous_action else []
        features, items = self._features_and_items(inputs, training)
        return (features, inputs.first, memory, *actions), items

    def features(self, inputs: Inputs, training: bool = False) -> tf.Tensor:
        """What the memory gets, `[T, B, width]`."""
        return self._features_and_items(inputs, training)[0]

    def _chosen_item(self, flat: Inputs) -> tf.Tensor:
        """A scaled set that holds only the item which the previous action named. Its index means nothing."""
        part = self.scaler.parts[self.action.chosen_from or 0]
        before = flat.observation[self.action.chosen_from or 0][..., -2 * part.shape[-1] : -part.shape[-1]]
        is_chosen = (flat.previous_action == np.arange(part.shape[0])) & ~flat.first[:, None]
        row = tf.reduce_sum(where(~is_chosen, 0.0, before), axis=1, keepdims=True)
        return self.scaler.sets[part.name].scaled(row)

    def _features_and_items(self, inputs: Inputs, training: bool) -> tuple[tf.Tensor, tf.Tensor | None]:
        flat, options = nest_map(merge_time, inputs), {}
        extras = []
        if self.previous_action and self.action.chosen_from is not None:
            options["chosen"] = self._chosen_item(flat)
            flat = flat._replace(observation=self.scaler.seen_frames(flat.observation))
        elif self.previous_action:
            extras.append(action_features(self.action, flat.previous_action))
        if self.previous_reward:
            extras.append(self.scaler.reward(flat.previous_reward)[:, None])
        extras = [where(flat.first, 0.0, extra) for extra in extras]
        if self.start_flag and self.memory.state_sizes:
            extras.append(tf.cast(flat.first, tf.float32)[:, None])
        scaled = self.scaler.observation(flat.observation)
        if not self.feature.has_own_encoder:  # That alone decides what the agent sees of an observation.
            extras += self.code_bits(flat.observation) + self.scaler.goal_gap(scaled)
        features = self.feature(scaled, extras, training=training, **options)
        items = None
        if width := items_width(self.action):
            features, items = features[:, :-width], features[:, -width:]
        if self.memory.state_sizes:  # A user's memory may stay in float32 under mixed precision.
            features = tf.cast(features, self.memory.compute_dtype)
        return split_time(features, inputs.first.shape[0]), items


def _followed_by(items: tf.Tensor | None, hidden: tf.Tensor) -> tf.Tensor:
    hidden = merge_time(hidden)
    return hidden if items is None else tf.concat([hidden, tf.cast(items, hidden.dtype)], axis=-1)
