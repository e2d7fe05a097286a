import numpy as np
import pytest
import tensorflow as tf

from beliefrl import UsageError
from beliefrl.networks import AttentionBelief, LayerStyle, check_memory
from beliefrl.networks.memory.attention import TransformerBelief, leaky_softmax


def scrambled(size=8, **options):
    memory, random = AttentionBelief(size, **options), np.random.default_rng(0)
    memory(tf.zeros([1, 1, 6]), tf.ones([1, 1], bool), memory.initial_belief(1))
    for weight in memory.weights:
        weight.assign(random.normal(0, 0.3, weight.shape))
    for block in memory.blocks:
        block.distance_table.assign(block.distance_table / 5)
    return memory


def inputs(length, starts=(0,)):
    features = np.random.default_rng(1).normal(size=(length, 2, 6)).astype(np.float32)
    return tf.constant(features), tf.constant(np.isin(np.arange(length), starts)[:, None].repeat(2, 1))


@pytest.mark.parametrize("options", [{"span": 20}, {"span": 3, "layers": 2, "heads": 1}])
def test_acting_with_the_cache_equals_training_and_nothing_leaks(options):
    check_memory(scrambled(**options), features=6)


def test_the_transformer_is_sound_and_sees_nothing_beyond_its_span():
    memory, (features, first) = TransformerBelief(8, span=3), inputs(6)
    check_memory(memory, features=6, steps=4)
    plain, changed = (
        memory(x, first, memory.initial_belief(2))[0]
        for x in (features, features * ~first[..., None].numpy())
    )
    assert not np.allclose(plain[3], changed[3]) and np.allclose(plain[4:], changed[4:])


def test_mixed_precision_keeps_a_float32_belief():
    check_memory(AttentionBelief(8, span=4, style=LayerStyle(mixed=True)), steps=6, tolerance=0.03)


def test_a_step_sees_its_span_of_its_own_episode_and_nothing_else():
    memory, (features, first) = scrambled(span=3), inputs(9, starts=(0, 6))
    weights = memory.looks(features, first, memory.initial_belief(2))[0, 0, 0].numpy()
    seen = [(np.flatnonzero(row) - 3).tolist() for row in weights]
    assert seen == [[0], [0, 1], [0, 1, 2], [0, 1, 2, 3], [1, 2, 3, 4], [2, 3, 4, 5], [6], [6, 7], [6, 7, 8]]


def test_the_distance_table_alone_sets_where_each_head_looks():
    memory, (features, first) = scrambled(span=4, heads=2), inputs(7)
    block = memory.blocks[0]
    for weight in (*block.projection.weights, block.step_table):
        weight.assign(tf.zeros_like(weight))
    table = np.random.default_rng(2).normal(0, 0.1, (5, 2))
    block.distance_table.assign(table)
    weights = memory.looks(features, first, memory.initial_belief(2))[
        0, 0, 1, :, 4:
    ].numpy()  # It has no clock.
    for step, row in enumerate(weights):
        expected = np.exp(10 * table[: step + 1, 1])[::-1]
        np.testing.assert_allclose(row[max(0, step - 4) : step + 1], expected / expected.sum(), rtol=1e-4)


def test_the_state_stays_the_same_size_in_an_endless_episode():
    memory, (features, first) = scrambled(span=3), inputs(40)
    _, belief = memory(features, first, memory.initial_belief(2))
    assert [state.shape[1] for state in belief] == [8, 8, 2, 24, 24] and np.max(belief[2]) == 4


def test_a_burn_in_of_the_span_rebuilds_what_replay_does_not_store():
    memory, (features, first) = scrambled(span=3), inputs(12)
    whole, _ = memory(features, first, memory.initial_belief(2))
    stored = memory.stored(memory(features[:5], first[:5], memory.initial_belief(2))[1])
    assert sum(state.shape[1] for state in stored) == 18
    replayed, _ = memory(features[5:], first[5:], memory.restored(stored))
    np.testing.assert_allclose(replayed[3:], whole[8:], atol=1e-5)
    assert np.abs(replayed[0] - whole[5]).max() > 1e-3


def test_heads_must_divide_the_size():
    with pytest.raises(UsageError, match="must divide"):
        AttentionBelief(10, heads=4)


def test_a_saturated_softmax_still_passes_a_gradient_to_visible_steps():
    scores, visible = tf.constant([[50.0, 0, 9]] * 2), tf.constant([[True, True, False]] * 2)
    with tf.GradientTape() as tape:
        tape.watch(scores)
        weights = leaky_softmax(scores, visible, 0.3)
        wanted = weights[0, 1]
    np.testing.assert_allclose(weights[0], [1, 0, 0], atol=1e-9)
    np.testing.assert_allclose(tape.gradient(wanted, scores)[0], [-0.3 / 4, 0.3 / 4, 0], atol=1e-7)
