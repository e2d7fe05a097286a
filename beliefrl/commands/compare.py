"""Agents, varied settings and baselines, times environments and seeds; and one report on them."""

import dataclasses
import json
import shutil
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import settings
from ..envs.loading.controllers import find_controller
from ..envs.pools.info import reductions
from ..errors import UsageError
from ..reports.comparison import write_report
from ..reports.statistics import aggregate, note_on_seeds, summarise
from ..results import AgentSummary, CompareResult
from ..settings import Config, as_words
from ..settings.schema import PREPROCESSING
from ..system.console import command, notice, say
from ..system.files import make_folder, read_json, write_json
from ..training.storage.rundir import Run, slug
from .arms import Arm, combinations, env_label, grouped, notes_on_inputs, unasked_differences
from .jobs import run_jobs
from .run_env import check_env, choose_with_parent
from .study import claim, final_scores, folder_name, train_missing, train_words

_OF_A_BASELINE = (
    "env",
    "env_kwargs",
    "eval_env_kwargs",
    "eval_max_steps",
    "info",
    "restarts",
    *PREPROCESSING,
)


@dataclasses.dataclass(frozen=True)
class Grid:
    agents: Sequence[str]
    envs: Sequence[str]  # Empty where `shared` names the one environment.
    variations: Mapping[str, list[Any]]
    baselines: Sequence[str]
    seeds: int
    shared: Mapping[str, Any]  # The settings of every new run.
    existing: Sequence[Path]


def compare_grid(grid: Grid, out: Path | None, jobs: int | None, config_file: object) -> CompareResult:
    _check(grid)
    existing = [Run.open(path) for path in dict.fromkeys(grid.existing)]
    shared = {name: value for name, value in grid.shared.items() if name not in ("ray", "seed")}
    arms, planned = _plan(grid, shared)
    configs = {env_label(run.config): run.config for run in existing}
    for env in filter(None, grid.envs or [shared.get("env", "")]):
        config = dataclasses.replace(Config(**shared), env=env)
        check_env(config)
        configs[env_label(config)] = config
    more = f"{list(grid.existing)}{[*grid.envs, *grid.variations] or ''}"
    out = claim(out, "compare", next(iter(configs.values())).env if configs else "init", shared, more)

    planned = {out / path: choices for path, choices in planned.items()}
    for arm in arms:
        arm.paths = [out / path for path in arm.paths]
    failures = train_missing(planned, grid.shared.get("ray"), jobs)
    runs = {path: Run.open(path) for path in planned if path not in failures} | {
        run.path: run for run in existing
    }
    _add_existing(arms, runs, existing)
    scores = final_scores(list(runs.values()), jobs, failures)
    first_runs = [
        (arm, runs[path]) for arm in arms for path in [path for path in arm.paths if path in runs][:1]
    ]
    configs |= {
        arm.env: run.config for arm, run in reversed(first_runs) if not set(arm.varied) & set(_OF_A_BASELINE)
    }
    baselines = _score_baselines(grid.baselines, configs, out, jobs, scores, failures)

    order = list(dict.fromkeys(arm.env for arm in (*arms, *baselines)))
    results = [
        _summary(arm, runs, scores, failures)
        for arm in sorted([*arms, *baselines], key=lambda arm: order.index(arm.env))
    ]
    notes, differences = note_on_seeds(results), {}
    for env in order:
        rivals = {arm.label: run.config for arm, run in first_runs if arm.env == env}
        notes += [note for note in notes_on_inputs(rivals, list(grid.variations)) if note not in notes]
        if rows := unasked_differences(rivals, list(grid.variations)):
            differences[env] = rows
    if differences:
        notes.append("The arms also differ in their own defaults; the report lists those.")
    for note in notes:
        notice(note)
    result = CompareResult(
        str(out / "report.html"), results, str(out / "results.csv"), aggregate(results), notes
    )
    recordings = _record(first_runs, len(order) > 1, out, jobs)
    write_report(result, differences, recordings, _commands(grid, out, config_file, planned, existing))
    return result


def _check(grid: Grid) -> None:
    if not (grid.agents or grid.existing or grid.baselines):
        raise UsageError("compare needs --agents and --env, or some run directories.")
    if grid.envs and "env" in grid.shared:
        raise UsageError("Give --env or --envs, not both.")
    if not grid.agents and not grid.existing and not (grid.envs or "env" in grid.shared):
        raise UsageError("--baselines need an environment: give --env or --envs.")
    for name in [*grid.variations, *grid.shared] if not grid.agents else ():
        if name in grid.variations or not grid.baselines or name not in (*_OF_A_BASELINE, "final_episodes"):
            raise UsageError(f"{settings.flag(name)} is for new runs, and needs --agents.")
    for name in grid.variations.keys() & grid.shared.keys():
        raise UsageError(f"{settings.flag(name)} is both set and varied.")
    for name in grid.baselines:
        find_controller(name)
    reductions(grid.shared.get("info", ()))


