"""A vector environment, translated to and from the arrays that agents work on."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ...errors import UsageError
from ...specs import EnvSpec
from ..loading.inspection import layers_of
from ..loading.masks import mask_in_info
from ..spaces.codec import Codec
from ..spaces.sets import choosable
from ..spaces.text import TextGuard
from .encoded import StepEncoder
from .state import read_states
from .vector_reading import (
    VectorInfo,
    autoreset_mode,
    last_info,
    resets_singly,
    seeds_singly,
    split_info,
    vector_mask_reader,
)

_EPISODE_STATISTICS = ("episode_returns", "episode_lengths", "episode_start_times", "prev_dones")


class VectorStep(NamedTuple):
    arrays: list[np.ndarray]  # The observation's parts, then any state, then any mask.
    reward: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    truncated: np.ndarray
    info: VectorInfo


@contextlib.contextmanager
def _keeping_statistics(env: gym.vector.VectorEnv, kept: np.ndarray) -> Iterator[None]:
    """Gymnasium's vector RecordEpisodeStatistics clears all environments at any reset. Restore the `kept`."""
    before = [
        (layer, name, getattr(layer, name)[kept])
        for layer in layers_of(env)
        if isinstance(layer, gym.wrappers.vector.RecordEpisodeStatistics)
        for name in _EPISODE_STATISTICS
    ]
    yield
    for layer, name, values in before:
        getattr(layer, name)[kept] = values


class EncodedVectorEnv:
    def __init__(self, env: Any, spec: EnvSpec) -> None:
        self.raw_env, self.size, self.resets_singly = env, env.num_envs, resets_singly(env)
        self._action, self._codec, self._read_masks = spec.action, Codec(spec), vector_mask_reader(env)
        self._encode_last, self._texts = StepEncoder(spec, mask_in_info), TextGuard(spec)
        self._random, self._is_trusted = np.random.default_rng(0), seeds_singly(env)
        self._have_ended = np.zeros(self.size, bool)

    def settle(self, which: np.ndarray | bool = True) -> None:
        """Use up the pending autoresets of ended episodes, before a reset.

        Without shared memory, Gymnasium's workers keep them pending, and would reset again in the next step.
        """
        inner = self.raw_env.unwrapped
        if isinstance(inner, gym.vector.AsyncVectorEnv) and not inner.shared_memory:
            is_next_step = autoreset_mode(self.raw_env) == gym.vector.AutoresetMode.NEXT_STEP
            for index in np.flatnonzero(self._have_ended & which & is_next_step):
                inner.parent_pipes[index].send(("step", None))
                inner.parent_pipes[index].recv()
        self._have_ended &= np.logical_not(which)

    def reset(self, seeds: Sequence[int | None]) -> list[np.ndarray]:
        self.settle()
        seed = [seed or 0 for seed in seeds] if seeds_singly(self.raw_env) else seeds[0]
        self._raw, info = self.raw_env.reset(seed=seed)
        return self._encode(info, np.zeros(self.size, bool))

    def step(self, actions: np.ndarray, ignored: np.ndarray) -> VectorStep:
        """The `ignored` environments show no reward and no end."""
        self._raw, reward, terminated, truncated, info = self.raw_env.step(
            self._codec.actions.decode(actions)
        )
        reward = np.array(reward, np.float64)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        if not reward.shape == terminated.shape == truncated.shape == (self.size,):
            raise UsageError(f"A vector environment's rewards and flags must have the shape ({self.size},).")
        self._have_ended = terminated | truncated
        reward[ignored], terminated[ignored], truncated[ignored] = 0, False, False
        ended = terminated | truncated
        return VectorStep(self._encode(info, ended | ignored), reward, terminated, ended, truncated, info)

    def _encode(self, info: VectorInfo, ended: np.ndarray) -> list[np.ndarray]:
        arrays = list(self._codec.encode_batch(self._raw, self.size))
        self._texts.check(self._raw)
        if keys := self._codec.spec.state:
            arrays.append(read_states(keys, self._raw, lambda index: split_info(info, index), self.size))
        if not self._action.masked:
            return arrays
        inside = self._codec.mask_in(tuple(arrays))
        masks = list(zip(self._read_masks(info) if inside is None else inside, ended, strict=True))
        if any(mask is None and not over for mask, over in masks):
            raise UsageError('The environment gave an info["action_mask"] at first, but not on every step.')
        rows = zip(*arrays, strict=True)
        flags = [
            self._codec.encode_mask(mask, row, over) for (mask, over), row in zip(masks, rows, strict=True)
        ]
        return [*arrays, np.array(flags)]

    def reset_some(self, which: np.ndarray, in_earnest: bool = True) -> list[np.ndarray]:
        """Reset the environments in `which`.

        Without `in_earnest` nothing is encoded: resting ones repeat a last step, whose mask may be empty.
        """
        self.settle(which)
        with _keeping_statistics(self.raw_env, ~which):
            self._raw, info = self.raw_env.reset(options={"reset_mask": which.copy()})
        return self._encode(info, ~which) if in_earnest else []

    def reset_into(self, arrays: Sequence[np.ndarray], which: np.ndarray) -> None:
        """Reset some, and write their first observations into `arrays`."""
        fresh = self.reset_some(which)
        if not self._is_trusted and (fresh[0][~which] != arrays[0][~which]).any():
            raise UsageError(
                "Resetting some of the vector environment's episodes changed the observations of others, so "
                'returns would be wrong. Its `reset` must follow options["reset_mask"], and give the others '
                "their last observations again."
            )
        for array, new in zip(arrays, fresh, strict=True):
            array[which] = new[which]

    def show_last_observations(self, step: VectorStep, which: np.ndarray) -> None:
        """In the mode SAME_STEP, replace new episodes' first observations by the ended ones' last."""
        for index in np.flatnonzero(which):
            share = split_info(step.info, int(index))
            last = self._encode_last(share["final_obs"], last_info(share), ended=True)
            for array, values in zip(step.arrays, last, strict=True):
                array[index] = values

    def with_random_actions(self, actions: np.ndarray, which: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Even a throwaway action must be legal. `masks` counts only if the environment has some."""
        actions = actions.copy()
        masks = masks.astype(bool) if self._action.masked else np.ones((self.size, 1), bool)
        if self._action.chosen_from is not None:
            masks = choosable(self._codec.spec, self._codec.encode_batch(self._raw, self.size), masks)
        for index in np.flatnonzero(which):
            actions[index] = self._codec.actions.random(self._random, masks[index])
        return actions

    def raw_observation(self, index: int) -> Any:
        space = gym.vector.utils.batch_space(self.raw_env.single_observation_space, self.size)
        return list(gym.vector.utils.iterate(space, self._raw))[index]
