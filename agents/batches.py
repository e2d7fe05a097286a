"""The bundles of tensors that pass between an agent and the code that trains it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

Parts = tuple[tf.Tensor, ...]


class Belief(NamedTuple):
    """All that an agent carries into a step, as `[B, ...]`. None of it counts on an episode's first step."""

    memory: tuple[tf.Tensor, ...]
    action: tf.Tensor
    reward: tf.Tensor  # What that action earned.
    frames: tuple[Parts, ...]  # Earlier observations for frame stacking, newest first.


class Inputs(NamedTuple):
    """What the networks see at each of `[T, B]` steps, before scaling."""

    observation: Parts  # Frames stacked along the last axis, oldest first.
    first: tf.Tensor
    mask: tf.Tensor
    previous_action: tf.Tensor
    previous_reward: tf.Tensor
    state: Parts = ()  # As in `Transitions`. No body reads it, and acting has none.
    present: Parts = ()  # The same.


class Decision(NamedTuple):
    action: tf.Tensor
    scores: tf.Tensor  # Q-values, probabilities, or a Gaussian's means.
    value: tf.Tensor


class Window(NamedTuple):
    """The `[T, B]` steps that one update is given, burn-in and lookahead included."""

    inputs: Inputs  # `[T + 1, B]`: the last row is what the last step led to.
    actions: tf.Tensor
    valid: tf.Tensor  # False on reset rows and padding.
    costs: tuple[tf.Tensor, ...] = ()  # As in `Transitions`.


class Estimates(NamedTuple):
    """What the networks make of `[T, B]` transitions before an update changes them."""

    next_values: tf.Tensor  # What returns bootstrap from.
    memories: tuple[tf.Tensor, ...]  # Give ().
    values: tf.Tensor
    log_probs: tf.Tensor
    extras: Mapping[str, tf.Tensor] = {}  # For the agent's own `targets`, and its shapers.


class Minibatch(NamedTuple):
    """Sequences of `[T, B]` steps. `values` and `log_probs` are from before the update."""

    inputs: Inputs
    actions: tf.Tensor
    targets: tf.Tensor
    values: tf.Tensor
    log_probs: tf.Tensor
    weights: tf.Tensor  # Zero on reset rows and padding.
    rewards: tf.Tensor = None  # As they are trained on: after clipping and `reward_norm`.
    discounts: tf.Tensor = None  # Zero where an episode terminated.
    next_inputs: Inputs | None = None
    imitation: tf.Tensor = None  # Only on demonstrations: the weight of the loss that copies their actions.

    @property
    def has_next(self) -> tf.Tensor:
        """False where an episode's last observation was lost, so that `next_inputs` starts another."""
        assert self.next_inputs is not None
        return ~self.next_inputs.first


class Outputs(NamedTuple):
    """What the networks make of a minibatch. Every loss gets the same ones."""

    hidden: tf.Tensor  # The first body's, `[T * B, size]`.
    heads: Mapping[str, Any]  # `[T, B, ...]` by name; each agent's `run_heads` lists its own.
    training: bool  # For a head with dropout.


class Losses(NamedTuple):
    """Unreduced, as `[T, B]`. The terms add up to the loss; the diagnostics are only logged."""

    terms: dict[str, tf.Tensor]
    td_errors: tf.Tensor
    diagnostics: dict[str, tf.Tensor]
    trains: Mapping[str, Sequence[str]] = {}  # The networks that a term moves, where that is not all.
