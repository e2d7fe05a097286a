"""A pool that is one of Gymnasium's vector environments."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from ...errors import UsageError
from ...specs import EnvSpec
from ...system.console import notice
from ..loading.inspection import layers_of
from ..spaces.codec import Codec
from .encoded import StepEncoder, mask_in_info, mask_reader
from .info import InfoFilter
from .interface import TimeStep
from .serial import TimeSteps
from .vector_reading import (
    VectorInfo,
    autoreset_mode,
    holds_ordinary_envs,
    last_info,
    resets_singly,
    split_info,
    vector_mask_reader,
)

_EPISODE_STATISTICS = ("episode_returns", "episode_lengths", "episode_start_times", "prev_dones")


class _KeepsLastStep(gym.Wrapper):
    """In the mode SAME_STEP, the reset would overwrite a last step's arrays and mask before they are read."""

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            observation, mask = copy.deepcopy((observation, mask_reader(self.env)(info)))
            info = info if mask is None else {**info, "action_mask": mask}
        return observation, reward, terminated, truncated, info


@contextlib.contextmanager
def _keeping_statistics(env: VectorEnv, kept: np.ndarray) -> Iterator[None]:
    """Gymnasium's vector RecordEpisodeStatistics takes any reset for one of all environments."""
    before = [
        (layer, name, getattr(layer, name)[kept])
        for layer in layers_of(env)
        if isinstance(layer, gym.wrappers.vector.RecordEpisodeStatistics)
        for name in _EPISODE_STATISTICS
    ]
    yield
    for layer, name, values in before:
        getattr(layer, name)[kept] = values


