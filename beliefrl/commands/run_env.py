"""Opening the environment that a run names."""

import dataclasses
from collections.abc import Callable, Container, Mapping
from typing import Any

from ..envs.loading.controllers import find_controller
from ..envs.loading.recipe import EnvRecipe
from ..envs.pools.restarts import Restarts
from ..envs.source import EnvSource
from ..errors import UsageError
from ..settings import Config, check, choose, flag, imported_names
from ..settings.changing import changed, differences
from ..settings.schema import CODE_SETTINGS, OF_CONTROLLERS
from ..specs import EnvSpec
from ..system.console import notice
from ..system.held import find_held, importable_name, name_of_function, was_passed
from ..system.startup import import_tensorflow
from ..training.storage.rundir import PathLike, Run, is_run

EnvLike = str | Callable[..., Any]
_NOT_FOR_TEAMS = ("offline", "demos", "at_most", "state", "ray")


def recipe_for(config: Config, env: EnvLike | None = None) -> EnvRecipe:
    if ":" in config.env or config.wrapper:
        import_tensorflow()  # Before the user's module does, with its log lines and without our settings.
    return EnvRecipe(
        env or (find_held(config.env) if was_passed(config.env) else config.env),
        config.env_kwargs,
        config.max_episode_steps,
        tuple(find_held(x) if was_passed(x) else x for x in config.wrapper),  # A subprocess gets a copy.
        config.resize,
        config.grayscale,
        config.flicker,
        observation_kind=config.observation_kind,
        channels=config.channels,
        num_envs=config.n_envs,
        state=config.state,
        reads_team_state=config.team in ("qmix", "central"),
        has_rivals=bool(config.opponent) or config.train_against != "self",
        choose_from=config.choose_from,
        max_items=config.max_items,
        trial_episodes=config.trial_episodes,
    )


def open_source(config: Config, env: EnvLike | None = None, saved: EnvSpec | None = None) -> EnvSource:
    for name in config.opponent:
        check_opponent(name)
    source = EnvSource(recipe_for(config, env), saved, Restarts(config.restarts))
    if problem := _misfit_with_team(config, source.spec) or _misfit_with_sets(config, source.spec):
        source.close()
        raise UsageError(problem)
    return source


def check_opponent(name: str) -> None:
    if not is_run(name):
        if name != "random" and ":" not in name:
            raise UsageError(
                "An opponent is random, a run directory, or a controller as path/to/file.py:name. "
                f"There is no run {name!r} in this folder; give --opponent."
            )
        find_controller(name)


def _misfit_with_team(config: Config, spec: EnvSpec) -> str | None:
    if not spec.team and config.team != "independent":
        return f"--team {config.team} is for several agents, but {config.env} has one."
    if spec.is_game and config.team != "independent":
        return f"--team {config.team} is for agents that act together, and not for the players of a game."
    if config.train_against != "self" and not spec.is_game:
        return f"--train-against is for games of several players, and this run on {config.env} is none."
    for name in _NOT_FOR_TEAMS if spec.team else ():
        if getattr(config, name):
            return f"{config.env} has a team of agents, and {flag(name)} does not work with teams."
    return None


def _misfit_with_sets(config: Config, spec: EnvSpec) -> str | None:
    if spec.has_sets and config.demos:
        return f"{config.env} shows a set or a graph, and --demos cannot read those."
    if config.choose_from is not None and (config.support or ":" in config.features):
        return f"--choose-from does not work with {'--support' if config.support else 'your own --features'}."
    return None


def evaluation_source(config: Config, source: EnvSource) -> EnvSource:
    """Where a run that trains in `source` is evaluated."""
    try:
        return source.with_kwargs(config.eval_env_kwargs) if config.eval_env_kwargs else source
    except UsageError as error:
        raise UsageError(f"With --eval-env-kwargs: {error}") from error


def check_env(config: Config) -> None:
    """A mistake in it would fail every run of a study."""
    with open_source(config) as source:
        evaluation_source(config, source)


def as_evaluated(path: PathLike, env: EnvLike | None, env_kwargs: Mapping[str, Any] | str | None) -> Run:
    """A saved run in the environment of its evaluations, as the flags change that."""
    run = Run.open(path)
    if not (env or run.config.env):
        raise UsageError(f"{run.path} was trained without an environment. Name one to play in with --env.")
    return with_env(dataclasses.replace(run, config=run.config.as_evaluated()), env, env_kwargs)


def name_of(env: EnvLike) -> tuple[str, bool]:
    """An environment's name, and whether another process can import it by that name."""
    if isinstance(env, str):
        return env, True
    if not callable(env):
        raise UsageError(
            f"env must be a name, or a function that returns a new environment each time, not {env!r}."
        )
    name = importable_name(env)
    return name or name_of_function(env), bool(name)


