"""Ordinary environments are read right, or refused with the reason."""

import dataclasses
import json

import gymnasium as gym
import numpy as np
import odd_envs
import pytest
import tensorflow as tf
from gymnasium import spaces
from kit import agent_for, assert_same

from beliefrl import UsageError
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.pools.info import InfoFilter, InfoTally
from beliefrl.envs.source import EnvSource
from beliefrl.envs.spaces import read_spaces, tensor_codec
from beliefrl.envs.spaces.codec import Codec
from beliefrl.specs import EnvSpec, EpisodeLengths

TWO = spaces.Discrete(2)


def octets(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def floats(*shape, bound=np.inf):
    return spaces.Box(-bound, bound, shape)


def steps_of(env, count=3, size=1, **options):
    with EnvSource(env if isinstance(env, EnvRecipe) else EnvRecipe(env)) as source:
        pool, action = source.open_pool(size, None, **options), source.spec.action
        zeros = np.zeros((size, action.width), action.dtype)
        return [pool.reset(list(range(size))), *(pool.step(zeros) for _ in range(count))]


@pytest.mark.parametrize(
    "space, options, kind, shape",
    [
        (floats(50, 40), {}, "vector", (2000,)),
        (floats(4, 50, 40), {}, "vector", (8000,)),
        (spaces.Box(0, 10**7, (50, 40), np.int64), {}, "vector", (2000,)),
        (spaces.Box(0, np.arange(1, 41) * np.ones((50, 1), "f"), dtype=np.float64), {}, "vector", (2000,)),
        (floats(64, 64, bound=1), {}, "image", (64, 64, 1)),
        (floats(64, 48, 3), {}, "image", (64, 48, 3)),
        (octets(4, 64, 64, 3), {}, "image", (64, 64, 12)),
        (octets(4, 3, 64, 64), {}, "image", (64, 64, 12)),
        (octets(112, 8, 8), {}, "grid", (8, 8, 112)),
        (octets(6, 7, 12), {}, "grid", (6, 7, 12)),
        (octets(3, 5, 1200), {}, "grid", (5, 1200, 3)),
        (octets(6, 7, 12), {"channels": "first"}, "grid", (7, 12, 6)),
        (floats(50, 40), {"observation_kind": ["image"]}, "image", (50, 40, 1)),
        (octets(64, 64), {"observation_kind": ["vector"]}, "vector", (4096,)),
        (spaces.Dict(a=octets(3, 3), b=TWO), {"observation_kind": ["a=grid"]}, "grid", (3, 3, 1)),
    ],
)
def test_what_a_part_is_taken_for(space, options, kind, shape):
    part = read_spaces(space, TWO, **options).parts[0]
    assert (part.kind, part.shape) == (kind, shape)


@pytest.mark.parametrize(
    "entry, message", [("table", "takes"), ("mapp=grid", "Did you mean map"), ("flag=image", "two axes")]
)
def test_a_wrong_override_is_refused(entry, message):
    with pytest.raises(UsageError, match=message):
        read_spaces(spaces.Dict(map=octets(9, 9), flag=TWO), TWO, observation_kind=[entry])


def test_stacked_frames_become_channels_and_come_back():
    space = octets(2, 36, 37, 3)
    spec, raw = read_spaces(space, TWO), space.sample()
    (part,) = Codec(spec).encode_observation(raw)
    np.testing.assert_array_equal(part, np.concatenate(list(raw), axis=-1))
    np.testing.assert_array_equal(tensor_codec.encode_observation(spec, [raw[None]])[0][0], part)
    np.testing.assert_array_equal(Codec(spec).encode_batch(raw[None], 1)[0][0], part)
    np.testing.assert_array_equal(Codec(spec).decode_observation((part[None],))["observation"][0], raw)
    assert "from [2, 36, 37, 3] with channels last" in str(spec)


def test_each_column_of_a_table_has_its_own_scale():
    tables = tf.constant(np.array([step.observation[0] for step in steps_of(odd_envs.Ledger, 40)]))
    agent = agent_for("a3c", read_spaces(odd_envs.Ledger.observation_space, TWO), hidden=[2])
    agent.observe((tables,), tf.zeros([41, 1]), tf.ones([41, 1], bool))
    spread = np.std(agent.scaler.observation((tables[:, 0],))[0], axis=0).reshape(41, 37)
    np.testing.assert_allclose([spread[-1, 0], spread[3, 30]], 1, rtol=1e-3)


@pytest.mark.parametrize(
    "space, value, message",
    [
        (octets(40, 40), np.full((40, 40), 0.5), "uint8, which cannot hold its value 0.5"),
        (octets(40, 40), np.full((40, 40), 300), "uint8, which cannot hold its value 300"),
        (spaces.Dict(card=TWO), {"card": 0.8}, "observation.card .* int64, which cannot hold its value 0.8"),
    ],
)
def test_no_value_is_cast_away(space, value, message):
    with pytest.raises(UsageError, match=message):
        EnvSource(EnvRecipe(lambda: odd_envs.Shows(space, value)))


def test_whole_numbers_of_another_type_are_fine():
    steps = steps_of(lambda: odd_envs.Shows(octets(40, 40), np.full((40, 40), 7.0)))
    assert steps[1].observation[0].max() == 7


@pytest.mark.parametrize("mixed", [False, True])
def test_nested_actions_go_both_ways(mixed):
    space = odd_envs.Orders(mixed).action_space
    spec = read_spaces(TWO, space)
    assert EnvSpec.from_json(json.loads(json.dumps(dataclasses.asdict(spec)))) == spec
    codec, encoded = (
        Codec(spec).actions,
        np.array([1, 0, -1, 0] if mixed else [0, 1, 1, 0], spec.action.dtype),
    )
    expected = {"extra": np.float32([2, 2.5]) if mixed else np.int8([0, 1]), "pair": (6, 5)}
    assert space.contains(codec.decode(encoded))
    assert_same(codec.decode(encoded), expected)
    np.testing.assert_array_equal(codec.encode(expected), encoded)
    batch = tensor_codec.decode_action(spec, tf.constant(encoded[None]))
    assert_same(tf.nest.map_structure(lambda x: x[0], batch), expected)


@pytest.mark.parametrize(
    "space, mask, flags",
    [
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), [1, 0, 0, 1, 1, 1]),
        (spaces.MultiBinary(2), [1, 0, 1, 1], [1, 0, 1, 1]),
        (spaces.Discrete(3), np.float32([1, 0, 1]), [1, 0, 1]),
        (spaces.Dict(a=TWO, b=floats(1), c=TWO), {"c": np.int8([0, 1]), "b": None, "a": None}, [1, 1, 0, 1]),
        (spaces.Tuple([TWO, spaces.MultiDiscrete([2, 2])]), ([1, 0], ([0, 1], [1, 1])), [1, 0, 0, 1, 1, 1]),
        (spaces.Tuple([TWO, TWO]), [0, 1, 0, 0], [0, 1, 0, 0]),
    ],
)
def test_masks_in_each_convention(space, mask, flags):
    assert Codec(read_spaces(TWO, space, masked=True)).actions.encode_mask(mask).tolist() == flags


