import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from kit import agent_for, assert_same, random_transitions, scramble, sent_gradients

from beliefrl.agents import Optimizer
from beliefrl.agents.scaling import ValueScale
from beliefrl.agents.training_ops import TrainingOp
from beliefrl.training.update import update

ZERO = tf.constant(0, tf.int64)


def weights_of(agent):
    return {name: [w.numpy() for w in net.weights] for name, net in agent.networks.items()}


def test_adam_matches_keras():
    ours, theirs = tf.Variable([1.0, 2.0]), tf.Variable([1.0, 2.0])
    op, reference = TrainingOp([ours], Optimizer(0.1, momentum=0.8)), tf_keras.optimizers.Adam(0.1, 0.8)
    for count, gradient in enumerate(tf.constant([[1.0, -2], [0.5, 3], [-4, 0.1]])):
        op.commit(op.prepare([gradient], 1.0, ZERO, ZERO + count)[0])
        reference.apply_gradients([(gradient, theirs)])
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_rmsprop_with_momentum():
    weight = tf.Variable([0.0])
    op = TrainingOp([weight], Optimizer(0.1, "rmsprop", momentum=0.5))
    for count in range(2):  # A steady gradient gives steps of the rate, plus half the previous step.
        op.commit(op.prepare([tf.constant([3.0])], 1.0, ZERO, ZERO + count)[0])
    np.testing.assert_allclose(weight, [-0.25], rtol=1e-4)


def test_clipping_and_schedule():
    settings = Optimizer(1.0, max_grad_norm=1.0, lr_end=0.2, schedule_steps=100)
    op = TrainingOp([tf.Variable([0.0, 0.0])], settings)
    (change,), norm = op.prepare([tf.constant([3.0, 4.0])], 1.0, ZERO + 50, ZERO + 10**6)
    np.testing.assert_allclose([*change.gradient, norm, change.rate], [0.6, 0.8, 5, 0.6], rtol=1e-5)


@pytest.mark.parametrize("frozen", ["feature", "memory", "policy", "value"])
def test_each_network_has_its_own_rate(frozen):
    agent = scramble(agent_for("a3c-lstm", memory_size=4, **{f"{frozen}_lr": 0}))
    before = weights_of(agent)
    update(agent, random_transitions())
    unchanged = [name for name, weights in weights_of(agent).items() if np.all(weights[0] == before[name][0])]
    assert unchanged == [frozen]


@pytest.mark.parametrize("name", ["dqn", "a3c"])
@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_learning_is_the_same_in_any_unit_of_reward(name, factor):
    data, errors = random_transitions(), []
    for scale in (1, factor):
        agent = agent_for(name, hidden=[8], lr=0.05)
        results = [update(agent, data._replace(rewards=data.rewards * scale)) for _ in range(4)]
        errors.append(results[-1].td_errors / scale)
    assert np.abs(errors[0] - results[0].td_errors / factor).max() > 0.05
    np.testing.assert_allclose(*errors, atol=2e-3)


def test_a_change_of_the_value_unit_changes_no_prediction():
    agent, data = scramble(agent_for("dqn", lr=0, target_period=1000)), random_transitions()
    before = update(agent, data).td_errors
    update(agent, data._replace(rewards=data.rewards * 1000))
    assert agent.scale.unit() > 100
    np.testing.assert_array_equal(update(agent, data).td_errors, before)


def test_value_rescaling_inverts_at_any_size():
    scale, values = ValueScale(True, rescaling=True), tf.constant([-1e5, -3, -1e-6, 0, 1e-3, 99])
    np.testing.assert_allclose(scale.from_output(scale.to_output(values)), values, rtol=1e-5)
    assert float(scale.to_output(values)[-1]) == pytest.approx(9.099)


def test_input_scaling_counts_only_valid_steps():
    agent = agent_for("dqn")
    observations = tf.constant([[[1000.0, 5]], [[3000, 5]], [[9e9, 9e9]]])
    agent.observe((observations,), tf.constant([[0.0], [-4], [77]]), tf.constant([[True], [True], [False]]))
    np.testing.assert_allclose(agent.scaler.observation((tf.constant([[4000.0, 5]]),))[0], [[2, 0]])
    assert (agent.scaler.reward(2.0), agent.steps.numpy()) == (0.5, 2)


def test_mixed_precision_computes_in_float16_and_skips_a_step_that_overflows():
    data, options = random_transitions(), {"hidden": [8], "memory_size": 4}
    agent = scramble(agent_for("drqn", precision="mixed", **options))
    assert agent.body(agent._blank_inputs(), agent.initial_belief(1).memory)[0].dtype == tf.float16
    assert {w.dtype for group in weights_of(agent).values() for w in group} == {np.dtype("float32")}
    before, ops = weights_of(agent), agent.training_ops
    ops.log2_loss_scale.assign(24)
    result = update(agent, data)
    assert_same(weights_of(agent), before)
    assert (ops.log2_loss_scale.numpy(), ops.updates.numpy(), result.td_errors.dtype) == (23, 0, tf.float32)
    ops.log2_loss_scale.assign(8)
    update(agent, data)
    assert ops.updates.numpy() == 1 and ops.log2_loss_scale > 8
    assert not np.array_equal(weights_of(agent)["feature"][0], before["feature"][0])

    gradients = []
    for precision in ("mixed", "float32"):
        agent = scramble(agent_for("a3c-lstm", precision=precision, max_grad_norm=1e9, **options))
        sent = sent_gradients(agent)
        update(agent, data)
        gradients.append(sent[0]["memory"][0])
    np.testing.assert_allclose(*gradients, atol=0.02 * np.abs(gradients[1]).max())
