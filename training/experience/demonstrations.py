"""Recorded episodes: learned from before training, and rehearsed during it so that they are not forgotten."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ...agents import Agent
from ...agents.schedule import Schedule
from ...envs.logs.episodes import Episode
from ...errors import UsageError
from ...networks.tensors import nest_map, repeat
from ...settings import Config
from .latest import Learn
from .replay import Replay
from .rows import Row

_BATCH_SIZE = 256
_WINDOW_WITHOUT_MEMORY = 8  # For policy agents, whose returns look ahead within a window.
_LAST_WEIGHT = 0.01
_CHUNKS = 32  # The statistics take the demonstrations for this many sessions.


def _rows(episode: Episode) -> Row:
    """With the row that leads from its last observation to the next episode."""
    time = np.arange(len(episode.rewards) + 1)
    last = time == time[-2]
    actions, rewards = (np.concatenate([x, np.zeros_like(x[:1])]) for x in (episode.actions, episode.rewards))
    ending = (last & episode.terminated, last & (not episode.terminated))
    # A step that was cut off needs the observation after it, to bootstrap from.
    valid = (time < time[-1]) & (~last | episode.terminated | episode.has_last_observation)
    return Row(episode.observations, time == 0, episode.masks, actions, rewards, *ending, valid)


class Demonstrations(Replay):
    """A replay of one column that never changes, and so is not saved with the run.

    No belief was recorded, so a window starts with its episode or has a burn-in as long as itself.
    """

    def __init__(
        self,
        agent: Agent,
        config: Config,
        episodes: Sequence[Episode],
        summary: Sequence[tuple[str, str]] = (),
    ) -> None:
        length = config.sequence_length or (config.t_max if agent.state_sizes else _WINDOW_WITHOUT_MEMORY)
        longest = max(len(episode.rewards) for episode in episodes)
        burn_in = length if agent.state_sizes and longest > length else 0
        self._rows = nest_map(lambda *pieces: np.concatenate(pieces)[:, None], *map(_rows, episodes))
        self._endings = [len(each.rewards) for each in episodes], [each.terminated for each in episodes]
        if agent.spec.state:  # It was not recorded.
            unknown = np.full((*self._rows.valid.shape, agent.spec.state_size), np.nan, np.float32)
            self._rows = self._rows._replace(state=(unknown,))
        if not self._rows.valid.any():
            raise UsageError(
                "Each logged episode is one step that is cut off, with no observation after it. "
                "Check --columns episode=, or mark the steps that end an episode as terminated."
            )
        # Rows that are not valid follow the last episode, so that its steps have windows too.
        padding = burn_in + 3 * length + (config.n_step or 1) + config.frame_stack + 1
        size = length * math.ceil((len(self._rows.first) + padding) / length)
        own = dataclasses.replace(
            config,
            n_envs=1,
            t_max=length,
            sequence_length=length,
            burn_in=burn_in,
            align_sequences=True,
            stored_state=False,
            replay="uniform",
            replay_size=size,
            at_most=(),
            batch_size=max(config.batch_size or 0, _BATCH_SIZE),
        )
        super().__init__(agent, own, columns=1)
        self._fill(nest_map(lambda rows: rows[:, 0], self._rows), size)
        horizon = max(config.schedule_steps or config.steps, 2 * len(self._rows.first))
        self._log_weight = Schedule(0.0, math.log(_LAST_WEIGHT), horizon)
        self.batch_steps = self._batch_windows * length
        self.summary = summary

    def _fill(self, rows: Row, size: int) -> None:
        count = len(rows.first)
        padded = nest_map(lambda x: np.concatenate([x, np.repeat(x[-1:], size - count, axis=0)]), rows)
        padded.first[count] = True
        nest_map(lambda variable, values: variable.assign(values), self._steps.storage, padded)
        # No window starts in the padding, and each has all its rows.
        self._steps.written.assign(count + self.windows.reach_on)

    def start_statistics(self) -> None:
        """Scale inputs by the demonstrations, without counting them as steps."""
        rows, level = self._rows, self._agent.scaler.level
        level.observe_endings(*map(tf.constant, self._endings))
        level.observe_rewards(*map(tf.constant, (rows.reward, rows.terminated, rows.valid)))
        for chunk in filter(len, np.array_split(np.arange(len(rows.valid)), _CHUNKS)):
            seen = nest_map(lambda x: tf.constant(x[chunk]), (rows.observation, rows.reward, rows.valid))  # noqa: B023
            self._agent.observe(*seen)
        self._agent.steps.assign(0)

    def rehearse(self, updates: tf.Tensor, learn: Learn) -> None:
        """Imitation fades, so that the agent can pass its teacher (Rajeswaran et al., 2018).

        But not before the agent has more experience of its own than it was shown: its values of other
        actions would still be guesses, and it would follow them.
        """
        weight = tf.exp(self._log_weight(self._agent.steps))

        def once() -> None:
            data, options = self.read(self.draw())
            learn(data, imitation=weight, **options)

        self.windows.refresh(1.0)  # Only the first call finds any.
        repeat(updates, once)

    def practise(self, updates: tf.Tensor, learn: Learn, imitates: bool) -> None:
        """Offline, the steps that are trained on are the run's steps."""

        def once() -> None:
            data, options = self.read(self.draw())
            learn(data, **options, **({"imitation": 1.0} if imitates else {}))
            own = data.valid if options["trained_steps"] is None else data.valid & options["trained_steps"]
            sequence = slice(self._layout.burn_in, self._layout.burn_in + self._layout.length)
            self._agent.steps.assign_add(tf.math.count_nonzero(own[sequence]))

        self.windows.refresh(1.0)
        repeat(updates, once)
