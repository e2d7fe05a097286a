"""Several agents times several seeds on one environment, and a report on them."""

import json
import shutil
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import settings as _settings
from ..console import command, say
from ..envs.source import EnvSource
from ..errors import UsageError
from ..files import write_json
from ..reports.comparison import write_report
from ..reports.statistics import summarise
from ..results import AgentSummary, CompareResult
from ..settings import Config
from ..training.storage.rundir import Run, require_unused, slug
from .jobs import run_jobs
from .run_env import recipe_for

# A ranking is fair only where these agree, so labels show them even between different agents.
_TERMS = ("steps", "max_episode_steps", "wrapper", "resize", "grayscale", "flicker")


def compare_agents(
    agents: Sequence[str],
    settings: dict[str, Any],
    *,
    existing: Sequence[Path],
    seeds: int,
    out: Path | None,
    jobs: int | None,
) -> CompareResult:
    if not agents and not existing:
        raise UsageError("compare needs --agents and --env, or some run directories.")
    if settings and not agents:
        raise UsageError(f"{_settings.flag(next(iter(settings)))} is for new runs, and needs --agents.")
    asked = [*map(str, existing), *(["--agents", *agents, "--seeds", str(seeds)] if agents else [])]
    asked += _settings.as_words(settings)
    ray, first_seed = settings.pop("ray", None), settings.pop("seed", 0)
    chosen = {agent: _settings.choose({**settings, "agent": agent}) for agent in agents}
    configs = [_settings.resolve(choices) for choices in chosen.values()]
    configs += [Run.open(path).config for path in existing]
    if len(envs := {json.dumps([config.env, config.env_kwargs], sort_keys=True) for config in configs}) > 1:
        raise UsageError(
            f"The runs must share one environment and its keywords, not {' and '.join(sorted(envs))}."
        )
    if agents:
        EnvSource(recipe_for(configs[0])).close()  # A mistake here would fail every run.
    out = _claim(out, configs[0].env, settings, existing)

    planned = {
        out / f"{slug(agent)}-seed{seed}": {**choices, "seed": seed}
        for seed in range(first_seed, first_seed + seeds)
        for agent, choices in chosen.items()
    }
    failures = _train_missing(planned, ray, jobs)
    runs = [Run.open(path) for path in dict.fromkeys([*planned, *existing]) if path not in failures]
    groups: dict[str, list[Run]] = {
        agent: [] for agent in chosen if not any(r.config.agent == agent for r in runs)
    }
    groups |= _grouped(runs)
    scores = _final_scores(runs, jobs, failures)
    agent_of = {path: choices["agent"] for path, choices in planned.items()}

    summaries: list[AgentSummary] = []
    for label, members in groups.items():
        paths = [run.path for run in members]
        failed = [f"{p}: {error}" for p, error in failures.items() if p in paths or agent_of.get(p) == label]
        done = [scores[path] for path in paths if path in scores]
        speeds = [score["steps_per_second"] for score in done if "steps_per_second" in score]
        summaries.append(
            summarise(label, list(map(str, paths)), [s["return_mean"] for s in done], speeds, failed)
        )
    commands = [command("compare", *asked, "--out", out), ""]
    commands += [command(*_train_words(choices, path)) for path, choices in planned.items()]
    for path in existing:
        run = Run.open(path)
        choices = _settings.choices_behind(run.config, run.spec.observation_kind)
        commands.append(command(*_train_words(choices, path)))
    report = write_report(out, configs[0].env, summaries, _record(groups, out, jobs), commands)
    return CompareResult(str(report), summaries)


def _claim(out: Path | None, env: str, settings: Mapping[str, Any], existing: Sequence[Path]) -> Path:
    """The folder of this comparison. The same command finds the same one again."""
    text = json.dumps(settings, sort_keys=True)
    out = out or Path("runs") / f"compare-{slug(env)}-{zlib.crc32(f'{text}{existing}'.encode()) % 16**6:06x}"
    manifest = out / "compare.json"
    try:
        if not manifest.exists():
            require_unused(out)
            out.mkdir(parents=True, exist_ok=True)
            write_json(manifest, json.loads(text))
        earlier = json.loads(manifest.read_text())
    except (OSError, json.JSONDecodeError) as error:
        raise UsageError(f"Cannot use {out} for a comparison: {error}") from error
    if earlier != json.loads(text):
        raise UsageError(
            f"{out} holds a comparison with other settings: {json.dumps(earlier)}. Choose another --out."
        )
    return out


