"""The commands, as Python functions. Each checks its arguments before it imports TensorFlow."""

import contextlib
import dataclasses
import importlib.util
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import settings as _settings
from .errors import TooManyItemsError, UsageError, missing_extra
from .limits import with_limited
from .results import (
    CompareResult,
    DescribeResult,
    EvalResult,
    ExplainResult,
    ExportResult,
    TrainResult,
    TuneResult,
)
from .system import process
from .system.held import packed, reference_to, was_passed
from .system.startup import import_tensorflow
from .training.callbacks import Callbacks, checked

if TYPE_CHECKING:
    from .commands.planning import Opened
    from .training.live.learner import LiveLearner
    from .training.policy import Policy

PathLike = str | os.PathLike[str]
Code = str | Callable[..., Any]  # A name, or the class or function itself.


def _with_file(
    config: PathLike | None, named: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Keywords over the config file. Among the `named` arguments, None means "not given"."""
    own_keys = [name for name in named if name not in (*_settings.FIELDS, "out")]
    from_file = _settings.read_file(config, own_keys) if config else {}
    return from_file | {name: value for name, value in named.items() if value is not None} | dict(settings)


def _only_in_file(
    given: Mapping[str, Any], named: Mapping[str, Any], settings: Mapping[str, Any]
) -> list[str]:
    return [name for name in given if named.get(name) is None and name not in settings]


def _names(given: dict[str, Any], key: str) -> list[str]:
    names = given.pop(key, ())
    names = [names] if isinstance(names, str | os.PathLike) or callable(names) else names
    names = list(names) if isinstance(names, Iterable) else [None]
    if not all(isinstance(name, str | os.PathLike) or (callable(name) and key != "runs") for name in names):
        raise UsageError(f"{key} must be a list of names, not {names!r}.")
    if key == "agents":
        names = [_settings.check({"agent": x, "memory": given.get("memory", "none")})["agent"] for x in names]
    return list(dict.fromkeys(reference_to(name) if callable(name) else os.fspath(name) for name in names))


def _require_sendable(settings: Mapping[str, Any], *names: str) -> None:
    """A study's workers get copies of the classes and functions that were passed."""
    values = [x for value in settings.values() for x in (value if isinstance(value, tuple) else [value])]
    if (held := [x for x in (*values, *names) if isinstance(x, str) and was_passed(x)]) and settings.get(
        "ray"
    ):
        raise UsageError("With --ray, a study takes your classes and functions only by name, as module:name.")
    packed(held)


def _count(given: dict[str, Any], key: str, default: Any, high: int = 100_000) -> Any:
    return _settings.to_number(key, given.pop(key), int, low=1, high=high) if key in given else default


def _folder(out: PathLike | None) -> Path | None:
    return None if out is None else Path(out)


def train(
    agent: Code | None = None,
    env: Code | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callback: Callbacks = None,
    quiet: bool = False,
    **settings: Any,
) -> TrainResult:
    """Train an agent into a new run directory. `settings` are the training flags, with underscores.

    `callback` gets each row of metrics.csv as a dict; if it returns True, training stops and is saved.
    It may be a list of such functions.
    """
    from .commands.planning import Plan
    from .training.storage import rundir

    named, callbacks = {"agent": agent, "env": env, "out": out}, checked(callback)
    given = _with_file(config, named, settings)
    out = given.pop("out", None)
    plan = Plan(given, _only_in_file(given, named, settings))
    task = plan.chosen.get("env") or Path(plan.chosen["demos"]).stem
    path = Path(out) if out else rundir.unused_path(rundir.slug(f"{plan.chosen['agent']}-{task}"))
    rundir.require_unused(path)
    return _train(plan.opened(path), given.get("env"), is_new=True, callbacks=callbacks, quiet=quiet)


def _train(
    opening: "contextlib.AbstractContextManager[Opened]", env: Code | None, **options: Any
) -> TrainResult:
    with opening as opened:
        import_tensorflow()
        from .commands.planning import reopened, with_burn_in
        from .commands.train import train_run
        from .training.backend.calls import forgetting_graphs
        from .training.loop import BurnInNeeded

        with contextlib.suppress(BurnInNeeded):
            with forgetting_graphs():
                result = train_run(opened, **options)
            process.give_back_memory()
            return result
    return _train(reopened(with_burn_in(opened.run), env), env, **options | {"is_new": False})


def describe(
    run: PathLike | None = None,
    *,
    agent: Code | None = None,
    env: Code | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> DescribeResult:
    """What a saved run is made of; or the run that `train` would start with these settings.

    Without `env`, it is for a vector of floats, and for episodes of unknown length.
    """
    from .commands import describe, run_env
    from .commands.planning import Plan
    from .training.storage.rundir import Run

    named = {"agent": agent, "env": env}
    given = _with_file(config, named, settings)
    for name in ("out", "quiet"):  # So that a command of `train` can be described as it is.
        given.pop(name, None)
    if run is not None:
        if given:
            raise UsageError("describe takes a run directory or the flags of train, but not both.")
        saved = Run.open(run)
        run_env.mention_imports(saved.config, env="")
        return describe.describe(saved.resolved(), saved.spec)
    from_file = _only_in_file(given, named, settings)
    if not any(map(given.get, ("env", "init", "offline"))):
        return describe.describe(Plan(given | {"env": "unknown"}, from_file).without_env(), None)
    with Plan(given, from_file).opened(Path()) as (planned, *_):
        return describe.describe(planned.resolved(), planned.spec)


def resume(
    run: PathLike,
    *,
    steps: int | None = None,
    env: Code | None = None,
    env_kwargs: Mapping[str, Any] | str | None = None,
    device: str | None = None,
    ray: bool | str | None = None,
    restarts: int | None = None,
    config: PathLike | None = None,
    callback: Callbacks = None,
    quiet: bool = False,
    **settings: Any,
) -> TrainResult:
    """Go on from the latest checkpoint, to `steps` in all. In the same task, it keeps its schedules.

    `settings` may change any flag that what the run has saved still fits. config.json records that.
    """
    from .commands import planning, run_env
    from .training.storage.rundir import Run

    before, callbacks = Run.open(run), checked(callback)
    named = {"steps": steps, "env": env, "env_kwargs": env_kwargs, "device": device}
    given = _with_file(config, named | {"ray": ray, "restarts": restarts}, settings)
    env, env_kwargs = given.pop("env", None), given.pop("env_kwargs", None)
    if not (env or before.config.env or before.config.offline):
        raise UsageError(f"{run} has no environment. Go on with beliefrl.start(run=...), or give --env.")
    saved = run_env.resumed(before, env, env_kwargs, given)
    return _train(planning.reopened(saved, env), env, is_new=False, callbacks=callbacks, quiet=quiet)


def start(
    agent: Code | None = None,
    observation_space: Any = None,
    action_space: Any = None,
    *,
    run: PathLike | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callback: Callbacks = None,
    quiet: bool = False,
    **settings: Any,
) -> "LiveLearner":
    """A learner for a loop of your own, which calls its `act` and `end`. It takes the keywords of `train`.

    With `run`, it goes on with one that it made, as `resume` does.
    """
    from .commands import run_env
    from .training.storage import rundir

    named, callbacks = {"agent": agent, "out": out}, checked(callback)
    given = _with_file(config, named, settings)
    out = given.pop("out", None)
    saved = None if run is None else rundir.Run.open(Path(run).absolute())
    import_tensorflow(_settings.check(given).get("device", saved.config.device if saved else "auto"))
    from .commands import live

    if saved is None:
        # The user's program goes on meanwhile, and may change its working directory.
        path = (Path(out) if out else rundir.unused_path("live")).absolute()
        rundir.require_unused(path)
        spaces = (observation_space, action_space)
        new = live.live_run(path, spaces, given, _only_in_file(given, named, settings))
        return live.start_live(new, True, callbacks, quiet)
    if out or observation_space is not None or action_space is not None:
        raise UsageError("start takes a run to go on with, or spaces and `out` for a new one, but not both.")
    if saved.config.env or saved.config.offline:
        raise UsageError(f"{run} was not made by start. To go on from its weights, pass it as init=.")
    live.require_no_env(given)
    return live.start_live(run_env.resumed(saved, None, None, given), False, callbacks, quiet)


def evaluate(
    run: PathLike | None = None,
    *,
    controller: Code | None = None,
    opponent: Any = None,
    episodes: int = 10,
    seed: int = 0,
    checkpoint: str = "best",
    record: PathLike | None = None,
    pick: str = "first",
    videos: int | None = None,
    video: str = "mp4",
    wipe_memory: bool = False,
    deterministic: bool | None = None,
    env: Code | None = None,
    env_kwargs: Mapping[str, Any] | str | None = None,
    eval_max_steps: int | None = None,
    device: str = "auto",
    info: Sequence[str] | None = None,
    at_most: Sequence[str] | None = None,
    restarts: int | None = None,
    max_items: int | None = None,
    **env_settings: Any,
) -> EvalResult:
    """Play fresh episodes with a saved agent. With `record`, write them into that folder: all, or
    as many as `videos` of those that `pick` names, the first, the worst or the best.

    A `controller` plays the same episodes in its place: in the run's environment, or without a run in `env`,
    which `env_settings` such as `wrapper` may change. With a run, they pass its own classes again.
    """
    from .commands import run_env

    if video not in ("mp4", "gif"):
        raise UsageError(f"--video is mp4 or gif, not {video!r}.")
    count = _settings.to_number("episodes", episodes, int, low=1, high=1e6)
    if pick not in ("first", "worst", "best"):
        raise UsageError(f"--pick is first, worst or best, not {pick!r}.")
    if record is None and (videos is not None or pick != "first"):
        raise UsageError("--pick and --videos choose the episodes to record. Name a folder with --record.")
    usual = count if pick == "first" else 1
    recorded = usual if videos is None else _settings.to_number("videos", videos, int, low=1, high=count)
    given = {
        "seed": seed,
        "device": device,
        "eval_max_steps": eval_max_steps,
        "info": info,
        "restarts": restarts,
    }
    given |= {"at_most": at_most, "max_items": max_items, "opponent": opponent}
    controller = reference_to(controller) if callable(controller) else controller
    changes = _settings.check({name: value for name, value in given.items() if value is not None})
    if run is None:
        config = run_env.controller_config(controller, env, env_kwargs, env_settings)
    else:
        saved = run_env.with_code(run_env.as_evaluated(run, env, env_kwargs), env_settings)
        config = saved.config
        run_env.mention_imports(config, env)
    config = dataclasses.replace(config, **changes)
    config = dataclasses.replace(config, info=with_limited(config.info, config.at_most))
    import_tensorflow("cpu" if controller else config.device)
    from .commands.evaluate import Episodes, evaluate_controller, evaluate_run
    from .envs.spaces.sets import ample_room

    seen = () if run is None else saved.seen_seeds
    wanted = Episodes(count, seen, _folder(record), pick, recorded, video)
    options: dict[str, Any] = {
        "checkpoint": checkpoint,
        "wipe_memory": wipe_memory,
        "deterministic": deterministic,
    }
    while True:
        recipe = run_env.recipe_for(config, env)
        try:
            if controller is not None:
                return evaluate_controller(controller, config, recipe, wanted)
            return evaluate_run(dataclasses.replace(saved, config=config), recipe, wanted, **options)
        except TooManyItemsError as error:
            if max_items or record:
                raise
            config = dataclasses.replace(config, max_items=ample_room(error.room_needed))


def load(
    run: PathLike,
    *,
    checkpoint: str = "best",
    allow_imports: bool = False,
    max_items: int | None = None,
    **code: Any,
) -> "Policy":
    """A saved agent, on the CPU. It needs neither the environment nor its package.

    A run with its own agent, memory or feature network names a module.
    That is imported only with `allow_imports`. Or pass it again, as `agent`, `memory` or `features`.
    """
    from .commands.run_env import with_code
    from .training.storage.rundir import Run

    saved = with_code(Run.open(run), code)
    if room := _settings.check({"max_items": max_items})["max_items"]:
        spec = saved.spec.with_choices(max(room, sum(saved.spec.action.sizes)))
        saved = dataclasses.replace(saved, spec=spec.with_room(room))
    own = _settings.imported_names(vars(saved.config))
    names = {key: name for key, name in own.items() if key not in code and not was_passed(name)}
    if names and not allow_imports:
        raise UsageError(
            f"{saved.path} needs {' and '.join(names.values())}. Importing that runs its code. "
            "If you trust it, pass allow_imports=True (--allow-imports)."
        )
    import_tensorflow("cpu")
    from .training.policy import load_policy

    return load_policy(saved, checkpoint)


def export(
    run: PathLike,
    out: PathLike,
    *,
    checkpoint: str = "best",
    allow_imports: bool = False,
    onnx: bool = False,
    max_items: int | None = None,
    **code: Any,
) -> ExportResult:
    """Write a saved agent as a SavedModel, a LiteRT file and optionally ONNX, which need no beliefrl."""
    policy = load(run, checkpoint=checkpoint, allow_imports=allow_imports, max_items=max_items, **code)
    from .commands.export import export_agent

    return export_agent(policy.agent, Path(out), onnx)


def compare(
    agents: Sequence[Code] = (),
    env: Code | None = None,
    *,
    envs: Sequence[Code] | None = None,
    vary: Mapping[str, Sequence[Any]] | Sequence[str] | None = None,
    baselines: Sequence[Code] | None = None,
    runs: Sequence[PathLike] = (),
    arms: Mapping[str, Mapping[str, Any]] | None = None,
    seeds: int | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> CompareResult:
    """Train each agent, with each combination of `vary`, on each environment and `seeds` seeds (default 3).

    One report covers them, the existing `runs`, and the controllers in `baselines`. `arms` adds some by name,
    each with its own settings, `runs` or `controller`. With nothing to train, all are scored in `env`.
    """
    from .commands.arms import read_named_arms, read_variations
    from .commands.compare import Grid, compare_grid

    named = {"agents": agents or None, "env": env, "envs": envs, "baselines": baselines, "runs": runs or None}
    given = _with_file(
        config, named | {"vary": None, "arms": arms, "seeds": seeds, "out": out, "jobs": jobs}, settings
    )
    variations = read_variations(given.pop("vary", {})) | read_variations(vary or {})
    out, jobs, seeds = given.pop("out", None), _count(given, "jobs", None), _count(given, "seeds", 3, 1000)
    agents, envs, baselines, paths = (_names(given, key) for key in ("agents", "envs", "baselines", "runs"))
    named_arms = read_named_arms(given.pop("arms", {}))
    if "agent" in given and not paths and not named_arms.trained:
        agents = agents or _names(given | {"agents": given.pop("agent")}, "agents")
    grid = Grid(
        agents, envs, variations, baselines, seeds, _settings.check(given), list(map(Path, paths)), named_arms
    )
    _require_sendable(grid.shared, *agents, *envs, *grid.controllers.values())
    return compare_grid(grid, _folder(out), jobs, config)


def tune(
    agent: Code | None = None,
    env: Code | None = None,
    *,
    trials: int | None = None,
    space: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> TuneResult:
    """Search `space` in `trials` runs (default 20). Then train the best settings and the defaults on `seeds`
    fresh seeds (default 3). `settings` stay fixed."""
    from .settings.search_space import read_space

    named = {
        "agent": agent,
        "env": env,
        "trials": trials,
        "space": space,
        "seeds": seeds,
        "out": out,
        "jobs": jobs,
    }
    given = _with_file(config, named, settings)
    searched = read_space(given.pop("space")) if "space" in given else None
    counts = {
        "trials": _count(given, "trials", 20),
        "seeds": _count(given, "seeds", 3, 1000),
        "jobs": _count(given, "jobs", None),
    }
    folder = _folder(given.pop("out", None))
    if not all(map(importlib.util.find_spec, ("optuna", "tomli_w"))):
        raise missing_extra("tune", "tune")
    from .commands.tune import tune_agent

    _require_sendable(given := _settings.check(given))
    return tune_agent(given, searched, out=folder, **counts)


def explain(
    run: PathLike,
    out: PathLike | None = None,
    *,
    episodes: int = 64,
    seed: int = 0,
    checkpoint: str = "best",
    env: Code | None = None,
    env_kwargs: Mapping[str, Any] | str | None = None,
    eval_max_steps: int | None = None,
    device: str = "auto",
    seconds: float = 60,
    max_items: int | None = None,
    **code: Any,
) -> ExplainResult:
    """Write explanation.html, on what a saved agent remembers, into `out` (default: the run's directory).

    Longer and longer memories are tried for as long as that should end within `seconds`.
    """
    from .commands import run_env

    saved = run_env.with_code(run_env.as_evaluated(run, env, env_kwargs), code)
    if saved.spec.team:
        raise UsageError("explain does not work with teams. `eval --record` draws each agent's beliefs.")
    changes = {
        "seed": seed,
        "device": device,
        "eval_max_steps": eval_max_steps or saved.config.eval_max_steps,
        "max_items": max_items or saved.config.max_items,
    }
    saved = saved.with_settings(**_settings.check(changes))
    episodes = _settings.to_number("episodes", episodes, int, low=4, high=10_000)
    seconds = _settings.to_number("seconds", seconds, float, low=0)
    run_env.mention_imports(saved.config, env)
    import_tensorflow(device)
    from .commands.explain import explain_run

    recipe = run_env.recipe_for(saved.config, env)
    return explain_run(
        saved, recipe, _folder(out) or saved.path, episodes=episodes, checkpoint=checkpoint, seconds=seconds
    )
