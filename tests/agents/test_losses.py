"""Each agent's losses and gradients, against numbers worked out by hand.

With zero kernels a readout gives its bias, so the bias's gradient is that of the outputs.
"""

import math

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from kit import SPEC, agent_for, random_transitions, scramble, sent_gradients

from beliefrl.agents.batches import Minibatch
from beliefrl.agents.losses import kl_estimate
from beliefrl.envs.spaces import read_spaces
from beliefrl.training.update import pad_episodes, update

PLAIN = {"reward_norm": 1, "max_grad_norm": 1e9}
LOG_2 = math.log(2)


def q_agent(online, target, spec=SPEC, **options):
    agent = agent_for("dqn", spec, dueling=False, n_step=1, **PLAIN, **options)
    agent.qvalue.readout.bias.assign(online)
    agent.target["qvalue"].readout.bias.assign(target)
    return agent


def one_step(reward=1.0, **fields):
    return random_transitions(1, 1, actions=[[0]], rewards=[[reward]], **fields)


@pytest.mark.parametrize("double, td_error", [(True, 1 + 0.5 * 10 - 2), (False, 1 + 0.5 * 30 - 2)])
def test_the_online_network_picks_and_the_target_scores(double, td_error):
    result = update(q_agent([2, 3], [30, 10], double=double), one_step(), discount_factor=0.5)
    assert float(result.td_errors[0, 0]) == pytest.approx(td_error)


@pytest.mark.parametrize("double", [True, False])
def test_the_td_target_never_uses_an_illegal_action(double):
    spec = read_spaces(spaces.Box(-9, 9, (2,)), spaces.Discrete(3), masked=True)
    agent = q_agent([2, 3, 90], [10, 20, 70], spec, double=double)
    result = update(agent, one_step(masks=[[[1, 1, 1]], [[1, 1, 0]]]), discount_factor=0.5)
    assert float(result.td_errors[0, 0]) == pytest.approx(1 + 0.5 * 20 - 2)


@pytest.mark.parametrize(
    "loss, reward, value, slope", [("huber", 5, 2.5, -1), ("huber", 2.5, 0.125, -0.5), ("mse", 5, 4.5, -3)]
)
def test_q_loss_and_gradient(loss, reward, value, slope):
    agent = q_agent([2, 3], [30, 10], loss=loss)
    sent = sent_gradients(agent)
    result = update(agent, one_step(reward, terminated=[[True]]))
    assert float(result.losses["q"]) == pytest.approx(value)
    np.testing.assert_allclose(sent[0]["qvalue"][-1], [slope, 0])


def test_no_gradient_flows_through_a_target():
    agent = q_agent([2, 3], [2, 3], loss="mse")
    sent = sent_gradients(agent)
    update(agent, one_step(), discount_factor=0.5)
    np.testing.assert_allclose(sent[0]["qvalue"][-1], [-0.5, 0])


def test_value_rescaling_learns_h_of_the_target():
    # h(8) = 2.008 and h(3) = 1.003, so the target is -1 + 0.5 * 8 = 3.
    agent = q_agent([0, 0], [2.008, 2.008], loss="mse", value_rescaling=True)
    result = update(agent, one_step(-1), discount_factor=0.5)
    assert float(result.td_errors[0, 0]) == pytest.approx(3)
    assert float(result.losses["q"]) == pytest.approx(0.5 * 1.003**2)


def test_soft_and_hard_target_updates():
    soft = q_agent([2, 4], [0, 0], lr=0, target_tau=0.25)
    update(soft, one_step())
    np.testing.assert_allclose(soft.target["qvalue"].readout.bias, [0.5, 1])
    hard = q_agent([2, 4], [0, 0], lr=0, target_period=100)
    for steps, online, expected in [(99, [2, 4], [0, 0]), (104, [2, 4], [2, 4]), (199, [7, 7], [2, 4])]:
        hard.steps.assign(steps)
        hard.qvalue.readout.bias.assign(online)
        update(hard, one_step())
        np.testing.assert_array_equal(hard.target["qvalue"].readout.bias, expected)


@pytest.mark.parametrize("steps, epsilon", [(0, 1.0), (50, 0.6), (500, 0.2)])
def test_epsilon_falls_in_a_line(steps, epsilon):
    agent = q_agent([0, 1], [0, 0], epsilon_end=0.2, epsilon_steps=100)
    agent.steps.assign(steps)
    count = 20_000
    arguments = (
        agent.blank_observation(count),
        np.ones(count, bool),
        np.ones((count, 1), bool),
        agent.initial_belief(count),
    )
    decision, _ = agent.act(*arguments, np.random.default_rng(0).random((count, 3), np.float32))
    assert np.mean(decision.action == 0) == pytest.approx(epsilon / 2, abs=0.01)
    assert np.all(agent.act(*arguments, tf.fill([count, 3], 0.5))[0].action == 1)


def policy_agent(name, value=2.0, **options):
    agent = agent_for(name, entropy=0.1, **PLAIN, **options)
    if agent.value is not None:
        agent.value.readout.bias.assign([value])
    return agent, sent_gradients(agent)


