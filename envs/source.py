"""An environment looked at once, from which pools of the right kind are then opened."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from ..specs import EnvSpec, EpisodeLengths
from .codec import Codec
from .encoded import EncodedEnv, StepEncoder, mask_reader, reset_checked
from .gym_pool import GymPool
from .info import InfoFilter
from .loading import EnvRecipe, is_compiled, time_limit
from .pool import Pool
from .probing import probe_episodes
from .spaces import text_fields
from .subprocess_pool import SubprocessPool

_NORMALIZERS = (gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward)


class EnvSource(contextlib.ExitStack):
    """Leaving the `with` block closes every environment that it made."""

    def __init__(self, recipe: EnvRecipe, saved: EnvSpec | None = None) -> None:
        """With a run's `saved` spec, the environment is read as that says, provided that its spaces fit."""
        super().__init__()
        self.recipe, self.probe_steps = recipe, 0
        env = recipe.make()
        # The first pool takes this instance over: some simulators allow only one.
        self._spare: gym.Env | None = env
        self.callback(self.release_spare)
        try:
            self.spec = self._read(env, saved)
        except BaseException:
            self.close()
            raise
        self.text_fields = text_fields(env.observation_space)
        self.time_limit = time_limit(env)
        self.metadata = dict(env.metadata)
        self.normalizers = [type(layer).__name__ for layer in _layers(env) if isinstance(layer, _NORMALIZERS)]
        self.compiled: Any = env.unwrapped if _runs_compiled(env) else None

    def _read(self, env: gym.Env, saved: EnvSpec | None) -> EnvSpec:
        observation, info = reset_checked(env, seed=0)
        spec = self.recipe.read(env, masked=mask_reader(env)(info) is not None, saved=saved)
        StepEncoder(spec, mask_reader(env))(observation, info, ended=False)  # A misfit shows at once.
        return spec

    def probe(self, cap: int) -> EpisodeLengths:
        """Play a few episodes of up to `cap` steps. Call it before a pool is opened."""
        assert self._spare is not None
        env = EncodedEnv(self._spare, self.spec, cap=None)
        episodes, self.probe_steps = probe_episodes(env, Codec(self.spec), cap, self.time_limit)
        return episodes

    def release_spare(self) -> None:
        if self._spare is not None:
            self._take().close()

    def _take(self) -> gym.Env:
        env, self._spare = self._spare, None
        return self.recipe.make() if env is None else env

    def open_single(self, info: InfoFilter) -> GymPool:
        """One environment, in Python even if it could be compiled, so that its raw observations show."""
        pool = GymPool(self._take, self.spec, 1, info=info)
        self.callback(pool.close)
        return pool

    def open_pool(
        self,
        size: int,
        compile: Callable[..., Any],
        *,
        subprocesses: bool = False,
        cap: int | None = None,
        info: InfoFilter | None = None,
    ) -> Pool:
        """`compile` is what a compiled environment's functions are compiled with."""
        pool: Pool
        if self.compiled is not None:
            from .compiled.pool import CompiledPool

            limit = min(filter(None, (self.time_limit, cap)), default=None)
            pool = CompiledPool(self.compiled, self.spec, size, limit, compile)
        elif subprocesses:
            self.release_spare()
            pool = SubprocessPool(self.recipe.make, self.spec, size, cap, info)
        else:
            pool = GymPool(self._take, self.spec, size, cap, info)
        self.callback(pool.close)
        return pool


def _layers(env: gym.Env) -> Iterator[gym.Env]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _runs_compiled(env: gym.Env) -> bool:
    """Wrappers are Python, so any but Gymnasium's own bookkeeping rules the compiled path out."""
    harmless = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, gym.wrappers.TimeLimit)
    while isinstance(env, harmless):
        env = env.env
    return is_compiled(env)
