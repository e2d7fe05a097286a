"""A pool whose Gymnasium environments each have a process of their own."""

import atexit
import contextlib
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ...errors import TrainingError
from ...specs import EnvSpec
from .encoded import EncodedEnv
from .info import InfoFilter
from .interface import TimeStep
from .serial import TimeSteps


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
            return self.env.reset(seed=seed, options=options)
        except Exception as error:
            return self._blank(error)

    def step(self, action: Any) -> Any:
        try:
            *outcome, numbers = self.env.step(action)
            return *outcome, {} if numbers is None else {
                "numbers": [numbers]
            }  # Gymnasium leaves a list alone.
        except Exception as error:
            observation, info = self._blank(error)
            return observation, 0.0, False, False, info


def exit_with_parent() -> None:
    """A closed pipe says the same, but not to an environment that is stuck in a step."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _serve(*arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    exit_with_parent()
    with contextlib.suppress(ConnectionError):  # The parent is gone.
        gym.vector.async_vector_env._async_worker(*arguments)


@contextlib.contextmanager
def _reporting_deaths() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError) as error:
        raise TrainingError("An environment's subprocess died.") from error


def _copied(arrays: Sequence[np.ndarray], info: dict[str, Any]) -> list[np.ndarray]:
    """The arrays out of shared memory, unless an environment failed."""
    if "error" in info:
        raise info["error"][info["_error"]][0]
    return [array.copy() for array in arrays]


class SubprocessPool:
    def __init__(
        self,
        make: Callable[[], gym.Env],
        spec: EnvSpec,
        size: int,
        cap: int | None = None,
        info: InfoFilter | None = None,
    ) -> None:
        self.spec, self.size = spec, size
        self._steps = TimeSteps(spec, size)
        makers = [lambda: _Reporting(EncodedEnv(make(), spec, cap, info))] * size
        with _reporting_deaths():
            # Forking a process that has imported TensorFlow can hang. A daemon could not start others.
            self._envs: Any = gym.vector.AsyncVectorEnv(
                makers, copy=False, context="spawn", worker=_serve, daemon=False
            )
        # Python waits for such processes when it exits, so a pool that was left open must close first.
        atexit.register(self.close)

    def reset(self, seeds: Sequence[int | None], *, once: bool = False) -> TimeStep:
        with _reporting_deaths():
            arrays, info = self._envs.reset(seed=list(seeds), options={"once": once})
        return self._steps.first(_copied(arrays, info))

    def step(self, actions: np.ndarray) -> TimeStep:
        with _reporting_deaths():
            arrays, *outcome, info = self._envs.step(actions)
        reward, terminated, truncated = outcome
        infos = [entry and entry[0] for entry in info.get("numbers", ())]
        return self._steps.next(_copied(arrays, info), reward, terminated, truncated, infos)

    def render(self) -> Any:
        return self._envs.render()[0]

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._envs.closed:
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
