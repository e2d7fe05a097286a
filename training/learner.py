"""What happens to each session: bookkeeping, a check for NaN, and the update. All of it compiles."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..agents import Agent
from ..agents.naming import prefixed
from ..envs.pools.info import OWN_RETURN, info_means, info_sums, reductions
from ..errors import MISSING_READINGS, NonFiniteError
from ..networks.recurrences import linear_scan
from ..settings import Config
from .experience.demonstrations import Demonstrations
from .experience.latest import Experience
from .transitions import Progress, Session, Transitions
from .update import UpdateResult, update


class _Fault(enum.IntEnum):
    NONE = 0
    OBSERVATION = 1
    REWARD = 2
    LOSS = 3


_SOURCES = {
    _Fault.OBSERVATION: "the environment's observation",
    _Fault.REWARD: "the environment's reward",
    _Fault.LOSS: "the loss or its gradient",
}


class Meter:
    """Running sums of some named values, and of how many were added."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self.sums = tf.Variable(tf.zeros([len(names) + 1], tf.float64), trainable=False)

    def add(self, values: Mapping[str, tf.Tensor], count: tf.Tensor | float = 1.0) -> None:
        ordered = (*(values[name] for name in self.names), count)
        self.sums.assign_add(tf.stack([tf.cast(value, tf.float64) for value in ordered]))

    def means_since(self, earlier: np.ndarray) -> dict[str, float]:
        """Empty if nothing was added since the sums were `earlier`."""
        *sums, count = self.sums.numpy() - earlier
        return {name: float(total / count) for name, total in zip(self.names, sums, strict=True) if count}


class InfoMeter:
    """Like a `Meter`, with a count for each value, since an episode need not give them all."""

    def __init__(self, entries: Sequence[str]) -> None:
        # Where a wrapper scales rewards, the task's own return takes the place of their sum.
        self._columns = [
            "episode_return" if name == OWN_RETURN else f"info/{name}" for name in reductions(entries)
        ]
        self.names: tuple[str, ...] = ()  # A column appears with its first value.
        self.sums = tf.Variable(info_sums([], self._columns).astype(np.float64), trainable=False)

    def means_since(self, earlier: np.ndarray) -> dict[str, float]:
        return info_means(self.sums.numpy() - earlier, self._columns)


