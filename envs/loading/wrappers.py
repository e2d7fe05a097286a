"""Preprocessing of pictures: resizing, grey-scale and flicker."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image

from ...errors import UsageError
from ..spaces.reading import MASK_KEYS, board_axes


class FreshStickyAction(gym.Wrapper):
    """Clears MinAtar's sticky action, which would carry over from the last episode, even past a seed."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.env.get_wrapper_attr("game").last_action = 0
        return super().reset(seed=seed, options=options)


def _map_pictures(space: spaces.Space, value: Any, change: Callable[[np.ndarray], np.ndarray]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _map_pictures(inner, value[key], change) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_map_pictures(*pair, change) for pair in zip(space, value, strict=True))
    return change(np.asarray(value, np.uint8)) if _is_picture(space) else value


def _is_picture(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3, 4)


class Repaint(gym.ObservationWrapper):
    """Resizes every 8-bit picture in the observation, turns it grey, or both. Channels come last."""

    def __init__(
        self, env: gym.Env, size: tuple[int, ...], grayscale: bool, channels: str | None = None
    ) -> None:
        super().__init__(env)
        self._size, self._grayscale, self._channels = size, grayscale, channels
        self._pictures = 0
        self.observation_space = self._repainted(env.observation_space)
        if not self._pictures:
            raise UsageError(
                f"--resize and --grayscale need a uint8 picture, but {env.observation_space} has none."
            )

    def _repainted(self, space: spaces.Space) -> spaces.Space:
        if isinstance(space, spaces.Dict):
            return spaces.Dict({key: self._repainted(inner) for key, inner in space.items()})
        if isinstance(space, spaces.Tuple):
            return spaces.Tuple(map(self._repainted, space))
        if not _is_picture(space):
            return space
        self._pictures += 1
        return spaces.Box(0, 255, self._repaint(np.zeros(space.shape or (), np.uint8)).shape, np.uint8)

    def _repaint(self, picture: np.ndarray) -> np.ndarray:
        if picture.ndim == 4:  # A stack of frames.
            return np.stack([self._repaint(frame) for frame in picture])
        if picture.ndim == 3 and board_axes(picture.shape, self._channels) == (1, 2):
            picture = picture.transpose(1, 2, 0)
        picture = np.atleast_3d(picture)
        if self._grayscale and picture.shape[2] == 3:
            picture = np.asarray(Image.fromarray(picture).convert("L"))[..., None]
        if self._size:
            width_and_height = (self._size[-1], self._size[0])
            planes = (Image.fromarray(plane) for plane in picture.transpose(2, 0, 1))
            picture = np.dstack(
                [np.asarray(plane.resize(width_and_height, Image.Resampling.BOX)) for plane in planes]
            )
        return picture

    def observation(self, observation: Any) -> Any:
        return _map_pictures(self.env.observation_space, observation, self._repaint)


def _blank(space: spaces.Space, value: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {
            key: value[key] if key in MASK_KEYS else _blank(inner, value[key]) for key, inner in space.items()
        }
    if isinstance(space, spaces.Tuple):
        return tuple(_blank(*pair) for pair in zip(space, value, strict=True))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return space.start
    return value if isinstance(value, str) else np.zeros_like(value)


class Flicker(gym.ObservationWrapper):
    """Blanks the whole observation with some probability: zeros, or each category's first value.

    An action mask stays.
    """

    def __init__(self, env: gym.Env, probability: float) -> None:
        super().__init__(env)
        self._probability = probability
        self._random = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._random = np.random.default_rng([seed, 2])  # Apart from the environment's own stream.
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Any) -> Any:
        if self._random.random() < self._probability:
            return _blank(self.observation_space, observation)
        return observation
