"""What an environment and its wrappers show of themselves, without being stepped."""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from ...specs import tightest
from .trials import Trials


def spaces_of(env: Any) -> tuple[Any, Any]:
    """The observation and action spaces of a single environment, also if `env` is a vector one."""
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    return getattr(env, f"{prefix}observation_space", None), getattr(env, f"{prefix}action_space", None)


def layers_of(env: Any) -> Iterator[Any]:
    """Its wrappers from the outside in, then the environment itself."""
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield env
        env = env.env
    yield env


def time_limit(env: Any) -> int | None:
    """The most steps that an episode is known to last."""
    limits: list[int | None] = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        elif isinstance(env, Trials):
            each = time_limit(env.env)
            return tightest(*limits, each and each * env.episodes)
        elif not type(env).step.__module__.startswith(("gymnasium.", "beliefrl.")):
            break  # A user's wrapper may join several episodes into one, so inner limits say nothing.
        env = env.env
    if is_compiled(env):
        limits.append(getattr(env, "time_limit", None))
    return tightest(*limits)


def progress_method(env: Any) -> Callable[[float], Any] | None:
    """The outermost `set_progress` of the environment and its wrappers."""
    for layer in layers_of(env):
        if hasattr(layer, "set_progress"):
            return layer.follow_progress if is_compiled(layer) else layer.set_progress
    return None


def is_compiled(env: Any) -> bool:
    # Not isinstance, which would import TensorFlow into every environment subprocess.
    return getattr(type(env), "_is_compiled", False)