def test_a3c_losses_and_gradients():
    agent, sent = policy_agent("a3c")
    data = random_transitions(2, 1, actions=[[0], [1]], rewards=[[1.0], [4.0]])
    result = update(agent, data, discount_factor=0.5)
    # Returns: 4 + 0.5 * 2 = 5, and 1 + 0.5 * 5 = 3.5. Advantages: 1.5 and 3.
    np.testing.assert_allclose(result.td_errors[:, 0], [1.5, 3])
    expected = {"policy": LOG_2 * 2.25, "value": 0.25 * (1.5**2 + 9) / 2, "entropy": -0.1 * LOG_2}
    assert {name: float(loss) for name, loss in result.losses.items()} == pytest.approx(expected)
    np.testing.assert_allclose(sent[0]["policy"][-1], [0.375, -0.375], rtol=1e-5)
    np.testing.assert_allclose(sent[0]["value"][-1], [-0.5 * 2.25])


def test_gae():
    agent, _ = policy_agent("a3c", td_lambda=0.5)
    result = update(agent, random_transitions(2, 1, rewards=[[3.0], [4.0]]), discount_factor=0.5)
    np.testing.assert_allclose(result.td_errors[:, 0], [2 + 0.25 * 3, 3])  # One-step errors: 2 and 3.


@pytest.mark.parametrize("baseline", [True, False])
def test_reinforce_never_bootstraps_and_padding_reaches_no_loss(baseline):
    agent, sent = policy_agent("reinforce", baseline=baseline)
    observations = [np.ones((3, 2)), np.ones((2, 2))]
    data, lengths = pad_episodes(observations, [[0, 0], [1]], [[1, 4], [8]], terminated=[True, False])
    assert lengths.tolist() == [2, 1]
    result = update(
        agent, data._replace(rewards=np.where(data.valid, data.rewards, 1e6)), discount_factor=0.5
    )
    a, b, c = np.array([3, 4, 8]) - 2 * baseline
    np.testing.assert_allclose(result.td_errors, [[a, c], [b, 0]])
    assert float(result.losses["policy"]) == pytest.approx(LOG_2 * (a + b + c) / 3)
    np.testing.assert_allclose(sent[0]["policy"][-1], np.array([-1, 1]) * (a + b - c) / 6, rtol=1e-5)
    assert ("value" in result.losses) == baseline


def test_ppo_clips_only_what_has_moved_far_enough():
    agent, _ = policy_agent("ppo", clip_range=0.2, kl_penalty=0)
    ratios, advantages = np.array([[1.5, 1.5, 0.5, 0.5]], np.float32), tf.constant([[1.0, -1, 1, -1]])
    logits = tf.Variable(tf.zeros([1, 4, 2]))
    zeros = tf.zeros([1, 4])
    batch = Minibatch(
        None, tf.zeros([1, 4, 1], tf.int64), 7 + 3 * advantages, zeros, np.log(0.5 / ratios), zeros + 1
    )
    with tf.GradientTape() as tape:
        losses = agent.policy_loss(agent.policy.distribution(logits, tf.ones([1, 4, 1], bool)), zeros, batch)
    np.testing.assert_allclose(losses[0], [-1.2, 1.5, -0.5, 0.8], rtol=1e-4)
    np.testing.assert_allclose(tape.gradient(losses, logits)[0, :, 0], [0, 0.75, -0.25, 0], rtol=1e-4)


@pytest.mark.parametrize("spread, size", [(5, 1), (0.06, 1), (0.003, 0.1), (0, 0)])
def test_ppo_does_not_blow_tiny_advantages_up(spread, size):
    agent, _ = policy_agent("ppo")
    zeros = tf.zeros([1, 2])
    targets = tf.constant([[spread, -spread]], tf.float32)
    batch = Minibatch(None, tf.zeros([1, 2, 1], tf.int64), targets, zeros, zeros - LOG_2, zeros + 1)
    policy = agent.policy.distribution(tf.zeros([1, 2, 2]), tf.ones([1, 2, 1], bool))
    np.testing.assert_allclose(agent.policy_loss(policy, zeros, batch)[0], [-size, size], rtol=1e-4)


@pytest.mark.parametrize("name", ["drqn", "a3c-lstm", "reinforce-lstm", "ppo-lstm"])
def test_a_late_reward_sends_gradient_to_the_memory(name):
    agent = scramble(agent_for(name, memory_size=4, hidden=[4]))
    sent = sent_gradients(agent)
    update(agent, random_transitions(11, 2, valid=np.arange(11)[:, None].repeat(2, 1) == 10))
    assert all(np.abs(gradient).max() > 0 for gradient in sent[0]["memory"])


def test_the_kl_estimate_has_the_divergence_as_its_mean():
    old, new = np.float32([0.2, 0.8]), np.float32([0.6, 0.4])
    assert np.dot(old, kl_estimate(np.log(new), np.log(old))) == pytest.approx(
        new @ np.log(new / old), rel=1e-5
    )
