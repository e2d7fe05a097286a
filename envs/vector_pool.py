"""A pool that is one of Gymnasium's vector environments."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from ..errors import UsageError
from ..specs import EnvSpec
from .codec import Codec
from .encoded import mask_in_info
from .gym_pool import TimeSteps
from .info import InfoFilter
from .pool import TimeStep


def holds_ordinary_envs(env: VectorEnv) -> bool:
    """Such a one can seed and reset each of them by itself."""
    return isinstance(env.unwrapped, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    # Gymnasium's own share their metadata with the environments' class, so another instance may change it.
    own = getattr(env.unwrapped, "autoreset_mode", None)
    return AutoresetMode(own or env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def resets_singly(env: VectorEnv) -> bool:
    return holds_ordinary_envs(env) or autoreset_mode(env) == AutoresetMode.DISABLED


def limits_of(env: VectorEnv) -> list[str]:
    """What this vector environment cannot do, for a notice."""
    if holds_ordinary_envs(env):
        return []
    limits = [
        "it takes one seed for all, so an episode depends on its place in the pool and not on its seed alone"
    ]
    if autoreset_mode(env) == AutoresetMode.SAME_STEP:
        limits.append("it resets within the last step, so a step that hits a time limit is not trained on")
    return limits


def split_info(info: Mapping[str, Any], index: int) -> dict[str, Any]:
    """One environment's share. Gymnasium marks who has a key in an array called `_key`."""
    share = {}
    for key, values in info.items():
        is_marker = key.startswith("_") and key[1:] in info
        if not is_marker and (f"_{key}" not in info or info[f"_{key}"][index]):
            with contextlib.suppress(TypeError, IndexError):  # It is of the whole batch.
                share[key] = split_info(values, index) if isinstance(values, Mapping) else values[index]
    return share


def vector_mask_reader(env: VectorEnv) -> Callable[[Mapping[str, Any]], Sequence[Any]]:
    """A function from a step's info to each environment's action mask, or to None for each."""
    inner: Any = env.unwrapped
    if callable(getattr(inner, "action_masks", None)):
        return lambda info: inner.action_masks()
    if holds_ordinary_envs(env) and inner.call("has_wrapper_attr", "action_masks")[0]:
        return lambda info: inner.call("action_masks")
    return lambda info: [mask_in_info(split_info(info, index)) for index in range(env.num_envs)]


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
        self._random, self._has_reset_some = np.random.default_rng(0), False
        self._read_masks = vector_mask_reader(env)

    def reset(self, seeds: Sequence[int | None], *, once: bool = False) -> TimeStep:
        seed: Any = [seed or 0 for seed in seeds] if holds_ordinary_envs(self._env) else seeds[0]
        self._raw, info = self._env.reset(seed=seed)
        self._elapsed, self._due = np.zeros(self.size, int), np.zeros(self.size, bool)
        self._like = self._encode(self._raw, info, np.zeros(self.size, bool))
        return self._steps.first(self._like)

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
        arrays = self._encode(self._raw, info, ended)
        if due.any():
            arrays = self._reset_some(due, arrays)
            reward[due], terminated[due], truncated[due] = 0, False, False
        self._elapsed = np.where(resetting, 0, self._elapsed + 1)
        if self._cap:
            truncated |= ~terminated & (self._elapsed >= self._cap)
        over = terminated | truncated
        infos = self._infos(info, over, resetting)
        is_merged = self._mode == AutoresetMode.SAME_STEP and not self._resets_singly
        if self._mode == AutoresetMode.SAME_STEP and not is_merged:
            self._put_last_observations(arrays, info, ended & ~due)
        if self._resets_singly:
            self._due = over & ~ended if self._mode == AutoresetMode.NEXT_STEP else over
        step = self._steps.next(arrays, reward, terminated, truncated, infos)
        if is_merged:
            step, self._steps.ended = step._replace(first=over), np.zeros_like(over)
        return step

    def _encode(self, raw: Any, info: Mapping[str, Any], ended: np.ndarray) -> list[np.ndarray]:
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

    def _reset_some(self, which: np.ndarray, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        self._raw, info = self._env.reset(options={"reset_mask": which.copy()})
        self._has_reset_some = True
        fresh = self._encode(self._raw, info, ~which)
        for new, old in zip(fresh, arrays, strict=True):
            new[~which] = old[~which]
        return fresh

    def _with_throwaways(self, actions: np.ndarray, due: np.ndarray) -> np.ndarray:
        """An ended environment may not be stepped, nor be given an illegal action."""
        actions, is_masked = actions.copy(), self.spec.action.masked
        if is_masked or self._mode == AutoresetMode.DISABLED:
            masks = self._reset_some(due, self._like)[-1]
        for index in np.flatnonzero(due):
            actions[index] = self._codec.actions.random(self._random, masks[index] if is_masked else None)
        return actions

    def _put_last_observations(
        self, arrays: Sequence[np.ndarray], info: Mapping[str, Any], ended: np.ndarray
    ) -> None:
        for index in np.flatnonzero(ended):
            for array, last in zip(
                arrays, self._codec.encode_observation(info["final_obs"][index]), strict=False
            ):
                array[index] = last

    def _infos(self, info: Mapping[str, Any], over: np.ndarray, resetting: np.ndarray) -> list[Any]:
        infos: list[Any] = [None] * self.size
        for index in (
            np.flatnonzero(~resetting if self._info.every_step else over)
            if info or self._info.every_step
            else ()
        ):
            share = split_info(info, int(index))
            if self._has_reset_some and self._env is not self._env.unwrapped:
                share.pop("episode", None)  # Gymnasium's vector wrapper takes any reset for one of all.
            infos[index] = self._info(share.get("final_info", share))
        return infos

    def raw_observation(self, index: int) -> Any:
        space = gym.vector.utils.batch_space(self._env.single_observation_space, self.size)
        return list(gym.vector.utils.iterate(space, self._raw))[index]

    def render(self) -> Any:
        frames = self._env.render() if self._env.render_mode else None
        return None if frames is None else frames[0]

    def close(self) -> None:
        self._env.close()
