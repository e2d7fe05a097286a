"""Making a Gymnasium environment from any of the ways to name one."""

import functools
import importlib
import importlib.util
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import VectorEnv

from ...errors import UsageError, missing_extra, suggest
from ...specs import EnvSpec
from ...system.startup import import_tensorflow
from ...system.usercode import import_module, import_object, mismatch
from ..spaces.reading import holds_sets, read_spaces, same_spaces, text_entries
from ..spaces.table_codec import AsTable
from ..teams.adapters import TupleTeam, is_pettingzoo
from ..teams.turns import as_team
from .atari import AtariGames, is_atari, make_game, vector_options
from .envpool import PREFIX, EnvPoolTask
from .inspection import is_compiled, spaces_of
from .trials import EPISODE_MARK, Trials
from .wrappers import Flicker, FreshStickyAction, Repaint

OLD_API = (
    "This environment uses the old Gym API. Subclass gymnasium.Env, make reset(*, seed=None, options=None) "
    "return (observation, info), and make step return (observation, reward, terminated, truncated, info)."
)

# Packages that register their ids when imported: the ids they own, the module, our extra.
_PLUGINS = (
    (r"popgym-", "popgym", "popgym"),
    (r"MiniGrid-|BabyAI-", "minigrid", "minigrid"),
    (r"ALE/|\w+NoFrameskip-v\d", "ale_py", "atari"),
    (r"MinAtar/", "minatar.gym", "minatar"),
    (r"Foraging-", "lbforaging", "teams"),
)


