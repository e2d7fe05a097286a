import numpy as np
import tensorflow as tf
import tf_keras
from gymnasium import spaces

from beliefrl.agents import DQN
from beliefrl.agents.code_bits import CodeBits
from beliefrl.agents.scaling import InputScaler
from beliefrl.envs.spaces import read_spaces
from beliefrl.networks import FeatureNet, QValueNet

BYTES = read_spaces(spaces.Box(0, 255, (2,), np.uint8), spaces.Discrete(2))


def test_small_bytes_show_their_bits_and_amounts_do_not():
    scaler = InputScaler(BYTES, frame_stack=2, standardise=True, outliers=None, robust=True)
    code_bits = CodeBits(BYTES, 2, scaler, is_on=True)
    seen = np.float32([[[5, 101], [6, 202]]])
    scaler.observe((seen,), tf.zeros([1, 2]), tf.ones([1, 2], tf.bool))
    code_bits.observe((seen,), tf.ones([1, 2], tf.bool))
    (bits,) = code_bits((seen.reshape(1, 4),))
    five, six, amount = [1, -1, 0, 0], [-1, 1, 0, 0], [0] * 4  # 101 and 110 differ in their last two bits.
    np.testing.assert_allclose(bits[0], five + amount + six + amount, atol=1e-5)


def test_no_bits_pass_by_a_users_feature_network():
    def width(encoder):
        agent = DQN(BYTES, FeatureNet(BYTES, (), encoder=encoder), QValueNet(BYTES.action))
        return agent.body.features(agent._blank_inputs()).shape[-1]

    assert width("auto") == 2 + 8
    assert width(lambda: tf_keras.layers.Dense(3)) == 3
