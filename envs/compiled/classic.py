"""The classic control tasks, with the constants and spaces of their Gymnasium namesakes."""

import math
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import tensorflow as tf

from .base import CompiledEnv

Outcome = tuple[tf.Tensor, tf.Tensor, tf.Tensor]


def _wrap(angle: tf.Tensor) -> tf.Tensor:
    return (angle + math.pi) % (2 * math.pi) - math.pi


class _ClassicEnv(CompiledEnv):
    """Borrows spaces, time limit and drawing from the Gymnasium environment named by `twin`."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    twin: ClassVar[str]

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self._twin: Any = gym.make(self.twin, render_mode="rgb_array").unwrapped
        self.observation_space, self.action_space = self._twin.observation_space, self._twin.action_space
        self.time_limit = gym.spec(self.twin).max_episode_steps
        self.metadata = {**self.metadata, "render_fps": self._twin.metadata["render_fps"]}

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        return state

    def draw(self, state: np.ndarray) -> np.ndarray:
        self._twin.state, self._twin.last_u = state.astype(float), None
        return self._twin.render()

    def close(self) -> None:
        self._twin.close()


class CartPole(_ClassicEnv):
    """State: position, velocity, angle, angular velocity."""

    twin = "CartPole-v1"
    noise_size = 4

    def start(self, noise: tf.Tensor) -> tf.Tensor:
        return 0.1 * noise - 0.05

    def advance(self, state: tf.Tensor, action: tf.Tensor, noise: tf.Tensor) -> Outcome:
        gravity, pole_mass, mass, half_length, dt = 9.8, 0.1, 1.1, 0.5, 0.02
        _, velocity, angle, spin = tf.unstack(state, axis=1)
        sin, cos = tf.sin(angle), tf.cos(angle)
        push = (tf.where(action == 1, 10.0, -10.0) + pole_mass * half_length * spin * spin * sin) / mass
        spin_up = (gravity * sin - cos * push) / (half_length * (4 / 3 - pole_mass * cos * cos / mass))
        speed_up = push - pole_mass * half_length * spin_up * cos / mass
        state += dt * tf.stack([velocity, speed_up, spin, spin_up], axis=1)
        fallen = (tf.abs(state[:, 0]) > 2.4) | (tf.abs(state[:, 2]) > math.radians(12))
        return state, tf.ones_like(angle), fallen


class CartPoleNoVelocity(CartPole):
    """Shows only position and angle, so the velocities have to be remembered."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        bound = self._twin.observation_space.high[::2]
        self.observation_space = gym.spaces.Box(-bound, bound)

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        return state[:, ::2]


class MountainCar(_ClassicEnv):
    """State: position, velocity."""

    twin = "MountainCar-v0"

    def start(self, noise: tf.Tensor) -> tf.Tensor:
        return tf.concat([0.2 * noise - 0.6, tf.zeros_like(noise)], axis=1)

    def advance(self, state: tf.Tensor, action: tf.Tensor, noise: tf.Tensor) -> Outcome:
        position, velocity = tf.unstack(state, axis=1)
        velocity += 0.001 * (tf.cast(action, tf.float32) - 1) - 0.0025 * tf.cos(3 * position)
        velocity = tf.clip_by_value(velocity, -0.07, 0.07)
        position = tf.clip_by_value(position + velocity, -1.2, 0.6)
        velocity = tf.where(position <= -1.2, tf.maximum(velocity, 0.0), velocity)
        arrived = (position >= 0.5) & (velocity >= 0)
        return tf.stack([position, velocity], axis=1), -tf.ones_like(position), arrived


class Pendulum(_ClassicEnv):
    """State: angle from upright, angular velocity."""

    twin = "Pendulum-v1"
    noise_size = 2

    def start(self, noise: tf.Tensor) -> tf.Tensor:
        return (2 * noise - 1) * [math.pi, 1.0]

    def advance(self, state: tf.Tensor, action: tf.Tensor, noise: tf.Tensor) -> Outcome:
        gravity, dt = 10.0, 0.05
        angle, spin = tf.unstack(state, axis=1)
        torque = tf.clip_by_value(action[:, 0], -2.0, 2.0)
        cost = tf.square(_wrap(angle)) + 0.1 * tf.square(spin) + 0.001 * tf.square(torque)
        spin = tf.clip_by_value(spin + dt * (1.5 * gravity * tf.sin(angle) + 3 * torque), -8.0, 8.0)
        return tf.stack([angle + dt * spin, spin], axis=1), -cost, tf.zeros_like(cost, tf.bool)

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        angle, spin = tf.unstack(state, axis=1)
        return tf.stack([tf.cos(angle), tf.sin(angle), spin], axis=1)


class Acrobot(_ClassicEnv):
    """State: the angles of the shoulder and the elbow, then their velocities."""

    twin = "Acrobot-v1"
    noise_size = 4

    def start(self, noise: tf.Tensor) -> tf.Tensor:
        return 0.2 * noise - 0.1

    @staticmethod
    def _rates(state: tf.Tensor, torque: tf.Tensor) -> tf.Tensor:
        """The equations of motion for links of unit mass, length and inertia, centred halfway."""
        shoulder, elbow, shoulder_spin, elbow_spin = tf.unstack(state, axis=1)
        inertia, coupling = 3.5 + tf.cos(elbow), 1.25 + 0.5 * tf.cos(elbow)
        lower_weight = 4.9 * tf.sin(shoulder + elbow)
        coriolis = tf.sin(elbow) * elbow_spin * (0.5 * elbow_spin + shoulder_spin)
        load = 14.7 * tf.sin(shoulder) + lower_weight - coriolis
        centrifugal = 0.5 * tf.square(shoulder_spin) * tf.sin(elbow)
        elbow_up = (torque + coupling / inertia * load - centrifugal - lower_weight) / (
            1.25 - tf.square(coupling) / inertia
        )
        return tf.stack([shoulder_spin, elbow_spin, -(coupling * elbow_up + load) / inertia, elbow_up], 1)

    def advance(self, state: tf.Tensor, action: tf.Tensor, noise: tf.Tensor) -> Outcome:
        dt, torque = 0.2, tf.cast(action, tf.float32) - 1
        slopes = [self._rates(state, torque)]  # One step of fourth-order Runge-Kutta.
        for fraction in (0.5, 0.5, 1.0):
            slopes.append(self._rates(state + fraction * dt * slopes[-1], torque))
        state += dt / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
        angles, fastest = _wrap(state[:, :2]), tf.constant([4 * math.pi, 9 * math.pi])
        state = tf.concat([angles, tf.clip_by_value(state[:, 2:], -fastest, fastest)], axis=1)
        high_enough = -tf.cos(angles[:, 0]) - tf.cos(angles[:, 0] + angles[:, 1]) > 1
        return state, tf.where(high_enough, 0.0, -1.0), high_enough

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        shoulder, elbow, *spins = tf.unstack(state, axis=1)
        return tf.stack([tf.cos(shoulder), tf.sin(shoulder), tf.cos(elbow), tf.sin(elbow), *spins], axis=1)