@dataclass(frozen=True)
class EnvRecipe:
    """All that it takes to make an environment, in this process or another."""

    env: str | Callable[..., Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None
    wrappers: tuple[str | Callable[..., Any], ...] = ()
    resize: tuple[int, ...] = ()
    grayscale: bool = False
    flicker: float = 0.0
    render_mode: str | None = None
    observation_kind: tuple[str, ...] = ()
    channels: str | None = None
    num_envs: int = 1  # For a function that makes a vector environment.
    as_table: EnvSpec | None = None  # The agent's spec, if its spaces came from a table.
    state: tuple[str, ...] = ()
    is_tuple_team: bool = False  # A Gymnasium environment that was found to reward several agents.
    reads_team_state: bool = False
    has_rivals: bool = False  # Agents that act at once are the players of a game.
    choose_from: str | None = None
    max_items: int | None = None
    trial_episodes: int | None = None

    def read(self, env: Any, masked: bool, saved: EnvSpec | None) -> EnvSpec:
        """The spec of an environment that this made; or `saved`, if that fits it."""
        texts = text_entries(part.path for part in saved.parts if part.words) if saved else []
        spec = read_spaces(
            *spaces_of(env),
            masked=masked,
            observation_kind=[*self.observation_kind, *texts],
            channels="last" if self.resize or self.grayscale else self.channels,  # `Repaint` puts them there.
            find_mask=saved is None or bool(saved.action.mask_parts),
            state=[key.name for key in saved.state if not key.in_info] if saved else self.state,
            choose_from=self.choose_from,
        )
        if self.trial_episodes:
            spec = replace(spec, parts=(*spec.parts, EPISODE_MARK))
        if saved and not same_spaces(saved, spec):
            detail = "" if str(spec) != str(saved) else " They differ in bounds, types or first values."
            raise UsageError(
                f"The spaces of {self.env} do not fit the agent, which was trained on {saved}. "
                f"This environment has {spec}.{detail}"
            )
        return self.with_room(saved, spec) if saved else spec

    def with_room(self, saved: EnvSpec, found: EnvSpec) -> EnvSpec:
        """`saved` with room for `max_items`, or else for the tables and the actions that were `found`."""
        rows = max((part.shape[0] for part in found.parts if part.form == "table"), default=0)
        grown = saved.with_parts(lambda x: x.with_room(max(rows, x.shape[0])) if x.form == "table" else x)
        return grown.with_choices(sum(found.action.sizes)).with_room(self.max_items)

    def make(self) -> Any:
        """A `gym.Env`, a `VectorEnv` or a `Team`."""
        env = self._make_bare()
        inner, is_team = getattr(env, "unwrapped", env), is_pettingzoo(env) or self.is_tuple_team
        if (is_team or isinstance(env, VectorEnv)) and (self.resize or self.grayscale or self.flicker):
            kind = "a team" if is_team else "a vector environment"
            raise UsageError(f"--resize, --grayscale and --flicker do not work on {kind}. Use --wrapper.")
        if (is_team or isinstance(env, VectorEnv)) and self.trial_episodes:
            raise UsageError(
                "--trial-episodes needs single Gymnasium environments, not a team or a vector one."
            )
        if self.render_mode and not isinstance(env, VectorEnv):
            inner.render_mode = self.render_mode  # Not every constructor takes it.
        if self.max_episode_steps and is_compiled(inner):
            env.set_wrapper_attr("time_limit", self.max_episode_steps)  # It replaces the usual limit.
        for reference in self.wrappers:
            wrapper = reference if callable(reference) else import_object(reference)
            if problem := mismatch(wrapper, env):
                raise UsageError(f"--wrapper calls {reference} with the environment alone: {problem}.")
            env = _checked(wrapper(env), reference)
        if is_pettingzoo(env):
            return as_team(env, self.max_episode_steps)
        if self.is_tuple_team:
            return TupleTeam(env, self.max_episode_steps)
        if self.resize or self.grayscale:
            env = Repaint(env, self.resize, self.grayscale, self.channels)
        if self.flicker and holds_sets(spaces_of(env)[0]):
            raise UsageError("--flicker does not work on a Sequence or a Graph. Use --wrapper.")
        env = Flicker(env, self.flicker) if self.flicker else env
        env = Trials(env, self.trial_episodes, self.state) if self.trial_episodes else env
        return AsTable(env, self.as_table) if self.as_table else env

    def faster_vector(self, env: Any) -> Callable[[int], VectorEnv] | None:
        """A function from a size to a faster vector environment that plays like `env`, if there is one."""
        is_changed = self.wrappers or self.resize or self.grayscale or self.as_table or self.trial_episodes
        if is_changed or not is_atari(source := self._source(), self.kwargs):
            return None
        options = vector_options(env, source, self.kwargs)
        return None if options is None else functools.partial(AtariGames, flicker=self.flicker, **options)

    def takes_size(self) -> bool:
        source = self._source()
        return (
            callable(source)
            and "num_envs" not in self.kwargs
            and "num_envs" in inspect.signature(source).parameters
        )

    def _source(self) -> Any:
        if callable(self.env):
            return self.env
        if self.env.startswith(PREFIX):
            limit: Any = {"max_episode_steps": self.max_episode_steps} if self.max_episode_steps else {}
            return functools.partial(EnvPoolTask, self.env.removeprefix(PREFIX), **limit)
        if ":" not in self.env:
            return _registered(self.env)
        module, _, name = self.env.rpartition(":")
        found = getattr(import_module(module), name, None)
        for maker in ("parallel_env", "env") if inspect.ismodule(found) else ():  # As in PettingZoo.
            if hasattr(found, maker):
                return getattr(found, maker)
        if name.isidentifier() and (found is not None or name not in gym.registry):
            return import_object(self.env)
        return _registered(name)

    def _make_bare(self) -> Any:
        source = self._source()
        is_id = isinstance(source, gym.envs.registration.EnvSpec)
        kwargs, limit = dict(self.kwargs), self.max_episode_steps
        if self.takes_size():
            kwargs["num_envs"] = self.num_envs
        if problem := mismatch(_constructor(source), **({**source.kwargs, **kwargs} if is_id else kwargs)):
            raise UsageError(f"--env-kwargs does not fit {self.env}: {problem}.")
        if self.render_mode and "render_mode" in inspect.signature(_constructor(source)).parameters:
            kwargs["render_mode"] = self.render_mode
        if not is_id:
            env = _checked(source(**kwargs), self.env)
        elif is_atari(source, kwargs):
            env = make_game(functools.partial(_gym_make, source), kwargs)
        else:
            env = _checked(_gym_make(source, max_episode_steps=limit, **kwargs), self.env)
            return FreshStickyAction(env) if "minatar" in str(source.entry_point) else env
        return gym.wrappers.TimeLimit(env, limit) if limit and isinstance(env, gym.Env) else env


def _gym_make(spec: Any, **kwargs: Any) -> gym.Env:
    try:
        return gym.make(spec.id, disable_env_checker=True, **kwargs)
    except TypeError as error:
        if "gymnasium.Env" in str(error):
            raise UsageError(OLD_API) from error
        raise
    except (ImportError, gym.error.DependencyNotInstalled) as error:
        raise _missing_package(spec, error) from error


def _checked(env: Any, name: object) -> Any:
    if is_pettingzoo(env):
        return env
    if not isinstance(env, gym.Env | VectorEnv):
        problem = OLD_API if hasattr(env, "step") else "It should return an environment."
        raise UsageError(f"{name} gave a {type(env).__name__}, not a gymnasium.Env. {problem}")
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    for attribute, space in zip(("observation_space", "action_space"), spaces_of(env), strict=True):
        if not isinstance(space, gym.Space):
            raise UsageError(f"{name} must set {prefix}{attribute} to a space from gymnasium.spaces.")
    return env


def _constructor(source: Any) -> Callable[..., Any]:
    entry_point = getattr(source, "entry_point", source)
    try:
        return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    except (ImportError, gym.error.DependencyNotInstalled) as error:
        raise _missing_package(source, error) from error


def _missing_package(spec: Any, error: Exception) -> UsageError:
    if "box2d" in str(spec.entry_point):
        return missing_extra(spec.id, "box2d")
    return UsageError(f"{spec.id} needs another package: {error}")


def _register_plugin(module_name: str) -> None:
    module = importlib.import_module(module_name)
    if module_name == "minatar.gym" and "MinAtar/Breakout-v1" not in gym.registry:
        module.register_envs()


def _registered(env_id: str) -> Any:
    if env_id.startswith("tf/"):
        import_tensorflow()
    # An id that no pattern claims may still be a plugin's, such as Pong-v4.
    claimed = [plugin for plugin in _PLUGINS if re.match(plugin[0], env_id)]
    for _, module, extra in claimed or _PLUGINS:
        if env_id in gym.registry:
            break
        try:
            _register_plugin(module)
        except ImportError as error:
            if claimed:
                raise missing_extra(env_id, extra) from error
    if env_id not in gym.registry:
        if env_id.startswith("popgym-Labyrinth") and not importlib.util.find_spec("mazelib"):
            raise UsageError(f'{env_id} needs the mazelib package. Run: pip install "popgym[navigation]"')
        raise UsageError(
            f"There is no environment {env_id!r}.{suggest(env_id, gym.registry)} If a package registers it, "
            f"name that too, as module:{env_id}. Name your own as module:name or path/to/file.py:name."
        )
    return gym.registry[env_id]
