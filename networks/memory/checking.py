"""Checking a memory for the mistakes that training would hide."""

import numpy as np
import tensorflow as tf

from ...errors import UsageError
from .interface import HiddenState, Memory

_BATCH = 3


def check_memory(
    memory: HiddenState, *, features: int = 16, steps: int = 12, tolerance: float = 1e-4
) -> None:
    """Raises `UsageError` with the cause, unless the memory keeps the promises of `HiddenState`.

    Args:
        memory: a new instance, or one that was built for inputs of this width. Its weights are not changed.
        features: the width of the random inputs.
        steps: their length, and so how far back gradients must reach.
        tolerance: the largest difference between outputs that count as equal.
    """
    if steps < 4:
        raise UsageError(f"check_memory needs at least 4 steps, not {steps}.")
    if memory.takes_previous_action:
        raise UsageError("check_memory has no actions to give a memory that takes the previous one.")
    random = np.random.default_rng(0)
    inputs, others = (tf.constant(x, tf.float32) for x in random.normal(size=(2, steps, _BATCH, features)))
    time, middle = np.arange(steps)[:, None].repeat(_BATCH, axis=1), steps // 2
    one_episode = tf.constant(time == 0)
    two_episodes = tf.constant((time == 0) | (time == middle + np.arange(_BATCH) % 2))
    blank = memory.initial_belief(_BATCH)

    def require(holds: object, problem: str) -> None:
        if not holds:
            raise UsageError(f"{type(memory).__name__}: {problem}.")

    def same(left: object, right: object) -> bool:
        return np.allclose(left, right, rtol=tolerance, atol=tolerance)  # type: ignore[arg-type]

    def changed_at(rows: np.ndarray) -> tf.Tensor:
        return memory(tf.where(rows[..., None], others, inputs), two_episodes, blank)[0]

    memory(inputs[:1], one_episode[:1], blank)  # As in an agent, a single step builds it.
    hidden, belief = memory(inputs, two_episodes, blank)
    wanted = [(_BATCH, size) for size in memory.state_sizes]
    require(wanted, "state_sizes is empty")
    require([tuple(x.shape) for x in belief] == wanted, "the belief's shapes are not those of state_sizes")
    require(all(x.dtype == tf.float32 for x in belief), "the belief must be float32")
    require(hidden.shape[:-1] == (steps, _BATCH), f"the output must be [T, B, width], not {hidden.shape}")
    require(np.isfinite(hidden).all(), "the output holds NaN or infinity")
    require(same(changed_at(time >= middle)[:middle], hidden[:middle]), "later steps change earlier outputs")
    require(
        same(changed_at(time < middle)[middle + 1 :], hidden[middle + 1 :]),
        "an episode's outputs depend on the episode before it; reset the belief where `first` is true",
    )
    require(
        same(memory(inputs, two_episodes, belief)[0], hidden),
        "the belief that is passed in survives a `first` step",
    )
    alone = memory(inputs[:, :1], two_episodes[:, :1], memory.initial_belief(1))[0]
    require(same(alone, hidden[:, :1]), "one environment's outputs depend on the others in the batch")
    for length in (1, 3):
        require(
            same(_in_pieces(memory, inputs, two_episodes, blank, length), hidden),
            f"stepping {length} at a time differs from one unroll, so it would act unlike what is trained",
        )
    _check_restoring(memory, inputs, one_episode, belief)

    with tf.GradientTape() as tape:
        tape.watch(inputs)
        last = tf.cast(memory(inputs, one_episode, blank)[0][-1], tf.float32)
        # Unequal weights, because the plain sum of a normalised output is constant.
        total = tf.reduce_sum(last * random.normal(size=last.shape).astype(np.float32))
    gradient = tape.gradient(total, inputs, unconnected_gradients="zero")
    require(np.isfinite(gradient).all(), "its gradient holds NaN or infinity")
    require(np.any(gradient[0]), f"no gradient reaches back {steps - 1} steps")


def _check_restoring(memory: HiddenState, inputs: tf.Tensor, first: tf.Tensor, belief: Memory) -> None:
    try:
        memory(inputs, first, memory.restored(memory.stored(belief)))
    except (ValueError, IndexError, tf.errors.InvalidArgumentError) as error:
        raise UsageError(
            f"{type(memory).__name__}: it cannot start from `restored(stored(belief))`, as replay needs."
        ) from error


def _in_pieces(
    memory: HiddenState, inputs: tf.Tensor, first: tf.Tensor, belief: Memory, length: int
) -> tf.Tensor:
    outputs = []
    for start in range(0, first.shape[0], length):
        hidden, belief = memory(inputs[start : start + length], first[start : start + length], belief)
        outputs.append(hidden)
    return tf.concat(outputs, axis=0)