class Learner:
    def __init__(
        self,
        agent: Agent,
        experience: Experience,
        config: Config,
        columns: int,
        demonstrations: Demonstrations | None = None,
    ) -> None:
        self.demonstrations = demonstrations
        self.agent, self.experience, self.config = agent, experience, config
        self._gamma = tf.Variable(float(config.gamma), trainable=False)  # Not compiled in, like a `Schedule`.
        self._episodes = Meter(["episode_return", "episode_length"])
        self._updates = Meter([*(f"loss/{name}" for name in agent.loss_names), *agent.metric_names])
        self._info = InfoMeter(config.info)
        self.meters: dict[str, Meter | InfoMeter] = {
            "episodes": self._episodes,
            "updates": self._updates,
            "info": self._info,
        }
        if demonstrations:
            self.meters["imitation"] = self._imitation = Meter(["loss/imitation"])
        self._so_far = tf.Variable(tf.zeros([2, columns], tf.float64), trainable=False)  # Return and length.
        self._longest = tf.Variable(0.0, dtype=tf.float64, trainable=False)
        self._worst = tf.Variable(np.inf, dtype=tf.float64, trainable=False)
        self._fault = tf.Variable([0, 0], dtype=tf.int64, trainable=False)  # The first fault, and its step.

    def tallies(self) -> dict[str, tf.Variable]:
        """Everything that workers merge by adding."""
        return self.agent.statistics() | {
            f"meter/{name}": self.meters[name].sums for name in ("episodes", "updates", "info")
        }

    def variables(self) -> dict[str, tf.Variable]:
        experience = prefixed("experience", self.experience.variables())
        tallies = {name: sums for name, sums in self.tallies().items() if sums is not self._info.sums}
        return self.agent.variables() | tallies | experience | {"episode_so_far": self._so_far}

    def longest_episode(self) -> int:
        """In steps, since this process started."""
        return int(self._longest.numpy())

    def worst_return(self) -> float:
        """Since this process started."""
        return float(self._worst.numpy())

    def status(self) -> tf.Tensor:
        """The steps taken, then the first fault and its step. `steps_of` reads it."""
        return tf.concat([[self.agent.steps], self._fault], axis=0)

    def learn(self, session: Session) -> tf.Tensor:
        """Returns the status."""
        data = session.transitions
        self._check(data)
        self._count_episodes(session.progress)
        if not isinstance(session.info, tuple):
            self._info.sums.assign_add(tf.cast(session.info, tf.float64))
        self.agent.prepare(data)
        before = self.agent.training_ops.updates.read_value()
        self.experience.feed(session, self._update)
        self.rehearse((self.agent.training_ops.updates - before + 1) // 2)
        # Only now, so that the update sees the inputs scaled as they were while acting.
        taken = self.agent.steps.read_value()
        self.agent.observe(tuple(part[:-1] for part in data.observations), data.rewards, data.valid)
        if session.steps:
            self.agent.steps.assign(taken + session.steps[0])
        self._check_losses()
        return self.status()

    def practise(self, updates: tf.Tensor, imitates: bool) -> tf.Tensor:
        """Offline: learn from that many minibatches of the logs, and count their steps. Gives the status."""
        assert self.demonstrations
        self.demonstrations.practise(updates, self._update, imitates)
        self._check_losses()
        return self.status()

    def rehearse(self, updates: tf.Tensor) -> None:
        """Learn from that many minibatches of demonstrations, if there are any."""
        if self.demonstrations:
            self.demonstrations.rehearse(updates, self._update)

    def _update(self, transitions: Transitions, **options: Any) -> UpdateResult:
        config = self.config
        result = update(
            self.agent,
            transitions,
            discount_factor=self._gamma,
            reward_norm=config.reward_norm,
            sequence_length=config.sequence_length,
            clip_rewards=config.clip_rewards,
            **options,
        )
        if "imitation" in options:
            self._imitation.add({"loss/imitation": result.losses.get("imitation", 0.0)})
        else:
            self._updates.add(prefixed("loss", result.losses) | result.metrics)
        return result

    def _count_episodes(self, data: Progress) -> None:
        gains = tf.cast(tf.stack([data.rewards, tf.cast(data.valid, tf.float32)], axis=1), tf.float64)
        goes_on = tf.cast(~data.first, tf.float64)[:, None]
        so_far = linear_scan(goes_on, gains, self._so_far.read_value())
        self._so_far.assign(so_far[-1])
        (returns, lengths), ends = (
            tf.unstack(so_far, axis=1),
            tf.cast(data.terminated | data.truncated, tf.float64),
        )
        self._longest.assign(tf.maximum(self._longest, tf.reduce_max(lengths)))
        self._worst.assign(tf.minimum(self._worst, tf.reduce_min(tf.where(ends > 0, returns, self._worst))))
        sums = {
            "episode_return": tf.reduce_sum(returns * ends),
            "episode_length": tf.reduce_sum(lengths * ends),
        }
        self._episodes.add(sums, tf.reduce_sum(ends))
        self.agent.scaler.level.observe_endings(lengths, data.terminated)

    def _check(self, data: Transitions) -> None:
        floats = [(_Fault.OBSERVATION, part[1:]) for part in data.observations if part.dtype.is_floating]
        for fault, values in (*floats, (_Fault.REWARD, data.rewards)):
            are_bad = ~tf.math.is_finite(tf.reshape(values, [*values.shape[:2], -1]))
            is_bad = tf.reduce_any(are_bad, axis=[1, 2])
            column = tf.argmax(tf.cast(tf.reduce_any(are_bad, axis=[0, 1]), tf.float32))
            before = tf.range(values.shape[0], dtype=tf.int64) < tf.argmax(tf.cast(is_bad, tf.float32))
            taken = tf.reduce_sum(tf.cast(data.valid & before[:, None], tf.int64))
            self._note_fault(
                int(fault) + len(_Fault) * column, tf.reduce_any(is_bad), self.agent.steps + taken + 1
            )

    def _check_losses(self) -> None:
        is_finite = tf.math.is_finite(tf.reduce_sum(self._updates.sums))
        self._note_fault(int(_Fault.LOSS), ~is_finite, self.agent.steps)

    def _note_fault(self, code: int | tf.Tensor, happened: tf.Tensor, step: tf.Tensor) -> None:
        """`code` holds the fault, and an observation's column as a multiple of `len(_Fault)`."""
        noted = tf.stack([tf.cast(code, tf.int64), step])
        self._fault.assign(tf.where(happened & (self._fault[0] == 0), noted, self._fault))


def steps_of(status: Any) -> int:
    """The steps taken, unless the status holds a fault."""
    steps, code, step = np.asarray(status).tolist()
    if code:
        column, fault = divmod(code, len(_Fault))
        detail = f"at flat index {column}. {MISSING_READINGS}" if fault == _Fault.OBSERVATION else ""
        raise NonFiniteError(_SOURCES[fault], step, detail)
    return steps
