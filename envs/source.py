"""An environment looked at once, from which pools of the right kind are then opened."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from ..errors import UsageError
from ..specs import EnvSpec, EpisodeLengths, tightest
from .loading.inspection import is_compiled, layers_of, spaces_of, time_limit
from .loading.recipe import EnvRecipe
from .pools.encoded import StepEncoder, mask_reader, reset_checked
from .pools.info import InfoFilter
from .pools.interface import Pool
from .pools.probing import probe_episodes
from .pools.serial import GymPool, alone
from .pools.subprocesses import SubprocessPool
from .pools.vector import VectorPool
from .pools.vector_reading import limits_of, resets_singly, vector_mask_reader, vector_time_limit
from .spaces.reading import text_fields

_NORMALIZERS = ("NormalizeObservation", "NormalizeReward")


class _Borrowed(gym.Wrapper):
    def close(self) -> None:
        """The owner closes it."""


class EnvSource(contextlib.ExitStack):
    """Leaving the `with` block closes every environment that it made.

    With a run's `saved` spec, the environment is read as that says, provided that its spaces fit.
    """

    def __init__(self, recipe: EnvRecipe, saved: EnvSpec | None = None) -> None:
        super().__init__()
        self.recipe, self.probe_steps = recipe, 0
        env = recipe.make()
        # The first pool takes this instance over: some simulators allow only one.
        self._spare: Any = env
        self.callback(self.release_spare)
        self.is_vector = isinstance(env, VectorEnv)
        self.can_cut = not self.is_vector or resets_singly(env)  # Whether a pool can end one episode early.
        self.time_limit = vector_time_limit(env) if self.is_vector else time_limit(env)
        self.fixed_size: int | None = None  # Of a vector environment that chooses its own.
        try:
            self.spec = self._read_vector(env, saved) if self.is_vector else self._read(env, saved)
        except BaseException:
            self.close()
            raise
        self.text_fields = text_fields(spaces_of(env)[0])
        self.metadata = dict(env.metadata)
        names = [type(layer).__name__ for layer in layers_of(env)]
        self.normalizers = [name for name in names if name in _NORMALIZERS]
        self.limits = limits_of(env) if self.is_vector else []
        self.compiled: Any = env.unwrapped if _runs_compiled(env) else None

    def _read(self, env: gym.Env, saved: EnvSpec | None) -> EnvSpec:
        observation, info = reset_checked(env, seed=0)
        spec = self.recipe.read(env, masked=mask_reader(env)(info) is not None, saved=saved)
        StepEncoder(spec, mask_reader(env))(observation, info, ended=False)  # A misfit shows at once.
        return spec

    def _read_vector(self, env: VectorEnv, saved: EnvSpec | None) -> EnvSpec:
        if not self.recipe.takes_size():
            self.fixed_size = env.num_envs
        if (limit := self.recipe.max_episode_steps) and limit != self.time_limit:
            if not self.can_cut:
                raise UsageError(
                    "--max-episode-steps: this vector environment cannot reset one episode alone. "
                    "Give its environments a time limit of their own."
                )
            self.time_limit = min(limit, self.time_limit or limit)
        _, info = reset_checked(env, seed=0)
        return self.recipe.read(env, masked=vector_mask_reader(env)(info)[0] is not None, saved=saved)

    def probe(self, cap: int) -> EpisodeLengths:
        """Play a few episodes of up to `cap` steps. Call it before a pool is opened."""
        with contextlib.ExitStack() as stack:
            pool: Pool
            if self.is_vector:
                pool = VectorPool(self._spare, self.spec, self.recipe.max_episode_steps)
            else:
                pool = stack.enter_context(
                    contextlib.closing(GymPool(lambda: _Borrowed(self._spare), self.spec, 1))
                )
            episodes, self.probe_steps = probe_episodes(pool, cap, self.time_limit)
        return episodes

    def release_spare(self) -> None:
        if self._spare is not None:
            self._take().close()

    def _take(self) -> Any:
        env, self._spare = self._spare, None
        return self.recipe.make() if env is None else env

    def open_raw(self, info: InfoFilter) -> GymPool | VectorPool:
        """As few environments as can be, and never compiled, so that raw values show."""
        pool = (
            self._vector_pool(1, None, info)
            if self.is_vector
            else GymPool(self._take, self.spec, 1, info=info)
        )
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
        """`compile` is for a compiled environment's functions. `fixed_size` wins over `size`."""
        pool: Pool
        if self.compiled is not None:
            from .compiled.pool import CompiledPool

            limit = tightest(self.time_limit, cap)
            pool = CompiledPool(self.compiled, self.spec, size, limit, compile)
        elif self.is_vector:
            pool = self._vector_pool(size, cap, info)
        elif subprocesses:
            self.release_spare()
            pool = SubprocessPool(self.recipe.make, self.spec, size, cap, info)
        else:
            pool = GymPool(self._take, self.spec, size, cap, info)
        self.callback(pool.close)
        return pool

    def _vector_pool(self, size: int, cap: int | None, info: InfoFilter | None) -> VectorPool:
        if self.fixed_size or size == self.recipe.num_envs:
            env = self._take()
        else:
            self.release_spare()
            env = dataclasses.replace(self.recipe, num_envs=size).make()
        self.enter_context(alone(env))
        return VectorPool(env, self.spec, tightest(cap, self.recipe.max_episode_steps), info)


def _runs_compiled(env: gym.Env) -> bool:
    """Wrappers are Python, so any but Gymnasium's own bookkeeping rules the compiled path out."""
    harmless = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, gym.wrappers.TimeLimit)
    while isinstance(env, harmless):
        env = env.env
    return is_compiled(env)
