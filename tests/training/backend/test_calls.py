import numpy as np
import pytest
import tensorflow as tf
from kit import assert_same

from beliefrl.agents import Belief
from beliefrl.training.backend import calls


@pytest.mark.parametrize(
    "like",
    [0, [], [0, 0], (0, (), [0]), Belief((0, 0), 0, 0, ((0,),)), [{"b": 0, "a": (0, 0)}, {}, 0]],
)
def test_a_packer_agrees_with_tensorflows_every_time(like):
    pack, count = calls.packer(like), len(tf.nest.flatten(like))
    for values in (range(count), range(10, 10 + count)):
        assert repr(pack(iter(values))) == repr(tf.nest.pack_sequence_as(like, list(values)))


def test_calls_work_without_tensorflows_private_modules(monkeypatch):
    monkeypatch.setattr(calls, "quick_execute", None)
    total, arguments = tf.Variable(1.0), ({"a": np.float32([1, 2])}, np.int64(3))
    call = calls.FixedCall(
        lambda x, n: {"b": x["a"] * total.assign_add(1.0), "n": n + 1}, arguments, tf.function
    )
    call(*arguments)
    assert_same(call(*arguments), {"b": np.float32([3, 6]), "n": 4})
