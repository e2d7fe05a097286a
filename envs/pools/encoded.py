"""One Gymnasium environment, translated to and from the arrays that agents work on."""

import contextlib
import inspect
import io
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ...errors import UsageError
from ...specs import EnvSpec
from ..loading.inspection import progress_method
from ..loading.masks import mask_reader
from ..loading.recipe import OLD_API
from ..loading.trials import NEW_EPISODE
from ..spaces.codec import Codec
from ..spaces.text import TextGuard
from .info import InfoFilter
from .state import read_state

# The observation's arrays, the reward, terminated, truncated, and the numbers of the info, if any are due.
Row = tuple[tuple[np.ndarray, ...], float, bool, bool, dict[str, np.ndarray] | None]
_STEP_RETURNS = (
    "step must return (observation, reward, terminated, truncated, info): "
    "one number as the reward, two flags, and a dict as info."
)


def reset_checked(env: Any, seed: int | None) -> tuple[Any, dict[str, Any]]:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "reset() got an unexpected keyword argument" in str(error):
            raise UsageError(OLD_API) from error
        raise
    info_types = (dict, list) if isinstance(env, gym.vector.VectorEnv) else dict
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], info_types)):
        raise UsageError(OLD_API)
    return result


def render(env: Any) -> Any:
    """A picture, a text, or None."""
    inner = getattr(env, "unwrapped", env)
    if mode := getattr(env, "render_mode", None) or getattr(inner, "render_mode", None):
        takes_mode = "mode" in inspect.signature(inner.render).parameters  # As in the old Gym.
        frame = inner.render(mode=mode) if takes_mode else env.render()
        return frame[-1] if isinstance(frame, list) and frame else frame
    # Some environments declare no mode, yet print or return a text. The rest refuse in many ways.
    with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()) as printed:
        frame = inner.render()
        return (printed.getvalue() or None) if frame is None else frame


class StepEncoder:
    """From an observation and its info to arrays: its parts, then any state, then any mask."""

    def __init__(self, spec: EnvSpec, read_mask: Callable[[Any], Any]) -> None:
        self.codec, self._read_mask, self._texts = Codec(spec), read_mask, TextGuard(spec)
        self.arrays: list[tuple[Any, Any]] = [(part.shape, part.dtype) for part in spec.parts]
        if spec.state:
            self.arrays.append(((spec.state_size,), "float32"))
        self.blank = tuple(np.zeros(*array) for array in self.arrays)
        if spec.action.masked:
            self.arrays.append(((spec.action.mask_size,), "uint8"))
            self.blank += (np.ones(*self.arrays[-1]),)

    def __call__(self, observation: Any, info: Mapping[str, Any], ended: bool) -> tuple[np.ndarray, ...]:
        parts, action = (
            self.codec.encode_observation(observation, NEW_EPISODE in info),
            self.codec.spec.action,
        )
        self._texts.check(observation)
        if self.codec.spec.state:
            parts += (read_state(self.codec.spec.state, observation, info),)
        if not action.masked:
            if info and action.sizes and info.get("action_mask") is not None:
                raise UsageError(
                    'The environment gives an info["action_mask"], but did not at its first reset.'
                )
            return parts
        mask = self.codec.mask_in(parts) if action.mask_parts else self._read_mask(info)
        if mask is None and not ended:
            raise UsageError('The environment gave an info["action_mask"] at first, but not on every step.')
        return (*parts, self.codec.encode_mask(mask, parts, ended))


class EncodedEnv:
    """`cap` cuts episodes off after that many steps, on top of the environment's own limit."""

    def __init__(self, env: gym.Env, spec: EnvSpec, cap: int | None, info: InfoFilter | None = None) -> None:
        self._env = gym.wrappers.TimeLimit(env, cap) if cap else env
        self._encode, self._info = StepEncoder(spec, mask_reader(env)), info or InfoFilter()
        self._decode, self._set_progress = self._encode.codec.actions.decode, progress_method(env)
        self._once = self._resting = self._ended = False
        self._raw: Any = None
        self._failure: Exception | None = None

    def reset(self, seed: int | None, once: bool) -> Row:
        """With `once`, play one episode, or none without a seed, and then idle: steps may be costly."""
        if self._failure:
            raise self._failure
        self._once, self._resting, self._ended = once, once and seed is None, False
        if self._resting:
            return self._encode.blank, 0.0, False, False, None
        self._raw, info = reset_checked(self._env, seed)
        return self._encode(self._raw, info, ended=False), 0.0, False, False, None

    def step(self, action: np.ndarray) -> Row:
        """After an episode's end, it ignores the action and resets."""
        if self._ended or self._resting:
            return self.reset(None, self._once)
        try:
            self._raw, reward, terminated, truncated, info = self._env.step(self._decode(action))
        except ValueError as error:
            if "expected 5, got 4" in str(error):
                raise UsageError(OLD_API) from error
            raise
        if not isinstance(info, dict | Mapping):
            raise UsageError(f"{_STEP_RETURNS} Its info is {info!r}.")
        try:
            reward = float(reward if isinstance(reward, float | int) else np.asarray(reward).item())
            terminated, truncated = bool(terminated), bool(truncated)
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"{_STEP_RETURNS} It gave {reward!r}, {terminated!r} and {truncated!r}."
            ) from error
        ended = self._ended = terminated or truncated
        numbers = self._info(info) if ended or self._info.every_step else None
        return self._encode(self._raw, info, ended), reward, terminated, truncated, numbers

    def set_progress(self, fraction: float) -> bool:
        """Pass the progress on. Returns whether the environment has a `set_progress` method."""
        try:
            if self._set_progress:
                self._set_progress(fraction)
        except Exception as error:  # The next step raises it, where a pool can restart.
            self._failure, self._ended = error, True
        return bool(self._set_progress)

    def raw_observation(self) -> Any:
        return self._raw

    def render(self) -> Any:
        return render(self._env)

    def close(self) -> None:
        self._env.close()
