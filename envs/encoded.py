"""One Gymnasium environment, made to speak the arrays that agents work on."""

import contextlib
import io
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..errors import UsageError
from ..specs import EnvSpec
from .codec import Codec
from .loading import OLD_API


def reset_checked(env: gym.Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "reset() got an unexpected keyword argument" in str(error):
            raise UsageError(OLD_API) from error
        raise
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UsageError(OLD_API)
    return result


def mask_reader(env: gym.Env) -> Callable[[dict[str, Any]], Any]:
    """A function from a step's info to its action mask, or to None."""
    if env.has_wrapper_attr("action_masks") and callable(method := env.get_wrapper_attr("action_masks")):
        return lambda info: method()
    return lambda info: info.get("action_mask")


class EncodedEnv(gym.Env):
    """The mask, if there is one, travels as the observation's last part.

    `cap` cuts episodes off after that many steps, on top of the environment's own limit.
    """

    def __init__(self, env: gym.Env, spec: EnvSpec, cap: int | None) -> None:
        self._env = gym.wrappers.TimeLimit(env, cap) if cap else env
        self._codec = Codec(spec)
        self._read_mask = mask_reader(env) if spec.action.masked else None
        arrays: list[tuple[Any, Any]] = [(part.shape, part.dtype) for part in spec.parts]
        if spec.action.masked:
            arrays.append(((spec.action.mask_size,), "uint8"))
        # Only shapes and types matter to a vector environment.
        self.observation_space = spaces.Tuple(spaces.Box(0, 1, shape, dtype) for shape, dtype in arrays)
        self.action_space = spaces.Box(0, 1, (spec.action.width,), np.dtype(spec.action.dtype).type)

    def _encode(self, observation: Any, info: dict[str, Any], ended: bool) -> tuple[np.ndarray, ...]:
        parts = self._codec.encode_observation(observation)
        if self._read_mask is None:
            if info.get("action_mask") is not None and self._codec.spec.action.kind != "box":
                raise UsageError(
                    'The environment gives an info["action_mask"], but did not at its first reset.'
                )
            return parts
        mask = self._read_mask(info)
        if mask is None and not ended:
            raise UsageError('The environment gave an info["action_mask"] at first, but not on every step.')
        return (*parts, self._codec.encode_mask(mask, ended=ended))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._encode(*reset_checked(self._env, seed), ended=False), {}

    def step(self, action: np.ndarray) -> Any:
        try:
            observation, reward, terminated, truncated, info = self._env.step(
                self._codec.decode_action(action)
            )
        except ValueError as error:
            if "expected 5, got 4" in str(error):
                raise UsageError(OLD_API) from error
            raise
        if not isinstance(reward, float | int):
            reward = np.asarray(reward).item()
        terminated, truncated = bool(terminated), bool(truncated)
        return self._encode(observation, info, terminated or truncated), reward, terminated, truncated, {}

    def render(self) -> Any:
        if self._env.render_mode:
            return self._env.render()
        # Some environments declare no mode, yet print or return a text. The rest refuse in many ways.
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()) as printed:
            frame = self._env.unwrapped.render()
            return (printed.getvalue() or None) if frame is None else frame

    def close(self) -> None:
        self._env.close()
