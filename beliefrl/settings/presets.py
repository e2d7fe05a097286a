"""Named groups of settings."""

from typing import Any

from .parts import PARTS

PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "textbook": ("the agent as its paper has it, with none of the parts that `describe` lists", {}),
    "long-memory": (
        "on-policy agents whose cue lies 100 steps or more before its reward",
        {"t_max": 256, "n_envs": 8, "gamma": 0.997},
    ),
    "nature-dqn": (
        "the Atari DQN of Mnih et al. (2015), with Adam",
        {
            "features": "nature",
            "hidden": (),
            "head_hidden": (),
            "layer_norm": False,
            "gamma": 0.99,
            "frame_stack": 4,
            "n_envs": 4,
            "t_max": 8,
            "batch_size": 32,
            "replay_ratio": 8.0,
            "replay_size": 500_000,
            "learning_starts": 10_000,
            "target_period": 10_000,
            "epsilon_start": 1.0,
            "epsilon_end": 0.1,
            "epsilon_steps": 1_000_000,
            "n_step": 1,
            "double": False,
            "dueling": False,
            "gap_boost": 0.0,
            "loss": "huber",
            "cut_traces": False,
            "clip_rewards": True,
            "reward_norm": 1.0,
            "optimizer": "adam",
            "lr": 2.5e-4,
            "lr_end": 1.0,
        },
    ),
}

# What stands in for the parts that `textbook` turns off. Sizes and rates are for small tasks, and not the
# papers', which were for Atari or MuJoCo.
_TEXTBOOK_Q = {"gamma": 0.99, "lr": 1e-3, "epsilon_end": 0.1, "replay_ratio": 8.0, "max_grad_norm": 10.0}
_TEXTBOOK: dict[str, dict[str, Any]] = {
    "dqn": _TEXTBOOK_Q | {"batch_size": 32},
    "drqn": _TEXTBOOK_Q | {"head_hidden": ()},
    "a3c": {"optimizer": "rmsprop", "lr_end": 0.0},
    "ppo": {"td_lambda": 0.95, "lr_end": 0.0},
    "sac": {"frame_stack": 1, "target_entropy": -1.0},
}
# The first two come with the task. Turning the last off would cut a recurrent agent's sequences too.
_LEFT_ALONE = ("logged-support", "limits", "consecutive-steps")
_AS_PUBLISHED = ("textbook", "nature-dqn")  # With these, dqn draws single steps.

PAPERS = {
    "dqn": "Mnih et al., 2015",
    "drqn": "Hausknecht and Stone, 2015",
    "a3c": "Mnih et al., 2016",
    "a3c-lstm": "Mnih et al., 2016",
    "reinforce": "Williams, 1992",
    "reinforce-lstm": "Wierstra et al., 2007",
    "ppo": "Schulman et al., 2017",
    "ppo-lstm": "Schulman et al., 2017",
    "sac": "Haarnoja et al., 2018",
    "sac-lstm": "Ni et al., 2022",
}


def preset_settings(preset: str, agent: str) -> dict[str, Any]:
    """`agent` is a shipped one, or empty for a user's that takes after none."""
    single_steps = {"sequence_length": 1} if agent == "dqn" and preset in _AS_PUBLISHED else {}
    if preset != "textbook":
        return PRESETS[preset][1] | single_steps
    parts_off = {
        name: value
        for part in PARTS
        if part.departs_from(agent) and part.name not in _LEFT_ALONE
        for name, value in part.off.items()
    }
    return parts_off | _TEXTBOOK.get(agent.removesuffix("-lstm"), {}) | single_steps
