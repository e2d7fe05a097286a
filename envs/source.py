"""Inspecting an environment once, and then opening pools of the right kind for it."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from ..errors import UsageError
from ..specs import EnvSpec, EpisodeLengths, is_named, tightest
from .goals import find_goals
from .loading.inspection import is_compiled, layers_of, spaces_of, time_limit
from .loading.masks import mask_reader
from .loading.recipe import EnvRecipe
from .pools.encoded import StepEncoder, reset_checked
from .pools.info import InfoFilter
from .pools.interface import Pool
from .pools.probing import Probe
from .pools.restarts import Restarts
from .pools.serial import ONLY_ONE, GymPool
from .pools.state import state_in_info
from .pools.subprocesses import SubprocessPool
from .pools.vector import VectorPool
from .pools.vector_reading import (
    clips_rewards,
    limits_of,
    member_layers,
    resets_singly,
    vector_mask_reader,
    vector_time_limit,
)
from .pools.vector_resets import Member
from .spaces.reading import text_entries, wide_parts
from .teams.adapters import Team, may_be_team, rewards_each_agent
from .teams.reading import read_team

_NORMALIZERS = ("NormalizeObservation", "NormalizeReward")


@contextlib.contextmanager
def another_instance() -> Iterator[None]:
    """Around making further instances: an error gets the advice for environments that allow only one."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, UsageError):
            error.add_note(f"One instance of the environment could be made, but not another. {ONLY_ONE}")
        raise


