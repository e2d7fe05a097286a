import dataclasses
import json

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from beliefrl import UsageError
from beliefrl.envs.spaces import read_spaces, tensor_codec
from beliefrl.envs.spaces.codec import Codec
from beliefrl.specs import EnvSpec

TWO = spaces.Discrete(2)


@pytest.mark.parametrize(
    "space, raw, encoded",
    [
        (spaces.Discrete(3, start=-1), -1, [0]),
        (spaces.MultiDiscrete([[2, 3]], start=[[5, 0]]), np.array([[6, 2]]), [1, 2]),
        (spaces.MultiBinary(2), np.array([True, False]), [1, 0]),
        (spaces.Box(-np.inf, np.inf, (), np.float64), 2.5, [2.5]),
        (spaces.Box(0, 9, (2, 2), np.int32), [[1, 2], [3, 4]], [1, 2, 3, 4]),
        (
            spaces.Box(0, 99, (2, 5, 6), np.uint8),
            np.arange(60).reshape(2, 5, 6),
            np.arange(60).reshape(2, 5, 6).transpose(1, 2, 0),
        ),
    ],
)
def test_observations_encode_alike_in_numpy_and_tensorflow_and_decode_again(space, raw, encoded):
    spec = read_spaces(space, TWO)
    (part,) = Codec(spec).encode_observation(raw)
    np.testing.assert_array_equal(part, encoded)
    np.testing.assert_array_equal(
        tensor_codec.encode_observation(spec, [tf.constant(np.array([raw]))])[0][0], part
    )
    np.testing.assert_array_equal(Codec(spec).decode_observation((part[None],))["observation"][0], raw)
    assert EnvSpec.from_json(json.loads(json.dumps(dataclasses.asdict(spec)))) == spec


@pytest.mark.parametrize(
    "space, encoded, raw",
    [
        (spaces.Discrete(3, start=-1), [0], -1),
        (spaces.MultiDiscrete([3, 2], start=[1, -4]), [2, 1], [3, -3]),
        (spaces.MultiBinary([2, 1]), [1, 0], [[1], [0]]),
        (
            spaces.Box(np.float32([2, 2, -np.inf, 0]), np.float32([6, 6, np.inf, np.inf])),
            [0.5, 9, -7, -1],
            [5, 6, -7, 0],
        ),
        (spaces.Box(0, 4, (1,), np.int64), [0.3], [3]),
    ],
)
def test_actions_decode_into_the_space(space, encoded, raw):
    spec = read_spaces(TWO, space)
    encoded = np.array(encoded, spec.action.dtype)
    assert space.contains(Codec(spec).actions.decode(encoded))
    np.testing.assert_array_equal(Codec(spec).actions.decode(encoded), raw)
    np.testing.assert_array_equal(tensor_codec.decode_action(spec, tf.constant(encoded[None]))[0], raw)


@pytest.mark.parametrize(
    "observations, actions, message",
    [
        (spaces.Dict(), TWO, "no numbers"),
        (spaces.OneOf([TWO, TWO]), TWO, "not supported"),
        (TWO, spaces.Dict(a=spaces.Text(3)), "not supported"),
        (spaces.Discrete(10**9), TWO, "limit is 100,000"),
        (spaces.Box(0, 1, (0,)), TWO, "must hold 1 to"),
    ],
)
def test_unusable_spaces_are_refused(observations, actions, message):
    with pytest.raises(UsageError, match=message):
        read_spaces(observations, actions)


def test_values_that_do_not_fit_are_named():
    space = spaces.Dict(card=spaces.Discrete(3), map=spaces.Box(0, 1, (2, 3)))
    codec = Codec(read_spaces(space, spaces.MultiDiscrete([2, 2]), masked=True))
    for observation, message in [
        ({"card": 3, "map": np.zeros((2, 3))}, "card is 3, but its space allows 0 to 2"),
        ({"card": 0, "map": np.zeros((3, 2))}, r"map does not fit.*\(3, 2\)"),
        ({"card": 0}, "map does not fit"),
    ]:
        with pytest.raises(UsageError, match=message):
            codec.encode_observation(observation)
    assert codec.actions.encode_mask((np.int8([0, 1]), np.int8([1, 1]))).tolist() == [False, True, True, True]
    assert codec.actions.encode_mask([0, 0, 0, 0], ended=True).all()
    for mask, message in [([0, 0, 0, 0], "allows no action"), ([1], "1 flags, but 4")]:
        with pytest.raises(UsageError, match=message):
            codec.actions.encode_mask(mask)
