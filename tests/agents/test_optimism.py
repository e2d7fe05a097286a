"""The bonus for untried actions, against values worked out by hand."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from kit import agent_for, random_transitions

from beliefrl.agents.parts.optimism import Optimism
from beliefrl.envs.spaces import read_spaces
from beliefrl.training.transitions import checked
from beliefrl.training.update import update

PLAIN = {"reward_norm": 1, "dueling": False, "gap_boost": 0, "scale_observations": False, "epsilon_start": 0}
PLAIN |= {"epsilon_end": 0, "optimism": 36, "steps": 1000}
ROOMS = read_spaces(spaces.Discrete(4), spaces.Discrete(2))


def tried(agent, observations, actions, reached=None, **fields):
    """One step in each of as many environments. Unless it `reached` somewhere, it ends the episode."""
    seen = np.reshape([observations, reached or observations], (2, len(actions), -1))
    ends = np.full((1, len(actions)), reached is None)
    data = random_transitions(1, len(actions), observations=seen, actions=[actions], terminated=ends)
    agent.prepare(checked(agent, data._replace(**fields)))


def hopes(agent, *observations):
    seen = np.reshape(observations, (len(observations), -1)).astype(agent.spec.parts[0].dtype)
    return agent.parts_of(Optimism)[0].hopes((tf.constant(seen),)).numpy()


def choice(agent, noise):
    one, belief = np.ones(1, bool), agent.initial_belief(1)
    noise = tf.fill([1, agent.noise_size], noise)
    return int(agent.act((np.zeros([1, 2], np.float32),), one, one[:, None], belief, noise)[0].action[0, 0])


def test_the_input_on_which_an_action_was_tried_least_sets_its_bonus():
    agent = agent_for("dqn", **PLAIN)
    tried(agent, [[0, 0], [0, 0], [0, 3], [3, 3], [3, 0]], [0, 0, 0, 1, 0], valid=[[True] * 4 + [False]])
    found = hopes(agent, [0, 0], [0, 3], [3, 3], [0.1, -3])
    np.testing.assert_allclose(found, [[4, 36], [9, 36], [36, 9], [36, 36]])


def test_each_category_is_counted_on_its_own():
    agent = agent_for("dqn", read_spaces(spaces.MultiDiscrete([3, 2]), spaces.Discrete(2)), **PLAIN)
    tried(agent, [[2, 0], [2, 1], [0, 1]], [1, 1, 0])
    np.testing.assert_allclose(hopes(agent, [2, 1], [0, 1], [2, 0]), [[36, 9], [9, 36], [36, 9]])


def test_the_bonus_is_gone_before_the_run_ends():
    agent = agent_for("dqn", **PLAIN)
    tried(agent, [[0, 0]], [0])
    for steps, left in ((300, 18), (600, 0)):
        agent.steps.assign(steps)
        np.testing.assert_allclose(hopes(agent, [0, 0]), [[left / 4, left]])


def test_a_bonus_is_seen_from_the_places_that_lead_to_it_until_it_is_spent():
    agent = agent_for("dqn", ROOMS, **PLAIN)
    tried(agent, [0, 1, 2] * 5, [0] * 15)
    tried(agent, [0, 1] * 5, [1] * 10, reached=[1, 2] * 5)
    np.testing.assert_allclose(hopes(agent, 0, 1, 2), [[1, 36 * 0.98**2], [1, 36 * 0.98], [1, 36]], 1e-6)
    tried(agent, [2] * 5, [1] * 5)
    np.testing.assert_allclose(hopes(agent, 0, 1, 2), np.ones((3, 2)), 1e-6)


def test_an_action_hopes_for_the_mean_of_its_last_four_outcomes():
    agent = agent_for("dqn", ROOMS, **PLAIN)
    tried(agent, [1], [0])
    for reached, share in (([1], 1), (None, 1 / 2), ([1], 2 / 3), (None, 2 / 4), (None, 1 / 4)):
        tried(agent, [0], [0], reached)
        assert hopes(agent, 0)[0, 0] == pytest.approx(36 * 0.98 * share)


def test_what_cannot_be_tried_draws_no_one():
    """Room 1 forbids its second action, room 2 only ends episodes, and room 3 starts the next one."""
    agent = agent_for("dqn", ROOMS.maskable(), **PLAIN)
    tried(agent, [1] * 5 + [3], [0] * 6, masks=[[[True, False]] * 5 + [[True, True]]] * 2)
    tried(agent, [0] * 10, [0, 1] * 5, reached=[1, 2] * 5)
    np.testing.assert_allclose(hopes(agent, 0), [[1, 1]], 1e-6)
    tried(agent, [0], [0], reached=[3], first=[[True], [True]])
    assert hopes(agent, 0)[0, 0] == pytest.approx(36 / 49)


def test_training_takes_the_hoped_for_action_and_evaluation_the_best():
    agent = agent_for("dqn", **PLAIN)
    agent.qvalue.readout.bias.assign([6, 0])
    tried(agent, [[0, 0]] * 6, [0] * 5 + [1])  # 6 + 1 against 0 + 9.
    assert (choice(agent, 0.3), choice(agent, 0.5)) == (1, 0)
    tried(agent, [[0, 0]], [1])  # 6 + 1 against 0 + 4.
    assert choice(agent, 0.3) == 0


def test_no_bonus_reaches_the_values():
    agent = agent_for("dqn", n_step=2, **PLAIN)
    for head in (agent.qvalue, agent.target["qvalue"]):
        head.readout.bias.assign([6, 2])
    tried(agent, [[0, 0]] * 6, [0] * 5 + [1])
    data = random_transitions(2, 1, actions=[[1], [0]], rewards=[[2], [4]])
    errors = update(agent, data._replace(observations=0 * data.observations), discount_factor=0.5).td_errors
    np.testing.assert_allclose(errors[:, 0], [2 + 0.5 * (4 + 0.5 * 6) - 2, 4 + 0.5 * 6 - 6])


@pytest.mark.parametrize(
    "observations, actions, is_on",
    [
        (spaces.Box(0, 1, (4,)), spaces.Discrete(3), True),
        (spaces.Box(0, 1, (400,)), spaces.Discrete(64), False),
        (spaces.Box(0, 255, (9, 9, 3), np.uint8), spaces.Discrete(3), False),
        (spaces.Discrete(100_000), spaces.Discrete(3), False),
    ],
)
def test_drqn_has_it_where_tries_can_be_counted(observations, actions, is_on):
    assert bool(agent_for("drqn", read_spaces(observations, actions)).parts_of(Optimism)) == is_on
