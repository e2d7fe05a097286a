"""The base class of compiled environments."""

import abc
import functools
from typing import Any

import gymnasium as gym
import numpy as np
import tensorflow as tf


class CompiledEnv(gym.Env, abc.ABC):
    """Pure functions on a batch of states, which also make an ordinary Gymnasium environment.

    A state is a tensor `[B, ...]`, or a tuple or dict of them. All randomness comes from `noise`:
    `[B, noise_size]` fresh uniform numbers between 0 and 1. A method `set_progress` gets a scalar tensor.
    """

    _is_compiled = True
    noise_size = 1
    time_limit: int | None = None
    _progress: np.ndarray | None = None

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.state: Any = None
        self._elapsed = 0

    @abc.abstractmethod
    def start(self, noise: tf.Tensor) -> Any:
        """The first state of an episode."""

    @abc.abstractmethod
    def advance(self, state: Any, action: tf.Tensor, noise: tf.Tensor) -> tuple[Any, tf.Tensor, tf.Tensor]:
        """The next state, the reward `[B]`, and whether the episode terminated `[B]`."""

    @abc.abstractmethod
    def observe(self, state: Any) -> Any:
        """A batch of observations, nested like the observation space."""

    def legal_actions(self, state: Any) -> tf.Tensor | None:
        """An action mask, `[B, choices]`."""
        return None

    def draw(self, state: Any) -> np.ndarray | None:
        """An RGB picture of one state, given as NumPy arrays without the batch axis."""
        return None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.tell_progress(self._progress)
        self.state, self._elapsed = self.start(tf.constant(self._noise())), 0
        return self._shown(self.observe(self.state), self.legal_actions(self.state))

    def step(self, action: Any) -> Any:
        actions = _batch_of_one(self.action_space, action)
        self.state, reward, terminated, observation, mask = self._step_one(
            self.state, actions, self._noise(), self._progress
        )
        self._elapsed += 1
        observation, info = self._shown(observation, mask)
        terminated = bool(terminated.numpy().item())
        truncated = not terminated and self._elapsed == self.time_limit
        return observation, reward.numpy().item(), terminated, truncated, info

    def follow_progress(self, fraction: float) -> None:
        """Keep the progress for `reset` and `step`. They pass it in, as a traced step would miss changes."""
        self._progress = np.array(fraction, np.float32)

    def tell_progress(self, fraction: Any) -> None:
        """Calls `set_progress`, if any. Use it in the same traced function as `start` and `advance`."""
        if fraction is not None and hasattr(self, "set_progress"):
            self.set_progress(tf.cast(fraction, tf.float32))

    def render(self) -> Any:
        return self.draw(first_of(self.state)) if self.render_mode == "rgb_array" else None

    @functools.cached_property
    def _step_one(self) -> Any:
        def step(state: Any, action: tf.Tensor, noise: tf.Tensor, progress: tf.Tensor | None) -> Any:
            self.tell_progress(progress)
            state, reward, terminated = self.advance(state, action, noise)
            return state, reward, terminated, self.observe(state), self.legal_actions(state)

        return tf.function(step, autograph=False)

    def _noise(self) -> np.ndarray:
        return self.np_random.random((1, self.noise_size)).astype(np.float32)

    @staticmethod
    def _shown(observation: Any, mask: tf.Tensor | None) -> tuple[Any, dict[str, Any]]:
        return first_of(observation), {} if mask is None else {"action_mask": first_of(mask).astype(np.int8)}


def _batch_of_one(space: gym.Space, action: Any) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _batch_of_one(inner, action[key]) for key, inner in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(_batch_of_one(*pair) for pair in zip(space, action, strict=True))
    dtype = np.float32 if isinstance(space, gym.spaces.Box) else np.int64
    return np.asarray(action, dtype).reshape(1, *(space.shape or ()))


def first_of(batch: Any) -> Any:
    return tf.nest.map_structure(lambda values: np.array(values)[0], batch)
