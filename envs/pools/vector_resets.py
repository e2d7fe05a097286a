"""How a pool gets from one episode to the next, for each of Gymnasium's autoreset modes.

A pool has a step in which an ended episode resets, and the action is ignored. Only the mode NEXT_STEP has
one too. Otherwise there are two ways:

- a *merged* step is an episode's last and the next one's first. It lacks the last observation, which is
  needed only after a time limit;
- an environment that is *due* takes a throwaway step, and is then reset alone.
"""

import abc
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ...errors import UsageError
from .vector_encoded import EncodedVectorEnv, VectorStep
from .vector_reading import autoreset_mode


class Resets(abc.ABC):
    def __init__(self, env: EncodedVectorEnv) -> None:
        self._env, self._nowhere = env, np.zeros(env.size, bool)
        self.due, self._may_merge = self._nowhere, True

    def begin(self, may_merge: bool) -> None:
        """Call it before all the environments are reset."""
        self.due, self._may_merge = self._nowhere, may_merge

    def before_step(self, actions: np.ndarray) -> np.ndarray:
        """The actions to take, if some environment is due."""
        return actions

    def reset_due(self, arrays: Sequence[np.ndarray]) -> None:
        self._env.reset_into(arrays, self.due)

    @abc.abstractmethod
    def after_step(self, step: VectorStep, cut: np.ndarray) -> np.ndarray:
        """Sets `due`, and gives where the step is merged. `cut` are the episodes that the pool ends."""


class NextStep(Resets):
    """The environment resets an ended episode itself, in the next step."""

    def after_step(self, step: VectorStep, cut: np.ndarray) -> np.ndarray:
        if "final_obs" in step.info:
            raise UsageError(
                'This vector environment gives an info["final_obs"], so it resets within the last step. '
                'Set its metadata["autoreset_mode"] to AutoresetMode.SAME_STEP.'
            )
        self.due = cut
        return self._nowhere


class SameStep(Resets):
    """The environment resets within the last step, and puts that step's observation into the info."""

    def after_step(self, step: VectorStep, cut: np.ndarray) -> np.ndarray:
        merged = step.terminated & self._may_merge if self._env.resets_singly else step.ended
        self.due = (step.ended & ~merged) | cut
        if self.due.any():
            self._masks = step.arrays[-1].copy()
            self._env.show_last_observations(step, step.ended & ~merged)
        return merged

    def before_step(self, actions: np.ndarray) -> np.ndarray:
        return self._env.with_random_actions(actions, self.due, self._masks)


class Disabled(Resets):
    """The environment never resets by itself, and may not be stepped once it has ended."""

    def after_step(self, step: VectorStep, cut: np.ndarray) -> np.ndarray:
        merged = step.terminated & self._may_merge
        if merged.any():
            self._env.reset_into(step.arrays, merged)
        self._ended = step.ended & ~merged
        self.due = self._ended | cut
        return merged

    def before_step(self, actions: np.ndarray) -> np.ndarray:
        if not self._ended.any():
            return actions
        return self._env.with_random_actions(actions, self._ended, self._env.reset_some(self._ended)[-1])


class Member(gym.Wrapper):
    """After an episode's end it rests: `step` and `reset` repeat its last observation, and change nothing."""

    is_resting = False
    _last: tuple[Any, dict[str, Any]]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._last if self.is_resting else self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        if self.is_resting:
            return self._last[0], 0.0, False, False, {}
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._last, self.is_resting = (observation, info), bool(terminated or truncated)
        return observation, reward, terminated, truncated, info


class RestingMembers(Resets):
    """For a SyncVectorEnv in SAME_STEP or DISABLED. No throwaway step or reset reaches its environments."""

    def __init__(self, env: EncodedVectorEnv) -> None:
        super().__init__(env)
        inner = env.raw_env.unwrapped
        self._members = inner.envs = [
            each if isinstance(each, Member) else Member(each) for each in inner.envs
        ]
        self._is_disabled = autoreset_mode(env.raw_env) == AutoresetMode.DISABLED

    def _rest(self, which: np.ndarray, is_resting: bool) -> None:
        for index in np.flatnonzero(which):
            self._members[index].is_resting = is_resting

    def begin(self, may_merge: bool) -> None:
        super().begin(may_merge)
        self._rest(~self._nowhere, False)

    def before_step(self, actions: np.ndarray) -> np.ndarray:
        if self._is_disabled:  # Gymnasium would refuse the step.
            self._env.reset_some(self.due, in_earnest=False)
        return actions

    def reset_due(self, arrays: Sequence[np.ndarray]) -> None:
        self._rest(self.due, False)
        super().reset_due(arrays)

    def after_step(self, step: VectorStep, cut: np.ndarray) -> np.ndarray:
        self._rest(cut, True)
        self.due = step.ended | cut
        return self._nowhere


def resets_for(env: EncodedVectorEnv) -> Resets:
    mode = autoreset_mode(env.raw_env)
    if mode == AutoresetMode.NEXT_STEP:
        return NextStep(env)
    if isinstance(env.raw_env.unwrapped, SyncVectorEnv) and env.resets_singly:
        return RestingMembers(env)
    return SameStep(env) if mode == AutoresetMode.SAME_STEP else Disabled(env)
