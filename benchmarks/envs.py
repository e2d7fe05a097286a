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
