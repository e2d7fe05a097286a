import copy

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kit import agent_for, config_for, random_transitions

from beliefrl import UsageError
from beliefrl.networks.random import RandomStream
from beliefrl.training.experience.episodes import WholeEpisodes
from beliefrl.training.experience.priorities import SumTree
from beliefrl.training.experience.replay import PrioritizedReplay, Replay, memory_stride
from beliefrl.training.transitions import Session, checked

COLUMNS = 2


@pytest.fixture(scope="module")
def agent():
    return agent_for("drqn", hidden=[2], memory="gru", memory_size=1)


def numbered(agent, start, length, period=5, stride=1):
    """A session whose observations, rewards and memories say their row. Episodes take `period` rows."""
    rows = np.arange(start, start + length + 1)[:, None].repeat(COLUMNS, 1)
    phase = rows % np.array(period)
    data = random_transitions(length, COLUMNS)._replace(
        observations=np.stack([rows, 0 * rows + np.arange(COLUMNS)], -1),
        rewards=rows[:-1],
        first=phase == 0,
        terminated=phase[:-1] == np.array(period) - 2,
        valid=phase[1:] != 0,
    )
    return Session(checked(agent, data), (tf.constant(rows[:-1:stride, :, None], tf.float32),))


@settings(max_examples=15)
@given(
    kind=st.sampled_from([Replay, PrioritizedReplay]),
    t_max=st.sampled_from([2, 4, 6]),
    length=st.integers(1, 4),
    burn_in=st.integers(0, 2),
    n_step=st.integers(1, 3),
    frame_stack=st.integers(1, 4),
)
def test_windows_are_whole_and_never_cross_the_write_head(
    agent, kind, t_max, length, burn_in, n_step, frame_stack
):
    shape = {"sequence_length": length, "burn_in": burn_in, "n_step": n_step, "frame_stack": frame_stack}
    shape["align_sequences"], agent = False, copy.copy(agent)
    agent.frame_stack = frame_stack
    config = config_for("drqn", t_max=t_max, n_envs=COLUMNS, replay_size=48, batch_size=600 * length, **shape)
    replay, span, context = (
        kind(agent, config, COLUMNS),
        burn_in + length + n_step - 1,
        max(1, frame_stack - 1),
    )
    for written in range(t_max, 40, t_max):
        replay.add(numbered(agent, written - t_max, t_max, stride=replay._layout.stride))
        if written <= span or written % 12:
            continue
        data, _ = replay.read(replay.draw() if kind is Replay else replay.draw_weighted()[0])
        rows, columns = np.moveaxis(data.observations[0].numpy(), -1, 0)
        starts = rows[0]
        assert np.all(np.diff(rows, axis=0) == 1) and np.all(columns == columns[0]) and len(rows) == span + 1
        oldest = written - 24 + context if written > 24 else 0
        assert set(starts) == {
            row for row in range(oldest, written - span) if row % replay._layout.stride == 0
        }
        np.testing.assert_array_equal(data.rewards, rows[:-1])
        np.testing.assert_array_equal(data.belief.memory[0][:, 0], starts)
        inside = starts % 5 > 0
        np.testing.assert_array_equal(data.belief.reward[inside], starts[inside] - 1)
        for back, frame in enumerate(data.belief.frames, 1):
            expected = np.maximum(starts - back, starts // 5 * 5)
            np.testing.assert_array_equal(frame[0][:, 0][inside], expected[inside])


def test_draws_follow_priority_and_weights_undo_the_bias(agent):
    options = {"priority_alpha": 0.5, "priority_beta": 1, "sequence_length": 2, "batch_size": 80_000}
    options |= {"replay": "prioritized", "align_sequences": False}
    replay = PrioritizedReplay(agent, config_for("drqn", t_max=6, n_envs=COLUMNS, **options), COLUMNS)
    replay.add(numbered(agent, 0, 6, stride=2))
    errors = tf.constant([[0.0, 1, -4, 10], [0, 1, 0, 0]])
    valid = tf.constant([[True] * 4, [True, True, False, True]])
    replay.reprioritize(tf.range(4, dtype=tf.int64), errors, valid)
    windows, weights = map(np.asarray, replay.draw_weighted())
    priorities = np.sqrt(np.array([0, 1, 4, 0.9 * 10 + 0.1 * 5]) + 0.001)
    np.testing.assert_allclose(np.bincount(windows) / len(windows), priorities / priorities.sum(), atol=0.006)
    np.testing.assert_allclose(np.bincount(windows, weights) / len(windows), [0.25] * 4, atol=0.03)
    replay.add(numbered(agent, 6, 6, stride=2))  # New windows get the highest priority so far.
    counts = np.bincount(replay.draw_weighted()[0])
    np.testing.assert_allclose(counts[4:], [counts[3]] * 6, rtol=0.08)


def test_a_deep_tree_finds_its_few_leaves():
    tree = SumTree(70_000)
    tree.set(tf.constant([5, 4096, 69_999], tf.int64), tf.constant([1.0, 9, 3]))
    tree.set(tf.constant([4096], tf.int64), tf.constant([0.0]))
    leaves, counts = np.unique(tree.draw(8000, RandomStream(0))[0], return_counts=True)
    assert leaves.tolist() == [5, 69_999] and counts[1] / 8000 == pytest.approx(0.75, abs=0.02)


def test_learning_starts_and_updates_per_session(agent):
    options = {
        "sequence_length": 1,
        "learning_starts": 20,
        "updates_per_session": 3,
        "align_sequences": False,
    }
    replay, calls = Replay(agent, config_for("drqn", t_max=4, n_envs=COLUMNS, **options), COLUMNS), []
    for steps, expected in [(0, 0), (11, 0), (12, 3)]:
        agent.steps.assign(steps)
        replay.feed(numbered(agent, 0, 4), lambda data, **options: calls.append(data))
        assert len(calls) == expected


def test_a_buffer_that_cannot_work_is_refused(agent):
    with pytest.raises(UsageError, match=r"would need [\d,.]+ GB.*--replay-size"):
        Replay(agent, config_for("drqn", replay_size=1e13), 32)
    with pytest.raises(UsageError, match="must be at least"):
        Replay(agent, config_for("drqn", replay_size=100), 32)


def test_whole_episodes_come_once_each_and_uncut(agent):
    experience, episodes = WholeEpisodes(agent, COLUMNS, t_max=4, cap=10), []

    def learn(data):
        for column, length in enumerate(np.sum(data.valid, axis=0)):
            assert data.first[0, column] and data.terminated[length - 1, column]
            last_two = data.observations[0][length - 1 : length + 1, column, 0]
            assert np.diff(last_two) == 1 and not data.first[length, column]  # The true last observation.
            episodes.append(data.rewards[:length, column].numpy().tolist())

    for start in range(0, 80, 4):
        experience.feed(numbered(agent, start, 4, period=[3, 11]), learn)
    expected = [list(range(start, start + p - 1)) for p in (3, 11) for start in range(0, 82 - p, p)]
    assert sorted(episodes) == sorted(expected)


@pytest.mark.parametrize("kind", [Replay, PrioritizedReplay])
@pytest.mark.parametrize("period, burn_in", [(5, 0), (7, 2), (40, 2)])
def test_aligned_windows_start_with_an_episode_or_else_from_a_stored_memory(agent, kind, period, burn_in):
    shape = {"sequence_length": 6, "burn_in": burn_in, "batch_size": 12_000, "align_sequences": True}
    replay = kind(agent, config_for("drqn", t_max=4, n_envs=COLUMNS, replay_size=160, **shape), COLUMNS)
    for start in range(0, 120, 4):
        replay.add(numbered(agent, start, 4, period, replay._layout.stride))
    data, _ = replay.read(replay.draw() if kind is Replay else replay.draw_weighted()[0])
    rows = data.observations[0].numpy()[..., 0]
    assert np.all(np.diff(rows, axis=0) == 1) and rows.min() >= 40 and rows.max() < 120
    with_episode = data.first[burn_in].numpy()
    assert with_episode.all() if period < 40 else with_episode.any()
    np.testing.assert_array_equal(data.belief.memory[0][:, 0][~with_episode], rows[0, ~with_episode])
    assert set(range(55, 105)) - set(range(period - 1, 120, period)) <= set(rows[burn_in:-1].flat)


def sessions_of(agent, lengths, t_max, stride, count, is_merged=False):
    """Like `numbered`, for episodes of these lengths in turn. A merged pool has no reset rows."""
    phases = [phase for length in lengths for phase in range(length - is_merged, -1, -1)]
    left = np.stack(
        [
            np.resize(np.roll(phases, -column * (lengths[0] + 1 - is_merged)), count * t_max + 1)
            for column in range(COLUMNS)
        ],
        1,
    )
    first = np.concatenate([[[True] * COLUMNS], left[:-1] == 0])
    for start in range(0, count * t_max, t_max):
        session, steps = numbered(agent, start, t_max, stride=stride), slice(start, start + t_max)
        flags = {
            "first": first[start : start + t_max + 1],
            "terminated": left[steps] == 1 - is_merged,
            "valid": (left[steps] > 0) | is_merged,
        }
        yield session._replace(
            transitions=session.transitions._replace(**tf.nest.map_structure(tf.constant, flags))
        )


@settings(max_examples=20)
@given(
    lengths=st.lists(st.integers(1, 20), min_size=1, max_size=5),
    length=st.integers(1, 9),
    t_max=st.sampled_from([4, 6, 8]),
    burn_in=st.integers(0, 3),
    n_step=st.integers(1, 3),
    flags=st.fixed_dictionaries(
        {"align_sequences": st.sampled_from([True, True, False]), "stored_state": st.booleans()}
    ),
    is_merged=st.booleans(),
)
@example([9], 8, 8, 0, 1, {"align_sequences": True, "stored_state": True}, False)
def test_every_stored_step_is_trained_on_equally_often(
    agent, lengths, length, t_max, burn_in, n_step, flags, is_merged
):
    shape = {"sequence_length": length, "burn_in": burn_in, "n_step": n_step, "batch_size": 60_000 * length}
    config = config_for("drqn", t_max=t_max, n_envs=COLUMNS, replay_size=144, **shape, **flags)
    replay, valid = Replay(agent, config, COLUMNS), []
    add = tf.function(replay.add, autograph=False)
    for session in sessions_of(agent, lengths, t_max, memory_stride(config), 120 // t_max, is_merged):
        add(session)
        valid.append(session.transitions.valid)
    leaves = replay.draw()
    data, options = replay.read(leaves)
    rows, columns = np.moveaxis(data.observations[0].numpy().astype(int), -1, 0)
    assert np.all(np.diff(rows, axis=0) == 1) and len(set(leaves.numpy())) == replay.windows.count()
    own = data.valid.numpy() & (
        True if options["trained_steps"] is None else options["trained_steps"].numpy()
    )
    own[:burn_in] = own[burn_in + length :] = False
    counts = np.zeros((120, COLUMNS))
    np.add.at(counts, (rows[:-1][own], columns[:-1][own]), 1)
    inner = slice(48 + 22, 120 - 22)  # The ring holds rows 48 to 119, and windows need room at both ends.
    often = counts[inner][np.concatenate(valid)[inner]]
    assert np.abs(often - often.mean()).max() < 5 * np.sqrt(often.mean()) and often.mean() > 400
    # Without the noise of drawing: each step is owned by as many of the distinct windows as any other.
    distinct = np.unique(leaves, return_index=True)[1]
    owners = np.zeros((120, COLUMNS))
    np.add.at(owners, (rows[:-1, distinct][own[:, distinct]], columns[:-1, distinct][own[:, distinct]]), 1)
    assert len(set(owners[inner][np.concatenate(valid)[inner]])) == 1


def test_aligned_windows_are_drawn_by_their_own_priorities_and_weights_undo_that(agent):
    shape = {"sequence_length": 4, "batch_size": 160_000, "priority_alpha": 1, "priority_beta": 1}
    shape |= {"align_sequences": True}
    shape |= {"replay": "prioritized"}
    config = config_for("drqn", t_max=4, n_envs=COLUMNS, replay_size=160, **shape)
    replay = PrioritizedReplay(agent, config, COLUMNS)
    for session in sessions_of(agent, [5, 2], 4, 4, count=5):
        replay.add(session)
    leaves = np.unique(replay.draw_weighted()[0])
    errors = 1.0 + np.arange(len(leaves), dtype=np.float32)
    replay.reprioritize(tf.constant(leaves), tf.constant(errors[None]), tf.ones([1, len(leaves)], bool))
    drawn, weights = map(np.asarray, replay.draw_weighted())
    starts = replay.read(tf.constant(drawn))[0].observations[0][0].numpy()
    np.testing.assert_allclose(np.bincount(drawn)[leaves] / len(drawn), errors / errors.sum(), atol=0.006)
    np.testing.assert_allclose(weights, errors.mean() / errors[np.searchsorted(leaves, drawn)], rtol=2e-3)
    assert len(np.unique(starts, axis=0)) > 8


def test_without_a_stored_state_sequences_start_anywhere_from_zeros(agent):
    options = {"sequence_length": 4, "batch_size": 4000, "preset": "textbook"}
    replay = Replay(agent, config_for("drqn", t_max=8, n_envs=COLUMNS, **options), COLUMNS)
    replay.add(numbered(agent, 0, 8, period=20))
    data, _ = replay.read(replay.draw())
    assert set(data.observations[0][0, :, 0].numpy()) == {0, 1, 2, 3} and not np.any(data.belief.memory)


def test_an_episode_that_was_overwritten_while_it_waited_is_dropped(agent):
    experience, lengths = WholeEpisodes(agent, COLUMNS, t_max=4, cap=10), []

    def learn(data):
        lengths.extend(np.sum(data.valid, axis=0))

    experience.feed(numbered(agent, 0, 4, period=[3, 11]), learn)
    for _ in range(10):  # As when a run is resumed again and again, before any episode can end.
        experience.feed(numbered(agent, 0, 4, period=11), learn)
    experience.feed(numbered(agent, 0, 4, period=[11, 4]), learn)
    assert lengths == [0, 3]


@settings(max_examples=12)
@given(
    length=st.integers(1, 300),
    batch=st.integers(1, 700),
    ratio=st.sampled_from([0.3, 1, 8]),
    t_max=st.integers(1, 70),
)
@example(length=260, batch=512, ratio=8, t_max=64)
def test_the_replay_ratio_holds_for_any_length_and_batch(agent, length, batch, ratio, t_max):
    config = config_for(
        "drqn",
        n_envs=COLUMNS,
        t_max=t_max,
        sequence_length=length,
        batch_size=batch,
        replay_ratio=ratio,
        replay_size=4000,
    )
    replay, sessions = Replay(agent, config, COLUMNS), 100_000
    replay.rings["steps"].written = t_max * tf.range(1, sessions + 1, dtype=tf.int64)
    trained = int(np.sum(replay._updates_due())) * replay._batch_windows * length
    assert trained / (sessions * t_max * COLUMNS) == pytest.approx(ratio, rel=0.025)
