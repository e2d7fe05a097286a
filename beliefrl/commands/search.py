"""The trials of `tune`, which Optuna proposes and keeps on disk."""

import contextlib
import functools
import json
import sqlite3
import statistics
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy
from optuna.trial import FrozenTrial, TrialState

from .. import settings
from ..display import figure
from ..limits import excess, read_limits
from ..settings.search_space import Space, in_effect
from ..system.console import say
from ..system.files import replacing, writing
from ..training.storage.metrics import read_metrics
from .jobs import Slot, run_job, side_by_side
from .study import start_or_resume, wait_for_orphans

STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}
_EVALUATIONS, _EPISODES = 10, 16  # Of each trial.
_FIRST_TRIAL_SEED = 1000  # Above --seed, and so apart from the fresh seeds.
_NAME = "beliefrl"


def run_number(trial: FrozenTrial | optuna.Trial) -> int:
    """Optuna cannot reopen a failed trial, so a new one takes its run over."""
    return trial.user_attrs.get("run", trial.number)


def excess_of(trial: FrozenTrial) -> float:
    """By how much it breaks the limits; 0 if it does not."""
    return trial.user_attrs.get("excess", 0.0)


def _storage(path: Path) -> optuna.storages.RDBStorage:
    """A path with ? or % in it cannot be written as a database URL."""
    engine = {"creator": lambda: sqlite3.connect(path, timeout=60), "poolclass": sqlalchemy.NullPool}
    return optuna.storages.RDBStorage("sqlite://", engine_kwargs=engine)


def using_database(out: Path) -> contextlib.AbstractContextManager[None]:
    return writing(out, sqlalchemy.exc.OperationalError, optuna.exceptions.StorageInternalError)


def _later_figures(path: Path) -> dict[str, float]:
    """Means of the numbers from info, over the later half of a run's evaluations."""
    rows = [row for row in read_metrics(path) if "eval_return" in row]
    later = rows[len(rows) // 2 :]
    names = [name for name in later[-1] if name.startswith("eval_info/")]
    return {
        name.removeprefix("eval_info/"): float(np.mean([row[name] for row in later if name in row]))
        for name in names
    }


class Search:
    """`fixed` are the settings of every trial, and `chosen` the same with what they inherit."""

    def __init__(self, out: Path, fixed: Mapping[str, Any], chosen: Mapping[str, Any], space: Space) -> None:
        self._out, self._fixed, self._chosen, self.space = out, fixed, chosen, space
        self._limits = read_limits(chosen.get("at_most", ()))
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        if not (out / "optuna.db").exists():
            with replacing(out / "optuna.db") as draft:  # A kill must not leave half of its tables.
                draft.unlink(missing_ok=True)
                optuna.create_study(study_name=_NAME, storage=_storage(draft), direction="maximize")
        self._storage = _storage(out / "optuna.db")
        pruner = optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=_EVALUATIONS // 3)
        self._study = optuna.load_study(study_name=_NAME, storage=self._storage, pruner=pruner)
        # A sampler that started alike after a stop would repeat its first trials.
        seed = (fixed.get("seed", 0) + len(self._study.trials)) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=6, seed=seed)
        self._asking = threading.Lock()

    def trials(self) -> list[FrozenTrial]:
        """The latest try of each run."""
        return list({run_number(trial): trial for trial in self._study.trials}.values())

    def settings_of(self, trial: FrozenTrial | optuna.Trial) -> dict[str, Any]:
        """Those that have an effect. Optuna holds choices as JSON, because they may be lists."""
        values = {name: json.loads(x) if isinstance(x, str) else x for name, x in trial.params.items()}
        return in_effect(settings.check(values), self._chosen)

    def run(self, wanted: int, jobs: int | None) -> None:
        """Trials that were stopped or failed go on first."""
        unfinished = self._reopen()
        new = max(0, wanted - len(self.trials()))
        say(f"{len(self.trials()) - len(unfinished)} of {wanted} trials are done already.")
        wait_for_orphans([self._path(trial) for trial in unfinished])
        tasks = [functools.partial(self._try, trial) for trial in [*unfinished, *[None] * new]]
        for _, line in side_by_side(tasks, jobs, use_gpus=self._fixed.get("device") != "cpu"):
            say(line)

    def _reopen(self) -> list[optuna.Trial]:
        for trial in self.trials():
            if trial.state == TrialState.FAIL:
                self._study.enqueue_trial(trial.params, user_attrs={"run": run_number(trial)})
        for _ in self._study.get_trials(states=[TrialState.WAITING]):
            self._study.ask()
        study = self._storage.get_study_id_from_name(_NAME)
        numbers = [trial.number for trial in self.trials() if trial.state == TrialState.RUNNING]
        keys = [self._storage.get_trial_id_from_study_id_trial_number(study, number) for number in numbers]
        return [optuna.Trial(self._study, key) for key in keys]

    def _path(self, trial: optuna.Trial) -> Path:
        return self._out / "trials" / f"{run_number(trial):03}"

    def _suggest(self, trial: optuna.Trial) -> None:
        """A trial keeps the values that it has already."""
        for name, entry in self.space.items():
            if isinstance(entry, list):
                trial.suggest_categorical(name, [json.dumps(value) for value in entry])
            elif settings.kind_of(name) is int:
                trial.suggest_int(name, **entry)
            else:
                trial.suggest_float(name, **entry)

    def _choices(self, trial: optuna.Trial) -> dict[str, Any]:
        scoring = {"eval_every": max(1, self._fixed["steps"] // _EVALUATIONS), "eval_episodes": _EPISODES}
        seed = (self._fixed.get("seed", 0) + _FIRST_TRIAL_SEED + run_number(trial)) % 2**32
        own = {"seed": seed, "final_episodes": 1, "checkpoint_every": 0}
        return {**scoring, **self._fixed, **self.settings_of(trial), **own}

    def _try(self, reopened: optuna.Trial | None, slot: Slot) -> str:
        with self._asking:
            trial = reopened or self._study.ask()
            self._suggest(trial)
            reported = len(self._study.trials[trial.number].intermediate_values)
        path, is_pruned = self._path(trial), False

        def scores() -> list[float]:
            return [row["eval_return"] for row in read_metrics(path) if "eval_return" in row]

        def is_hopeless() -> bool:
            nonlocal reported, is_pruned
            for score in scores()[reported:]:
                trial.report(score, reported)
                reported, is_pruned = reported + 1, not self._limits and trial.should_prune()
            return is_pruned

        error = None
        if not (path / "result.json").exists():
            error = run_job(start_or_resume(self._choices(trial), path), slot, is_hopeless).error
        if slot.stop and slot.stop.is_set():
            return ""  # It stays open, for the next time.
        if error and not is_pruned:
            trial.set_user_attr("error", f"{path}: {error}")
            self._study.tell(trial, state=TrialState.FAIL)
            return f"{path} failed: {error}"
        if error:
            self._study.tell(trial, state=TrialState.PRUNED)
            return f"{path}: pruned at {figure(scores()[-1])}"
        is_hopeless()  # Reports the last evaluations.
        score = statistics.fmean(scores()[len(scores()) // 2 :])
        if self._limits:  # Keeping to them costs return, so such trials are not pruned either.
            trial.set_user_attr("excess", broken := excess(self._limits, _later_figures(path)))
            trial.set_constraint("limits", broken)
        self._study.tell(trial, score)
        return f"{path}: score {figure(score)} with {' '.join(settings.as_words(self.settings_of(trial)))}"
