"""Searching for better settings with Optuna, and checking on fresh seeds that they are better."""

import collections
import json
import sqlite3
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
import tomli_w
from optuna.trial import FrozenTrial, TrialState

from .. import settings
from ..envs.source import EnvSource
from ..errors import TrainingError, UsageError
from ..reports.comparison import draw_curves
from ..reports.pages import write_page, write_picture
from ..reports.statistics import summarise, table
from ..reports.trials import draw_trials
from ..results import AgentSummary, TuneResult
from ..settings.search_space import Space, usual_space
from ..system.console import command, notice, say
from ..system.files import atomic_write, locked
from ..training.storage.metrics import read_metrics
from ..training.storage.rundir import Run
from .jobs import Slot, run_job, side_by_side
from .run_env import choose_with_parent, recipe_for
from .study import claim, final_scores, folder_name, start_or_resume, train_missing

_EVALUATIONS, _EPISODES = 10, 16  # Of each trial.
_FIRST_TRIAL_SEED = 1000  # Above --seed, and so apart from the fresh seeds.
_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


def tune_agent(
    given: Mapping[str, Any],
    space: Space | None,
    *,
    trials: int,
    seeds: int,
    out: Path | None,
    jobs: int | None,
) -> TuneResult:
    if given.get("ray") or given.get("eval_every") == 0 or given.get("target_return") is not None:
        raise UsageError(
            "tune runs whole trials here, and needs their evaluations. "
            "Leave out --ray, --target-return and --eval-every 0."
        )
    chosen = choose_with_parent(given)[0]
    config = settings.resolve(chosen)
    if space is None:
        usual = usual_space(settings.entry_for(config.agent, config.memory).traits)
        space = {name: values for name, values in usual.items() if name not in chosen}
    for name in space.keys() & given.keys():
        raise UsageError(f"{settings.flag(name)} is both set and searched.")
    EnvSource(recipe_for(config)).close()  # A mistake here would fail every trial.
    fixed = {**given, "agent": config.agent, "env": config.env, "steps": config.steps}
    out = claim(out, "tune", f"{config.agent}-{config.env}", {**fixed, "space": space})
    with locked(out):
        search = _Search(out, fixed, space)
        search.run(trials, jobs)
        return _confirm(search, fixed, out, seeds, jobs)