class VectorPool:
    """A pool has a step in which an ended episode resets, as the autoreset mode NEXT_STEP does.

    In the other modes, and at `cap`, that step plays a throwaway action and resets afterwards. Where one
    environment cannot be reset alone, the last step of an episode leads straight to the next one's first.
    """

    def __init__(
        self, env: VectorEnv, spec: EnvSpec, cap: int | None = None, info: InfoFilter | None = None
    ) -> None:
        self._env, self.spec, self.size = env, spec, env.num_envs
        self._codec, self._info, self._steps = (
            Codec(spec),
            info or InfoFilter(),
            TimeSteps(spec, env.num_envs),
        )
        self._mode = autoreset_mode(env)
        self._resets_singly = resets_singly(env)
        self._cap = cap if self._resets_singly else None
        self._random, self._is_doubted = np.random.default_rng(0), False
        if isinstance(inner := env.unwrapped, SyncVectorEnv) and self._mode == AutoresetMode.SAME_STEP:
            inner.envs = [_KeepsLastStep(each) for each in inner.envs]
        self._read_masks = vector_mask_reader(env)
        self._encode_last = StepEncoder(spec, lambda share: mask_in_info(last_info(share)))

    def reset(self, seeds: Sequence[int | None], *, once: bool = False) -> TimeStep:
        seed: Any = [seed or 0 for seed in seeds] if holds_ordinary_envs(self._env) else seeds[0]
        self._raw, info = self._env.reset(seed=seed)
        self._elapsed, self._due = np.zeros(self.size, int), np.zeros(self.size, bool)
        return self._steps.first(self._encode(self._raw, info, np.zeros(self.size, bool)))

    def step(self, actions: np.ndarray) -> TimeStep:
        due = self._due
        if due.any():
            actions = self._with_throwaways(actions, due)
        self._raw, reward, terminated, truncated, info = self._env.step(self._codec.actions.decode(actions))
        reward, terminated, truncated = (
            np.array(reward, np.float64),
            np.array(terminated, bool),
            np.array(truncated, bool),
        )
        if not reward.shape == terminated.shape == truncated.shape == (self.size,):
            raise UsageError(f"A vector environment's rewards and flags must have the shape ({self.size},).")
        resetting, ended = self._steps.ended, terminated | truncated
        if self._mode == AutoresetMode.NEXT_STEP and "final_obs" in info:
            raise UsageError(
                'This vector environment gives an info["final_obs"], so it resets within the last step. '
                'Set its metadata["autoreset_mode"] to AutoresetMode.SAME_STEP.'
            )
        arrays = self._encode(self._raw, info, ended)
        if due.any():
            reward[due], terminated[due], truncated[due] = 0, False, False
        self._elapsed = np.where(resetting, 0, self._elapsed + 1)
        if self._cap:
            truncated |= ~terminated & (self._elapsed >= self._cap)
        over = terminated | truncated
        infos = self._infos(info, over, resetting)
        is_merged = self._mode == AutoresetMode.SAME_STEP and not self._resets_singly
        if self._mode == AutoresetMode.SAME_STEP and not is_merged:
            self._put_last_steps(arrays, info, ended & ~due)
        if due.any():  # Only now, because a reset may write into the arrays of `info`.
            self._replace_by_resets(arrays, due)
        if self._resets_singly:
            self._due = over & ~ended if self._mode == AutoresetMode.NEXT_STEP else over
        step = self._steps.next(arrays, reward, terminated, truncated, infos)
        if is_merged:
            step, self._steps.ended = step._replace(first=over), np.zeros_like(over)
        return step

    def _encode(self, raw: Any, info: VectorInfo, ended: np.ndarray) -> list[np.ndarray]:
        arrays, action = list(self._codec.encode_batch(raw, self.size)), self.spec.action
        if not action.masked:
            return arrays
        inside = self._codec.mask_in(tuple(arrays))
        masks = self._read_masks(info) if inside is None else list(inside)
        if any(mask is None and not over for mask, over in zip(masks, ended, strict=True)):
            raise UsageError('The environment gave an info["action_mask"] at first, but not on every step.')
        encode = self._codec.actions.encode_mask
        return [
            *arrays,
            np.array([encode(mask, ended=over) for mask, over in zip(masks, ended, strict=True)]),
        ]

    def _reset_some(self, which: np.ndarray) -> list[np.ndarray]:
        with _keeping_statistics(self._env, ~which):
            self._raw, info = self._env.reset(options={"reset_mask": which.copy()})
        return self._encode(self._raw, info, ~which)

    def _replace_by_resets(self, arrays: Sequence[np.ndarray], due: np.ndarray) -> None:
        fresh = self._reset_some(due)
        # Only a notice, since an observation may also change by its noise.
        is_doubtful = not holds_ordinary_envs(self._env) and (fresh[0][~due] != arrays[0][~due]).any()
        if is_doubtful and not self._is_doubted:
            self._is_doubted = True
            notice(
                "resetting some of the vector environment's episodes changed the observations of others. "
                'Its `reset` must follow options["reset_mask"], or returns will be wrong.'
            )
        for array, new in zip(arrays, fresh, strict=True):
            array[due] = new[due]

    def _with_throwaways(self, actions: np.ndarray, due: np.ndarray) -> np.ndarray:
        """An ended environment may not be stepped, nor be given an illegal action."""
        actions, is_masked = actions.copy(), self.spec.action.masked
        if is_masked or self._mode == AutoresetMode.DISABLED:
            masks = self._reset_some(due)[-1]
        for index in np.flatnonzero(due):
            actions[index] = self._codec.actions.random(self._random, masks[index] if is_masked else None)
        return actions

    def _put_last_steps(self, arrays: Sequence[np.ndarray], info: VectorInfo, ended: np.ndarray) -> None:
        for index in np.flatnonzero(ended):
            share = split_info(info, int(index))
            last = self._encode_last(share["final_obs"], share, ended=True)
            for array, values in zip(arrays, last, strict=True):
                array[index] = values

    def _infos(self, info: VectorInfo, over: np.ndarray, resetting: np.ndarray) -> list[Any]:
        infos: list[Any] = [None] * self.size
        if info or self._info.every_step:
            for index in np.flatnonzero(~resetting if self._info.every_step else over):
                infos[index] = self._info(last_info(split_info(info, int(index))))
        return infos

    def raw_observation(self, index: int) -> Any:
        space = gym.vector.utils.batch_space(self._env.single_observation_space, self.size)
        return list(gym.vector.utils.iterate(space, self._raw))[index]

    def render(self) -> Any:
        frames = self._env.render() if self._env.render_mode else None
        return None if frames is None else frames[0]

    def close(self) -> None:
        self._env.close()