def _plan(grid: Grid, shared: Mapping[str, Any]) -> tuple[list[Arm], dict[Path, dict[str, Any]]]:
    """Paths are relative to the comparison's folder. A setting that an agent ignores makes no new arm."""
    arms: dict[tuple[str, str], Arm] = {}
    planned, first_seed = [], grid.shared.get("seed", 0)
    for env in grid.envs or [shared.get("env", "")]:
        for agent in grid.agents:
            for varied in combinations(grid.variations):
                chosen = choose_with_parent({**shared, **varied, "agent": agent, "env": env})[0]
                config = settings.resolve(chosen)
                applied = {name: value for name, value in varied.items() if name in chosen}
                arm = Arm(env_label(config, leave_out=varied), agent, applied)
                if arms.setdefault((arm.env, arm.label), arm) is arm:
                    stem = Path(
                        folder_name(env) if grid.envs else "",
                        folder_name(arm.label.replace(" --", "-").replace(" ", "_")),
                    )
                    for seed in range(first_seed, first_seed + grid.seeds):
                        arm.paths.append(stem.with_name(f"{stem.name}-seed{seed}"))
                        planned.append((arm.paths[-1], {**chosen, "seed": seed}))
    # Seed by seed, so that a study that is stopped early has something of every arm.
    return list(arms.values()), dict(sorted(planned, key=lambda run: run[1]["seed"]))


def _add_existing(arms: list[Arm], runs: Mapping[Path, Run], existing: Sequence[Run]) -> None:
    """Each joins the arm that it differs from only in its seed, or else starts one."""
    envs = {path: env_label(run.config) for path, run in runs.items()}
    for env in dict.fromkeys(envs[run.path] for run in existing):
        for label, members in grouped([run for run in runs.values() if envs[run.path] == env]).items():
            paths = [run.path for run in members]
            arm = next((arm for arm in arms if set(arm.paths) & set(paths)), None)
            if arm is None:
                arms.append(Arm(env, label, paths=paths))
            else:
                arm.paths += [path for path in paths if path not in arm.paths]


def _score_baselines(
    names: Sequence[str],
    configs: Mapping[str, Config],
    out: Path,
    jobs: int | None,
    scores: dict[Path, dict[str, Any]],
    failures: dict[Path, str],
) -> list[Arm]:
    """Each score is kept as a file, and goes into `scores` or `failures` under that file's path."""
    arms, missing = [], {}
    for env, config in configs.items():
        values = vars(config.as_evaluated())
        terms = as_words({name: values[name] for name in _OF_A_BASELINE if values[name]})
        for name in dict.fromkeys(names):
            words = ["eval", "--controller", name, "--episodes", str(config.final_episodes), *terms]
            path = out / "baselines" / f"{slug(name)}-{zlib.crc32(repr(words).encode()):08x}.json"
            arms.append(Arm(env, name, paths=[path]))
            if path.exists():
                scores[path] = read_json(path)
            else:
                missing[path] = words
    for path, outcome in run_jobs(missing, jobs):
        if outcome.error:
            failures[path] = outcome.error
            say(f"The baseline {missing[path][2]} failed: {outcome.error}")
        else:
            scores[path] = json.loads(outcome.output)
            make_folder(path.parent)
            write_json(path, scores[path])
    return arms


def _summary(
    arm: Arm, runs: Mapping[Path, Run], scores: Mapping[Path, Any], failures: Mapping[Path, str]
) -> AgentSummary:
    folders = [str(path) for path in arm.paths if path in runs]
    failed = [f"{path}: {failures[path]}" for path in arm.paths if path in failures]
    blank = AgentSummary(arm.agent, folders, [], None, None, None, failed, arm.env, arm.varied)
    return summarise(blank, [scores[path] for path in arm.paths if path in scores])


def _record(
    first_runs: Sequence[tuple[Arm, Run]], name_envs: bool, out: Path, jobs: int | None
) -> dict[str, Path]:
    """A folder with one episode of each arm's first run."""
    folders, missing = {}, {}
    for arm, run in first_runs:
        checkpoint = run.checkpoint("best")
        name = f"{slug(arm.label)}-{zlib.crc32(checkpoint.read_bytes()) if checkpoint.exists() else 0:08x}"
        folder = folders[f"{arm.label} on {arm.env}" if name_envs else arm.label] = out / "recordings" / name
        if not (folder / "episode-000.png").exists():
            shutil.rmtree(folder, ignore_errors=True)
            missing[folder] = ["eval", str(run.path), "--episodes", "1", "--record", str(folder)]
    for folder, outcome in run_jobs(missing, jobs):
        if outcome.error:
            say(f"Could not record {missing[folder][1]}: {outcome.error}")
    return folders


def _commands(
    grid: Grid, out: Path, config_file: object, planned: Mapping[Path, Any], existing: Sequence[Run]
) -> list[str]:
    """The comparison's own, then that of each run."""
    words = [*map(str, grid.existing), *as_words(grid.shared)]
    for flag, names in (("--agents", grid.agents), ("--envs", grid.envs), ("--baselines", grid.baselines)):
        words += [flag, *names] if names else []
    words += ["--seeds", str(grid.seeds)] if grid.agents else []
    words += ["--config", str(config_file)] if config_file else []
    for name, values in grid.variations.items():
        texts = [str(value[0] if isinstance(value, tuple) and len(value) == 1 else value) for value in values]
        if not any("," in text or text.startswith(("(", "{")) for text in texts):  # Those need a config file.
            words += ["--vary", f"{name}={','.join(texts)}"]
    behind = {run.path: settings.choices_behind(run.resolved()) for run in existing}
    each = [command(*train_words(choices, path)) for path, choices in {**planned, **behind}.items()]
    return [command("compare", *words, "--out", out), "", *each]
