import numpy as np
import pytest
from gymnasium import spaces
from kit import SPEC, config_for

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
