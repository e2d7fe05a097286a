import gc
import json
import os
import subprocess
import sys

import pytest
import tensorflow as tf
from kit import QUICK, ROOT, train

from beliefrl.system import machine, process

PROGRAM = """
import gc, json, sys
from beliefrl.system import machine
from beliefrl.cli import main
machine.cpu_quota = lambda: None
frozen = gc.get_freeze_count()
assert {call} == 0
import tensorflow as tf
threads = tf.config.threading.get_intra_op_parallelism_threads() or "all"
print(json.dumps([threads, gc.get_freeze_count() > frozen, gc.isenabled()]))
"""


def test_a_quota_sizes_the_pool_unless_the_user_has(monkeypatch):
    sizes = []
    monkeypatch.setattr(tf.config.threading, "set_intra_op_parallelism_threads", sizes.append)
    monkeypatch.setattr(machine, "cpu_quota", lambda: 1)
    process.keep_threads_within_quota()
    assert sizes == []
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS")
    process.keep_threads_within_quota()
    assert sizes == [1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "call, expected", [("main()", [1, True, True]), ("main(sys.argv[1:])", ["all", False, True])]
)
def test_the_command_tunes_its_process_but_not_that_of_a_program_that_calls_it(call, expected):
    flags = "--agent a3c --env CartPole-v1 --steps 1 --eval-every 0 --final-episodes 1 --quiet"
    environment = {name: value for name, value in os.environ.items() if name != "TF_NUM_INTRAOP_THREADS"}
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM.format(call=call), *flags.split()],
        env=environment | {"PYTHONPATH": str(ROOT)},
    )
    assert json.loads(printed.splitlines()[-1]) == expected


@pytest.mark.slow
def test_a_finished_run_leaves_no_graph_behind_but_a_callbacks_own(no_xla):
    @tf.function
    def doubled(x):
        return tf.custom_gradient(lambda x: (x, lambda upstream: 2 * upstream))(x)

    def graphs():
        gc.collect()
        return sum(type(each).__name__ == "FuncGraph" for each in gc.get_objects())

    counts, one = [], tf.constant(1.0)
    for out in "ab":
        train("a3c-lstm", "Toy", out, steps=8, memory_size=2, callback=lambda row: doubled(one) > 5, **QUICK)
        counts.append(graphs())
    with tf.GradientTape() as tape:
        tape.watch(one)
        result = doubled(one)
    assert counts[0] >= counts[1] and tape.gradient(result, one) == 2
