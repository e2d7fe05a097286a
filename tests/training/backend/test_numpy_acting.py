"""Acting in NumPy against the same function run by TensorFlow."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from gymnasium import spaces
from kit import SPEC, agent_for, scramble

from beliefrl.envs.spaces import read_spaces
from beliefrl.training.backend.device import Compiler
from beliefrl.training.backend.numpy_graph import NumpyCall

BOX = spaces.Box(-9, 9, (3,))
MIXED = spaces.Dict(where=BOX, cards=spaces.MultiDiscrete([3, 2]), lamps=spaces.MultiBinary(2))
CHOICES, SWITCHES = spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(3)
SIZE = 32


def arguments(agent, random, belief=None):
    action = agent.spec.action
    observation = tuple(
        (random.integers(2, size=shape) if part.kind == "category" else random.normal(3, 2, shape)).astype(
            part.dtype
        )
        for part in agent.spec.parts
        for shape in [(SIZE, *part.shape)]
    )
    mask = np.ones((SIZE, action.mask_size), bool)
    if action.masked:
        mask[np.arange(SIZE), random.integers(action.mask_size, size=SIZE)] = False
    belief = (belief or agent.initial_belief(SIZE))._replace(reward=random.normal(size=SIZE).astype("f"))
    return observation, random.random(SIZE) < 0.3, mask, belief, random.random((SIZE, agent.noise_size), "f")


def assert_agree(agent, act, steps=3):
    random, belief = np.random.default_rng(0), None
    for _ in range(steps):
        args = arguments(agent, random, belief)
        ours, theirs = act(*args), agent.act(*tf.nest.map_structure(tf.convert_to_tensor, args))
        tf.nest.map_structure(
            lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5, strict=True), ours, theirs
        )
        belief = ours[1]


@pytest.mark.parametrize(
    "name, observations, actions, masked, options",
    [
        ("dqn", BOX, spaces.Discrete(3), False, {"dueling": False, "epsilon_start": 0.5}),
        ("dqn", MIXED, CHOICES, True, {"value_rescaling": True, "activation": "elu", "epsilon_start": 0.3}),
        ("drqn", spaces.Discrete(4), spaces.Discrete(3), True, {"epsilon_start": 0.3}),
        ("drqn", BOX, SWITCHES, False, {"memory": "gru", "frame_stack": 3, "epsilon_start": 0}),
        ("a3c", BOX, spaces.Discrete(3), True, {"layer_norm": True, "dropout": 0.5}),
        ("a3c-lstm", MIXED, CHOICES, True, {"frame_stack": 2}),
        ("ppo", BOX, SWITCHES, True, {"scale_observations": False}),
        ("ppo-lstm", BOX, spaces.Box(-1, 1, (2,)), False, {}),
        ("reinforce", BOX, SWITCHES, False, {"baseline": False}),
    ],
)
def test_numpy_acts_as_tensorflow_does_and_follows_its_variables(
    name, observations, actions, masked, options
):
    spec = read_spaces(observations, actions, masked=masked)
    agent = scramble(agent_for(name, spec, hidden=[8], steps=1000, **options))
    act = Compiler(agent).acting(agent.act, SIZE)
    assert_agree(agent, act)
    assert isinstance(act.made, NumpyCall)

    observation, first, _, belief, _ = arguments(agent, np.random.default_rng(1))
    scramble(agent, seed=1).observe(
        tuple(map(tf.constant, observation)), *map(tf.constant, (belief.reward, ~first))
    )
    act.refresh()
    assert_agree(agent, act)


@pytest.mark.parametrize(
    "spec, options",
    [
        (SPEC, {"activation": "gelu"}),
        (SPEC, {"precision": "mixed"}),
        (SPEC, {"hidden": [512, 512]}),
        (SPEC, {"hidden": [2] * 100}),
        (read_spaces(spaces.Box(0, 1, (5, 5, 2)), spaces.Discrete(2)), {}),
    ],
)
def test_the_rest_acts_in_tensorflow(spec, options, no_xla):
    agent = agent_for("dqn", spec, **options)
    act = Compiler(agent).acting(agent.act, SIZE)
    assert_agree(agent, act, steps=1)
    assert not isinstance(act.made, NumpyCall)


def test_a_function_that_draws_its_own_noise_is_not_frozen(no_xla):
    agent = agent_for("dqn")
    act = Compiler(agent).acting(lambda x: x + agent.random.uniform([1]), 1)
    assert act(np.zeros(1, "f")) != act(np.zeros(1, "f"))


def test_tracing_leaves_the_layers_code_as_it_is():
    agent, converted = agent_for("drqn"), []

    class Spy(tf_keras.layers.Layer):
        def call(self, inputs):
            converted.append(inspect.currentframe().f_code.co_filename != __file__)
            return inputs + tf.cast(agent.steps, tf.float32)

    act = Compiler(agent).acting(lambda x: Spy()(x), 1)
    act(np.zeros(1, "f"))
    assert isinstance(act.made, NumpyCall) and converted == [False]
