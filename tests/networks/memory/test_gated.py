import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from beliefrl.networks import GRUBelief, LSTMBelief, NoBelief

T, B, SIZE = 5, 3, 4


def example(kind):
    random = np.random.default_rng(0)
    features = tf.constant(random.normal(size=(T, B, 2)), tf.float32)
    first = tf.constant(np.arange(T)[:, None] == [0, 2, -1])
    memory = kind(SIZE)
    start = tuple(tf.constant(random.normal(size=(B, SIZE)), tf.float32) for _ in memory.state_sizes)
    memory(features, first, start)
    return memory, features, first, start


def keras_cell(memory):
    """Keras's own cell with the same weights: the independent reference."""
    kernel, bias = memory.projection.get_weights()
    if isinstance(memory, LSTMBelief):
        cell = tf_keras.layers.LSTMCell(SIZE)
    else:
        cell, bias = tf_keras.layers.GRUCell(SIZE), np.stack([bias, 0 * bias])
    cell.build((B, 2))
    cell.set_weights([kernel, memory.kernel.numpy(), bias])
    return cell


@pytest.mark.parametrize("kind", [LSTMBelief, GRUBelief])
@pytest.mark.parametrize("compiled", [False, True])
def test_states_and_gradients_through_time_match_keras(kind, compiled):
    memory, features, first, start = example(kind)
    cell = keras_cell(memory)
    decoys = np.random.default_rng(1).normal(size=(len(start), T, B, SIZE)).astype(np.float32)

    def reference():
        states, steps = start, []
        for t in range(T):
            states = tf.nest.flatten(
                cell(features[t], [tf.where(first[t, :, None], 0.0, s) for s in states])[1]
            )
            steps.append(states)
        return tf.transpose(tf.stack(steps), [1, 0, 2, 3])

    def with_gradients(unroll, weights, features, start):
        with tf.GradientTape() as tape:
            tape.watch([features, start])
            states = unroll(features, start)
            loss = tf.reduce_sum(states * decoys)
        return [states, *tape.gradient(loss, [features, *start, *weights])]

    def ours(features, start):
        weights = [memory.projection.kernel, memory.kernel]
        return with_gradients(lambda f, s: tf.stack(memory.unroll(f, first, s)[1]), weights, features, start)

    expected = with_gradients(lambda *_: reference(), [cell.kernel, cell.recurrent_kernel], features, start)
    found = (tf.function(ours, jit_compile=True, autograph=False) if compiled else ours)(features, start)
    for mine, theirs in zip(found, expected, strict=True):
        assert np.abs(theirs).max() > 1e-3
        np.testing.assert_allclose(mine, theirs, atol=2e-5)


@pytest.mark.parametrize("kind", [LSTMBelief, GRUBelief, NoBelief])
def test_stepping_gives_what_unrolling_gives(kind):
    memory, features, first, belief = example(kind if kind is not NoBelief else lambda size: NoBelief())
    hidden, last = memory(features, first, belief)
    for t in range(T):
        step, belief = memory(features[t : t + 1], first[t : t + 1], belief)
        np.testing.assert_allclose(step[0], hidden[t], atol=1e-5)
    np.testing.assert_allclose(belief, last, atol=1e-6)
