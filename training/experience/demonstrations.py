"""Recorded episodes: learned from before training, and rehearsed during it so that they are not forgotten."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ...agents import Agent
from ...agents.training_ops import anneal
from ...envs.logs.episodes import Episode
from ...networks.tensors import nest_map, repeat
from ...settings import Config
from .latest import Learn
from .replay import Replay
from .rows import Row

_BATCH_SIZE = 256
_WINDOW_WITHOUT_MEMORY = 8  # For policy agents, whose returns look ahead within a window.
_LAST_WEIGHT = 0.01
_CHUNKS = 8  # The statistics take the demonstrations for this many sessions.


def _rows(episode: Episode) -> Row:
    """With the row that leads from its last observation to the next episode."""
    time = np.arange(len(episode.rewards) + 1)
    last = time == time[-2]
    actions, rewards = (np.concatenate([x, np.zeros_like(x[:1])]) for x in (episode.actions, episode.rewards))
    ending = (last & episode.terminated, last & (not episode.terminated))
    return Row(episode.observations, time == 0, episode.masks, actions, rewards, *ending)


class Demonstrations(Replay):
    """A replay of one column that never changes, and so is not saved with the run.

    No belief was recorded, so a window starts with its episode or has a burn-in as long as itself.
    """

    def __init__(self, agent: Agent, config: Config, episodes: Sequence[Episode]) -> None:
        length = config.sequence_length or (config.t_max if agent.state_sizes else _WINDOW_WITHOUT_MEMORY)
        longest = max(len(episode.rewards) for episode in episodes)
        burn_in = length if agent.state_sizes and longest > length else 0
        self._rows = nest_map(lambda *pieces: np.concatenate(pieces)[:, None], *map(_rows, episodes))
        # The first rows come again at the end, so that windows can start anywhere.
        count = len(self._rows.first)
        size = length * math.ceil(
            (count + burn_in + 4 * length + (config.n_step or 1) + config.frame_stack) / length
        )
        own = dataclasses.replace(
            config,
            n_envs=1,
            t_max=length,
            sequence_length=length,
            burn_in=burn_in,
            align_sequences=True,
            replay="uniform",
            replay_size=size,
            batch_size=max(config.batch_size or 0, _BATCH_SIZE),
        )
        super().__init__(agent, own, columns=1)
        repeated = nest_map(lambda x: np.resize(x, (size, *x.shape[1:])), self._rows)
        nest_map(lambda variable, rows: variable.assign(rows[:, 0]), self._steps.storage, repeated)
        self._steps.written.assign(size)
        self.summary = (
            f"{len(episodes):,} episodes, of mean return {np.mean([e.rewards.sum() for e in episodes]):.4g}"
        )

    def start_statistics(self) -> None:
        """Scale inputs by the demonstrations, without counting them as steps."""
        rows = self._rows
        valid = ~np.roll(rows.first, -1, axis=0)
        for chunk in filter(len, np.array_split(np.arange(len(valid)), _CHUNKS)):
            seen = nest_map(lambda x: tf.constant(x[chunk]), (rows.observation, rows.reward, valid))  # noqa: B023
            self._agent.observe(*seen)
        self._agent.steps.assign(0)

    def rehearse(self, updates: tf.Tensor, learn: Learn) -> None:
        """Imitation fades, so that the agent can pass its teacher (Rajeswaran et al., 2018).

        But not before the agent has more experience of its own than it was shown: its values of other
        actions would still be guesses, and it would follow them.
        """
        horizon = max(self._config.schedule_steps or self._config.steps, 2 * len(self._rows.first))
        weight = tf.exp(anneal(0.0, math.log(_LAST_WEIGHT), self._agent.steps, horizon))

        def once() -> None:
            learn(self.read(self.draw()), burn_in=self._burn_in, lookahead=self._lookahead, imitation=weight)

        repeat(updates, once)
