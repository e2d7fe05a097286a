"""Playing whole episodes without learning."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..agents import Agent, Belief
from ..agents.batches import Decision
from ..console import notice
from ..envs.noise import NoiseStreams
from ..envs.pool import Pool, TimeStep
from ..errors import NonFiniteError
from .backend.device import Compiler

_FRESH, _SELECTION = 2, 3  # Seed streams; 0 and 1 are the agent's and the collectors'.


def fresh_seeds(seed: int, episodes: int) -> list[int]:
    """Of episodes that play no part in training or in choosing a checkpoint."""
    return np.random.default_rng([seed, _FRESH]).integers(2**31, size=episodes).tolist()


def selection_seeds(seed: int, steps: int, episodes: int) -> list[int]:
    return np.random.default_rng([seed, _SELECTION, steps]).integers(2**31, size=episodes).tolist()


def action_seed(episode_seed: int) -> list[int]:
    """Sampled actions get a stream apart from the environment's."""
    return [episode_seed, 1]


class Scores(NamedTuple):
    returns: list[float]
    lengths: list[int]
    cut_off: int  # How many episodes were still running at the cap.

    def mention_cut_offs(self) -> None:
        if self.cut_off:
            notice(
                f"{self.cut_off} of {len(self.returns)} evaluation episodes had not ended after "
                f"{max(self.lengths):,} steps, and were cut off at that cap (--eval-max-steps)."
            )


class Watcher(Protocol):
    """Follows the first environment of a pool through its episodes."""

    def begin(self, seed: int, step: TimeStep) -> None: ...

    def follow(self, decision: Decision, belief: Belief, step: TimeStep) -> None: ...

    def end(self) -> None: ...


class Evaluator:
    """An episode depends on its seed alone, whatever the pool's size. `cap` cuts off those that never end."""

    def __init__(self, agent: Agent, pool: Pool, compiler: Compiler, cap: int) -> None:
        self._agent, self._pool, self._cap = agent, pool, cap
        self._act = compiler.acting(agent.act, pool.size)

    def play(
        self,
        seeds: Sequence[int],
        *,
        deterministic: bool | None = None,
        wipe_memory: bool = False,
        watcher: Watcher | None = None,
    ) -> Scores:
        if deterministic is None:
            deterministic = self._agent.deterministic_by_default
        self._act.refresh()
        returns: list[float] = []
        lengths: list[int] = []
        cut_off = 0
        # In waves, each played to its end. Taking episodes as they finish would favour short ones.
        for start in range(0, len(seeds), self._pool.size):
            wave = self._play_wave(
                seeds[start : start + self._pool.size], deterministic, wipe_memory, watcher
            )
            returns += wave.returns
            lengths += wave.lengths
            cut_off += wave.cut_off
        return Scores(returns, lengths, cut_off)

    def _play_wave(
        self, seeds: Sequence[int], deterministic: bool, wipe_memory: bool, watcher: Watcher | None
    ) -> Scores:
        size, noise_size = self._pool.size, self._agent.noise_size
        running = np.arange(size) < len(seeds)
        padded = [*seeds, *[seeds[-1]] * (size - len(seeds))]
        streams = None if deterministic else NoiseStreams([action_seed(seed) for seed in padded], noise_size)
        no_noise = np.full([size, noise_size], 0.5, np.float32)
        returns, lengths = np.zeros(size), np.zeros(size, int)
        belief = blank = self._agent.initial_belief(size)
        step = self._pool.reset(padded)
        if watcher:
            watcher.begin(seeds[0], step)
        for _ in range(self._cap):
            noise = no_noise if streams is None else next(streams)
            decision, belief = self._act(step.observation, step.first, step.mask, belief, noise)
            step = self._pool.step(np.asarray(decision.action))
            if watcher:
                watcher.follow(decision, belief, step)
            memory = blank.memory if wipe_memory else belief.memory
            belief = belief._replace(memory=memory, reward=step.reward.astype(np.float32))
            returns += step.reward * running
            lengths += running
            running &= ~(step.terminated | step.truncated)
            if not running.any():
                break
        if watcher:
            watcher.end()
        if not np.isfinite(returns).all():
            raise NonFiniteError("the environment's reward during evaluation")
        return Scores(returns[: len(seeds)].tolist(), lengths[: len(seeds)].tolist(), int(running.sum()))
