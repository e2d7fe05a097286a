"""The reward head, advantage learning, exploration of rare observations, and outlying rewards."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from kit import SPEC, agent_for, random_transitions, sent_gradients

from beliefrl.envs.spaces import read_spaces
from beliefrl.training.update import update

PLAIN = {"reward_norm": 1, "max_grad_norm": 1e9, "dueling": False, "n_step": 1, "gap_boost": 0}


def step(action=0, reward=1.0, **fields):
    return random_transitions(1, 1, actions=[[action]], rewards=[[reward]], **fields)


def act(agent, observations, noise=0.5, mask=None):
    count = len(observations)
    noise = np.broadcast_to(np.float32(noise), (count, agent.noise_size))
    mask = np.ones((count, 1), bool) if mask is None else mask
    belief = agent.initial_belief(count)
    return agent.act((np.float32(observations),), np.ones(count, bool), mask, belief, tf.constant(noise))[0]


def test_the_reward_head_learns_the_reward_and_the_other_what_follows():
    agent = agent_for("dqn", reward_head=True, loss="mse", double=False, **PLAIN)
    for net, rewards, rest in ((agent.qvalue, [0.5, 0], [2, 3]), (agent.target["qvalue"], [4, 0], [6, 9])):
        net.reward_readout.bias.assign(rewards)
        net.readout.bias.assign(rest)
    np.testing.assert_allclose(act(agent, [[0, 0]]).scores, [[2.5, 3]])
    sent = sent_gradients(agent)
    result = update(agent, step(reward=2.0), discount_factor=0.5)  # What follows is 0.5 * (4 + 6).
    assert [float(result.losses[name]) for name in ("q", "reward")] == pytest.approx([0.5 * 3**2, 1.5**2])
    assert float(result.td_errors[0, 0]) == pytest.approx(2 + 5 - 2.5)
    np.testing.assert_allclose([sent[0]["qvalue"][-3], sent[0]["qvalue"][-1]], [[-3, 0], [-3, 0]])


def test_a_policy_agents_reward_head_predicts_the_action_taken():
    agent = agent_for("a3c", reward_head=True, reward_norm=1, max_grad_norm=1e9)
    agent.reward.readout.bias.assign([1, 10, 0.5])
    sent = sent_gradients(agent)
    assert float(update(agent, step(action=1, reward=2.0)).losses["reward"]) == pytest.approx(0.25)
    np.testing.assert_allclose(sent[0]["reward"][-1], [-1, 0, -1])


@pytest.mark.parametrize(
    "target, penalty", [([9.5, 10], 0.8 * 0.5), ([2, 10], 0.8 * 5), ([10, 2], 0), ([-9, -8], 0)]
)
def test_advantage_learning_takes_a_bounded_share_of_the_gap_off_the_target(target, penalty):
    agent = agent_for("dqn", **PLAIN | {"gap_boost": 0.8})
    agent.target["qvalue"].readout.bias.assign(target)
    assert float(update(agent, step(terminated=[[True]])).td_errors[0, 0]) == pytest.approx(1 - penalty)


def test_double_q_bootstraps_from_the_plain_value_and_not_from_a_widened_gap():
    agent = agent_for("dqn", double=True, **PLAIN | {"gap_boost": 0.8})
    agent.target["qvalue"].readout.bias.assign([10, 9])  # A plain gap of 0.2, widened five times.
    agent.qvalue.readout.bias.assign([0, 1])
    assert float(update(agent, step(), discount_factor=0.5).td_errors[0, 0]) == pytest.approx(1 + 0.5 * 9.8)


def test_the_target_follows_during_demonstrations_by_the_steps_that_they_hold():
    agent, moves = agent_for("dqn", target_period=20, hidden=[]), []
    for _ in range(5):
        update(agent, random_transitions(4, 2), imitation=1.0)
        moves.append(np.array_equal(agent.target["qvalue"].readout.bias, agent.qvalue.readout.bias))
    assert moves == [False, False, True, False, True]


def test_close_actions_are_pulled_apart_inside_and_reported_as_they_are():
    agent = agent_for("dqn", hidden=[], lr=0.01, lr_end=1, target_tau=0.5, **PLAIN | {"gap_boost": 0.8})
    data = random_transitions(1, 2, actions=[[0, 1]], rewards=[[0.99, 1]], terminated=[[True, True]])
    learn = tf.function(lambda: update(agent, data._replace(observations=0 * data.observations)))
    for _ in range(600):
        learn()
    np.testing.assert_allclose(agent.qvalue.readout.bias, [0.95, 1], atol=2e-3)
    np.testing.assert_allclose(act(agent, [[0, 0]]).scores, [[0.99, 1]], atol=1e-3)


def test_rare_observations_get_more_random_actions_but_greedy_stays_greedy():
    options = {"epsilon_start": 0.002, "epsilon_end": 0.002, "scale_observations": False}
    agent = agent_for("dqn", explore_rare=True, **options)
    agent.qvalue.readout.bias.assign([0, 1, 0])
    seen = tf.constant([[[3.0, 0]]] * 99 + [[[-3.0, 2]]])
    agent.observe((seen,), tf.zeros([100, 1]), tf.ones([100, 1], bool))
    noise = np.stack([np.linspace(0, 1, 20_000), np.zeros(20_000), np.ones(20_000)], axis=1)
    common, rare = (np.mean(act(agent, [place] * 20_000, noise).action) for place in ([3, 0], [-3, 2]))
    assert (common, rare) == pytest.approx((0.002, 0.002 * 50), rel=0.06)
    assert act(agent, [[-3, 2]]).action == 0


def test_a_dimension_with_no_legal_choice_is_ignored():
    agent = agent_for(
        "dqn", read_spaces(spaces.Box(-9, 9, (2,)), spaces.MultiDiscrete([2, 2]), masked=True), **PLAIN
    )
    agent.qvalue.readout.bias.assign([5, 6, 1, 2])
    decision = act(agent, [[0, 0]], mask=np.array([[False, True, False, False]]))
    assert decision.action.numpy().tolist() == [[1, 0]] and decision.value == 1


def sessions(agent, rewards_of):
    for number in range(12):
        data = random_transitions(
            16, 16, rewards=np.float32(rewards_of(number)), terminated=np.ones((16, 16), bool)
        )
        rewards, valid = tf.constant(data.rewards), tf.constant(data.valid)
        agent.scale.observe(rewards, rewards, valid)
        agent.observe((tf.constant(data.observations[:-1]),), rewards, valid)
    return float(agent.scale.unit()), float(agent.scaler.reward(1.0))


@pytest.mark.parametrize("when", [0, 7])
@pytest.mark.parametrize("unit", [1, 1e-3])
def test_the_scales_shrug_off_one_outlying_reward(when, unit):
    def rewards(number):
        return np.where((np.arange(16)[:, None] == 4) & (number == when), -1e4, np.ones(16)) * unit

    assert unit <= sessions(agent_for("a3c", SPEC), rewards)[0] < 2 * unit
    assert sessions(agent_for("a3c", SPEC, robust_scaling=False), rewards)[0] > 500 * unit


def test_a_rare_large_reward_that_comes_again_is_no_outlier():
    def rewards(number):
        return np.where(np.arange(256).reshape(16, 16) == 0, 1e4, 1)

    unit, scaled_reward = sessions(agent_for("a3c"), rewards)
    assert unit > 400 and scaled_reward < 1 / 400
