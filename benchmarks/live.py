"""`beliefrl.start` beside `train`: the steps that it needs on CartPole, and how long `act` takes."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

import beliefrl

from .harness import heading, row, spread

_GOAL, _EPISODES, _STEPS, _PLANT_SECONDS = 475, 10, 200_000, 0.005


class CartPole(gym.Wrapper):
    """Adds each episode's length to `lengths`. Without `velocity`, it shows the positions alone."""

    def __init__(self, velocity: bool, lengths: list[int]) -> None:
        env = gym.make("CartPole-v1")
        if not velocity:
            env = gym.wrappers.TransformObservation(env, lambda x: x[::2], gym.spaces.Box(-5, 5, (2,)))
        super().__init__(env)
        self._lengths, self._length = lengths, 0

    def reset(self, **options: Any) -> Any:
        self._length = 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        outcome, self._length = self.env.step(action), self._length + 1
        self._lengths += [self._length] * any(outcome[2:4])
        return outcome


def steps_to_goal(lengths: list[int]) -> float:
    """Until ten training episodes in a row have a mean of 475."""
    ends = range(_EPISODES, len(lengths) + 1)
    reached = (end for end in ends if statistics.fmean(lengths[end - _EPISODES : end]) >= _GOAL)
    return next((sum(lengths[:end]) for end in reached), np.inf)


def drive(learner: Any, env: gym.Env, seed: int) -> Iterator[float]:
    """Takes a step each time, and yields the seconds that the learner's calls took."""
    seen, reward = env.reset(seed=seed)[0], None
    while True:
        started = time.perf_counter()
        action = learner.act(seen, reward=reward)
        yield time.perf_counter() - started
        seen, reward, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            learner.end(seen, reward=reward, terminated=terminated)
            seen = env.reset()[0]


def steps_needed(agent: str, seed: int, is_live: bool) -> float:
    lengths: list[int] = []
    options: dict[str, Any] = {
        "steps": _STEPS,
        "seed": seed,
        "eval_every": 0,
        "final_episodes": 1,
        "quiet": True,
    }

    def make() -> gym.Env:
        return CartPole(agent == "dqn", lengths)

    with tempfile.TemporaryDirectory() as run:
        if is_live:
            env = make()
            with beliefrl.start(
                agent, env.observation_space, env.action_space, out=run, **options
            ) as learner:
                for step, _ in zip(range(_STEPS), drive(learner, env, seed), strict=False):
                    if step % 2000 == 0 and steps_to_goal(lengths) < np.inf:
                        break
        else:
            beliefrl.train(
                agent, make, n_envs=1, out=run, callback=lambda _: steps_to_goal(lengths) < np.inf, **options
            )
    return steps_to_goal(lengths)


def waits(agent: str, steps: int) -> np.ndarray:
    """In ms. The run has ten checkpoints."""
    env, seconds = CartPole(True, []), []
    spaces = env.observation_space, env.action_space
    with (
        tempfile.TemporaryDirectory() as run,
        beliefrl.start(agent, *spaces, steps=steps, out=run, quiet=True) as learner,
    ):
        for _, waited in zip(range(steps), drive(learner, env, 0), strict=False):
            seconds.append(waited)
            time.sleep(_PLANT_SECONDS)
    return 1000 * np.array(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("steps", "waits"))
    parser.add_argument("--agents", nargs="+", default=["dqn", "drqn"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    if arguments.only != "waits":
        heading("agent", f"steps to {_GOAL} with start", "with train and one environment")
        for agent in arguments.agents:
            needed = ([steps_needed(agent, seed, x) for seed in arguments.seeds] for x in (True, False))
            row(agent, *map(spread, needed))
    if arguments.only != "steps":
        heading("agent", "ms of act: median", "99th percentile", "longest")
        for agent in arguments.agents:
            row(agent, *(f"{x:.2f}" for x in np.percentile(waits(agent, 4000), [50, 99, 100])))


if __name__ == "__main__":
    main()
