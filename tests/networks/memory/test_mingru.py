import numpy as np
import pytest
import tensorflow as tf

from beliefrl.networks import MinGRUBelief, check_memory
from beliefrl.networks.memory.mingru import linear_recurrence


def test_one_layer_mixes_its_state_with_the_candidate_and_forgets_at_a_start():
    memory, first = MinGRUBelief(1, layers=1, skip=False), tf.constant([[False], [False], [True]])
    features, start = tf.constant([[[4.0]], [[8.0]], [[2.0]]]), (tf.constant([[8.0]]),)
    memory(features, first, start)
    # It keeps three quarters, the candidate is twice the input, and the highway gate is at a half.
    memory.projections[0].set_weights([np.array([[0, 2, 0]]), np.array([np.log(3), 0, 0])])
    hidden, (states,) = memory.unroll(features, first, start)
    np.testing.assert_allclose(states[:, 0, 0], [8, 10, 1], rtol=1e-6)
    np.testing.assert_allclose(hidden[:, 0, 0], [6, 9, 1.5], rtol=1e-6)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_written_gradient_is_that_of_a_plain_loop(compiled):
    random = np.random.default_rng(0)
    keep, written, decoys = tf.unstack(random.random((3, 5, 2, 3), np.float32))

    def plain(keep, written, start):
        states = [start]
        for t in range(5):
            states.append(keep[t] * states[-1] + written[t])
        return tf.stack(states[1:])

    def with_gradients(recurrence, *arguments):
        with tf.GradientTape() as tape:
            tape.watch(arguments)
            states = recurrence(*arguments)
        return [states, *tape.gradient(states, arguments, decoys)]

    ours = tf.function(with_gradients, jit_compile=True, autograph=False) if compiled else with_gradients
    arguments = (keep, written, tf.constant(random.random((2, 3), np.float32)))
    for found, expected in zip(
        ours(linear_recurrence, *arguments), with_gradients(plain, *arguments), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_it_keeps_the_contract_of_a_memory():
    memory = MinGRUBelief(4, layers=3)
    check_memory(memory)
    assert memory.state_sizes == (4, 4, 4)
