"""Agents, varied settings, saved runs and baselines, times environments and seeds; and one report on them."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import settings
from ..envs.loading.controllers import find_controller
from ..envs.pools.info import reductions
from ..errors import UsageError
from ..limits import read_limits, with_limited
from ..reports.answer import answer, with_differences
from ..reports.comparison import write_report
from ..reports.statistics import aggregate, note_on_seeds, summarise
from ..results import AgentSummary, CompareResult
from ..settings import Config, as_words
from ..system.console import command, notice
from ..system.held import short_name
from ..training.storage.rundir import Run
from .arms import Arm, NamedArms, combinations, env_label, grouped, notes_on_inputs, unasked_differences
from .jobs import keeping_workers
from .matches import against_common_opponents, play_matches
from .run_env import as_evaluated, check_env, choose_with_parent
from .scores import OF_A_BASELINE, OF_A_SCORE, baseline_scoring, own_score, record, run_scoring, score
from .study import claim, folder_name, train_missing, train_words

_LONGEST_LABEL = 40


@dataclasses.dataclass(frozen=True)
class Grid:
    agents: Sequence[str]
    envs: Sequence[str]  # Empty where `shared` names the one environment.
    variations: Mapping[str, list[Any]]
    baselines: Sequence[str]
    seeds: int
    shared: Mapping[str, Any]  # The settings of every new run.
    existing: Sequence[Path]
    named: NamedArms

    @property
    def trains(self) -> bool:
        return bool(self.agents or self.named.trained)

    @property
    def saved(self) -> list[Path]:
        return list(
            dict.fromkeys([*self.existing, *(path for each in self.named.saved.values() for path in each)])
        )

    @property
    def controllers(self) -> dict[str, str]:
        """By their arms' names."""
        labels = [short_name(name) for name in self.baselines]
        named = {
            x if labels.count(x) == 1 else name: name for x, name in zip(labels, self.baselines, strict=True)
        }
        return named | self.named.controllers


@keeping_workers()
def compare_grid(grid: Grid, out: Path | None, jobs: int | None, config_file: object) -> CompareResult:
    _check(grid)
    existing = [Run.open(path) for path in grid.saved]
    shared = {name: value for name, value in grid.shared.items() if name not in ("ray", "seed")}
    arms, planned = _plan(grid, shared)
    judged = {run.path: _judged_in(run, grid, existing) for run in existing}  # Each run's terms of scoring.
    envs = {env_label(config): config for config in judged.values()}
    for env in filter(None, grid.envs or [shared.get("env", "")]):
        check_env(config := dataclasses.replace(Config(**shared), env=env))
        envs.setdefault(env_label(config), config)
    more = f"{grid.saved}{[*grid.envs, *grid.variations] or ''}"
    out = claim(out, "compare", next(iter(envs.values())).env if envs else "init", shared, more)

    planned = {out / path: choices for path, choices in planned.items()}
    for arm in arms:
        arm.paths = [out / path for path in arm.paths]
    failures = train_missing(planned, grid.shared.get("ray"), jobs)
    runs = {path: Run.open(path) for path in planned if path not in failures} | {
        run.path: run for run in existing
    }
    judged = _under_common_limits({path: run.config for path, run in runs.items()} | judged, grid)
    judged = against_common_opponents(judged, grid.shared.get("opponent", ()))
    _add_existing(arms, runs, judged, grid)
    firsts = [(arm, runs[path]) for arm in arms for path in [path for path in arm.paths if path in runs][:1]]
    for arm, run in reversed(firsts):
        if not set(arm.varied) & set(OF_A_BASELINE) or arm.name:
            envs[arm.env] = judged[run.path]

    scores = {
        path: own for path, run in runs.items() if judged[path] == run.config and (own := own_score(run))
    }
    commands = {
        path: run_scoring(run, judged[path], judged[path].final_episodes)
        for path, run in runs.items()
        if path not in scores
    }
    for env, config in envs.items():
        for name, controller in grid.controllers.items():
            key = Path(folder_name(f"{env} {name}"))
            arms.append(Arm(env, controller, paths=[key], name=name, is_baseline=True))
            commands[key] = baseline_scoring(controller, config)
    scores |= score(commands, out, jobs, failures)

    results, answers = [], []
    for env in dict.fromkeys(arm.env for arm in arms):
        rivals = [arm for arm in arms if arm.env == env]
        reference = next((place for place, arm in enumerate(rivals) if arm.is_baseline), 0)
        played = [[scores[path] for path in arm.paths if path in scores] for arm in rivals]
        summaries = with_differences(
            [_summary(arm, runs, scores, failures) for arm in rivals], played, reference
        )
        results += summaries
        answers.append(answer(summaries, reference, read_limits(envs[env].at_most if env in envs else ())))
    of_all = set.intersection(*[{*each.get("notes", ())} for each in scores.values()] or [set()])
    notes, differences = _notes(results, firsts, grid, sorted(of_all))
    lost = dict[Path, str]()
    matches = play_matches(arms, runs, envs, out, jobs, lost)
    notes += [f"The match {key} failed: {error}" for key, error in lost.items()]
    result = CompareResult(
        str(out / "report.html"),
        results,
        str(out / "results.csv"),
        aggregate(results),
        notes,
        answers,
        matches,
    )
    labels = [arm.label if len(answers) == 1 else f"{arm.label} on {arm.env}" for arm, _ in firsts]
    recordings = record(
        {
            label: run_scoring(run, judged[run.path], 1)
            for label, (_, run) in zip(labels, firsts, strict=True)
        },
        out,
        jobs,
    )
    write_report(result, differences, recordings, _commands(grid, out, config_file, planned, existing))
    return result


