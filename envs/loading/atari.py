"""Atari games with their standard preprocessing: one at a time, or many in ALE's own vector environment."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from ...errors import UsageError, missing_extra
from ...system.machine import core_count

_FRAME_SKIP, _MOST_NO_OPS = 4, 30
_MOST_FRAMES = 108_000  # Half an hour of play, the customary end of a game.
# The keywords that mean the same to a single game and to ALE's vector environment.
_OF_BOTH = {
    "game",
    "frameskip",
    "repeat_action_probability",
    "full_action_space",
    "max_num_frames_per_episode",
}


def is_atari(source: Any, kwargs: Mapping[str, Any]) -> bool:
    """Whether it is the id of a game that is played from its screen."""
    return "ale_py" in str(getattr(source, "entry_point", "")) and kwargs.get("obs_type") != "ram"


def _ale() -> Any:
    ale = importlib.import_module("ale_py")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    return ale


def _can_wait(env: gym.Env) -> bool:
    game: Any = env.unwrapped
    return isinstance(env.action_space, spaces.Discrete) and game.get_action_meanings()[0] == "NOOP"


def make_game(make: Callable[..., gym.Env], kwargs: Mapping[str, Any]) -> gym.Env:
    """84x84 grey frames of whole games. The emulator runs frame by frame, so frames are skipped only once."""
    frame_skip = kwargs.get("frameskip", _FRAME_SKIP)
    if not isinstance(frame_skip, int) or frame_skip < 1:
        raise UsageError(f"Atari's frameskip must be one whole number here, not {frame_skip!r}.")
    _ale()
    env = make(**{"obs_type": "grayscale", **kwargs, "frameskip": 1})
    try:
        no_ops = _MOST_NO_OPS if _can_wait(env) else 0
        env = gym.wrappers.AtariPreprocessing(env, noop_max=no_ops, frame_skip=frame_skip)
    except gym.error.DependencyNotInstalled as error:
        raise missing_extra("Atari preprocessing", "atari") from error
    return gym.wrappers.TimeLimit(env, _MOST_FRAMES // frame_skip)


def vector_options(env: gym.Env, source: Any, kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
    """The options that make `AtariGames` play like `env`, a game from `make_game`; None if none do."""
    options = {**source.kwargs, "frameskip": _FRAME_SKIP, **kwargs}
    options.pop("obs_type", None)
    if options.keys() - _OF_BOTH:
        return None
    # Unlike the single game, the vector environment has no sticky actions by default.
    return {"repeat_action_probability": 0.25, **options, "noop_max": _MOST_NO_OPS if _can_wait(env) else 0}


class AtariGames(VectorEnv):
    """ALE's vector environment, with true rewards, whole games and single frames, which may `flicker`."""

    def __init__(self, num_envs: int, flicker: float, **options: Any) -> None:
        plain = {"stack_num": 1, "reward_clipping": False, "use_fire_reset": False}
        threads = min(num_envs, core_count())
        self._games = _ale().AtariVectorEnv(num_envs=num_envs, num_threads=threads, **plain, **options)
        self.num_envs, self._flicker, self._random = num_envs, flicker, np.random.default_rng()
        self.single_observation_space = spaces.Box(0, 255, (84, 84), np.uint8)
        self.single_action_space = self._games.single_action_space
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def _shown(self, frames: np.ndarray) -> np.ndarray:
        frames = frames[:, 0].copy()
        frames[self._random.random(self.num_envs) < self._flicker] = 0
        return frames

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        if seed is not None:
            self._random, seed = np.random.default_rng(seed), np.array(seed)
        frames, info = self._games.reset(seed=seed, options=options)
        return self._shown(frames), info

    def step(self, actions: Any) -> Any:
        frames, *outcome = self._games.step(actions)
        return self._shown(frames), *outcome

    def close_extras(self, **options: Any) -> None:
        self._games.close()
