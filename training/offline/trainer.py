"""Training on logs alone, and scoring that on the episodes that were held out, under the usual loop."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...agents import Agent
from ...envs.logs.episodes import Episode
from ...envs.source import EnvSource
from ...settings import entry_for
from ..backend.device import Compiler
from ..experience.demonstrations import Demonstrations
from ..experience.latest import Experience
from ..learner import Learner, steps_of
from ..scoring import Scoring
from ..storage import checkpoints
from ..storage.rundir import Run
from ..trainers.local import Trainer
from .held_out import HeldOut
from .split import Side, split
from .verdict import held_out_metrics, verdict

_UPDATES_PER_CALL = 20


def _earlier_sides(run: Run) -> list[Side]:
    """The split that this run saved, if it is resumed; or else that of the run of `--init`."""
    latest = run.checkpoint("latest")
    if not latest.exists() and run.config.init:
        latest = Run.open(run.config.init).checkpoint("latest")
    return (
        [Side(*side) for side in checkpoints.read_record(latest).get("sides", ())] if latest.exists() else []
    )


class OfflineTrainer(Trainer):
    """Trains without an environment. `--steps` counts the logged steps that it trains on."""

    def __init__(self, run: Run, agent: Agent, logs: Sequence[Episode]) -> None:
        self.logs, self.split = logs, split(logs, _earlier_sides(run))
        self._trained = Demonstrations(agent, run.config, self.split.trained)
        super().__init__(
            Learner(agent, Experience(None, None), run.config, 1, self._trained), Compiler(agent)
        )
        # A policy gradient is valid only for the policy's own actions, so such agents copy the logs instead.
        self.imitates = "replay" not in entry_for(run.config.agent, run.config.memory).traits
        self._practise = self.compiler(functools.partial(self.learner.practise, imitates=self.imitates))

    def warm_up(self, progress: bool, check_interrupt: Callable[[], None]) -> None:
        self._trained.start_statistics()

    def advance(self, until: int) -> int:
        left = until - int(self.learner.agent.steps.numpy())
        updates = min(_UPDATES_PER_CALL, math.ceil(left / self._trained.batch_steps))
        return steps_of(self._practise(np.int64(updates)))


class HeldOutScoring(Scoring):
    """The last weights are the result: picking a checkpoint on held-out episodes would bias the estimate."""

    def __init__(self, run: Run, trainer: OfflineTrainer, source: EnvSource | None) -> None:
        super().__init__(run, trainer, source, spent=0)
        self._offline, self._agent = trainer, trainer.learner.agent
        self._held_out = HeldOut(self._agent, trainer.compiler, trainer.split.held_out)

    def start(self, is_new: bool) -> None:
        pass

    def evaluate(self, is_last: bool = False) -> dict[str, float]:
        return held_out_metrics(self._held_out, self._agent) if self._held_out.episodes else {}

    def record(self) -> dict[str, Any]:
        return super().record() | {"sides": self._offline.split.sides}

    def result(self) -> dict[str, Any]:
        played = super().result() if self._source else {"return_mean": None, "return_std": None, "notes": []}
        judged = verdict(self._agent, self._offline.logs, self._held_out, self._offline.imitates)
        return played | judged | {"notes": judged["notes"] + played["notes"]}
