"""Environments that only the benchmarks need. The peers import this file too."""

import time
from typing import Any

import gymnasium as gym
import numpy as np


def cartpole_without_velocity() -> gym.Env:
    space = gym.spaces.Box(-np.inf, np.inf, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda full: full[::2], space)


def sleepy_cartpole() -> gym.Env:
    def after_a_nap(reward: Any) -> Any:
        time.sleep(0.005)
        return reward

    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), after_a_nap)


def pendulum_without_velocity() -> gym.Env:
    space = gym.spaces.Box(-1, 1, (2,))
    return gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda full: full[:2], space)


def five_torques(env: gym.Env) -> gym.Env:
    """So that a Q agent can play POPGym's pendulums."""
    levels = np.linspace(-2, 2, 5, dtype=np.float32)[:, None]
    return gym.wrappers.TransformAction(env, lambda level: levels[level], gym.spaces.Discrete(5))


def vector_cartpole(num_envs: int) -> gym.vector.VectorEnv:
    return gym.make_vec("CartPole-v1", num_envs, "vector_entry_point")
