"""The part of an agent below its heads: scaled inputs, features, memory."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import tensorflow as tf

from ..networks.actions import action_features
from ..networks.feature import FeatureNet
from ..networks.memory import HiddenState, LargeBelief, Memory
from ..networks.memory.recall import ActionRecall
from ..networks.tensors import merge_time, nest_map, split_time, where
from ..specs import ActionSpec
from .batches import Belief, Inputs, Parts
from .scaling import InputScaler
from .shared_pass import Outputs, SharedPass


def make_inputs(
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
    inputs = Inputs(stacked, first, masks, shifted(belief.action, actions), shifted(belief.reward, rewards))
    return inputs, nest_map(lambda steps: steps[-1], tuple(frames[:-1]))


@dataclass(frozen=True)
class Body:
    feature: FeatureNet
    memory: HiddenState
    scaler: InputScaler
    action: ActionSpec
    previous_action: bool
    previous_reward: bool
    _shared: list[SharedPass] = field(default_factory=list, init=False, compare=False)  # None or one.

    def __call__(
        self, inputs: Inputs, memory: Memory, *, training: bool = False, skip: int = 0
    ) -> tuple[tf.Tensor, Memory]:
        """Hidden vectors `[T * B, size]` past the first `skip` steps, and the memory after each step.

        A large memory is never stacked, and gives `()` instead.
        """
        if skip and not memory:  # Nothing carries over, so the skipped steps need not be computed.
            return self(nest_map(lambda steps: steps[skip:], inputs), memory, training=training)
        run = functools.partial(self._run, inputs, memory, training)
        hidden, memories = self._shared[-1].outputs(inputs, memory, run) if self._shared else run()
        return hidden[skip * inputs.first.shape[1] :] if skip else hidden, memories

    def _run(self, inputs: Inputs, memory: Memory, training: bool) -> Outputs:
        features = self.features(inputs, training)
        if isinstance(self.memory, LargeBelief):
            return merge_time(self._remember(features, inputs, memory)[0]), ()
        if not self.memory.built:
            self.memory(features, inputs.first, memory)
        hidden, memories = self.memory.unroll(features, inputs.first, memory)
        return merge_time(hidden), tuple(memories)

    @contextlib.contextmanager
    def sharing(self, shared: SharedPass | None) -> Iterator[None]:
        """Inside the block, runs on the inputs that `shared` knows are made only once."""
        if shared is not None:
            self._shared.append(shared)
        try:
            yield
        finally:
            self._shared.clear()

    def tape(self) -> tf.GradientTape:
        """For a training step."""
        return self._shared[-1].tape if self._shared else tf.GradientTape(persistent=True)

    def advance(self, inputs: Inputs, memory: Memory) -> tuple[tf.Tensor, Memory]:
        """Hidden vectors `[T * B, size]`, and the memory after the last step."""
        hidden, memory = self._remember(self.features(inputs), inputs, memory)
        return merge_time(hidden), tuple(memory)

    def _remember(self, features: tf.Tensor, inputs: Inputs, memory: Memory) -> tuple[tf.Tensor, Memory]:
        if isinstance(self.memory, ActionRecall):
            return self.memory(features, inputs.first, memory, inputs.previous_action)
        return self.memory(features, inputs.first, memory)

    def features(self, inputs: Inputs, training: bool = False) -> tf.Tensor:
        """What the memory gets, `[T, B, width]`."""
        flat = nest_map(merge_time, inputs)
        extras = []
        if self.previous_action:
            extras.append(action_features(self.action, flat.previous_action))
        if self.previous_reward:
            extras.append(self.scaler.reward(flat.previous_reward)[:, None])
        extras = [where(flat.first, 0.0, extra) for extra in extras]
        if self.memory.state_sizes:  # Without being told, a memory is slow to learn that a cue comes first.
            extras.append(tf.cast(flat.first, tf.float32)[:, None])
        if not self.feature.has_own_encoder:  # That alone decides what the agent sees of an observation.
            extras += self.scaler.low_bits(flat.observation)
        features = self.feature(self.scaler.observation(flat.observation), extras, training=training)
        if self.memory.state_sizes:  # A user's memory may stay in float32 under mixed precision.
            features = tf.cast(features, self.memory.compute_dtype)
        return split_time(features, inputs.first.shape[0])
