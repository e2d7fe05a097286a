"""The one update of every agent: transitions to targets, then minibatches through its training ops."""

import itertools
import math
import operator
from typing import Any, NamedTuple

import tensorflow as tf

from ..agents import Agent
from ..agents.batches import Inputs, Minibatch
from ..agents.body import make_inputs
from ..agents.shared_pass import SharedPass
from ..networks.memory import Memory
from ..networks.tensors import map_present, merge_time, nest_map, scan
from . import minibatches
from .transitions import Transitions, checked, pad_episodes

__all__ = ["Transitions", "UpdateResult", "compute_returns", "pad_episodes", "update"]


class UpdateResult(NamedTuple):
    losses: dict[str, tf.Tensor]  # Means over the valid steps.
    td_errors: tf.Tensor  # Target minus prediction, shaped like the rewards; zero where nothing was trained.
    metrics: dict[str, tf.Tensor]


def compute_returns(
    rewards: tf.Tensor,
    discounts: tf.Tensor,
    next_values: tf.Tensor,
    lambdas: tf.Tensor,
    n_step: int | None = None,
) -> tf.Tensor:
    """G[t] = r[t] + discount[t] * ((1 - lambda[t]) * v[t + 1] + lambda[t] * G[t + 1]), with G[T] = v[T].

    All are `[T, B]`. With `n_step`, each return bootstraps fully after at most that many steps. This is
    the λ-return (Sutton and Barto, 2018, chapter 12).
    """

    def backup(later: tf.Tensor, step: Any) -> tf.Tensor:
        reward, discount, next_value, lam = step
        return reward + discount * ((1 - lam) * next_value + lam * later)

    steps = (rewards, discounts, next_values, lambdas)
    if n_step is None:
        last = next_values[-1]

        def carry_back(later: tf.Tensor, step: Any) -> tuple[tf.Tensor, tf.Tensor]:
            now = backup(later, step)
            return now, now

        return scan(carry_back, last, steps, last, reverse=True)[1]
    returns = rewards + discounts * next_values
    for _ in range(min(n_step, rewards.shape[0]) - 1):
        returns = backup(tf.concat([returns[1:], next_values[-1:]], axis=0), steps)
    return returns


def update(
    agent: Agent,
    transitions: Transitions,
    *,
    discount_factor: float = 0.99,
    reward_norm: float | None = None,
    batch_size: int | None = None,
    time_major: bool = True,
    sequence_length: int | None = None,
    updates: int | None = None,
    burn_in: int = 0,
    lookahead: int = 0,
    weights: tf.Tensor | None = None,
    clip_rewards: bool = False,
    imitation: tf.Tensor | float | None = None,
) -> UpdateResult:
    """Train `agent` on `transitions`. It runs eagerly, and many times faster in a `tf.function`.

    Args:
        discount_factor: γ.
        time_major: if false, the first two axes of everything but the belief are swapped.
        clip_rewards: clip rewards to [-1, 1], before `reward_norm`.
        reward_norm: multiplies the rewards, and so the values that the agent learns.
        batch_size: steps in a minibatch, rounded down to whole sequences. Default: all.
        sequence_length: steps that gradients flow back through. Default: all.
        updates: the number of minibatches. Default: one pass.
        burn_in: leading steps that only warm the memory up.
        lookahead: trailing steps that only complete the returns of earlier ones.
        weights: `[B]` importance weights.
        imitation: for demonstrations, which make one minibatch: the weight of copying their actions.
    """
    data = checked(agent, transitions, time_major)
    total, batch = data.rewards.shape
    if min(burn_in, lookahead) < 0 or burn_in + lookahead >= total:
        raise ValueError(
            f"A burn-in of {burn_in} and a lookahead of {lookahead} leave none of {total} steps."
        )
    assert data.belief is not None
    inputs, _ = make_inputs(
        data.observations, data.first, data.masks, data.belief, data.actions, data.rewards
    )
    trained = slice(burn_in, total - lookahead)
    count = trained.stop - trained.start
    length = min(sequence_length or count, count) if data.belief.memory else 1
    is_one_minibatch = (updates or 1) == 1 and (batch_size or math.inf) >= count * batch
    is_uncut = not burn_in and (length == count or not data.belief.memory)
    has_short_tail = count >= 4 * (lookahead + 1)  # A shared pass sends the gradient through that too.
    shared = None
    if is_one_minibatch and is_uncut and has_short_tail and agent.can_share_pass:
        shared = SharedPass(inputs, data.belief.memory)
    with agent.body.sharing(shared):
        estimates = agent.estimate(inputs, data.belief.memory, data.actions)

    # A step that leads into another episode, as after a resume, has no next observation to bootstrap from.
    valid = data.valid & (data.terminated | ~data.first[1:])
    goes_on = tf.concat([valid[1:], tf.zeros_like(valid[:1])], axis=0) & ~data.truncated
    rewards = tf.clip_by_value(data.rewards, -1.0, 1.0) if clip_rewards else data.rewards
    rewards *= 1.0 if reward_norm is None else reward_norm
    discounts = tf.where(data.terminated, 0.0, discount_factor)
    lambdas = tf.where(goes_on, agent.td_lambda, 0.0)

    def returns(rewards: tf.Tensor) -> tf.Tensor:
        return compute_returns(rewards, discounts, estimates.next_values, lambdas, agent.n_step)

    targets = tf.stop_gradient(tf.where(valid, agent.targets(rewards, returns, estimates), 0.0))

    agent.scale.observe(targets[trained], rewards[trained], valid[trained])
    step_weights = tf.cast(valid, tf.float32) * (1.0 if weights is None else weights)
    steps = Minibatch(
        inputs,
        data.actions,
        targets,
        estimates.values,
        estimates.log_probs,
        step_weights,
        rewards=rewards,
        discounts=discounts,
        next_inputs=nest_map(lambda x: x[1:], inputs),
    )

    sequences = minibatches.cut(map_present(lambda x: x[trained], steps), length)
    if imitation is not None:
        if batch_size or updates:
            raise ValueError("With imitation, update takes no batch_size and no updates.")
        sequences = sequences._replace(imitation=imitation * tf.ones_like(sequences.weights))
    starts = range(trained.start, trained.stop, length)
    memories = _memories_before(starts, agent, inputs, data.belief.memory, estimates.memories)
    if shared:
        shared.trained = sequences.inputs
    with agent.body.sharing(shared):
        result = _train(agent, sequences, memories, batch_size, updates)
    td_errors = tf.pad(minibatches.join(result.td_errors, count, batch), [[burn_in, lookahead], [0, 0]])
    return result._replace(td_errors=td_errors if time_major else tf.transpose(td_errors))


