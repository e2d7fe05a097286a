"""The commands, as Python functions. Each checks its arguments before it imports TensorFlow."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import settings as _settings
from .errors import UsageError
from .results import CompareResult, EvalResult, ExportResult, TrainResult
from .startup import import_tensorflow

if TYPE_CHECKING:
    from .training.policy import Policy

PathLike = str | os.PathLike[str]
EnvLike = str | Callable[..., Any]
Callback = Callable[[Mapping[str, float]], Any]


def _with_file(config: PathLike | None, **keywords: Any) -> dict[str, Any]:
    from_file = _settings.read_file(config) if config else {}
    # None means "not given" for the arguments that are spelled out in a signature.
    given = {name: value for name, value in keywords.items() if value is not None or name not in _SPELLED_OUT}
    return from_file | given


_SPELLED_OUT = ("agent", "env", "out")


def train(
    agent: str | None = None,
    env: EnvLike | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
    **settings: Any,
) -> TrainResult:
    """Train an agent into a new run directory. `settings` are the training flags, with underscores.

    `callback` gets each row of metrics.csv as a dict; if it returns true, training stops and is saved.
    """
    from .commands import run_env
    from .envs.info import reductions
    from .envs.source import EnvSource
    from .training.storage import rundir

    given = _with_file(config, agent=agent, env=env, out=out, **settings)
    env, out, importable = given.get("env"), given.pop("out", None), True
    if env:
        given["env"], importable = run_env.name_of(env)
    parent = run_env.parent_of(given)
    chosen = _settings.choose(given, parent.config if parent else None)
    path = Path(out) if out else rundir.unused_path(rundir.slug(f"{chosen['agent']}-{chosen['env']}"))
    rundir.require_unused(path)
    reductions(chosen.get("info", ()))
    with EnvSource(
        run_env.recipe_for(_settings.resolve(chosen), env), parent.spec if parent else None
    ) as source:
        kind = source.spec.observation_kind
        cap = _settings.probe_cap(chosen, kind)
        resolved = _settings.resolve(chosen, kind, source.probe(cap) if cap else None)
        run = rundir.Run(path, resolved, source.spec, importable)
        import_tensorflow()
        from .commands.train import train_run

        return train_run(run, source, is_new=True, callback=callback, quiet=quiet)


def resume(
    run: PathLike,
    *,
    steps: int | None = None,
    env: EnvLike | None = None,
    env_kwargs: Mapping[str, Any] | str | None = None,
    device: str | None = None,
    ray: str | bool | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
) -> TrainResult:
    """Go on from the latest checkpoint, to `steps` in all. The run keeps its schedules."""
    from .commands import run_env
    from .envs.source import EnvSource
    from .training.storage import rundir

    saved = run_env.with_env(rundir.Run.open(run), env, env_kwargs)
    if ray is not None and not (ray and saved.config.ray):
        raise UsageError("resume takes --ray only to give a run that was started on Ray another address.")
    given = {"steps": steps, "device": device, "ray": ray}
    changes = _settings.check({name: value for name, value in given.items() if value is not None})
    saved = dataclasses.replace(saved, config=dataclasses.replace(saved.config, **changes))
    run_env.mention_imports(saved.config, env)
    with EnvSource(run_env.recipe_for(saved.config, env), saved.spec) as source:
        import_tensorflow()
        from .commands.train import train_run

        return train_run(saved, source, is_new=False, callback=callback, quiet=quiet)


def evaluate(
    run: PathLike | None = None,
    *,
    controller: str | None = None,
    episodes: int = 10,
    seed: int = 0,
    checkpoint: str = "best",
    record: PathLike | None = None,
    video: str = "mp4",
    wipe_memory: bool = False,
    deterministic: bool | None = None,
    env: EnvLike | None = None,
    env_kwargs: Mapping[str, Any] | str | None = None,
    eval_max_steps: int | None = None,
    device: str = "auto",
    info: Sequence[str] | None = None,
    **env_settings: Any,
) -> EvalResult:
    """Play fresh episodes with a saved agent. With `record`, write each one into that folder.

    A `controller` plays the same episodes in its place: in the run's environment, or without a run in `env`,
    which `env_settings` such as `wrapper` may change.
    """
    from .commands import run_env
    from .training.storage import rundir

    if video not in ("mp4", "gif"):
        raise UsageError(f"--video is mp4 or gif, not {video!r}.")
    count = _settings.to_number("episodes", episodes, int, low=1, high=1e6)
    given = {"seed": seed, "device": device, "eval_max_steps": eval_max_steps, "info": info}
    changes = _settings.check({name: value for name, value in given.items() if value is not None})
    if run is None:
        config = run_env.controller_config(controller, env, env_kwargs, env_settings)
    elif env_settings:
        raise UsageError(f"{_settings.flag(next(iter(_settings.check(env_settings))))} comes from the run.")
    else:
        saved = run_env.with_env(rundir.Run.open(run), env, env_kwargs)
        config = saved.config
        run_env.mention_imports(config, env)
    config = dataclasses.replace(config, **changes)
    import_tensorflow()
    from .commands.evaluate import Episodes, evaluate_controller, evaluate_run

    recipe, wanted = (
        run_env.recipe_for(config, env),
        Episodes(count, None if record is None else Path(record), video),
    )
    if controller is not None:
        return evaluate_controller(controller, config, recipe, wanted)
    saved = dataclasses.replace(saved, config=config)
    return evaluate_run(
        saved, recipe, wanted, checkpoint=checkpoint, wipe_memory=wipe_memory, deterministic=deterministic
    )


def load(run: PathLike, *, checkpoint: str = "best", allow_imports: bool = False) -> "Policy":
    """A saved agent, on the CPU. It needs neither the environment nor its package.

    A run with its own agent, memory or feature network names a module.
    That is imported only with `allow_imports`.
    """
    from .training.storage.rundir import Run

    saved = Run.open(run)
    if (names := _settings.imported_names(vars(saved.config))) and not allow_imports:
        raise UsageError(
            f"{saved.path} needs {' and '.join(names.values())}. Importing that runs its code. "
            "If you trust it, pass allow_imports=True (--allow-imports)."
        )
    import_tensorflow()
    from .training.policy import Policy, load_agent

    return Policy(load_agent(saved, checkpoint, "cpu"), saved.config)


def export(
    run: PathLike, out: PathLike, *, checkpoint: str = "best", allow_imports: bool = False, onnx: bool = False
) -> ExportResult:
    """Write a saved agent as a SavedModel, a LiteRT file and optionally ONNX, which need no beliefrl."""
    policy = load(run, checkpoint=checkpoint, allow_imports=allow_imports)
    from .commands.export import export_agent

    return export_agent(policy.agent, Path(out), onnx)


def compare(
    agents: Sequence[str] = (),
    env: str | None = None,
    *,
    runs: Sequence[PathLike] = (),
    seeds: int | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> CompareResult:
    """Train each agent on `seeds` seeds (default 3), and write one report on them and on existing `runs`."""
    from .commands.compare import compare_agents

    given = _with_file(config, env=env, out=out, **settings)
    out = given.pop("out", None)
    return compare_agents(
        [agents] if isinstance(agents, str) else list(agents),
        _settings.check(given),
        existing=[Path(run) for run in runs],
        seeds=_settings.to_number("seeds", 3 if seeds is None else seeds, int, low=1, high=1000),
        out=None if out is None else Path(out),
        jobs=None if jobs is None else _settings.to_number("jobs", jobs, int, low=1),
    )