class EnvSource(contextlib.ExitStack):
    """Leaving the `with` block closes every environment that it made.

    With a run's `saved` spec, the environment is read as that says, provided that its spaces fit.
    """

    def __init__(
        self, recipe: EnvRecipe, saved: EnvSpec | None = None, restarts: Restarts | None = None
    ) -> None:
        super().__init__()
        if saved and saved.table and saved.table.gives_spaces:
            recipe = dataclasses.replace(recipe, as_table=saved)
        if saved and saved.team:
            recipe = dataclasses.replace(recipe, is_tuple_team=saved.team.is_tuple)
        self.recipe, self.restarts, self.probe = recipe, restarts or Restarts(), Probe()
        self.episodes: EpisodeLengths | None = None  # Once they are measured.
        # The first pool takes this instance over: some simulators allow only one.
        self._spares = [recipe.make()]
        self.callback(self.release_spares)
        self.fixed_size: int | None = None  # Set if a vector environment decides its own size.
        try:
            if not saved and may_be_team(self._spares[0]):
                self._find_tuple_team()
            env = self._spares[0]
            self.is_vector = isinstance(env, VectorEnv)
            self.can_cut = not self.is_vector or resets_singly(env)  # Whether a pool can end one episode.
            self.time_limit = vector_time_limit(env) if self.is_vector else time_limit(env)
            self.spec = self._read_vector(env, saved) if self.is_vector else self._read(env, saved)
        except BaseException:
            self.close()
            raise
        self._wide_parts = [] if self.spec.team else wide_parts(spaces_of(env)[0], self.spec)
        self.metadata = dict(env.metadata)
        names = [type(x).__name__ for x in layers_of(env) if getattr(x, "update_running_mean", True)]
        names += member_layers(env) if self.is_vector else []
        self.normalizers = [name for name in _NORMALIZERS if name in names]
        self.limits = limits_of(env) if self.is_vector else []
        self.clips_rewards = self.is_vector and clips_rewards(env, recipe.kwargs)
        hides_goals = (
            recipe.trial_episodes or recipe.flicker
        )  # Some steps then do not show what they achieved.
        self.goals = (
            None if hides_goals or self.spec.team or _runs_compiled(env) else find_goals(env, self.spec)
        )
        self.faster_vector = recipe.faster_vector(env)
        self.compiled: Any = env.unwrapped if _runs_compiled(env) else None

    def with_kwargs(self, kwargs: Mapping[str, Any]) -> "EnvSource":
        """The same environment with some keywords changed. Both sources close their spare instances."""
        self.release_spares()
        recipe = dataclasses.replace(self.recipe, kwargs={**self.recipe.kwargs, **kwargs})
        changed = self.enter_context(EnvSource(recipe, self.spec, self.restarts))
        changed.release_spares()
        if changed.spec != self.spec:
            raise UsageError(
                "Its sets have another size than in training. Use `eval --env-kwargs` afterwards."
            )
        return changed

    def _find_tuple_team(self) -> None:
        self.probe.steps += 1
        is_team = False
        with contextlib.suppress(Exception):  # A real fault recurs later, where the error is explained.
            is_team = rewards_each_agent(self._spares[0])
        if is_team:
            self.release_spares()
            self.recipe = dataclasses.replace(self.recipe, is_tuple_team=True)
            self._spares.append(self.recipe.make())

    def _read(self, env: Any, saved: EnvSpec | None) -> EnvSpec:
        if isinstance(env, Team):
            self.time_limit = env.time_limit
            return read_team(env, self.recipe, saved)
        observation, info = reset_checked(env, seed=0)
        spec = self.recipe.read(env, masked=mask_reader(env)(info) is not None, saved=saved)
        encode = StepEncoder(dataclasses.replace(spec, state=()), mask_reader(env))
        encode(observation, info, ended=False)  # Raises now if the observation does not fit its space.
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

    def measure_episodes(self, cap: int, subprocesses: bool) -> None:
        """Play a few episodes at random, to set `episodes`. Call it before a pool is opened."""
        with self.trial_pool(subprocesses) as pool:
            self.episodes = self.probe.episode_lengths(pool, cap, self.time_limit)

    def info_numbers(self, subprocesses: bool) -> dict[str, np.ndarray]:
        """The numbers in the info of one episode, by dotted keys."""
        with self.trial_pool(subprocesses, InfoFilter(everything=True)) as pool:
            return self.probe.info_numbers(pool)

    def find_state(self, subprocesses: bool) -> None:
        """Complete the spec with the keys of `--state` that the observation does not have."""
        found = [key.name for key in self.spec.state]
        wanted = [name for name in self.recipe.state if not any(is_named(key, [name]) for key in found)]
        if wanted:
            numbers = self.info_numbers(subprocesses) if self.compiled is None else {}
            in_info = state_in_info(wanted, numbers, self.spec)
            self.spec = dataclasses.replace(self.spec, state=self.spec.state + in_info)

    def find_texts(self, subprocesses: bool) -> None:
        """Complete the spec with the texts that vary."""
        if self.spec.fixed_texts:
            with self.trial_pool(subprocesses) as pool:
                varying = self.probe.varying_texts(pool, self.spec.fixed_texts)
            kinds = (*self.recipe.observation_kind, *text_entries(varying))
            self.recipe = dataclasses.replace(self.recipe, observation_kind=kinds)
            self._spares = self._spares or [self.recipe.make()]
            self.spec = (self._read_vector if self.is_vector else self._read)(self._spares[0], None)

    @property
    def _shown(self) -> EnvSpec:
        """The spec for pools that do not train: no `--state`, and no check that ignored texts stay fixed."""
        return dataclasses.replace(self.spec, state=(), fixed_texts=())

    def numbers_lost_in_float32(self, subprocesses: bool) -> list[str]:
        if self._wide_parts and self.compiled is None:
            with self._leaving_failures_to_training(), self.trial_pool(subprocesses) as pool:
                return self.probe.lost_in_float32(pool, self._wide_parts)
        return []

    def has_empty_stretches(self, subprocesses: bool) -> bool:
        """Whether a team's episode goes on after a time in which no agent is present."""
        if (team := self.spec.team) and not (team.is_tuple or team.takes_turns or subprocesses):
            with self._leaving_failures_to_training():
                with self.trial_pool(subprocesses) as pool:
                    has_ended = self.probe.ends_an_episode(pool)
                return has_ended and self._spares[-1].goes_on_when_empty()
        return False

    def instances_share_state(self) -> bool:
        """Whether two in this process disturb each other, as they do if a C library holds the world."""
        if self.compiled is not None:
            return False
        with self._leaving_failures_to_training(), contextlib.ExitStack() as lent:
            envs = list(self._two_instances())
            pools = [GymPool(envs.pop, self._shown, 1) for _ in range(len(envs))]
            for pool in pools:
                lent.callback(pool.release)
            return len(pools) == 2 and self.probe.share_state(*pools)
        return False

    def _two_instances(self) -> list[gym.Env]:
        while len(self._spares) < (1 if self.is_vector else 2):
            self._spares.append(self.recipe.make())
        if not self.is_vector:
            return self._spares
        inner = self._spares[0].unwrapped
        if not isinstance(inner, SyncVectorEnv) or spaces_of(inner) != spaces_of(self._spares[0]):
            return []
        return [member.env if isinstance(member, Member) else member for member in inner.envs[:2]]

    @contextlib.contextmanager
    def _leaving_failures_to_training(self) -> Iterator[None]:
        """Ignore an environment's errors during a check, and close the instances that may be broken.

        Training will meet the same error, and can then report its step and save the run.
        """
        try:
            yield
        except Exception:
            with contextlib.suppress(Exception):
                self.release_spares()

    @contextlib.contextmanager
    def trial_pool(
        self, subprocesses: bool, info: InfoFilter | None = None
    ) -> Iterator[GymPool | VectorPool]:
        """A pool for probing. Its environment stays open afterwards, for the next pool to take over."""
        if subprocesses and not self.is_vector and self.compiled is None:  # It could crash this process.
            self.release_spares()
            with contextlib.closing(
                SubprocessPool(self.recipe.make, self._shown, 1, None, info, self.restarts)
            ) as apart:
                yield apart
            return
        taken = []

        def take() -> Any:
            taken.append(self._take())
            return taken[-1]

        pool = self._raw_pool(take, info)
        with contextlib.closing(pool):
            yield pool
            pool.release()
        self._spares.append(taken[-1])

    def release_spares(self) -> None:
        while self._spares:
            self._spares.pop().close()

    def _take(self) -> Any:
        return self._spares.pop(0) if self._spares else self.recipe.make()

    def _raw_pool(self, make: Callable[[], Any], info: InfoFilter | None) -> GymPool | VectorPool:
        if self.is_vector:
            return VectorPool(make, self._shown, self.recipe.max_episode_steps, info, self.restarts)
        return GymPool(make, self._shown, 1, None, info, self.restarts)

    def open_raw(self, info: InfoFilter) -> GymPool | VectorPool:
        """The smallest possible pool, never compiled, so that raw observations can be read."""
        pool = self._raw_pool(self._maker(1), info)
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
        for_training: bool = False,
    ) -> Pool:
        """`compile` is for a compiled environment's functions. `fixed_size` wins over `size`.

        Only training gets the numbers of `--state`. Only training uses `faster_vector` too, because a seed
        gives another episode there than in the single environment.
        """
        pool: Pool
        spec = self.spec if for_training else self._shown
        with another_instance():
            if self.compiled is not None:
                from .compiled.pool import CompiledPool

                pool = CompiledPool(self.compiled, spec, size, tightest(self.time_limit, cap), compile)
            elif self.is_vector:
                cap = tightest(cap, self.recipe.max_episode_steps)
                pool = VectorPool(self._maker(size), spec, cap, info, self.restarts)
            elif subprocesses:
                self.release_spares()
                pool = SubprocessPool(self.recipe.make, spec, size, cap, info, self.restarts)
            elif for_training and self.faster_vector:
                make = functools.partial(self.faster_vector, size)
                pool = VectorPool(make, spec, tightest(self.time_limit, cap), info, self.restarts)
            else:
                pool = GymPool(self._take, spec, size, cap, info, self.restarts)
        self.callback(pool.close)
        return pool

    def _maker(self, size: int) -> Callable[[], Any]:
        """A function that makes one environment, or a vector environment of that size."""
        if not self.is_vector or self.fixed_size or size == self.recipe.num_envs:
            return self._take
        self.release_spares()
        return dataclasses.replace(self.recipe, num_envs=size).make


def _runs_compiled(env: gym.Env) -> bool:
    """Wrappers are Python, so any but Gymnasium's own bookkeeping rules the compiled path out."""
    harmless = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, gym.wrappers.TimeLimit)
    while isinstance(env, harmless):
        env = env.env
    return is_compiled(env)
