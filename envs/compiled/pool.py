"""A pool of compiled environments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...specs import EnvSpec
from ..pools.interface import TimeStep
from ..pools.noise import NoiseStreams
from ..spaces import tensor_codec
from ..spaces.actions import pick
from .base import CompiledEnv, first_of


class PoolState(NamedTuple):
    env: Any
    elapsed: tf.Tensor
    ended: tf.Tensor


def _as_arrays(step: TimeStep) -> TimeStep:
    """`tf.nest.map_structure` is too slow on named tuples to run at every step of an evaluation."""
    observation, mask = tuple(map(np.asarray, step.observation)), np.asarray(step.mask)
    first, reward, terminated, truncated = map(
        np.asarray, (step.first, step.reward, step.terminated, step.truncated)
    )
    return TimeStep(observation, mask, first, reward, terminated, truncated, state=step.state)


class CompiledPool:
    """`start` and `advance` compile into a session; `reset` and `step` call them from Python."""

    def __init__(
        self, env: CompiledEnv, spec: EnvSpec, size: int, time_limit: int | None, compile: Callable[..., Any]
    ) -> None:
        self.env, self.spec, self.size = env, spec, size
        self._time_limit = time_limit
        self._progress = np.zeros((), np.float32)
        self._advance = compile(self._advance_at)

    def start(self, noise: tf.Tensor) -> tuple[PoolState, TimeStep]:
        never = tf.zeros(self.size, tf.bool)
        state = PoolState(self.env.start(noise), tf.zeros(self.size, tf.int64), never)
        return state, self._show(state.env, ~never, tf.zeros(self.size), never, never)

    def advance(self, state: PoolState, actions: tf.Tensor, noise: tf.Tensor) -> tuple[PoolState, TimeStep]:
        resets = state.ended
        actions = tensor_codec.decode_action(self.spec, actions)
        stepped, reward, terminated = self.env.advance(state.env, actions, noise)
        env_state = tf.nest.map_structure(
            lambda fresh, old: tf.where(tf.reshape(resets, [-1] + [1] * (old.shape.rank - 1)), fresh, old),
            self.env.start(noise),
            stepped,
        )
        elapsed = tf.where(resets, tf.zeros_like(state.elapsed), state.elapsed + 1)
        terminated = terminated & ~resets
        truncated = ~terminated & (elapsed >= (self._time_limit or tf.int64.max))
        reward = tf.where(resets, 0.0, tf.cast(reward, tf.float32))
        step = self._show(env_state, resets, reward, terminated, truncated)
        return PoolState(env_state, elapsed, terminated | truncated), step

    def _show(self, env_state: Any, *outcome: tf.Tensor) -> TimeStep:
        raw = self.env.observe(env_state)
        observation = tensor_codec.encode_observation(self.spec, [pick(raw, p.path) for p in self.spec.parts])
        step = TimeStep(observation, self._mask(env_state, observation), *outcome)
        hidden = [
            tf.reshape(tf.cast(pick(raw, key.path), tf.float32), [self.size, key.size])
            for key in self.spec.state
        ]
        return step._replace(state=(tf.concat(hidden, axis=1),)) if hidden else step

    def _mask(self, env_state: Any, observation: tuple[tf.Tensor, ...]) -> tf.Tensor:
        if self.spec.action.mask_parts:
            return tensor_codec.mask_in(self.spec, observation)
        mask = self.env.legal_actions(env_state)
        return tf.ones([self.size, 1], tf.bool) if mask is None else tf.cast(mask, tf.bool)

    def _advance_at(self, progress: tf.Tensor, *arguments: Any) -> tuple[PoolState, TimeStep]:
        self.env.tell_progress(progress)
        return self.advance(*arguments)

    def set_progress(self, fraction: float) -> None:
        self._progress = np.array(fraction, np.float32)

    def reset(self, seeds: Sequence[int | None], *, once: bool = False) -> TimeStep:
        self._noise = NoiseStreams([seed or 0 for seed in seeds], self.env.noise_size)
        self.env.tell_progress(self._progress)
        self._state, step = self.start(tf.constant(next(self._noise)))
        return _as_arrays(step)

    def step(self, actions: np.ndarray) -> TimeStep:
        self._state, step = self._advance(self._progress, self._state, actions, next(self._noise))
        return _as_arrays(step)

    def render(self) -> Any:
        return self.env.draw(first_of(self._state.env))

    def close(self) -> None:
        """Nothing to release: the environment belongs to whoever made it."""
