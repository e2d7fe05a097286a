import math

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from beliefrl import UsageError
from beliefrl.envs.spaces import read_spaces
from beliefrl.networks import QValueNet
from beliefrl.networks.distributions import Bernoulli, Categorical, Gaussian
from beliefrl.networks.qvalue import JointActions
from beliefrl.networks.random import RandomStream

N = 20_000
NOISE = np.random.default_rng(0).random((N, 5), np.float32)


def actions(space, masked=False):
    return read_spaces(spaces.Discrete(2), space, masked=masked).action


def test_dueling_centres_the_advantages():
    net = QValueNet(actions(spaces.Discrete(3)))
    net(tf.zeros([1, 1]))
    net.readout.bias.assign([10.0, 1.0, 2.0, 6.0])
    np.testing.assert_allclose(net(tf.zeros([1, 1])), [[8, 9, 13]])


def test_joint_actions_are_numbered_and_masked():
    joint = JointActions(actions(spaces.MultiDiscrete([2, 3]), masked=True))
    assert joint.action(tf.constant([5, 1], tf.int64)).numpy().tolist() == [[1, 2], [0, 1]]
    assert joint.number(tf.constant([[1, 2], [0, 1]], tf.int64)).numpy().tolist() == [5, 1]
    legal = joint.legal(tf.constant([[False, True, True, False, True]]))
    assert np.flatnonzero(legal).tolist() == [3, 5]


@pytest.mark.parametrize(
    "space, cause", [(spaces.Box(0, 1), "continuous"), (spaces.MultiBinary(13), "4,096")]
)
def test_q_networks_refuse_and_name_the_agents_that_can(space, cause):
    with pytest.raises(UsageError, match=f"{cause}.*ppo"):
        QValueNet(actions(space))


def test_multi_categorical_with_a_mask():
    logits = tf.Variable(np.log([[1, 3, 5, 1, 1]], dtype=np.float32))
    with tf.GradientTape() as tape:
        policy = Categorical(
            logits + tf.zeros([N, 1]), [3, 2], tf.constant([[True, True, False, True, True]])
        )
        entropy = policy.entropy()[0]
    np.testing.assert_allclose(policy.summary()[0], [0.25, 0.75, 0, 0.5, 0.5], atol=1e-6)
    assert float(policy.log_prob(tf.constant([[1, 0]], tf.int64))[0]) == pytest.approx(math.log(0.375))
    assert float(entropy) == pytest.approx(0.562335 + math.log(2))
    # dH/dz = -p (log p + H)
    np.testing.assert_allclose(tape.gradient(entropy, logits)[0], [0.20599, -0.20599, 0, 0, 0], atol=1e-5)
    drawn = policy.sample(NOISE).numpy()
    np.testing.assert_allclose(drawn.mean(0), [0.75, 0.5], atol=0.015)
    assert drawn[:, 0].max() == 1
    assert policy.sample(tf.fill([N, 5], 0.5))[0, 0] == 1


def test_bernoulli_with_a_mask():
    mask = tf.constant([[True, True, True, False, False, True]])
    policy = Bernoulli(tf.fill([N, 3], math.log(4.0)), mask)
    np.testing.assert_allclose(policy.sample(NOISE[:, :3]).numpy().mean(0), [0.8, 0, 1], atol=0.01)
    assert float(policy.log_prob(tf.constant([[0, 0, 1]], tf.int64))[0]) == pytest.approx(math.log(0.2))
    assert float(policy.entropy()[0]) == pytest.approx(0.500402, abs=1e-5)


def test_gaussian():
    policy = Gaussian(tf.fill([N, 1], 3.0), tf.fill([N, 1], math.log(2.0)))
    drawn = policy.sample(NOISE[:, :2]).numpy()
    np.testing.assert_allclose([drawn.mean(), drawn.std(), (drawn > 5).mean()], [3, 2, 0.1587], rtol=0.04)
    assert policy.sample(tf.fill([N, 2], 0.5))[0] == 3
    assert float(policy.log_prob(tf.constant([[5.0]]))[0]) == pytest.approx(-2.112086)
    assert float(policy.entropy()[0]) == pytest.approx(2.112086)


@pytest.mark.parametrize("xla", [False, True])
def test_random_stream_is_splitmix64(xla):
    stream = RandomStream(0)
    stream.counter.assign(0)
    draw = tf.function(lambda: stream.bits([2]), jit_compile=xla, autograph=False)
    assert draw().numpy().tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
    assert draw().numpy()[0] == 0x06C45D188009454F
