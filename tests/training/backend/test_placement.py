"""What can be checked of the GPU path without a GPU."""

import os
import subprocess
import sys
from unittest import mock

import pytest
from kit import FIXTURES, ROOT

from beliefrl.settings.registry import AGENTS
from beliefrl.system.startup import import_tensorflow

# A second logical device can only be made before TensorFlow starts, hence the subprocess.
SCRIPT = """
import sys
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tf.config.set_soft_device_placement(False)
from benchmarks.gpu_check import misplaced
for agent in sys.argv[1:]:
    print(agent, misplaced(agent, "/CPU:1", n_envs=2, t_max=4, hidden=[4], head_hidden=[4]))
"""


@pytest.mark.parametrize("agents", [list(AGENTS)[::2], list(AGENTS)[1::2]])
@pytest.mark.slow
def test_every_variable_and_every_compiled_update_sits_on_the_chosen_device(agents):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, *agents], env=environment, capture_output=True, text=True
    )
    assert result.stdout.splitlines() == [f"{agent} []" for agent in agents], result.stderr


LOADED = """
import sys
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from benchmarks.gpu_check import acts_from_any_scope
with tf.device("/CPU:1"):
    print(acts_from_any_scope(sys.argv[1], ["/CPU:0", "/CPU:1"]))
"""


@pytest.mark.slow
def test_a_loaded_policy_acts_again_and_again_under_another_default_device():
    command = [sys.executable, "-c", LOADED, FIXTURES / "dqn"]
    result = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert result.stdout == "True\n", result.stderr


@pytest.mark.parametrize("device, hides", [("cpu", True), ("auto", False)])
def test_the_cpu_hides_gpus_and_memory_grows_even_if_tensorflow_came_first(device, hides):
    with mock.patch("tensorflow.config") as config:
        config.list_physical_devices.return_value = ["card"]
        import_tensorflow(device)
    assert config.set_visible_devices.call_args_list == ([mock.call([], "GPU")] if hides else [])
    config.experimental.set_memory_growth.assert_called_once_with("card", True)
