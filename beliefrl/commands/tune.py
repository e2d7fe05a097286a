"""Searching for better settings, and checking on fresh seeds that they are better."""

import collections
import json
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from optuna.trial import TrialState

from .. import settings
from ..errors import TrainingError, UsageError
from ..reports.comparison import write_curves
from ..reports.pages import write_page
from ..reports.statistics import summarise, table
from ..reports.trials import draw_trials
from ..results import AgentSummary, TuneResult
from ..settings.inheriting import inherited
from ..settings.search_space import Space, require_effects, usual_space, values_of
from ..system.console import command, notice
from ..system.files import atomic_write, locked
from ..training.storage.rundir import Run
from .jobs import keeping_workers
from .run_env import check_env, choose_with_parent
from .search import STATES, Search, excess_of, run_number, using_database
from .study import claim, final_scores, folder_name, set_aside_outdated, train_missing


@keeping_workers()
def tune_agent(
    given: Mapping[str, Any],
    space: Space | None,
    *,
    trials: int,
    seeds: int,
    out: Path | None,
    jobs: int | None,
) -> TuneResult:
    if given.get("offline"):
        raise UsageError("tune needs returns from an environment. Try offline settings with compare --vary.")
    if given.get("ray") or given.get("eval_every") == 0 or given.get("target_return") is not None:
        raise UsageError(
            "tune runs whole trials here, and needs their evaluations. "
            "Leave out --ray, --target-return and --eval-every 0."
        )
    chosen, parent = choose_with_parent(given)
    config = settings.resolve(chosen)
    space = usual_space(chosen) if space is None else space
    for name in space.keys() & given.keys():
        raise UsageError(f"{settings.flag(name)} is both set and searched.")
    require_effects(space, chosen)
    if parent:
        for name, entry in space.items():
            for value in values_of(entry):
                inherited(parent.config, {**given, name: value})  # It refuses other networks.
    check_env(config)
    # Beside --env, --init would no longer bring the keywords.
    kwargs = {name: chosen[name] for name in ("env_kwargs", "eval_env_kwargs") if chosen.get(name)}
    fixed = {**given, "agent": config.agent, "env": config.env, "steps": config.steps, **kwargs}
    out = claim(out, "tune", f"{config.agent}-{config.env}", {**fixed, "space": space})
    with locked(out):
        if set_aside_outdated(sorted(out.glob("trials/[0-9]*"))):
            (out / "optuna.db").unlink(missing_ok=True)  # Its scores are of those runs.
        with using_database(out):
            search = Search(out, fixed, chosen, space)
            search.run(trials, jobs)
        return _confirm(search, fixed, out, seeds, jobs)


def _confirm(search: Search, fixed: Mapping[str, Any], out: Path, seeds: int, jobs: int | None) -> TuneResult:
    """The best of many noisy trials looks better than it is, so it is trained again beside the defaults."""
    trials = [trial for trial in search.trials() if trial.state in STATES]
    errors = [trial.user_attrs["error"] for trial in trials if "error" in trial.user_attrs]
    if not (complete := [trial for trial in trials if trial.state == TrialState.COMPLETE]):
        raise TrainingError(
            "No trial finished; the same command tries them again. "
            f"The first failure was {errors[0] if errors else 'unknown'}"
        )
    best = search.settings_of(max(complete, key=lambda trial: (-excess_of(trial), trial.value)))
    first = fixed.get("seed", 0)
    arms = {"best": (folder_name(f"best {json.dumps(best)}").rpartition("-")[2], best), "defaults": ("", {})}
    planned = {
        name: {
            out / "fresh" / "-".join(filter(None, (name, tag, f"seed{seed}"))): {
                **fixed,
                **tuned,
                "seed": seed,
            }
            for seed in range(first, first + seeds)
        }
        for name, (tag, tuned) in arms.items()
    }
    failures = train_missing(planned["best"] | planned["defaults"], None, jobs)
    summaries = []
    for name, paths in planned.items():
        runs = [Run.open(path) for path in paths if path not in failures]
        failed = [f"{path}: {failures[path]}" for path in paths if path in failures]
        blank = AgentSummary(
            name, [str(run.path) for run in runs], [], None, None, None, failed, fixed["env"]
        )
        summaries.append(summarise(blank, list(final_scores(runs, jobs, failures).values())))

    kept = {name: value for name, value in {**fixed, **best}.items() if name != "seed" and value is not None}
    text = tomli_w.dumps({name: json.dumps(v) if isinstance(v, dict) else v for name, v in kept.items()})
    with atomic_write(out / "best.toml") as file:
        file.write(text.encode())
    notice(verdict := _verdict(*summaries))
    rows = [
        (run_number(trial), STATES[trial.state], trial.value, search.settings_of(trial)) for trial in trials
    ]
    returns = [summary.returns for summary in summaries]
    means = [statistics.fmean(values) if values else None for values in returns]
    counts = dict.fromkeys(STATES.values(), 0) | collections.Counter(row[1] for row in rows)
    verdicts = [summary.within_limits for summary in summaries]
    files = str(out / "best.toml"), str(out / "report.html")
    result = TuneResult(*files, best, returns[0], returns[1], means[0], means[1], counts, *verdicts)
    write_page(
        Path(result.report),
        "tuning.html",
        title=f"Tuning {fixed['agent']} on {fixed['env']}",
        results=table(summaries),
        verdict=verdict,
        is_better=result.beats_defaults(),
        curves=write_curves(out / "curves.png", summaries),
        config=text,
        command=command("--config", out / "best.toml"),
        scatter=draw_trials(search.space, [row[1:] for row in rows]),
        trials=[
            ["trial", "state", "score", *search.space],
            *([*row[:3], *map(row[3].get, search.space)] for row in rows),
        ],
        failures=errors + [failure for summary in summaries for failure in summary.failures],
    )
    return result


def _verdict(tuned: AgentSummary, usual: AgentSummary) -> str:
    best, defaults = tuned.returns, usual.returns
    if not (best and defaults):
        return "Runs on the fresh seeds failed, so the best settings are not confirmed."
    if tuned.within_limits is False:
        others = "Keep the defaults, which do not." if usual.within_limits else "So do the defaults."
        return f"On fresh seeds the best trial's settings break a limit. {others}"
    if usual.within_limits is False:
        return "On fresh seeds the best settings keep to the limits, and the defaults do not."
    if statistics.fmean(best) <= statistics.fmean(defaults):
        return "On fresh seeds the best trial's settings are no better than the defaults. Keep the defaults."
    if min(best) > max(defaults) and min(len(best), len(defaults)) >= 3:
        return "On fresh seeds, every run with the best settings beat every run with the defaults."
    return (
        "On fresh seeds the best settings lead on average, but that may be chance. More --seeds would tell."
    )
