"""A run's latest checkpoint: the trainer's variables, its replay, and what has been spent so far."""

from collections.abc import Mapping
from typing import Any

from ..settings import Config
from .scoring import Scoring
from .storage import checkpoints
from .storage.metrics import read_metrics
from .storage.migrations import is_made_anew
from .storage.rundir import Run
from .trainers.local import Trainer


class Saver:
    def __init__(self, run: Run, trainer: Trainer, scoring: Scoring) -> None:
        self._run, self._trainer, self._scoring = run, trainer, scoring
        self._agent, self._folder = trainer.learner.agent, run.path / "checkpoints"
        self._ring_logs = {
            name: checkpoints.RingLog(ring, self._folder / name, trainer.compiler)
            for name, ring in trainer.learner.experience.rings.items()
        }
        self._labels = checkpoints.labels_of(self._agent)
        self.train_seconds = 0.0
        self.final_steps = 0  # Of the episodes that scored the run, each time that it ended.

    def _record(self, pieces: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "train_seconds": self.train_seconds,
            "pieces": pieces,
            "labels": self._labels,
            "narrow_loss": self._scoring.selection.narrow_loss,
            "evaluation_steps": self._scoring.budget.spent,
            "final_steps": self.final_steps,
            "env": _env_of(self._run.config),
        }

    def create(self) -> None:
        with self._run.creating() as draft:
            record = self._record({name: [] for name in self._ring_logs})
            checkpoints.save(draft.checkpoint("latest"), self._trainer.variables(), record)

    def save(self) -> None:
        pieces = {name: log.save() for name, log in self._ring_logs.items()}
        checkpoints.save(self._folder / "latest.npz", self._trainer.variables(), self._record(pieces))
        for log in self._ring_logs.values():
            log.prune()

    def restore(self, before: Config) -> None:
        """In another environment, episodes restart and the best checkpoint has to earn its score again.

        The checkpoint says which environment it is from, so that it fits config.json before and after that
        is rewritten.
        """
        latest, budget = self._run.checkpoint("latest"), self._scoring.budget
        record, saved = checkpoints.read_record(latest), checkpoints.read_names(latest)
        env_changed = record.get("env", _env_of(before)) != _env_of(self._run.config)
        wanted = (self._trainer.learner if env_changed else self._trainer).variables()
        variables = {name: variable for name, variable in wanted.items() if not is_made_anew(name, saved)}
        checkpoints.restore(latest, variables)
        checkpoints.require_same_order(latest, self._agent)
        for name, target in self._agent.target_networks().items():
            if f"{name}/moved_at" not in saved:
                target.move(1.0, self._agent.steps)
        self.train_seconds = record["train_seconds"]
        budget.spent, self.final_steps = record.get("evaluation_steps", 0), record.get("final_steps", 0)
        if (result := self._run.result()) and "simulator_steps" in result:
            self.final_steps = result["simulator_steps"] - result["steps"] - budget.spent
        for name, log in self._ring_logs.items():
            log.restore(record["pieces"][name])
        read_metrics(self._run.path)  # Damage must show before anything is written.
        self._scoring.selection.restore(record.get("narrow_loss"), score_again=env_changed)
        if env_changed:
            checkpoints.restore(latest, variables)
            self.save()


def _env_of(config: Config) -> list[Any]:
    return [config.env, config.env_kwargs]
