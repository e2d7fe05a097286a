"""What can be checked of the GPU path without a GPU."""

import os
import subprocess
import sys

import pytest
from kit import ROOT

from beliefrl.settings.registry import AGENTS

# A second logical device can only be made before TensorFlow starts, hence the subprocess.
SCRIPT = """
import sys
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tf.config.set_soft_device_placement(False)
from benchmarks.gpu_check import misplaced
for agent in sys.argv[1:]:
    print(agent, misplaced(agent, "/CPU:1", n_envs=2, t_max=4, hidden=[4]))
"""


@pytest.mark.parametrize("agents", [list(AGENTS)[:4], list(AGENTS)[4:]])
def test_every_variable_and_every_compiled_update_sits_on_the_chosen_device(agents):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, *agents], env=environment, capture_output=True, text=True
    )
    assert result.stdout.splitlines() == [f"{agent} []" for agent in agents], result.stderr