def _train_words(choices: Mapping[str, Any], path: Path) -> list[str]:
    return [*_settings.as_words(choices), "--out", str(path)]


def _train_missing(
    planned: Mapping[Path, dict[str, Any]], ray: str | None, jobs: int | None
) -> dict[Path, str]:
    """Returns the errors of the runs that failed."""
    missing = [path for path in planned if not (path / "result.json").exists()]
    remote = [path for path in missing if ray and not path.exists()]
    local = [path for path in missing if path not in remote]
    words = [
        ["resume", str(path)] if (path / "config.json").exists() else _train_words(planned[path], path)
        for path in local
    ]
    batches = [(local, run_jobs([[*job, "--quiet"] for job in words], jobs))]
    if ray and remote:
        from .ray_jobs import train_on_ray

        batches.append((remote, train_on_ray({path: planned[path] for path in remote}, ray)))
    say(
        f"{len(planned) - len(missing)} of {len(planned)} runs are done already."
        if planned
        else "Reading the runs."
    )
    failures = {}
    for paths, outcomes in batches:
        for index, outcome in outcomes:
            if outcome.error:
                failures[paths[index]] = outcome.error
                say(f"{paths[index]} failed: {outcome.error}")
            else:
                say(f"{paths[index]}: return {json.loads(outcome.output)['return_mean']:.4g}")
    return failures


def _grouped(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs that differ only in their seed. A label has the agent, and the flags that set its groups apart."""

    configs = [run.config for run in runs]

    def differences(config: Config) -> list[str]:
        rivals = [other for other in configs if other.agent == config.agent]
        names = [name for name in _settings.FIELDS if name not in ("seed", "device", "ray")]
        values = {name: [getattr(c, name) for c in (configs if name in _TERMS else rivals)] for name in names}
        varied = [name for name in names if any(value != getattr(config, name) for value in values[name])]
        derived = _settings.DERIVED if set(varied) - set(_settings.DERIVED) else ()
        return _settings.as_words({name: getattr(config, name) for name in varied if name not in derived})

    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(" ".join([run.config.agent, *differences(run.config)]), []).append(run)
    return groups


def _final_scores(
    runs: Sequence[Run], jobs: int | None, failures: dict[Path, str]
) -> dict[Path, dict[str, Any]]:
    """Each run's own result. A run that was stopped early has none, and is evaluated now."""
    finished = [run for run in runs if (run.path / "result.json").exists()]
    scores = {run.path: json.loads((run.path / "result.json").read_text()) for run in finished}
    stopped = [run for run in runs if run.path not in scores]
    words = [["eval", str(run.path), "--episodes", str(run.config.final_episodes)] for run in stopped]
    for index, outcome in run_jobs(words, jobs):
        if outcome.error:
            failures[stopped[index].path] = outcome.error
        else:
            scores[stopped[index].path] = json.loads(outcome.output)
    return scores


def _record(groups: Mapping[str, list[Run]], out: Path, jobs: int | None) -> dict[str, Path]:
    """A folder with one episode of each group's first run."""
    folders, words = {}, []
    for label, members in groups.items():
        if members:
            checkpoint = members[0].checkpoint("best")
            name = f"{slug(label)}-{zlib.crc32(checkpoint.read_bytes()) if checkpoint.exists() else 0:08x}"
            folders[label] = out / "recordings" / name
            if not (folders[label] / "episode-000.png").exists():
                shutil.rmtree(folders[label], ignore_errors=True)
                words.append(
                    ["eval", str(members[0].path), "--episodes", "1", "--record", str(folders[label])]
                )
    for index, outcome in run_jobs(words, jobs):
        if outcome.error:
            say(f"Could not record {words[index][1]}: {outcome.error}")
    return folders
