"""A session's data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..agents import Agent, Belief
from ..networks.tensors import nest_map

__all__ = ["Transitions", "pad_episodes"]


class Transitions(NamedTuple):
    """`T` steps of `B` environments, encoded as `beliefrl.specs` describes.

    Row `t` is the step from `observations[t]` to `observations[t + 1]`. After an episode's end comes a row
    that is not `valid`: it leads from the real last observation to the next episode's `first` one.
    """

    observations: Any  # A tuple of parts [T + 1, B, ...], or the only part.
    first: Any  # [T + 1, B]
    actions: Any  # [T, B, width]
    rewards: Any  # [T, B]
    terminated: Any  # [T, B]
    truncated: Any  # [T, B]
    valid: Any  # [T, B]
    masks: Any = None  # [T + 1, B, choices]; None if every action is legal.
    belief: Belief | None = None  # [B, ...] before the first row; None for the initial belief.
    costs: Any = ()  # With `--at-most`, a tuple of one array [T, B, limits].
    states: Any = ()  # With `--state`, a tuple of one array [T + 1, B, size]. NaN stands for unknown.
    present: Any = ()  # Of a team, a tuple of one array [T + 1, B]: the agents that count in its value.


class Progress(NamedTuple):
    """What counts episodes and steps, as `[T, environments]`."""

    first: Any
    rewards: Any
    valid: Any
    terminated: Any
    truncated: Any


class Session(NamedTuple):
    transitions: Transitions
    memories: tuple[Any, ...]  # [T / stride, B, size]: the memory before each step where a window can start.
    info: Any = ()  # The `info_sums` of the episodes that ended.
    whole: Any = ()  # Of teams, a tuple of one `Progress` with a column for each environment.
    retold: Any = ()  # With `--hindsight`, a tuple of one `Row` of further columns for replay.
    steps: Any = ()  # Of games, a tuple of one count: their steps, which need not be those of the rows.

    def count_steps(self) -> int:
        return int(self.steps[0] if self.steps else np.count_nonzero(self.progress.valid))

    @property
    def progress(self) -> "Progress":
        if self.whole:
            return self.whole[0]
        data = self.transitions
        return Progress(data.first[:-1], data.rewards, data.valid, data.terminated, data.truncated)


def checked(agent: Agent, transitions: Transitions, time_major: bool = True) -> Transitions:
    """The same transitions as time-major tensors with nothing left out, or an error that names the misfit."""
    parts, action = agent.spec.parts, agent.spec.action

    def tensor(name: str, values: Any, dtype: str, rows: int | None, shape: Sequence[int] = ()) -> tf.Tensor:
        values = tf.cast(values if tf.is_tensor(values) else np.asarray(values), dtype)
        if not time_major and values.shape.rank >= 2:
            values = tf.transpose(values, [1, 0, *range(2, values.shape.rank)])
        if rows is None:
            return values
        if tuple(shape) == (1,) and values.shape.rank == 2:
            values = values[..., None]
        if values.shape != (rows, batch, *shape):
            raise ValueError(
                f"Time-major, {name} should be {[rows, batch, *shape]}, not {list(values.shape)}."
            )
        return values

    rewards = tensor("rewards", transitions.rewards, "float32", None)
    if rewards.shape.rank != 2:
        raise ValueError(f"rewards should have two axes, time and batch, not {list(rewards.shape)}.")
    length, batch = rewards.shape
    given = transitions.observations
    observations = zip(parts, given if isinstance(given, tuple) else (given,), strict=True)
    if transitions.masks is None:
        masks = tf.ones([length + 1, batch, action.mask_size], tf.bool)
    else:
        masks = tensor("masks", transitions.masks, "bool", length + 1, [action.mask_size])
    if size := agent.spec.state_size:
        given_states = [tensor("states", x, "float32", length + 1, [size]) for x in transitions.states]
        states = tuple(given_states) or (tf.fill([length + 1, batch, size], np.nan),)
    else:
        states = ()
    return Transitions(
        tuple(tensor(part.name, values, part.dtype, length + 1, part.shape) for part, values in observations),
        tensor("first", transitions.first, "bool", length + 1),
        tensor("actions", transitions.actions, action.dtype, length, [action.width]),
        rewards,
        tensor("terminated", transitions.terminated, "bool", length),
        tensor("truncated", transitions.truncated, "bool", length),
        tensor("valid", transitions.valid, "bool", length),
        masks,
        nest_map(tf.convert_to_tensor, transitions.belief or agent.initial_belief(batch)),
        tuple(tensor("costs", values, "float32", None) for values in transitions.costs),
        states,
        tuple(tensor("present", values, "bool", length + 1) for values in transitions.present),
    )


def pad_episodes(
    observations: Sequence[Any],
    actions: Sequence[Any],
    rewards: Sequence[Any],
    *,
    terminated: Sequence[bool] | None = None,
    masks: Sequence[Any] | None = None,
) -> tuple[Transitions, np.ndarray]:
    """Pad whole episodes into one time-major batch; also gives their lengths.

    Each argument has an entry for each episode. An episode of `n` steps has `n + 1` observations (an array,
    or a tuple of parts) and masks. One that did not terminate was cut off; by default all terminated.
    """
    lengths = np.array([len(episode) for episode in rewards])
    if not len(lengths) or not lengths.all():
        raise ValueError("pad_episodes needs at least one episode, and a step in each.")

    def padded(name: str, episodes: Sequence[Any], extra: int = 0) -> np.ndarray:
        if (found := [len(episode) - extra for episode in episodes]) != lengths.tolist():
            raise ValueError(
                f"The {name} are for episodes of {found} steps, the rewards for {lengths.tolist()}."
            )
        rows = np.arange(lengths.max() + extra)
        return np.stack([np.asarray(x)[np.minimum(rows, len(x) - 1)] for x in episodes], axis=1)

    parts = zip(
        *[episode if isinstance(episode, tuple) else (episode,) for episode in observations], strict=True
    )
    time = np.arange(lengths.max() + 1)[:, None]
    valid, last = time[:-1] < lengths, time[:-1] == lengths - 1
    ended = np.ones(len(lengths), bool) if terminated is None else np.asarray(terminated, bool)
    transitions = Transitions(
        tuple(padded("observations", part, 1) for part in parts),
        np.broadcast_to(time == 0, (len(time), len(lengths))),
        padded("actions", actions),
        padded("rewards", rewards) * valid,
        last & ended,
        last & ~ended,
        valid,
        None if masks is None else padded("masks", masks, 1),
    )
    return transitions, lengths
