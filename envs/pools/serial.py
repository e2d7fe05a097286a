"""A pool of Gymnasium environments, stepped in turn on the calling thread."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ...errors import NonFiniteError, UsageError
from ...specs import EnvSpec
from .encoded import EncodedEnv
from .info import InfoFilter
from .interface import TimeStep

_LARGEST_REWARD = 1e38  # Training works in float32.
_IN_USE: MutableMapping[int, gym.Env] = weakref.WeakValueDictionary()


class TimeSteps:
    """Checks what a batch of `EncodedEnv`s gave, and marks the first steps of episodes."""

    def __init__(self, spec: EnvSpec, size: int) -> None:
        self._parts, self._masked = spec.parts, spec.action.masked
        self._all_legal = np.ones((size, 1), bool)
        self.ended = np.zeros(size, bool)

    def first(self, arrays: Sequence[np.ndarray]) -> TimeStep:
        never = np.zeros_like(self.ended)
        self.ended = ~never
        return self.next(arrays, np.zeros(len(never)), never, never, ())

    def next(
        self, arrays: Sequence[np.ndarray], reward: Any, terminated: Any, truncated: Any, infos: Sequence[Any]
    ) -> TimeStep:
        # Counting takes a fraction of the time of `all`, which matters at every step.
        for part, values in zip(self._parts, arrays, strict=False):
            if part.dtype == "float32" and np.count_nonzero(np.isfinite(values)) < values.size:
                raise NonFiniteError(f"the environment's {part.name}")
        if np.count_nonzero(np.abs(reward) < _LARGEST_REWARD) < reward.size:
            raise NonFiniteError("the environment's reward")
        mask = arrays[-1].astype(bool, copy=False) if self._masked else self._all_legal
        first, self.ended = self.ended, terminated | truncated
        told = {index: numbers for index, numbers in enumerate(infos) if numbers is not None}
        return TimeStep(tuple(arrays[: len(self._parts)]), mask, first, reward, terminated, truncated, told)


def _stacked(observations: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.array(column) for column in zip(*observations, strict=True)]


@contextlib.contextmanager
def alone(env: Any) -> Iterator[Any]:
    """`lambda: env` would have every slot step the same object."""
    key = id(env.unwrapped)
    if key in _IN_USE:
        raise UsageError(
            "The function gave the same environment twice, but each slot of a pool needs its own. Make a "
            "new one on every call. If only one can exist, use --n-envs 1 --eval-every 0."
        )
    _IN_USE[key] = env.unwrapped
    try:
        yield env
    finally:
        _IN_USE.pop(key, None)


class GymPool:
    """Gymnasium's SyncVectorEnv does the same, but adds over half to the time of a small environment."""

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
        with contextlib.ExitStack() as opened:
            self._envs = []
            for _ in range(size):
                env = opened.enter_context(alone(make()))
                self._envs.append(opened.enter_context(EncodedEnv(env, spec, cap, info)))
            self._opened = opened.pop_all()

    def reset(self, seeds: Sequence[int | None], *, once: bool = False) -> TimeStep:
        pairs = zip(self._envs, seeds, strict=True)
        return self._steps.first(
            _stacked([env.reset(seed=seed, options={"once": once})[0] for env, seed in pairs])
        )

    def step(self, actions: np.ndarray) -> TimeStep:
        rows = [
            (env.reset()[0], 0.0, False, False, None) if ended else env.step(action)
            for env, action, ended in zip(self._envs, actions, self._steps.ended.tolist(), strict=True)
        ]
        observations, rewards, terminated, truncated, infos = zip(*rows, strict=True)
        outcome = np.array(rewards, np.float64), np.array(terminated), np.array(truncated)
        return self._steps.next(_stacked(observations), *outcome, infos)

    def raw_observation(self, index: int) -> Any:
        return self._envs[index].raw_observation

    def render(self) -> Any:
        return self._envs[0].render()

    def close(self) -> None:
        self._opened.close()
