"""A pool of Gymnasium environments, stepped in turn on the calling thread."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ...errors import UsageError
from ...specs import EnvSpec
from ..teams.games import EncodedGame
from ..teams.steps import EncodedTeam, TeamSteps
from .encoded import EncodedEnv, Row
from .info import InfoFilter
from .interface import TimeStep
from .restarts import Restarts
from .time_steps import TimeSteps

ONLY_ONE = "If only one can exist, use --n-envs 1 --eval-every 0."
_IN_USE: MutableMapping[int, gym.Env] = weakref.WeakValueDictionary()


def _stacked(observations: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.array(column) for column in zip(*observations, strict=True)]


def encoded(env: Any, spec: EnvSpec, cap: int | None, info: InfoFilter | None) -> EncodedEnv | EncodedTeam:
    return (EncodedGame if spec.is_game else EncodedTeam if spec.team else EncodedEnv)(env, spec, cap, info)


@contextlib.contextmanager
def alone(env: Any) -> Iterator[Any]:
    """Refuse an instance that is in use. With `lambda: env`, every slot would step the same object."""
    key = id(env.unwrapped)
    if key in _IN_USE:
        raise UsageError(
            "The function gave the same environment twice, but each slot of a pool needs its own. Make a "
            f"new one on every call. {ONLY_ONE}"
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
        restarts: Restarts | None = None,
    ) -> None:
        self.spec, self.size = spec, size
        self._make, self._cap, self._info, self._restarts = make, cap, info, restarts or Restarts()
        self._steps = TeamSteps(spec, size) if spec.team else TimeSteps(spec, size)
        self._progress: float | None = None
        self._is_released = False
        self._follows_progress = True  # Until the environments have said otherwise.
        with contextlib.ExitStack() as opened:
            self._closers = [opened.enter_context(contextlib.ExitStack()) for _ in range(size)]
            self._envs = [self._open(closer) for closer in self._closers]
            self._opened = opened.pop_all()

    def _open(self, closer: contextlib.ExitStack) -> Any:
        env = closer.enter_context(alone(self._make()))
        closer.callback(lambda: self._is_released or env.close())
        return encoded(env, self.spec, self._cap, self._info)

    def _renew(self, index: int) -> Any:
        with contextlib.suppress(Exception):  # A broken environment may not even close.
            self._closers[index].close()
        env = self._envs[index] = self._open(self._closers[index])
        if self._progress is not None:
            env.set_progress(self._progress)
        return env

    def _restarted(self, index: int, error: Exception, seed: int | None) -> Row:
        return self._restarts.recover(error, lambda: self._renew(index).reset(seed, self._once))

    def reset(self, seeds: Sequence[int | None], *, once: bool = False) -> TimeStep:
        self._once, self._new_seeds = once, np.random.default_rng([seed or 0 for seed in seeds])
        rows = []
        for index, seed in enumerate(seeds):
            try:
                rows.append(self._envs[index].reset(seed, once))
            except Exception as error:
                rows.append(self._restarted(index, error, seed))
        return self._steps.first(_stacked([row[0] for row in rows]))

    def _by_env(self, actions: np.ndarray) -> np.ndarray:
        return actions.reshape(self.size, self.spec.team_size, -1) if self.spec.team else actions

    def step(self, actions: np.ndarray) -> TimeStep:
        rows: list[Row] = []
        for env, action in zip(self._envs, self._by_env(actions), strict=True):
            try:
                rows.append(env.step(action))
            except Exception as error:
                index, seed = len(rows), None if self._once else int(self._new_seeds.integers(2**31))
                rows.append(self._restarted(index, error, seed))
                self._steps.starting[index] = True
        observations, rewards, terminated, truncated, infos = zip(*rows, strict=True)
        outcome = np.array(rewards, np.float64), np.array(terminated), np.array(truncated)
        return self._steps.next(_stacked(observations), *outcome, infos)

    def set_progress(self, fraction: float) -> None:
        self._progress = fraction
        if self._follows_progress:
            self._follows_progress = any([env.set_progress(fraction) for env in self._envs])  # noqa: C419

    def raw_observation(self, index: int) -> Any:
        return self._envs[index].raw_observation()

    def render(self) -> Any:
        return self._envs[0].render()

    def release(self) -> None:
        """End the pool, but leave its environments open."""
        self._is_released = True
        self.close()

    def close(self) -> None:
        self._opened.close()