@pytest.mark.parametrize("illegal", [-np.inf, -1e9, np.nan])
def test_a_mask_of_logits_is_refused(illegal):
    with pytest.raises(UsageError, match="holds 1 or True for each legal choice"):
        Codec(read_spaces(TWO, TWO, masked=True)).actions.encode_mask(np.array([0, illegal]))


@pytest.mark.parametrize("flicker", [0, 1])
def test_a_mask_in_the_observation_is_the_mask(flicker):
    steps = steps_of(EnvRecipe(odd_envs.MaskInside, flicker=flicker), 1)
    assert [step.mask[0].tolist() for step in steps] == [[1, 1, 0, 1], [1, 1, 1, 0]]


def test_a_run_that_took_the_mask_for_an_input_still_does():
    env = odd_envs.MaskInside
    old = read_spaces(env.observation_space, env.action_space, find_mask=False)
    assert EnvSource(EnvRecipe(env), old).spec == old and not old.action.masked


@pytest.mark.parametrize("fields", [{"info": None}, {"reward": np.ones(2)}, {"terminated": np.ones(2, bool)}])
def test_a_wrong_step_is_told_what_to_return(fields):
    with pytest.raises(UsageError, match="step must return"):
        steps_of(lambda: odd_envs.Returns(**fields))


