import numpy as np
import pytest
import tensorflow as tf

from beliefrl.agents.scaling.outliers import RobustMoments

RANDOM = np.random.default_rng(0)


def scaled_spread(sessions, later):
    """How far apart `later` values lie, in the scale that the sessions leave."""
    moments = RobustMoments(1)
    for values in sessions:
        moments.add(tf.constant(values[:, None, None], tf.float32), tf.ones([len(values), 1], tf.bool))
    return float(np.std(moments.standardised(tf.constant(later[:, None], tf.float32), 1)))


@pytest.mark.parametrize("size", [1e5, -9999, 1e30])
@pytest.mark.parametrize("session, count", [(0, 1), (5, 1), (slice(None), 10)])
def test_glitches_and_placeholders_leave_the_scale_alone(size, session, count):
    sessions = RANDOM.normal(3, 2, (6, 512))
    sessions[session, :count] = size
    assert scaled_spread(sessions, RANDOM.normal(3, 2, 4000)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("scales", [np.geomspace(1, 100, 20), [1] * 10 + [100] * 10, [1] * 10 + [1e4] * 10])
def test_inputs_that_really_grow_are_followed(scales):
    sessions = RANDOM.normal(size=(20, 512)) * np.array(scales)[:, None]
    plain = scales[-1] / sessions.std()
    assert scaled_spread(sessions, RANDOM.normal(0, scales[-1], 4000)) == pytest.approx(plain, rel=0.1)


def test_a_rare_cue_in_a_constant_channel_keeps_its_plain_scale():
    sessions = np.zeros((4, 512))
    sessions[:, :5] = 50
    assert scaled_spread(sessions, sessions.ravel()) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("jitter, fading", [(1e-13, 1), (1e-7, 1e-7)])
def test_a_thing_that_is_mostly_at_rest_is_scaled_by_its_moves_and_not_by_its_jitter(jitter, fading):
    sessions = RANDOM.normal(0, jitter, (16, 512))
    sessions[:, :16] += RANDOM.normal(size=(16, 16)) * np.geomspace(1, fading, 16)
    assert scaled_spread(sessions, np.array([-1, 1]) * sessions.std()) == pytest.approx(1, abs=0.1)
