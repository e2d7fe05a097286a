import numpy as np
import tensorflow as tf
from gymnasium import spaces
from kit import agent_for

from beliefrl.agents.batches import Belief
from beliefrl.agents.body import make_inputs
from beliefrl.envs.spaces import read_spaces

SPEC = read_spaces(spaces.Box(0, 255, (40, 40), np.uint8), spaces.Discrete(2))


def shown(frames, counted, **options):
    """What the encoder gets of `frames`, after it has seen those that are `counted`."""
    scaler, seen = agent_for("dqn", SPEC, **options).scaler, np.uint8(counted)[None, ..., None]
    scaler.observe((tf.constant(seen),), tf.zeros(seen.shape[:2]), tf.ones(seen.shape[:2], tf.bool))
    return scaler.observation((tf.constant(np.uint8(frames)),))[0].numpy()


def court(ball):
    picture = np.full((40, 40), 100)
    picture[0, ball] = 200
    return picture


def test_the_background_goes_and_a_black_frame_is_not_counted_nor_taken_for_it():
    stack = np.stack([court(0), np.zeros((40, 40))], axis=-1)[None]
    found = shown(stack, [court(0), np.zeros((40, 40)), court(1)], frame_stack=2)[0]
    np.testing.assert_allclose(found[0, :2, 0], [4, -4], rtol=1e-5)  # In quarters of the contrast of 50.
    assert np.count_nonzero(found[..., 0]) == 2
    np.testing.assert_allclose(found[0, :3, 1], [-1, -1, -100 / 150], rtol=1e-5)


def test_pictures_that_change_everywhere_get_a_deviation_of_one():
    dark, bright = np.full((40, 40), 50), np.full((40, 40), 250)
    np.testing.assert_allclose(shown(bright[None, ..., None], [dark, bright]), 1, rtol=1e-5)


def test_the_named_encoders_get_plain_brightness():
    found = shown(court(0)[None, ..., None], [court(0)], features="small")
    np.testing.assert_allclose(found[0, ..., 0], court(0) / 255, rtol=1e-5)


def test_stacked_colour_frames_keep_their_channels_together_and_the_oldest_comes_first():
    frames = np.random.default_rng(0).integers(0, 256, (4, 2, 6, 5, 3), np.uint8)  # [T, B, ...]
    zeros, earlier = tf.zeros([2]), ((tf.constant(frames[1]),), (tf.constant(frames[0]),))
    belief, first = Belief((), zeros, zeros, earlier), tf.zeros([2, 2], tf.bool)
    inputs, _ = make_inputs(SPEC, (tf.constant(frames[2:]),), first, first, belief, zeros[None], zeros[None])
    expected = [np.concatenate(frames[step : step + 3], axis=-1) for step in range(2)]
    np.testing.assert_array_equal(inputs.observation[0], expected)
