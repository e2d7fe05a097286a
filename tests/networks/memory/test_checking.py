import numpy as np
import pytest
import tensorflow as tf

from beliefrl import UsageError
from beliefrl.networks import CellBelief, GRUBelief, HiddenState, LSTMBelief, check_memory


class Sum(CellBelief):
    state_sizes = (16,)

    def step(self, features, belief):
        return belief[0] + features, (belief[0] + features,)


class NeverResets(Sum):
    def unroll(self, features, first, belief):
        return super().unroll(features, tf.zeros_like(first), belief)


class SeesTheFuture(Sum):
    def unroll(self, features, first, belief):
        hidden, beliefs = super().unroll(features, first, belief)
        return hidden + features[-1], beliefs


class IgnoresItsBelief(Sum):
    def unroll(self, features, first, belief):
        return super().unroll(features, first, (0 * belief[0],))


class MixesTheBatch(Sum):
    def step(self, features, belief):
        return super().step(features - tf.reduce_mean(features, axis=0), belief)


class CutsGradients(Sum):
    def step(self, features, belief):
        return super().step(features, (tf.stop_gradient(belief[0]),))


class NeverRestores(Sum):
    def stored(self, belief):
        return (belief[0][:, :4],)


class WrongSize(HiddenState):
    state_sizes = (3,)

    def unroll(self, features, first, belief):
        return features, (features,)


@pytest.mark.parametrize("memory", [Sum, LSTMBelief, GRUBelief])
def test_sound_memories_pass(memory):
    assert check_memory(memory()) is None


@pytest.mark.parametrize(
    "memory, message",
    [
        (NeverResets, "depend on the episode before"),
        (SeesTheFuture, "later steps change earlier"),
        (IgnoresItsBelief, "stepping 1 at a time differs"),
        (MixesTheBatch, "others in the batch"),
        (CutsGradients, "no gradient reaches back 11"),
        (NeverRestores, "restored"),
        (WrongSize, "state_sizes"),
    ],
)
def test_each_mistake_is_named(memory, message):
    with pytest.raises(UsageError, match=f"{memory.__name__}: .*{message}"):
        check_memory(memory())


def test_a_cell_is_reset_to_its_initial_belief():
    class FromTen(Sum):
        def initial_belief(self, batch):
            return (tf.fill([batch, 1], 10.0),)

    first = tf.constant([[False], [False], [True], [False]])
    hidden, (last,) = FromTen()(tf.ones([4, 1, 1]), first, (tf.constant([[5.0]]),))
    assert np.ravel(hidden).tolist() == [6, 7, 11, 12] and np.ravel(last) == 12