def _check(grid: Grid) -> None:
    if not (grid.trains or grid.saved or grid.controllers):
        raise UsageError("compare needs --agents and --env, or some run directories.")
    if grid.envs and "env" in grid.shared:
        raise UsageError("Give --env or --envs, not both.")
    if not grid.trains and not grid.saved and not (grid.envs or "env" in grid.shared):
        raise UsageError("--baselines need an environment: give --env or --envs.")
    scoring = ("final_episodes", *(OF_A_BASELINE if grid.controllers else OF_A_SCORE))
    for name in [*(() if grid.agents else grid.variations), *(() if grid.trains else grid.shared)]:
        if name in grid.variations or name not in scoring:
            raise UsageError(f"{settings.flag(name)} is for new runs, and needs --agents.")
    for name in grid.variations.keys() & grid.shared.keys():
        raise UsageError(f"{settings.flag(name)} is both set and varied.")
    for name in grid.controllers.values():
        find_controller(name)
    reductions(with_limited(grid.shared.get("info", ()), grid.shared.get("at_most", ())))


def _wanted_arms(grid: Grid) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name, if it has one, and the settings of each arm to train."""
    for agent in grid.agents:
        for varied in combinations(grid.variations):
            yield "", {**varied, "agent": agent}
    yield from grid.named.trained.items()


def _plan(grid: Grid, shared: Mapping[str, Any]) -> tuple[list[Arm], dict[Path, dict[str, Any]]]:
    """Paths are relative to the comparison's folder. A setting that an agent ignores makes no new arm."""
    arms: dict[tuple[str, str], Arm] = {}
    planned, first_seed = [], grid.shared.get("seed", 0)
    for env in grid.envs or [shared.get("env", "")]:
        for name, own in _wanted_arms(grid):
            chosen = choose_with_parent({**shared, "env": env, **own})[0]
            if not (config := settings.resolve(chosen)).env:
                raise UsageError("compare needs an environment to score in. Name it with --env.")
            applied = {key: value for key, value in own.items() if key in chosen and key != "agent"}
            arm = Arm(env_label(config, leave_out=() if name else own), config.agent, applied, name=name)
            if arms.setdefault((arm.env, arm.label), arm) is arm:
                words = " ".join([*filter(None, [name]), arm.agent, *as_words(applied)])
                stem = Path(
                    folder_name(env) if grid.envs else "",
                    folder_name(words.replace(" --", "-").replace(" ", "_")),
                )
                for seed in range(first_seed, first_seed + grid.seeds):
                    arm.paths.append(stem.with_name(f"{stem.name}-seed{seed}"))
                    planned.append((arm.paths[-1], {**chosen, "seed": seed}))
    # Seed by seed, so that a study that is stopped early has something of every arm.
    return list(arms.values()), dict(sorted(planned, key=lambda run: run[1]["seed"]))


def _judged_in(run: Run, grid: Grid, existing: Sequence[Run]) -> Config:
    """Flags that are not for new runs say how all the saved ones are scored. Else each keeps its own."""
    given = {name: grid.shared[name] for name in ("final_episodes", *OF_A_SCORE) if name in grid.shared}
    if run.config.env and (grid.trains or not given):
        return run.config
    env, kwargs = given.pop("env", None), given.pop("env_kwargs", None)
    config = as_evaluated(run.path, env, {} if env and kwargs is None else kwargs).config
    alike: dict[str, Any] = {
        "final_episodes": max(each.config.final_episodes for each in existing),
        "eval_max_steps": None,
    }
    for name in ("info", "at_most"):
        alike[name] = next(filter(None, (getattr(each.config, name) for each in existing)), ())
    return dataclasses.replace(config, **alike | given)