def _memories_before(starts: range, agent: Agent, inputs: Inputs, memory: Memory, stacked: Memory) -> Memory:
    """The memory that the earlier steps lead to at each start, as `[starts * B, size]`."""
    if not memory or list(starts) == [0]:
        return memory
    if stacked:  # `estimate` has the memory after every step.
        rows = slice(starts.start, starts.stop, starts.step)
        return tuple(
            merge_time(tf.concat([first[None], after], axis=0)[rows])
            for first, after in zip(memory, stacked, strict=True)
        )
    found = []
    for begin, end in itertools.pairwise([0, *starts]):
        if begin < end:
            _, memory = agent.advance(nest_map(operator.itemgetter(slice(begin, end)), inputs), memory)
        found.append(memory)
    return tuple(tf.concat(states, axis=0) for states in zip(*found, strict=True))


class _Sums(NamedTuple):
    """Over the trained steps of a minibatch."""

    steps: tf.Tensor
    losses: dict[str, tf.Tensor]
    metrics: dict[str, tf.Tensor]


def _train(
    agent: Agent, sequences: Minibatch, memories: Any, batch_size: int | None, updates: int | None
) -> UpdateResult:
    """Iterate minibatches of the `[length, count]` sequences through the agent's training ops."""
    length, count = sequences.weights.shape
    size = min(count, max(1, batch_size // length)) if batch_size else count
    updates = updates or math.ceil(count / size)
    # Every minibatch divides by the steps of a full one, so that a short one weighs less.
    full = tf.maximum(tf.reduce_sum(tf.cast(sequences.weights > 0, tf.float32)), 1.0) * (size / count)

    def train(batch: Minibatch, memory: Any) -> tuple[tf.Tensor, Any]:
        losses, metrics = agent.train_step(batch, memory, full)
        used = tf.cast(batch.weights > 0, tf.float32)
        diagnostics = {**losses.diagnostics, "td_error": tf.abs(losses.td_errors)}
        steps = tf.reduce_sum(used)
        return losses.td_errors * used, _Sums(
            steps,
            {name: tf.reduce_sum(term * batch.weights) for name, term in losses.terms.items()},
            {name: tf.reduce_sum(values * used) for name, values in diagnostics.items()}
            | {name: value * steps for name, value in metrics.items()},
        )

    def train_on(td_errors: tf.Tensor, indices: tf.Tensor) -> tuple[tf.Tensor, Any]:
        rows = tf.minimum(indices, count - 1)
        batch = map_present(lambda x: tf.gather(x, rows, axis=1), sequences)
        batch = batch._replace(weights=tf.where(indices < count, batch.weights, 0.0))
        errors, sums = train(batch, nest_map(lambda x: tf.gather(x, rows), memories))
        return tf.tensor_scatter_nd_update(td_errors, indices[:, None], tf.transpose(errors)), sums

    if size == count and updates == 1:
        td_errors, sums = train(sequences, memories)
    else:
        zero = tf.zeros([])
        like = _Sums(zero, dict.fromkeys(agent.loss_names, zero), dict.fromkeys(agent.metric_names, zero))
        dealt = minibatches.deal(count, size, updates, agent.random)
        td_errors, sums = scan(train_on, tf.zeros([count + 1, length]), dealt, like)
        td_errors, sums = tf.transpose(td_errors[:-1]), nest_map(tf.reduce_sum, sums)
    losses, metrics = nest_map(lambda total: total / tf.maximum(sums.steps, 1.0), (sums.losses, sums.metrics))
    return UpdateResult(losses, td_errors, metrics)
