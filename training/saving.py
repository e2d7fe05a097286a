"""A run's latest checkpoint: the trainer's variables, its replay, and what has been spent so far."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..settings import Config
from ..settings.changing import cannot_change, differences
from ..settings.schema import PREPROCESSING
from ..system.held import short_name
from .build_keys import UNTRACED
from .scoring import Scoring
from .storage import checkpoints
from .storage.metrics import read_metrics
from .storage.rundir import Run
from .trainers.local import Trainer

_OF_A_TASK = ("experience/", "reward_level/")
_OF_A_SCORE = ("eval_env_kwargs", "eval_max_steps", "opponent", "at_most", *PREPROCESSING)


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

    def _record(self, pieces: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "train_seconds": self.train_seconds,
            "pieces": pieces,
            "labels": self._labels,
            **self._scoring.record(),
            "env": task_of(self._run.config),
        }

    def compile(self) -> None:
        """Now, and not at the first checkpoint."""
        for log in self._ring_logs.values():
            log.compile()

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
        """In another task, old steps would teach the old one, so training starts anew from the weights.

        The checkpoint says which environment it is from, so that it fits config.json before and after that
        is rewritten.
        """
        latest, budget = self._run.checkpoint("latest"), self._scoring.budget
        record, learner = checkpoints.read_record(latest), self._trainer.learner
        is_other = not before.offline and is_other_task(
            record["env"] or task_of(before), task_of(self._run.config)
        )
        variables = self._trainer.variables()
        if is_other:
            variables = {
                name: x for name, x in learner.variables().items() if not name.startswith(_OF_A_TASK)
            }
        changes = differences(before, self._run.config)
        try:
            checkpoints.restore(latest, variables)
        except checkpoints.MisfitError as error:
            suspects = [name for name in changes if name not in UNTRACED]
            raise cannot_change(suspects) if suspects else error from error
        checkpoints.require_same_order(latest, self._agent)
        self.train_seconds = record["train_seconds"]
        budget.spent, self._scoring.final_steps = record["evaluation_steps"], record["final_steps"]
        if result := self._run.result():  # The last scoring came after the checkpoint.
            taken = budget.spent + (0 if before.offline else result["steps"])
            self._scoring.final_steps = max(0, result.get("simulator_steps", 0) - taken)
        for name, log in {} if is_other else self._ring_logs.items():
            log.restore(record["pieces"][name])
        read_metrics(self._run.path)  # Damage must show before anything is written.
        is_judged_anew = is_other or any(name in _OF_A_SCORE for name in changes)
        self._scoring.selection.restore(record["worst_return"], score_again=is_judged_anew)
        if is_judged_anew:
            checkpoints.restore(latest, variables)
        if is_other:
            self._agent.schedule_start.assign(self._agent.steps)
            self.save()


def task_of(config: Config) -> list[Any]:
    return [config.env, config.env_kwargs, [_last_name(name) for name in config.wrapper], config.flicker]


def _last_name(reference: str) -> str:
    return short_name(reference).rpartition(":")[2]


def is_other_task(before: Sequence[Any], after: Sequence[Any]) -> bool:
    """Each is from `task_of`, or the start of that. What keeps its last name has only moved."""
    return _last_name(before[0]) != _last_name(after[0]) or before[1:] != after[1 : len(before)]