def _under_common_limits(judged: Mapping[Path, Config], grid: Grid) -> dict[Path, Config]:
    """An arm without limits is held to those of its rivals, or it could not be called within them."""
    limits = {
        env_label(config): config.at_most for config in reversed(list(judged.values())) if config.at_most
    }
    common = {}
    for path, config in judged.items():
        at_most = grid.shared.get("at_most") or config.at_most or limits.get(env_label(config), ())
        common[path] = dataclasses.replace(config, at_most=at_most, info=with_limited(config.info, at_most))
    return common


def _add_existing(
    arms: list[Arm], runs: Mapping[Path, Run], judged: Mapping[Path, Config], grid: Grid
) -> None:
    """Each joins the arm that it differs from only in its seed, or else starts one."""
    envs, named = {path: env_label(config) for path, config in judged.items()}, set[Path]()
    for name, paths in grid.named.saved.items():
        named.update(paths)
        for env in dict.fromkeys(envs[path] for path in paths):
            members = [path for path in paths if envs[path] == env]
            arms.append(Arm(env, runs[members[0]].config.agent, paths=members, name=name))
    for env in dict.fromkeys(envs[path] for path in grid.existing):
        rivals = [run for path, run in runs.items() if envs[path] == env and path not in named]
        for label, alike in grouped(rivals).items():
            paths = [run.path for run in alike]
            if arm := next((arm for arm in arms if set(arm.paths) & set(paths)), None):
                arm.paths += [path for path in paths if path not in arm.paths]
            else:
                # A long list of flags says less than the name that the user gave the run's folder.
                is_better_named = len(label) > _LONGEST_LABEL and len(paths) == 1
                arms.append(Arm(env, label, paths=paths, name=str(paths[0]) if is_better_named else ""))


def _summary(
    arm: Arm, runs: Mapping[Path, Run], scores: Mapping[Path, Any], failures: Mapping[Path, str]
) -> AgentSummary:
    folders = [path for path in arm.paths if path in runs]
    failed = [
        f"{arm.label if arm.is_baseline else path}: {failures[path]}"
        for path in arm.paths
        if path in failures
    ]
    unfinished = [str(path) for path in folders if not runs[path].result()]
    blank = AgentSummary(
        arm.agent,
        list(map(str, folders)),
        [],
        None,
        None,
        None,
        failed,
        arm.env,
        arm.varied,
        name=arm.label,
        unfinished=unfinished,
    )
    return summarise(blank, [scores[path] for path in arm.paths if path in scores])


def _notes(
    results: Sequence[AgentSummary], firsts: Sequence[tuple[Arm, Run]], grid: Grid, of_all: list[str]
) -> tuple[list[str], dict[str, Any]]:
    """They are said too, and begin with those `of_all` scores, such as of a key that may be misspelt.

    Also gives, for each environment, a table of the settings that nobody varied.
    """
    notes, differences = of_all + note_on_seeds(results), {}
    varied = [*grid.variations, *(name for own in grid.named.trained.values() for name in own)]
    for path in (path for summary in results for path in summary.unfinished):
        notes.append(
            f"{path} is unfinished, and is scored as it stands. Go on with: {command('resume', path)}"
        )
    for env in dict.fromkeys(summary.env for summary in results):
        rivals = {arm.label: run.config for arm, run in firsts if arm.env == env}
        notes += [note for note in notes_on_inputs(rivals, varied) if note not in notes]
        if rows := unasked_differences(rivals, varied):
            differences[env] = rows
    if differences:
        notes.append("The arms also differ in other settings; the report lists those.")
    for note in notes:
        notice(note)
    return notes, differences


def _commands(
    grid: Grid, out: Path, config_file: object, planned: Mapping[Path, Any], existing: Sequence[Run]
) -> list[str]:
    """The comparison's own, then that of each run."""
    words = [*map(str, grid.existing), *as_words(grid.shared)]
    for flag, names in (("--agents", grid.agents), ("--envs", grid.envs), ("--baselines", grid.baselines)):
        words += [flag, *names] if names else []
    words += ["--seeds", str(grid.seeds)] if grid.trains else []
    words += ["--config", str(config_file)] if config_file else []
    for name, values in grid.variations.items():
        texts = [str(value[0] if isinstance(value, tuple) and len(value) == 1 else value) for value in values]
        if not any("," in text or text.startswith(("(", "{")) for text in texts):  # Those need a config file.
            words += ["--vary", f"{name}={','.join(texts)}"]
    behind = {run.path: settings.choices_behind(run.resolved()) for run in existing}
    each = [command(*train_words(choices, path)) for path, choices in {**planned, **behind}.items()]
    return [command("compare", *words, "--out", out), "", *each]