class _Search:
    def __init__(self, out: Path, fixed: Mapping[str, Any], space: Space) -> None:
        self._out, self._fixed, self.space = out, fixed, space
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            study_name="beliefrl",
            storage=optuna.storages.RDBStorage("sqlite://", engine_kwargs=_sqlite(out / "optuna.db")),
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=_EVALUATIONS // 3),
            load_if_exists=True,
        )
        # A sampler that started alike after a stop would repeat its first trials.
        seed = (fixed.get("seed", 0) + len(self._study.trials)) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=6, seed=seed)

    def finished(self) -> list[FrozenTrial]:
        return [
            trial for trial in self._study.trials if trial.state in _STATES and trial.user_attrs.get("ended")
        ]

    def settings_of(self, trial: FrozenTrial | optuna.Trial) -> dict[str, Any]:
        """Optuna holds choices as JSON, because they may be lists."""
        return settings.check(
            {
                name: json.loads(value) if isinstance(value, str) else value
                for name, value in trial.params.items()
            }
        )

    def run(self, trials: int, jobs: int | None) -> None:
        for trial in self._study.get_trials(states=[TrialState.RUNNING]):  # Left by a stop. Their runs go on.
            self._study.tell(trial.number, state=TrialState.FAIL)
            self._study.enqueue_trial(trial.params, user_attrs=trial.user_attrs)
        done = len(self.finished())
        say(f"{done} of {trials} trials are done already.")
        use_gpus = self._fixed.get("device") != "cpu"
        for _, line in side_by_side([self._try_one] * (trials - done), jobs, use_gpus=use_gpus):
            say(line)

    def _suggest(self, trial: optuna.Trial) -> None:
        for name, entry in self.space.items():
            if isinstance(entry, list):
                trial.suggest_categorical(name, [json.dumps(value) for value in entry])
            elif settings.kind_of(name) is int:
                trial.suggest_int(name, **entry)
            else:
                trial.suggest_float(name, **entry)

    def _try_one(self, slot: Slot) -> str:
        trial = self._study.ask()
        self._suggest(trial)
        number = trial.user_attrs.get("run", trial.number)
        trial.set_user_attr("run", number)
        path, tried = self._out / "trials" / f"{number:03}", self.settings_of(trial)
        scoring = {"eval_every": max(1, self._fixed["steps"] // _EVALUATIONS), "eval_episodes": _EPISODES}
        seed = (self._fixed.get("seed", 0) + _FIRST_TRIAL_SEED + number) % 2**32
        choices = {
            **scoring,
            **self._fixed,
            **tried,
            "seed": seed,
            "final_episodes": 1,
            "checkpoint_every": 0,
        }
        scores: list[float] = []
        is_pruned = False

        def is_hopeless() -> bool:
            nonlocal is_pruned
            for score in [row["eval_return"] for row in read_metrics(path) if "eval_return" in row][
                len(scores) :
            ]:
                trial.report(score, len(scores))
                scores.append(score)
                is_pruned = trial.should_prune()
            return is_pruned

        error = run_job(start_or_resume(choices, path), slot, is_hopeless).error
        if slot.stop and slot.stop.is_set():
            return ""  # It stays open, for the next time.
        trial.set_user_attr("ended", True)
        if error and not is_pruned:
            trial.set_user_attr("error", f"{path}: {error}")
            self._study.tell(trial, state=TrialState.FAIL)
            return f"{path} failed: {error}"
        if error:
            self._study.tell(trial, state=TrialState.PRUNED)
            return f"{path}: pruned at {scores[-1]:.4g}"
        is_hopeless()  # Reads the last evaluations.
        score = statistics.fmean(scores[len(scores) // 2 :])
        self._study.tell(trial, score)
        return f"{path}: score {score:.4g} with {' '.join(settings.as_words(_rounded(tried)))}"


def _sqlite(path: Path) -> dict[str, Any]:
    """A path with ? or % in it cannot be written as a database URL."""
    return {"creator": lambda: sqlite3.connect(path, timeout=60), "poolclass": sqlalchemy.NullPool}


def _rounded(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: float(f"{value:.3g}") if isinstance(value, float) else value for name, value in values.items()
    }


def _confirm(
    search: _Search, fixed: Mapping[str, Any], out: Path, seeds: int, jobs: int | None
) -> TuneResult:
    """The best of many noisy trials looks better than it is, so it is trained again beside the defaults."""
    trials = search.finished()
    errors = [trial.user_attrs["error"] for trial in trials if "error" in trial.user_attrs]
    if not (complete := [trial for trial in trials if trial.state == TrialState.COMPLETE]):
        raise TrainingError(f"No trial finished. The first failure was {errors[0] if errors else 'unknown'}")
    best = _rounded(search.settings_of(max(complete, key=lambda trial: trial.value or 0.0)))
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
    notice(verdict := _verdict(*(summary.returns for summary in summaries)))
    rows = [
        (trial.user_attrs["run"], _STATES[trial.state], trial.value, search.settings_of(trial))
        for trial in trials
    ]
    report = write_page(
        out / "report.html",
        "tuning.html",
        title=f"Tuning {fixed['agent']} on {fixed['env']}",
        results=table(summaries),
        verdict=verdict,
        curves=write_picture(out / "curves.png", draw_curves(summaries)),
        config=text,
        command=command("--config", out / "best.toml"),
        scatter=draw_trials(search.space, [row[1:] for row in rows]),
        trials=[
            ["trial", "state", "score", *search.space],
            *([*row[:3], *map(row[3].get, search.space)] for row in rows),
        ],
        failures=errors + [failure for summary in summaries for failure in summary.failures],
    )
    returns = [summary.returns for summary in summaries]
    means = [statistics.fmean(values) if values else None for values in returns]
    counts = dict.fromkeys(_STATES.values(), 0) | collections.Counter(row[1] for row in rows)
    return TuneResult(
        str(out / "best.toml"), str(report), best, returns[0], returns[1], means[0], means[1], counts
    )


def _verdict(best: list[float], defaults: list[float]) -> str:
    if not (best and defaults):
        return "Runs on the fresh seeds failed, so the best settings are not confirmed."
    if statistics.fmean(best) <= statistics.fmean(defaults):
        return "On fresh seeds the best trial's settings are no better than the defaults. Keep the defaults."
    if min(best) > max(defaults) and min(len(best), len(defaults)) >= 3:
        return "On fresh seeds, every run with the best settings beat every run with the defaults."
    return (
        "On fresh seeds the best settings lead on average, but that may be chance. More --seeds would tell."
    )
