"""The user's calls of `act` and `end`, checked and turned into rows of sessions."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...envs.spaces.call_codec import SingleCalls
from ...envs.spaces.text import TextGuard
from ...errors import UsageError
from ...networks.tensors import nest_map
from ...settings import Config
from ..assemble import episode_cap
from ..columns import Entry, Moment
from .trainer import LiveTrainer

_LARGEST_REWARD = 1e38  # Training works in float32.
_MOST_AHEAD = 16  # Sessions.


class Plants:
    """Environments that are stepped elsewhere. A call that raises has changed nothing.

    Arguments are lists with an entry for each plant.
    """

    def __init__(self, trainer: LiveTrainer, config: Config, has_masks: bool) -> None:
        agent, self._trainer, self._t_max = trainer.learner.agent, trainer, config.t_max
        self._spec, self._noise_size, self.has_masks = agent.spec, agent.noise_size, has_masks
        self._calls, self._texts, self._belief = (
            SingleCalls(agent.spec),
            TextGuard(agent.spec),
            trainer.blank.belief,
        )
        self._cap, self._lengths = episode_cap(config, None), np.zeros(config.n_envs, int)
        self._random = np.random.default_rng([config.seed, 1, int(agent.steps.numpy())])
        self._unpaid: list[Entry | None] = [None] * config.n_envs  # The last action of each running episode.

    def _of(self, plant: int) -> str:
        return f"Plant {plant}: " * (len(self._unpaid) > 1)

    def _encoded(self, plant: int, observation: Any, mask: Any, ended: bool) -> tuple[Any, np.ndarray]:
        action = self._spec.action
        try:
            if mask is not None and not action.sizes:
                raise UsageError("A mask is for discrete actions, and these are continuous.")
            if mask is None and self.has_masks and not (ended or action.mask_parts):
                raise UsageError("Earlier steps had masks. Pass mask=, with all flags true if all are legal.")
            given = self._calls.encode(observation, None, mask, False, ended)
            self._texts.check(observation)
            if not all(np.isfinite(part).all() for part in given.parts):
                raise UsageError(
                    "The observation holds NaN or infinity. If a reading can be missing, give a number in "
                    "its place, with a flag beside it."
                )
        except UsageError as error:
            raise UsageError(f"{self._of(plant)}{error}") from error
        return given.parts, given.legal

    def _reward(self, plant: int, reward: Any) -> float:
        if reward is None:
            raise UsageError(
                f"{self._of(plant)}Pass reward=, which is what the previous action earned. If that ended an "
                "episode, call `end` first."
            )
        values = np.asarray(reward if np.isscalar(reward) or hasattr(reward, "__array__") else None)
        if values.dtype.kind not in "biuf" or values.size != 1 or not abs(values.item()) < _LARGEST_REWARD:
            raise UsageError(f"{self._of(plant)}The reward must be one finite number, not {reward!r}.")
        return float(values.item())

    def act(self, observations: Sequence[Any], rewards: Sequence[Any], masks: Sequence[Any]) -> list[Any]:
        plants = range(len(self._unpaid))
        parts, legal = zip(*(self._encoded(x, observations[x], masks[x], False) for x in plants), strict=True)
        paid = [self._reward(x, rewards[x]) if self._unpaid[x] else 0.0 for x in plants]
        for x in np.flatnonzero(self._lengths == self._cap).tolist():  # The agent needs whole episodes.
            self.end([x], [observations[x]], [rewards[x]], [False], [masks[x]])
        self._lengths += 1
        seen, mask = tuple(map(np.concatenate, zip(*parts, strict=True))), np.concatenate(legal)
        first = np.array([entry is None for entry in self._unpaid])
        before = self._belief._replace(reward=np.array(paid, np.float32))
        noise = self._random.random((len(plants), self._noise_size), np.float32)
        self._belief = nest_map(np.asarray, self._trainer.actor(seen, first, mask, before, noise))
        self.has_masks |= any(each is not None for each in masks)
        moment = Moment(seen, first, mask, self._belief.action, before)
        for plant, column in enumerate(self._trainer.columns.queues):
            if last := self._unpaid[plant]:
                last.reward, last.valid = paid[plant], True
            column.append(entry := Entry(moment, plant, valid=False))
            self._unpaid[plant] = entry
        return [self._calls.action(plant, np.array(moment.action[plant])) for plant in plants]

    def end(self, plants: Sequence[int], *columns: Sequence[Any]) -> None:
        """`columns` are the observations, rewards, flags of termination and masks of just these plants."""
        endings = []
        for plant, observation, reward, terminated, mask in zip(plants, *columns, strict=True):
            if (last := self._unpaid[plant]) is None:
                raise UsageError(f"{self._of(plant)}No episode is under way. Call `act` before `end`.")
            if np.ndim(terminated) or terminated not in (True, False):
                raise UsageError(f"{self._of(plant)}terminated must be True or False, not {terminated!r}.")
            encoded = self._encoded(plant, observation, mask, True)
            endings.append((plant, last, *encoded, self._reward(plant, reward), bool(terminated)))
        for plant, last, parts, legal, reward, terminated in endings:
            last.reward, last.valid, self._unpaid[plant] = reward, True, None
            last.terminated, last.truncated = terminated, not terminated
            column, blank = self._trainer.columns.queues[plant], self._trainer.blank
            if not terminated:
                seen = blank._replace(observation=parts, first=~blank.first, mask=legal)
                column.append(Entry(seen, 0, valid=False))
            self._keep_in_step(column, rows=self._lengths[plant] + (not terminated))
            self._lengths[plant] = 0

    def _keep_in_step(self, column: "collections.deque[Entry]", rows: int) -> None:
        """After an episode of that many rows. Those for last observations put a plant ahead of the others.

        One that lags is padded, which only works between its episodes. If it has none, the one that is far
        ahead leaves out whole episodes, since leaving out their last steps would bias what is learned.
        """
        lengths = list(map(len, self._trainer.columns.queues))
        if len(column) - rows - min(lengths) > _MOST_AHEAD * self._t_max:
            for _ in range(rows):
                column.pop()
        else:
            column.extend(
                Entry(self._trainer.blank, 0, valid=False) for _ in range(max(lengths) - len(column) - 1)
            )
