"""What `beliefrl.start` gives."""

import atexit
import dataclasses
import gc
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from concurrent.futures import Future
from functools import partial
from typing import Any, Self

import numpy as np

from ...envs.spaces.call_codec import batched, one_by_one
from ...errors import UsageError
from ...results import TrainResult
from ..loop import next_multiple
from ..storage.metrics import read_metrics
from ..storage.rundir import Run
from .plants import Plants
from .trainer import LiveTrainer

__all__ = ["LiveLearner"]

_CALLS_FOR_A_CHECKPOINT = 256


class LiveLearner:
    """An agent that learns from the calls of a loop that you own.

    Each session is learned from while the next is played, so `act` waits only if steps come faster than
    updates can follow. While a checkpoint is written, it goes on with the weights that it has. Which weights
    act never depends on timing, so a seed gives the same run again.
    """

    def __init__(self, run: Run, train: Callable[[Self], TrainResult]) -> None:
        """`train` runs the training loop, with a `LiveTrainer` that sets `started`."""
        self._run, self._config, self.run = run, run.config, str(run.path)
        self._is_batched = run.sources.get("n_envs") != "default" and "n_envs" in run.sources
        self.metrics: Mapping[str, float] = next(reversed(read_metrics(run.path)), {})
        self.started, self._ended = Future[LiveTrainer](), Future[TrainResult]()
        self.write_checkpoint: Callable[[], None]  # Set by `train`.
        self._is_closed, self._lock = False, threading.RLock()
        self._learning: Future[Any] | None = None  # The latest session.
        self._calls_without_waiting = 0
        self._thread = threading.Thread(target=self._train, args=(train,), name="beliefrl", daemon=True)
        self._thread.start()
        try:
            self._trainer: LiveTrainer = self._wait(self.started)
        except KeyboardInterrupt:
            self.started.add_done_callback(lambda done: done.result().submit(done.result().end))
            raise
        self._plants = Plants(self._trainer, run.config, has_masks=run.spec.action.masked)
        self._steps = int(self._trainer.learner.agent.steps.numpy())
        gc.collect()
        gc.freeze()  # A full collection would search all of TensorFlow's objects, for a tenth of a second.
        atexit.register(self.close)

    def _train(self, train: Callable[[Self], TrainResult]) -> None:
        try:
            self._ended.set_result(train(self))
        except BaseException as error:
            self._ended.set_exception(error)

    def note_metrics(self, row: Mapping[str, float]) -> None:
        self.metrics = row

    def _wait(self, task: Future[Any]) -> Any:
        """Raises what ended training, if that failed. After a callback has stopped it, the result is None."""
        futures.wait([task, self._ended], return_when=futures.FIRST_COMPLETED)
        if self._ended.done():
            self._ended.result()
        return task.result() if task.done() else None

    def _require_open(self) -> None:
        if self._is_closed:
            raise UsageError(f"This learner is closed. Go on with beliefrl.start(run={self.run!r}).")
        if self._ended.done():
            self._ended.result()

    def _each(self, name: str, value: Any, count: int) -> list[Any]:
        spec = self._run.spec if name == "observation" else None
        return one_by_one(name, value, count, spec) if self._is_batched else [value]

    def act(self, observation: Any, reward: Any = None, mask: Any = None) -> Any:
        """The action to take. `reward` is what the previous one earned, if the episode had one."""
        with self._lock:
            self._require_open()
            named = {"observation": observation, "reward": reward, "mask": mask}
            actions = self._plants.act(*(self._each(*pair, self._config.n_envs) for pair in named.items()))
            self._calls_without_waiting -= 1
            if self._plants.has_masks and not self._run.spec.action.masked:  # `load` must then ask for them.
                self._run = dataclasses.replace(self._run, spec=self._run.spec.maskable())
                self._trainer.submit(self._run.save_config)
            self._hand_over()
            return batched(actions) if self._is_batched else actions[0]

    def end(
        self,
        observation: Any,
        reward: Any = None,
        terminated: Any = True,
        *,
        which: Any = None,
        mask: Any = None,
    ) -> None:
        """An episode's last observation and reward. `terminated` is false if it was only cut off.

        With several plants, `which` has the flags or the numbers of those that ended; by default all.
        """
        with self._lock:
            self._require_open()
            count, plants = self._config.n_envs, self._chosen(which)
            named = {"observation": observation, "reward": reward, "terminated": terminated, "mask": mask}
            columns = [self._each(*pair, count) for pair in named.items()]
            self._plants.end(plants, *([column[plant] for plant in plants] for column in columns))
            self._hand_over()

    def _chosen(self, which: Any) -> list[int]:
        count, given = self._config.n_envs, np.atleast_1d(which)
        if which is None:
            return list(range(count))
        if given.dtype == bool and given.shape == (count,):
            return np.flatnonzero(given).tolist()
        plants = given.tolist()
        are_numbers = not plants or (given.dtype.kind in "iu" and given.ndim == 1)
        if not (are_numbers and len(set(plants) & set(range(count))) == len(plants)):
            raise UsageError(
                f"which must be {count} flags, or different numbers below {count}, not {which!r}."
            )
        return plants

    def _hand_over(self) -> None:
        trainer, call = self._trainer, self._trainer.actor.call
        while trainer.columns.has_session():
            session = trainer.columns.cut_session()
            if self._ended.done():
                continue
            if self._learning and self._calls_without_waiting <= 0:
                call.refresh(self._wait(self._learning))
            self._learning = trainer.submit(partial(trainer.learn, session))
            if not call.is_snapshot:
                self._wait(self._learning)
            before, self._steps = self._steps, self._steps + session.count_steps()
            if self._steps >= next_multiple(before, self._config.checkpoint_every):
                self._make_time_for_checkpoint()

    def save(self) -> None:
        """Write a checkpoint, and wait for that. It lacks only the steps of the session under way."""
        if threading.current_thread() is self._thread:  # In a callback.
            return self.write_checkpoint()
        with self._lock:
            self._require_open()
            done = self._trainer.submit(self.write_checkpoint)
            self._make_time_for_checkpoint()
        self._wait(done)

    def _make_time_for_checkpoint(self) -> None:
        if self._calls_without_waiting < -self._config.t_max:  # Or frequent ones would freeze the weights.
            self._calls_without_waiting = _CALLS_FOR_A_CHECKPOINT

    def close(self) -> None:
        """Learn from the last steps, and save. Leaving a `with` block does this, as does Python's exit."""
        if threading.current_thread() is self._thread:
            raise UsageError("A callback cannot close the learner. It can return True, to stop training.")
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
            atexit.unregister(self.close)
            gc.unfreeze()
            while any(entry.valid for column in self._trainer.columns.queues for entry in column):
                self._trainer.pad()
                self._hand_over()
            self._trainer.submit(self._trainer.end)
            self._ended.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
