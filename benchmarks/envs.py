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


class SomeSensors(gym.Wrapper):
    """Shows some entries of the observation. The whole of it is `info["state"]`."""

    def __init__(self, env: gym.Env, shown: list[int]) -> None:
        super().__init__(env)
        self._shown = shown
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(shown),))

    def _hide(self, full: np.ndarray, info: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
        return full[self._shown].astype(np.float32), info | {"state": full}

    def reset(self, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
        return self._hide(*self.env.reset(**options))

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        full, reward, terminated, truncated, info = self.env.step(action)
        seen, info = self._hide(full, info)
        return seen, reward, terminated, truncated, info


def cheetah_velocities() -> gym.Env:
    """HalfCheetah-V of Ni et al., 2022. It needs pybullet-envs-gymnasium."""
    robot = gym.make("pybullet_envs_gymnasium:HalfCheetahBulletEnv-v0")
    return SomeSensors(robot, [*range(3, 6), *range(9, 20, 2)])


def hopper_positions() -> gym.Env:
    """Their Hopper-P."""
    robot = gym.make("pybullet_envs_gymnasium:HopperBulletEnv-v0")
    return SomeSensors(robot, [0, 1, 2, 6, 7, *range(8, 15, 2)])


def without_velocities(robot: Any) -> gym.Env:
    """Of one of Gymnasium's MuJoCo robots, only the positions, which come first."""
    return SomeSensors(robot, list(range(robot.unwrapped.observation_structure["qpos"])))


class Crowd(gym.Env):
    """A full set of random items, of which the one with the largest first number pays most."""

    observation_space = gym.spaces.Sequence(gym.spaces.Box(0, 1, (4,)), stack=True)

    def __init__(self, count: int) -> None:
        self.action_space, self._count = gym.spaces.Discrete(count), count

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._items = self.np_random.random((self._count, 4), np.float32)
        return self._items, {}

    def step(self, action: Any) -> Any:
        return self._items, float(self._items[action, 0]), True, False, {}
