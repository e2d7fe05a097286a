import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from kit import ROOT, SPEC, config_for

from beliefrl import machine, thread_pool
from beliefrl.envs.spaces import read_spaces
from beliefrl.training.backend.small_updates import is_best_on_one_thread

WIDE = read_spaces(spaces.Box(-1, 1, (1000,)), spaces.Discrete(2))
PICTURE = read_spaces(spaces.Box(0, 255, (40, 40, 1), np.uint8), spaces.Discrete(2))


@pytest.mark.parametrize("agent", ["dqn", "drqn", "ppo-lstm", "a3c", "sac"])
def test_default_networks_on_a_short_vector_get_one_thread(agent):
    assert is_best_on_one_thread(config_for(agent), SPEC)


@pytest.mark.parametrize(
    "agent, spec, options",
    [
        ("drqn", SPEC, {"memory_size": 128}),
        ("drqn", SPEC, {"batch_size": 4096}),
        ("dqn", SPEC, {"hidden": [512]}),
        ("dqn", SPEC, {"features": "toy_envs:any_network"}),
        ("a3c", SPEC, {"n_envs": 1024}),
        ("a3c", SPEC, {"workers": 2}),
        ("dqn", WIDE, {}),
        ("dqn", PICTURE, {}),
    ],
)
def test_large_or_unknown_updates_keep_every_thread(agent, spec, options):
    assert not is_best_on_one_thread(config_for(agent, spec, **options), spec)


def test_a_quota_sizes_the_pool_unless_the_user_has(monkeypatch):
    sizes = []
    monkeypatch.setattr(tf.config.threading, "set_intra_op_parallelism_threads", sizes.append)
    monkeypatch.setattr(machine, "cpu_quota", lambda: 1)
    thread_pool.keep_within_quota()
    assert sizes == []
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS")
    thread_pool.keep_within_quota()
    assert sizes == [1]


@pytest.mark.slow
@pytest.mark.parametrize("call, is_shrunk", [("main()", True), ("main(sys.argv[1:])", False)])
def test_only_the_command_shrinks_the_pool_and_not_a_program_that_calls_it(call, is_shrunk):
    program = (
        f"import sys; from beliefrl import machine; machine.cpu_quota = lambda: None\n"
        f"from beliefrl.cli import main; assert {call} == 0\n"
        "import tensorflow as tf; print(tf.config.threading.get_intra_op_parallelism_threads())"
    )
    flags = "--agent a3c --env CartPole-v1 --steps 1 --eval-every 0 --final-episodes 1 --quiet"
    environment = {name: value for name, value in os.environ.items() if name != "TF_NUM_INTRAOP_THREADS"}
    printed = subprocess.check_output(
        [sys.executable, "-c", program, *flags.split()], env=environment | {"PYTHONPATH": str(ROOT)}
    )
    assert int(printed) == (1 if is_shrunk else 0)  # 0 stands for all cores.
