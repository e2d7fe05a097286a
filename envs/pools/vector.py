"""A pool that is one of Gymnasium's vector environments."""

import contextlib
import multiprocessing.connection
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv
from gymnasium.vector.async_vector_env import AsyncState

from ...errors import TrainingError
from ...specs import EnvSpec
from .info import InfoFilter
from .interface import TimeStep
from .restarts import Restarts
from .serial import alone
from .time_steps import TimeSteps
from .vector_encoded import EncodedVectorEnv
from .vector_reading import VectorInfo, last_info, split_info, vector_progress_method
from .vector_resets import resets_for


def _dead_workers(env: VectorEnv) -> list[Any]:
    processes = env.unwrapped.processes if isinstance(env.unwrapped, AsyncVectorEnv) else []
    return [process for process in processes if not process.is_alive()]


def _explained(error: Exception, env: VectorEnv) -> Exception:
    if isinstance(error, EOFError | ConnectionError) and isinstance(env.unwrapped, AsyncVectorEnv):
        by_sentinel: dict[Any, Any] = {process.sentinel: process for process in env.unwrapped.processes}
        for sentinel in multiprocessing.connection.wait(list(by_sentinel), timeout=5):
            by_sentinel[sentinel].join()  # A process closes its pipes a moment before it has an exit code.
        if dead := [process for process in _dead_workers(env) if process.exitcode]:
            return TrainingError(f"An environment's subprocess died with exit code {dead[0].exitcode}.")
    return error


def _close(env: VectorEnv) -> None:
    """An AsyncVectorEnv would wait for ever for the answers to a step that broke off."""
    inner = env.unwrapped
    if isinstance(inner, AsyncVectorEnv) and (inner._state != AsyncState.DEFAULT or _dead_workers(env)):
        inner._state = AsyncState.DEFAULT
        inner.close(terminate=True)
    env.close()


class VectorPool:
    """`cap` cuts episodes off, if they can be reset alone. A restart makes all the environments anew."""

    def __init__(
        self,
        make: Callable[[], VectorEnv],
        spec: EnvSpec,
        cap: int | None = None,
        info: InfoFilter | None = None,
        restarts: Restarts | None = None,
    ) -> None:
        self._make, self.spec, self._info = make, spec, info or InfoFilter()
        self._restarts, self._closer = restarts or Restarts(), contextlib.ExitStack()
        self._progress: float | None = None
        self._is_released = False
        self._open()
        self.size, self._cap = self._env.size, cap if self._env.resets_singly else None
        self._steps, self._nowhere = TimeSteps(spec, self.size), np.zeros(self.size, bool)

    def _open(self) -> None:
        env = self._closer.enter_context(alone(self._make()))
        self._closer.callback(lambda: None if self._is_released else _close(env))
        self._failure: Exception | None = None
        self._env, self._set_progress = EncodedVectorEnv(env, self.spec), vector_progress_method(env)
        self._resets = resets_for(self._env)
        if self._progress is not None:
            self.set_progress(self._progress)

    def _restarted(self, error: Exception, seeds: Sequence[int | None]) -> TimeStep:
        def make_anew() -> TimeStep:
            with contextlib.suppress(Exception):  # A broken environment may not even close.
                self._closer.close()
            self._open()
            return self._reset(seeds)

        return self._restarts.recover(_explained(error, self._env.raw_env), make_anew)

    def reset(self, seeds: Sequence[int | None], *, once: bool = False) -> TimeStep:
        self._once, self._new_seeds = once, np.random.default_rng([seed or 0 for seed in seeds])
        try:
            return self._reset(seeds)
        except Exception as error:
            return self._restarted(error, seeds)

    def step(self, actions: np.ndarray) -> TimeStep:
        try:
            return self._step(actions)
        except Exception as error:
            return self._restarted(error, self._new_seeds.integers(2**31, size=self.size).tolist())

    def _reset(self, seeds: Sequence[int | None]) -> TimeStep:
        if self._failure:
            raise self._failure
        self._resets.begin(may_merge=not self._once)  # A recording needs the last observation.
        self._elapsed = np.zeros(self.size, int)
        return self._steps.first(self._env.reset(seeds))

    def _step(self, actions: np.ndarray) -> TimeStep:
        if self._failure:
            raise self._failure
        resets, resetting, is_any_due = self._resets, self._steps.starting, self._resets.due.any()
        step = self._env.step(resets.before_step(actions) if is_any_due else actions, ignored=resets.due)
        self._elapsed = np.where(resetting, 0, self._elapsed + 1)
        cut = ~step.ended & (self._elapsed >= self._cap) if self._cap else self._nowhere
        infos = self._infos(step.info, step.ended | cut, resetting)
        if is_any_due:  # Only now, because a reset may write into the arrays of the info.
            resets.reset_due(step.arrays)
        merged = resets.after_step(step, cut)
        shown = self._steps.next(step.arrays, step.reward, step.terminated, step.truncated | cut, infos)
        if not merged.any():
            return shown
        self._elapsed[merged], self._steps.starting[merged] = 0, False
        return shown._replace(first=shown.first | merged)

    def _infos(self, info: VectorInfo, over: np.ndarray, resetting: np.ndarray) -> list[Any]:
        infos: list[Any] = [None] * self.size
        if info or self._info.every_step:
            for index in np.flatnonzero(~resetting if self._info.every_step else over):
                infos[index] = self._info(last_info(split_info(info, int(index))))
        return infos

    def set_progress(self, fraction: float) -> None:
        self._progress = fraction
        try:
            if self._set_progress:
                self._set_progress(fraction)
        except Exception as error:  # The next step raises it, where the pool can restart.
            self._failure = error

    def raw_observation(self, index: int) -> Any:
        return self._env.raw_observation(index)

    def render(self) -> Any:
        env = self._env.raw_env
        frames = env.render() if env.render_mode else None
        return None if frames is None else frames[0]

    def release(self) -> None:
        """End the pool, but leave its environment open."""
        self._is_released = True
        self._env.settle()
        self.close()

    def close(self) -> None:
        self._closer.close()
