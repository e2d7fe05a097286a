"""The one update of every agent: transitions to targets, then minibatches through its training ops."""

import itertools
import math
import operator
from typing import Any, NamedTuple

import tensorflow as tf

from ..agents import Agent, Shaper
from ..agents.batches import Estimates, Inputs, Losses, Minibatch, Window
from ..agents.body import make_inputs
from ..networks.memory import Memory
from ..networks.recurrences import linear_scan
from ..networks.tensors import map_present, merge_time, nest_map, scan
from . import minibatches
from .experience.teams import all_teammates, teammates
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
    keep, written = discounts * lambdas, rewards + discounts * (1 - lambdas) * next_values
    if n_step is None:
        return linear_scan(keep, written, next_values[-1], reverse=True)
    returns = rewards + discounts * next_values
    for _ in range(min(n_step, rewards.shape[0]) - 1):
        returns = keep * tf.concat([returns[1:], next_values[-1:]], axis=0) + written
    return returns


def update(
    agent: Agent,
    transitions: Transitions,
    *,
    discount_factor: float | tf.Variable = 0.99,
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
    trained_steps: tf.Tensor | None = None,
) -> UpdateResult:
    """Train `agent` on `transitions`. It runs eagerly, and many times faster in a `tf.function`.

    Args:
        discount_factor: γ.
        time_major: if false, the first two axes of everything but the belief are swapped.
        clip_rewards: clip rewards to [-1, 1], before `reward_norm`.
        reward_norm: multiplies the rewards, and so the values that the agent learns.
        batch_size: steps in a minibatch, rounded down to whole sequences. A team's count once. Default: all.
        sequence_length: steps that gradients flow back through. Default: all.
        updates: the number of minibatches. Default: one pass.
        burn_in: leading steps that only warm the memory up.
        lookahead: trailing steps that only complete the returns of earlier ones.
        weights: `[B]` importance weights.
        imitation: for demonstrations, which make one minibatch: the weight of copying their actions.
        trained_steps: flags shaped like the rewards. Other steps only feed the memory and the returns.
    """
    data = checked(agent, transitions, time_major)
    total, batch = data.rewards.shape
    if min(burn_in, lookahead) < 0 or burn_in + lookahead >= total:
        raise ValueError(
            f"A burn-in of {burn_in} and a lookahead of {lookahead} leave none of {total} steps."
        )
    if imitation is not None and (batch_size or updates):
        raise ValueError("With imitation, update takes no batch_size and no updates.")
    assert data.belief is not None
    memory, trained = data.belief.memory, slice(burn_in, total - lookahead)
    count = trained.stop - trained.start
    length = min(sequence_length or count, count) if memory else 1
    inputs, _ = make_inputs(
        agent.spec, data.observations, data.first, data.masks, data.belief, data.actions, data.rewards
    )
    inputs = inputs._replace(state=data.states, present=data.present)
    # A step that leads into another episode, as after a resume, has no next observation to bootstrap from.
    is_whole = data.terminated | ~all_teammates(data.first[1:], agent.spec.teammates)
    window = Window(inputs, data.actions, data.valid & is_whole, data.costs)
    counted = window.valid
    if trained_steps is not None:
        counted &= trained_steps if time_major else tf.transpose(trained_steps)
    rewards = tf.clip_by_value(data.rewards, -1.0, 1.0) if clip_rewards else data.rewards
    rewards = agent.trained_rewards(rewards, data.terminated, data.valid)
    rewards *= 1.0 if reward_norm is None else reward_norm
    terminated = agent.mixer.terminated(window) if agent.mixer else data.terminated
    discounts = tf.where(terminated, 0.0, discount_factor)
    step_weights = tf.cast(counted, tf.float32) * (1.0 if weights is None else weights)
    # Losses are divided by this. If it left out the other steps, a window with few would weigh more.
    size = tf.reduce_sum(
        tf.cast(window.valid[trained] & (True if weights is None else weights > 0), tf.float32)
    )

    def with_targets(estimates: Estimates) -> Minibatch:
        shaped, targets = _targets(agent, window, estimates, rewards, discounts, data.truncated)
        agent.scale.observe(targets[trained], shaped[trained], counted[trained])
        steps = Minibatch(
            inputs,
            data.actions,
            targets,
            estimates.values,
            estimates.log_probs,
            step_weights,
            rewards=shaped,
            discounts=discounts,
            next_inputs=nest_map(lambda x: x[1:], inputs),
            imitation=None if imitation is None else imitation * tf.ones_like(step_weights),
        )
        return map_present(lambda x: x[trained], steps)

    envs = batch // agent.spec.teammates
    is_one_minibatch = (updates or 1) == 1 and (batch_size or math.inf) >= count * envs
    is_uncut = length == count or not memory
    # With dropout, the targets need a run of the body without it.
    if is_one_minibatch and is_uncut and all(body.feature.is_same_in_training for body in agent.bodies):
        tape = tf.GradientTape(persistent=True)
        hidden, trained_hidden = _unroll_once(agent, inputs, memory, trained, tape)
        steps = with_targets(agent.bootstrap(hidden, inputs, memory, data.actions))
        with tape:
            losses = agent.all_losses(trained_hidden, steps)
        td_errors, sums = _descend(agent, tape, losses, steps, tf.maximum(size, 1.0))
    else:
        hidden, after = agent.unroll(inputs, memory)
        sequences = minibatches.cut(
            with_targets(agent.bootstrap(hidden, inputs, memory, data.actions)), length
        )
        starts = range(trained.start, trained.stop, length)
        memories = _memories_before(starts, agent, inputs, memory, after)
        td_errors, sums = _train_in_minibatches(agent, sequences, memories, size, batch_size, updates)
        td_errors = minibatches.join(td_errors, count, batch)
    td_errors = tf.pad(td_errors, [[burn_in, lookahead], [0, 0]])
    means, metrics = nest_map(lambda x: x / tf.maximum(sums.steps, 1.0), (sums.losses, sums.metrics))
    return UpdateResult(means, td_errors if time_major else tf.transpose(td_errors), metrics)


