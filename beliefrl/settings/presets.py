"""Named groups of settings."""

import dataclasses
from typing import Any

from .schema import Config

PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "textbook": ("the agent as its paper has it, with none of the parts that `describe` lists", {}),
    "long-memory": (
        "on-policy agents whose cue lies 100 steps or more before its reward",
        {"t_max": 256, "n_envs": 8, "gamma": 0.997},
    ),
    "sparse-rewards": (
        "drqn in long episodes that pay only at the end, where its values can collapse at the usual rate",
        {"lr": 7e-4},
    ),
    "short-episodes": (
        "drqn with a mixer, in short episodes that pay often: old steps of teammates only mislead there",
        {"replay_size": 20_000, "gamma": 0.95, "lr": 4e-4, "previous_action": False},
    ),
    "robots": (
        "sac-lstm on robots that would otherwise learn to stand still, as PyBullet's do",
        {"gamma": 0.98, "pessimism": 0.0, "target_entropy": -0.3},
    ),
    "gpu": (
        "a pool and minibatches large enough to keep a GPU busy, in a run long enough to learn from them",
        {"n_envs": 256, "batch_size": 16_384, "replay_size": 1_000_000, "steps": 5_000_000},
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
    "sac": {"frame_stack": 1, "target_entropy": -1.0, "temperature": 0.1},
}
_AS_PUBLISHED = ("textbook", "nature-dqn")  # With these, dqn draws single steps.


def preset_settings(preset: str, agent: str) -> dict[str, Any]:
    """`agent` is a shipped one, or empty for a user's that takes after none."""
    single_steps = {"sequence_length": 1} if agent == "dqn" and preset in _AS_PUBLISHED else {}
    if preset != "textbook":
        return PRESETS[preset][1] | single_steps
    parts_off = {
        name: value
        for field in dataclasses.fields(Config)
        for part in field.metadata["parts"]
        if part.departs_from(agent) and not part.is_in_textbook
        for name, value in {field.name: part.off, **part.also_off}.items()
    }
    return parts_off | _TEXTBOOK.get(agent.removesuffix("-lstm"), {}) | single_steps