def with_env(run: Run, env: EnvLike | None, env_kwargs: Mapping[str, Any] | str | None) -> Run:
    """The run on an environment that has moved, or with some keywords changed."""
    importable = run.env_is_importable
    if env is not None:
        name, importable = name_of(env)
        run = run.with_settings(env=name)
    elif not importable:
        raise UsageError(
            f"{run.path} was trained on the function {run.config.env}. Name the environment with --env."
        )
    if env_kwargs is not None:
        changed = check({"env_kwargs": env_kwargs})["env_kwargs"]
        run = run.with_settings(env_kwargs=changed if env else run.config.env_kwargs | changed)
    return dataclasses.replace(run, env_is_importable=importable)


def with_code(run: Run, given: Mapping[str, Any]) -> Run:
    """With the classes and functions that it was trained with passed again, or named where they are now."""
    changes = check(given)
    for name, value in changes.items():
        saved = getattr(run.config, name)
        if name not in (*CODE_SETTINGS, "wrapper") or (value != saved and ":" not in "".join(saved)):
            raise UsageError(f"{flag(name)} comes from the run.")
    return run.with_settings(**changes)


def mention_imports(config: Config, env: EnvLike | None) -> None:
    """Say which of the user's modules a saved run is about to import."""
    named = [config.env] if env is None else []
    named += [
        *config.wrapper,
        *(x for x in config.opponent if not is_run(x)),
        *imported_names(vars(config)).values(),
    ]
    if modules := dict.fromkeys(
        name.rpartition(":")[0] for name in named if ":" in name and not was_passed(name)
    ):
        notice(f"importing {', '.join(modules)}, as the run's config.json says.")


def controller_config(
    controller: str | None,
    env: EnvLike | None,
    env_kwargs: Mapping[str, Any] | str | None,
    settings: Mapping[str, Any],
) -> Config:
    """The settings of an evaluation that has no run."""
    if controller is None or env is None:
        raise UsageError("eval needs a run directory, or --controller and --env.")
    given = check({**settings, "env": name_of(env)[0], "env_kwargs": env_kwargs or {}})
    if others := given.keys() - {"env", "env_kwargs", *OF_CONTROLLERS}:
        raise UsageError(f"{flag(min(others))} is not used by a controller.")
    return Config(**given)


def choose_with_parent(given: Mapping[str, Any]) -> tuple[dict[str, Any], Run | None]:
    """`settings.choose`, and the run that `--init` names."""
    if not given.get("init"):
        return choose(given), None
    parent = with_env(Run.open(given["init"]), given.get("env") or None, None)
    mention_imports(parent.config, given.get("env") or None)
    return choose(given, parent.resolved()), parent


def resumed(before: Run, env: EnvLike | None, env_kwargs: Any, given: Mapping[str, Any]) -> Run:
    """With the settings that it is given to go on with, and a record of those that have changed."""
    run = with_env(before, env, env_kwargs)
    if given.get("ray") is not None and not (given["ray"] and run.config.ray):
        raise UsageError("resume takes --ray only to give a run that was started on Ray another address.")
    new, following = changed(run.resolved(), check(given))
    run = run.with_settings(**new)
    run = dataclasses.replace(run, config=dataclasses.replace(run.config, **following))
    mention_imports(run.config, env)
    import_tensorflow(run.config.device)
    from ..training.storage.checkpoints import read_steps

    step = read_steps(run.checkpoint("latest"))
    run, old = _for_another_task(run, before.config, step, new.keys()), vars(before.config)
    changes = [
        {"step": step, "setting": name, "before": old[name], "after": getattr(run.config, name)}
        for name in differences(before.config, run.config)
    ]
    return dataclasses.replace(run, changes=[*run.changes, *changes])


def _for_another_task(run: Run, before: Config, steps: int, chosen: Container[str]) -> Run:
    """If it is resumed in one, its schedules start again and run over the steps that are left."""
    from ..training.saving import is_other_task, task_of

    config, left = run.config, run.config.steps - steps
    if config.offline or left <= 0 or not is_other_task(task_of(before), task_of(config)):
        return run
    notice(
        "the task has changed, so replay starts empty, and exploration and the learning rates start again."
    )
    share = (config.epsilon_steps or 1) / (config.schedule_steps or config.steps)
    anew = {"schedule_steps": left, "epsilon_steps": max(1, round(share * left))}
    return run.with_settings(**{name: value for name, value in anew.items() if name not in chosen})