def _unroll_once(
    agent: Agent, inputs: Inputs, memory: Memory, trained: slice, tape: tf.GradientTape
) -> tuple[tf.Tensor, tf.Tensor]:
    """The hidden vectors of all steps, and of the trained ones. The burn-in stays off the tape."""
    rows, batch = inputs.first.shape
    # Without a memory the lookahead can stay off it too. With one, a second unroll would cost more.
    stop = rows if memory else trained.stop
    pieces = []
    if trained.start:
        hidden, memory = agent.advance(nest_map(lambda x: x[: trained.start], inputs), memory)
        pieces.append(hidden)
    with tape:
        pieces.append(agent.unroll(nest_map(lambda x: x[trained.start : stop], inputs), memory)[0])
        trained_hidden = pieces[-1][: (trained.stop - trained.start) * batch]
    if stop < rows:
        pieces.append(agent.unroll(nest_map(lambda x: x[stop:], inputs), memory)[0])
    return tf.concat(pieces, axis=0), trained_hidden


def _targets(
    agent: Agent,
    window: Window,
    estimates: Estimates,
    rewards: tf.Tensor,
    discounts: tf.Tensor,
    truncated: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The rewards as the shapers leave them, and the targets."""
    goes_on = tf.concat([window.valid[1:], tf.zeros_like(window.valid[:1])], axis=0) & ~truncated
    lambdas = tf.where(goes_on, agent.td_lambda, 0.0)
    for shaper in agent.parts_of(Shaper):
        lambdas = shaper.lambdas(lambdas, window, estimates)
    lambdas = agent.mixer.shared_lambdas(lambdas, window) if agent.mixer else lambdas

    def returns(rewards: tf.Tensor) -> tf.Tensor:
        return compute_returns(rewards, discounts, estimates.next_values, lambdas, agent.n_step)

    for shaper in agent.parts_of(Shaper):
        rewards = shaper.rewards(rewards, window)
    targets = agent.targets(rewards, returns, estimates)
    for shaper in agent.parts_of(Shaper):
        targets = shaper.targets(targets, window, estimates)
    return rewards, tf.stop_gradient(tf.where(window.valid, targets, 0.0))


def _memories_before(starts: range, agent: Agent, inputs: Inputs, memory: Memory, stacked: Memory) -> Memory:
    """The memory that the earlier steps lead to at each start, as `[starts * B, size]`."""
    if not memory or list(starts) == [0]:
        return memory
    if stacked:  # The memory after every step. A large one is never stacked.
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


def _descend(
    agent: Agent, tape: tf.GradientTape, losses: Losses, batch: Minibatch, size: tf.Tensor
) -> tuple[tf.Tensor, _Sums]:
    """One step of the agent's training ops. Gives the TD errors, and what to log."""
    metrics = agent.descend(tape, losses, batch, size)
    used = tf.cast(batch.weights > 0, tf.float32)
    diagnostics = {**losses.diagnostics, "td_error": tf.abs(losses.td_errors)}
    steps = tf.reduce_sum(used)
    return losses.td_errors * used, _Sums(
        steps,
        {name: tf.reduce_sum(term * batch.weights) for name, term in losses.terms.items()},
        {name: tf.reduce_sum(values * used) for name, values in diagnostics.items()}
        | {name: value * steps for name, value in metrics.items()},
    )


def _train_in_minibatches(
    agent: Agent,
    sequences: Minibatch,
    memories: Memory,
    steps: tf.Tensor,
    batch_size: int | None,
    updates: int | None,
) -> tuple[tf.Tensor, _Sums]:
    """Deal out the `[length, count]` sequences, and run the body again on each minibatch."""
    (length, count), agents = sequences.weights.shape, agent.spec.teammates
    size = min(count, max(1, batch_size // length) * agents) if batch_size else count
    updates = updates or math.ceil(count / size)
    # Every minibatch divides by the steps of a full one, so that a short one weighs less.
    full = tf.maximum(steps, 1.0) * (size / count)

    def train(batch: Minibatch, memory: Memory) -> tuple[tf.Tensor, _Sums]:
        with tf.GradientTape(persistent=True) as tape:
            losses = agent.all_losses(agent.unroll(batch.inputs, memory, training=True)[0], batch)
        return _descend(agent, tape, losses, batch, full)

    def train_on(td_errors: tf.Tensor, indices: tf.Tensor) -> tuple[tf.Tensor, Any]:
        indices = tf.minimum(teammates(indices, agents), count)
        rows = tf.minimum(indices, count - 1)
        batch = map_present(lambda x: tf.gather(x, rows, axis=1), sequences)
        batch = batch._replace(weights=tf.where(indices < count, batch.weights, 0.0))
        errors, sums = train(batch, nest_map(lambda x: tf.gather(x, rows), memories))
        return tf.tensor_scatter_nd_update(td_errors, indices[:, None], tf.transpose(errors)), sums

    if size == count and updates == 1:
        return train(sequences, memories)
    zero = tf.zeros([])
    like = _Sums(zero, dict.fromkeys(agent.loss_names, zero), dict.fromkeys(agent.metric_names, zero))
    dealt = minibatches.deal(count // agents, size // agents, updates, agent.random)
    td_errors, sums = scan(train_on, tf.zeros([count + 1, length]), dealt, like)
    return tf.transpose(td_errors[:-1]), nest_map(tf.reduce_sum, sums)
