import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from kit import agent_for, random_transitions, scramble, sent_gradients

from beliefrl.networks.forms import for_gpu
from beliefrl.networks.recurrences import linear_scan
from beliefrl.training.update import update


@given(length=st.integers(1, 20), reverse=st.booleans(), on_gpu=st.booleans(), seed=st.integers(0, 99))
def test_both_forms_of_a_linear_scan_follow_its_equation(length, reverse, on_gpu, seed):
    random = np.random.default_rng(seed)
    keep = random.random((length, 3)) * (random.random((length, 3)) < 0.8)
    written, state = random.normal(size=(length, 3)), random.normal(size=3)
    with for_gpu(on_gpu):
        found = linear_scan(*map(tf.constant, (keep, written, state)), reverse=reverse)
    for t in reversed(range(length)) if reverse else range(length):
        state = keep[t] * state + written[t]
        np.testing.assert_allclose(found[t], state, atol=1e-12)


@pytest.mark.parametrize(
    "name, memory", [("drqn", "lstm"), ("drqn", "gru"), ("drqn", "mingru"), ("a3c-lstm", "lstm")]
)
def test_an_update_has_the_same_values_and_gradients_in_its_form_for_a_gpu(name, memory):
    def outcome(on_gpu):
        scramble(agent := agent_for(name, memory=memory, memory_size=4))
        gradients = sent_gradients(agent)
        with for_gpu(on_gpu):
            result = update(agent, random_transitions(length=18, batch=8))
        return tf.nest.flatten((result.td_errors, result.losses, gradients))

    usual, other = outcome(False), outcome(True)
    assert np.any(usual[0]) and len(usual) > 10
    for expected, found in zip(usual, other, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


def test_the_form_for_a_gpu_has_no_loop_over_a_few_steps():
    agent = agent_for("drqn", memory_size=4)

    def loops(on_gpu):
        with for_gpu(on_gpu):
            traced = tf.function(lambda: update(agent, random_transitions()), autograph=False)
            return sum("While" in op.type for op in traced.get_concrete_function().graph.get_operations())

    assert loops(False) and not loops(True)