def test_one_instance_serves_one_slot_only():
    env = odd_envs.Signal()
    with pytest.raises(UsageError, match="same environment twice"):
        steps_of(lambda: env, size=2)
    with EnvSource(EnvRecipe(lambda: env)) as source:
        source.open_pool(1, None)
        with pytest.raises(UsageError, match="same environment twice"):
            source.open_pool(1, None)
    assert len(steps_of(lambda: env)) == 4


@pytest.mark.parametrize("subprocesses", [False, True])
def test_info_is_reduced_over_each_episode(subprocesses):
    entries = ["time:sum", "time:mean", "even", "absent"]
    steps = steps_of("odd_envs:Reports", 9, info=InfoFilter(entries), subprocesses=subprocesses)
    tally = InfoTally(entries)
    finished = [figures for step in steps for figures in tally.add(step).values()]
    assert finished == [{"time:sum": 10, "time:mean": 2.5, "even": 40, "is_success": 1}] * 2


def test_unasked_info_is_looked_at_on_last_steps_only():
    assert [step.infos for step in steps_of(odd_envs.Reports, 4)] == [{}] * 4 + [{0: {"is_success": True}}]


def test_a_subprocess_may_start_a_process():
    assert steps_of("odd_envs:HasAChild", 1, subprocesses=True)[1].reward.shape == (1,)


def test_minatars_episodes_do_not_depend_on_the_one_before():
    env, frames = EnvRecipe("MinAtar/Breakout-v1", {"sticky_action_prob": 1.0}).make(), []
    for before in (0, 1):
        env.unwrapped.game.last_action = before
        env.reset(seed=0)
        frames.append(env.step(0)[0])
    np.testing.assert_array_equal(*frames)


@pytest.mark.parametrize("name, kwargs", [("ALE/Backgammon-v5", {}), ("ALE/Pong-v5", {"continuous": True})])
def test_atari_without_a_no_op(name, kwargs):
    assert steps_of(EnvRecipe(name, kwargs), 1)[1].observation[0].shape == (1, 84, 84, 1)


@pytest.mark.parametrize(
    "name, kwargs, message",
    [
        ("ALE/Pong-v5", {"frameskip": [2, 5]}, "one whole number"),
        ("popgym-LabyrinthEscapeEasy-v0", {}, "pip install"),
    ],
)
def test_what_a_suite_cannot_do_is_said(name, kwargs, message):
    with pytest.raises(UsageError, match=message):
        EnvRecipe(name, kwargs).make()


@pytest.mark.parametrize(
    "recipe, expected, steps",
    [
        (EnvRecipe("toy_envs:Toy", {"length": 7}), EpisodeLengths(7, True), 35),
        (EnvRecipe("toy_envs:Toy", {"length": 0}), EpisodeLengths(513, False, has_ended=False), 513),
        (
            EnvRecipe("toy_envs:Toy", {"length": 0}, 1_000_000),
            EpisodeLengths(513, False, has_ended=False),
            513,
        ),
        (EnvRecipe("toy_envs:Toy", {"length": 0}, 300), EpisodeLengths(300, True), 300),
        (EnvRecipe("toy_envs:VariedLength"), EpisodeLengths(30, False), None),
        (
            EnvRecipe("toy_envs:Cue", {"length": 900}),
            EpisodeLengths(513, False, has_ended=False),
            513,
        ),
    ],
)
def test_a_probe_finds_how_long_episodes_are(recipe, expected, steps):
    with EnvSource(recipe) as source:
        source.measure_episodes(cap=100, subprocesses=False)
        assert source.episodes == expected
        assert source.probe.steps == steps if steps else source.probe.steps >= expected.longest


def test_gymnasiums_normalizers_are_noticed():
    assert EnvSource(EnvRecipe(odd_envs.normalized)).normalizers == [
        "NormalizeObservation",
        "NormalizeReward",
    ]
    assert not EnvSource(EnvRecipe(lambda: gym.make("CartPole-v1"))).normalizers
