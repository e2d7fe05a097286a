"""A pool over Gymnasium's vector environments, in this thread or in subprocesses."""

import contextlib
import functools
import io
import pickle
import signal
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..errors import NonFiniteError, TrainingError, UsageError
from ..specs import EnvSpec
from .codec import Codec
from .loading import OLD_API
from .pool import TimeStep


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


class _Encoded(gym.Env):
    """Speaks encoded arrays. The mask, if there is one, travels as the observation's last part."""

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
        ended = bool(terminated or truncated)
        return self._encode(observation, info, ended), reward, bool(terminated), bool(truncated), {}

    def render(self) -> Any:
        if self._env.render_mode:
            return self._env.render()
        # Some environments declare no mode, yet print or return a text. The rest refuse in many ways.
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()) as printed:
            frame = self._env.unwrapped.render()
            return (printed.getvalue() or None) if frame is None else frame

    def close(self) -> None:
        self._env.close()


class _Reporting(gym.Wrapper):
    """Hands an error to the parent process as data. Gymnasium would rebuild it from its text."""

    def _blank(self, error: Exception) -> tuple[Any, dict[str, Any]]:
        text = traceback.format_exc()
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            error = TrainingError(f"{type(error).__name__}: {error}")
        error.add_note(f"In the environment's subprocess:\n{text}")
        return self.observation_space.sample(), {"error": error}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        try:
            return self.env.reset(seed=seed)
        except Exception as error:
            return self._blank(error)

    def step(self, action: Any) -> Any:
        try:
            return self.env.step(action)
        except Exception as error:
            observation, info = self._blank(error)
            return observation, 0.0, False, False, info


def _serve(*arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    with contextlib.suppress(ConnectionError):  # The parent is gone.
        gym.vector.async_vector_env._async_worker(*arguments)


class GymPool:
    """`cap` cuts episodes off after that many steps, on top of the environment's own limit."""

    def __init__(
        self,
        make: Callable[[], gym.Env],
        spec: EnvSpec,
        size: int,
        *,
        subprocesses: bool = False,
        cap: int | None = None,
    ) -> None:
        self.spec, self.size = spec, size
        self._subprocesses = subprocesses
        self._ended = np.zeros(size, bool)
        self._all_legal = np.ones((size, 1), bool)
        self._envs: Any
        if subprocesses:
            makers = [lambda: _Reporting(_Encoded(make(), spec, cap))] * size
            # Forking a process that has imported TensorFlow can hang.
            start = functools.partial(gym.vector.AsyncVectorEnv, context="spawn", worker=_serve)
            self._envs = self._guarded(start, makers, copy=False)
        else:
            self._envs = gym.vector.SyncVectorEnv([lambda: _Encoded(make(), spec, cap)] * size, copy=False)

    def _guarded(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except (EOFError, ConnectionError) as error:
            if self._subprocesses:
                raise TrainingError("An environment's subprocess died.") from error
            raise

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        arrays, info = self._guarded(self._envs.reset, seed=list(seeds))
        self._ended = np.ones(self.size, bool)
        never = np.zeros(self.size, bool)
        return self._time_step(arrays, np.zeros(self.size), never, never, info)

    def step(self, actions: np.ndarray) -> TimeStep:
        return self._time_step(*self._guarded(self._envs.step, actions))

    def _time_step(self, arrays: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> TimeStep:
        if info:
            raise info["error"][info["_error"]][0]
        observation = tuple([array.copy() for array in arrays[: len(self.spec.parts)]])
        for part, values in zip(self.spec.parts, observation, strict=True):
            if part.dtype == "float32" and not np.isfinite(values).all():
                raise NonFiniteError(f"the environment's {part.name}")
        if not np.abs(reward).max() < 1e38:
            raise NonFiniteError("the environment's reward")
        mask = arrays[-1].astype(bool) if self.spec.action.masked else self._all_legal
        first, self._ended = self._ended, terminated | truncated
        return TimeStep(observation, mask, first, reward, terminated, truncated)

    def render(self) -> Any:
        return self._envs.render()[0]

    def close(self) -> None:
        if self._envs.closed:
            return
        if not self._subprocesses:
            self._envs.close()
            return
        # Ask each to close its environment, without waiting on one that is dead or stuck in a step.
        for pipe in filter(None, self._envs.parent_pipes):
            with contextlib.suppress(OSError):
                pipe.send(("close", None))
        for process in self._envs.processes:
            process.join(1 / self.size + 0.1)
            process.kill()
            process.join()
        self._envs.closed = True
