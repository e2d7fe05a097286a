"""The training loop's side: sessions arrive from another thread, and no episodes can be played."""

import queue
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
import tensorflow as tf

from ...agents import Agent
from ...networks.tensors import nest_map
from ...settings import Config
from .. import assemble
from ..acting import Actor
from ..backend.device import Compiler
from ..columns import Columns, Entry, Moment
from ..learner import steps_of
from ..scoring import Scoring
from ..trainers.local import Trainer
from ..transitions import Session


class LiveTrainer(Trainer):
    """Does the tasks that it is given, in order. `started` is set once it waits for the first."""

    path, is_endless = "your own loop acts; updates and checkpoints run on a thread beside it", True

    def __init__(self, agent: Agent, config: Config, started: "Future[LiveTrainer]") -> None:
        super().__init__(assemble.make_learner(agent, config, None), Compiler(agent))
        self._started, self._tasks = started, queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]()
        self.actor = Actor(agent, self.compiler, config.n_envs, snapshot=True)
        self.columns = Columns(agent, config.n_envs, config.t_max, assemble.stored_every(agent, config))
        self._learn = self.compiler(
            lambda session: [self.learner.learn(session), self.actor.call.parameters()]
        )
        observation, belief = nest_map(
            np.asarray, (agent.blank_observation(config.n_envs), agent.initial_belief(config.n_envs))
        )
        legal = np.ones((config.n_envs, agent.spec.action.mask_size), bool)
        self.blank = Moment(observation, legal[:, 0].copy(), legal, belief.action, belief)
        self._compile()

    def _compile(self) -> None:
        """On a session without a valid step. Whatever that moves is put back."""
        blank, columns = self.blank, self.columns
        noise = np.zeros((len(blank.first), self.learner.agent.noise_size), np.float32)
        self.actor(blank.observation, blank.first, blank.mask, blank.belief, noise)
        before = [(variable, variable.numpy()) for variable in self.variables().values()]
        self.pad()
        self._learn(columns.cut_session())
        for variable, values in before:
            variable.assign(values)
        for column in columns.queues:
            column.clear()

    def pad(self) -> None:
        """Fill the columns up to a session, with rows that are not trained on."""
        while not self.columns.has_session():
            self.columns.shortest().append(Entry(self.blank, 0, valid=False))

    def submit(self, task: Callable[[], Any]) -> Future[Any]:
        self._tasks.put((task, done := Future[Any]()))
        return done

    def learn(self, session: Session) -> tf.Tensor:
        """Gives what `actor.call.refresh` takes."""
        status, parameters = self._learn(session)
        steps_of(status)
        return parameters

    def end(self) -> None:
        self.has_ended = True

    def advance(self, until: int) -> int:
        if not self._started.done():
            self.actor.call.refresh()
            self._started.set_result(self)
        task, done = self._tasks.get()
        done.set_result(task())
        return int(self.learner.agent.steps.numpy())


class NoScoring(Scoring):
    """Only the user can start an episode, so the last weights are the result."""

    def result(self) -> dict[str, Any]:
        taken = int(self._trainer.learner.agent.steps.numpy())
        return {"return_mean": None, "return_std": None, "simulator_steps": taken, "notes": []}
