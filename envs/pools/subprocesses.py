"""A pool whose Gymnasium environments each have a process of their own.

Gymnasium's AsyncVectorEnv cannot replace one that has died, and rebuilds an error from its text.
"""

import atexit
import contextlib
import multiprocessing
import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import gymnasium as gym
import numpy as np

from ...errors import TrainingError
from .encoded import Row
from .interface import TimeStep
from .serial import GymPool, encoded

_SECONDS_TO_CLOSE = 2.0  # An environment that is stuck in a step must not keep the run from ending.


def exit_with_parent() -> None:
    """Exit when the parent process dies. An environment stuck in a step would not see its pipe close."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _sendable(error: Exception) -> Exception:
    text = traceback.format_exc()
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        error = TrainingError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the environment's subprocess:\n{text}")
    return error


def _serve(pipe: Connection, make: Callable[[], Any]) -> None:
    """Answers calls of the environment's methods, with a result or an error. The first call makes it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    exit_with_parent()
    env, method = None, ""
    with contextlib.suppress(ConnectionError, EOFError):  # The parent is gone.
        while method != "close":
            method, arguments = pipe.recv()
            try:
                env = env or make()
                answer = getattr(env, method)(*arguments)
            except Exception as error:
                answer = _sendable(error)
            pipe.send(answer)


class _RemoteEnv:
    """Stands in for an `EncodedEnv`. After `send`, the next `call` only fetches that answer."""

    def __init__(self, make: Callable[[], Any]) -> None:
        # Forking a process that has imported TensorFlow can hang. A daemon could not start others.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, gym.vector.utils.CloudpickleWrapper(make))
        )
        self._process.start()
        theirs.close()
        self._is_waiting = False

    def send(self, method: str, *arguments: Any) -> None:
        self._is_waiting = True
        with contextlib.suppress(OSError):  # If it has died, `call` says so.
            self._pipe.send((method, arguments))

    def call(self, method: str, *arguments: Any) -> Any:
        if not self._is_waiting:
            self.send(method, *arguments)
        self._is_waiting = False
        try:
            while not self._pipe.poll(0.5):  # A process that it started may hold the pipe open.
                if not self._process.is_alive():
                    raise EOFError
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise TrainingError(f"An environment's subprocess died {self._cause_of_death()}.") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _cause_of_death(self) -> str:
        self._process.join(0.5)
        code = self._process.exitcode or 0
        return f"of signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with exit code {code}"

    def reset(self, seed: int | None, once: bool) -> Row:
        return self.call("reset", seed, once)

    def step(self, action: np.ndarray) -> Row:
        return self.call("step", action)

    def set_progress(self, fraction: float) -> bool:
        try:
            return self.call("set_progress", fraction)
        except TrainingError:
            if self._process.is_alive():
                raise
            return True  # The next step finds the process dead too, and the pool can restart it there.

    def raw_observation(self) -> Any:
        return self.call("raw_observation")

    def render(self) -> Any:
        return self.call("render")

    def close(self, deadline: float | None = None) -> None:
        self.send("close")
        self._process.join(_SECONDS_TO_CLOSE if deadline is None else max(deadline - time.monotonic(), 0.1))
        self._process.kill()
        self._process.join()
        self._pipe.close()


class SubprocessPool(GymPool):
    """Sends each call to all its environments, so that they work in parallel, then fetches the answers."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Python waits for such processes when it exits, so a pool that was left open must close first.
        atexit.register(self.close)
        try:
            for env in self._envs:
                env.send("raw_observation")
            for env in self._envs:
                env.raw_observation()  # Raises now if the environment cannot be made.
        except BaseException:
            self.close()
            raise

    def _open(self, closer: contextlib.ExitStack) -> _RemoteEnv:
        make, arguments = self._make, (self.spec, self._cap, self._info)
        env = _RemoteEnv(lambda: encoded(make(), *arguments))
        closer.callback(env.close)
        return env

    def reset(self, seeds: Sequence[int | None], *, once: bool = False) -> TimeStep:
        for env, seed in zip(self._envs, seeds, strict=True):
            env.send("reset", seed, once)
        return super().reset(seeds, once=once)

    def step(self, actions: np.ndarray) -> TimeStep:
        for env, action in zip(self._envs, self._by_env(actions), strict=True):
            env.send("step", action)
        return super().step(actions)

    def close(self) -> None:
        atexit.unregister(self.close)
        for env in self._envs:
            env.send("close")
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        for env in self._envs:
            env.close(deadline)
        super().close()
