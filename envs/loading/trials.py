"""Joining several episodes of one task into a trial, through which a memory lasts (Duan et al., 2016)."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ...errors import UsageError
from ...specs import Part
from ...system.usercode import mismatch
from ..spaces.reading import MASK_KEYS

NEW_EPISODE = "beliefrl.new_episode"  # In the info of a step whose observation starts a trial's next episode.
EPISODE_MARK = Part(("new_episode",), "category", (1,), "int64", (), (2,), (0,), marks_episodes=True)


class Trials(gym.Wrapper):
    """Each of its episodes is a trial. Within that, an episode's last observation gives way to the next one's
    first. `state` are the keys of `--state`."""

    def __init__(self, env: gym.Env, episodes: int, state: Sequence[str] = ()) -> None:
        super().__init__(env)
        self.episodes, self._random = episodes, np.random.default_rng()
        found = env.get_wrapper_attr("new_task") if env.has_wrapper_attr("new_task") else None
        self._new_task = found if callable(found) else None
        if self._new_task and (problem := mismatch(self._new_task)):
            raise UsageError(f"--trial-episodes calls new_task() with no arguments: {problem}.")
        self._of_observation = {*MASK_KEYS, *state, *(key.partition(".")[0] for key in state)}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])
        self._played, self._own_return, self._seed = 0, 0.0, None
        if self._new_task is None:
            self._seed = seed = int(self._random.integers(2**31)) if seed is None else seed
        else:
            if seed is not None:  # It may draw the task before the reset can seed it.
                self.env.unwrapped.np_random = np.random.default_rng([seed, 2])
            self._new_task()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            return observation, reward, False, False, info
        self._played += 1
        if isinstance(recorded := info.get("episode"), dict) and "r" in recorded:  # RecordEpisodeStatistics.
            self._own_return += recorded["r"]
            info = {**info, "episode": {**recorded, "r": self._own_return}}
        if self._played == self.episodes:
            return observation, reward, terminated, truncated, info
        info = {key: value for key, value in info.items() if key not in self._of_observation}
        observation, fresh = self.env.reset(seed=self._seed)
        return observation, reward, False, False, {**fresh, **info, NEW_EPISODE: None}
