import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from kit import agent_for, scramble

from beliefrl.envs.spaces import read_spaces
from beliefrl.networks import LSTMBelief, QValueNet
from beliefrl.networks.memory.recall import ActionRecall
from beliefrl.networks.qvalue import JointActions

FEATURES = tf.constant(np.random.default_rng(0).normal(size=(6, 1, 2)), tf.float32)
FIRST = tf.constant([True, False, False, False, True, False])[:, None]
PREVIOUS_ACTIONS = tf.constant([1, 2, 0, 2, 2, 1], tf.int64)[:, None, None]


def spec_with(actions):
    return read_spaces(spaces.Box(-1, 1, (2,)), actions)


def recall():
    return ActionRecall(LSTMBelief(4), JointActions(spec_with(spaces.Discrete(3)).action), size=2)


def test_each_slot_holds_the_summary_of_its_actions_latest_use_in_this_episode():
    memory = recall()
    hidden = memory(FEATURES, FIRST, memory.initial_belief(1), PREVIOUS_ACTIONS)[0].numpy()[:, 0]
    summaries = np.tanh(hidden[:, :-6] @ memory.writer.kernel.numpy() + 1)
    written_at = [{}, {2: 1}, {2: 1, 0: 2}, {2: 3, 0: 2}, {}, {1: 5}]
    for slots, steps in zip(hidden[:, -6:].reshape(6, 2, 3), written_at, strict=True):
        expected = [summaries[steps[action]] if action in steps else [0, 0] for action in range(3)]
        np.testing.assert_allclose(slots.T, expected, atol=1e-6)


def test_stepping_gives_what_unrolling_gives():
    memory = recall()
    belief = memory.initial_belief(1)
    whole, _ = memory(FEATURES, FIRST, belief, PREVIOUS_ACTIONS)
    for t in range(6):
        now = slice(t, t + 1)
        hidden, belief = memory(FEATURES[now], FIRST[now], belief, PREVIOUS_ACTIONS[now])
        np.testing.assert_allclose(hidden, whole[now], atol=1e-6)


def test_the_notes_on_every_action_are_read_with_the_same_weights():
    net = QValueNet(spec_with(spaces.Discrete(3)).action, dueling=False, recall_size=2)
    hidden = tf.constant([[7.0, 1, 2, 3, 4, 5, 6]])
    net(hidden)
    net.query.bias.assign([1.0, 10.0])
    np.testing.assert_allclose(net(hidden), [[41, 52, 63]])


@pytest.mark.parametrize("count, is_used", [(8, False), (9, True), (1025, False)])
def test_it_comes_with_attention_where_actions_are_many(count, is_used):
    agent = agent_for("drqn", spec_with(spaces.Discrete(count)), memory="attention", memory_span=2)
    assert isinstance(agent.body.memory, ActionRecall) == is_used


def test_mixed_precision_gives_nearly_the_same_values():
    def scores(precision):
        spec = spec_with(spaces.MultiDiscrete([3, 3]))
        agent = scramble(agent_for("drqn", spec, memory="attention", memory_span=2, precision=precision))
        belief, noise = agent.initial_belief(1), tf.fill([1, agent.noise_size], 0.5)
        for t in range(3):
            decision, belief = agent.act((FEATURES[t],), FIRST[t], tf.ones([1, 1], bool), belief, noise)
        return decision.scores

    np.testing.assert_allclose(scores("mixed"), scores("float32"), atol=0.05)
