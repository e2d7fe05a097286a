"""Writing evaluation episodes to disk: a video or text frames, the trajectory, and a picture of it."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from ..agents import Agent, Belief
from ..agents.batches import Decision
from ..envs.codec import Codec
from ..envs.pool import Pool, TimeStep
from ..errors import UsageError
from .belief_picture import draw_episode
from .video import VideoWriter


class Recorder:
    """Numbers its episodes on from those already in `folder`. `recordings` has one file for each: the
    video, or the trajectory if there is none."""

    def __init__(self, agent: Agent, pool: Pool, folder: Path, video: str, fps: float) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot record into {folder}: {error.strerror}.") from error
        self._agent, self._pool, self._folder, self._format, self._fps = agent, pool, folder, video, fps
        self._codec = Codec(agent.spec)
        self._video: VideoWriter | None = None
        self.recordings: list[Path] = []

    def begin(self, seed: int, step: TimeStep) -> None:
        taken = {path.stem for path in self._folder.iterdir()}
        names = (f"episode-{number:03}" for number in itertools.count())
        self._stem = self._folder / next(name for name in names if name not in taken)
        self._video = VideoWriter(self._stem.with_suffix(f".{self._format}"), self._fps)
        self._seed, self._steps = seed, [step]
        self._decisions: list[tuple[Any, ...]] = []
        self._capture()

    def follow(self, decision: Decision, belief: Belief, step: TimeStep) -> None:
        self._steps.append(step)
        states = map(np.asarray, self._agent.stored_memory(belief.memory))
        memory = np.concatenate([np.zeros((1, 0), np.float32), *states], axis=1)
        self._decisions.append((*(np.array(values)[0] for values in decision), memory[0]))
        self._capture()

    def _capture(self) -> None:
        frame = self._pool.render()
        if isinstance(frame, str):
            with self._stem.with_suffix(".txt").open("a", encoding="utf-8") as file:
                file.write(f"--- step {len(self._decisions)}\n{frame.rstrip()}\n")
        elif isinstance(frame, np.ndarray) and frame.ndim in (2, 3) and self._video:
            self._video.add(frame)

    def end(self) -> None:
        self.close()
        trajectory = self._trajectory()
        np.savez_compressed(self._stem.with_suffix(".npz"), allow_pickle=False, **trajectory)
        draw_episode(trajectory, self._agent.spec.action, self._stem.with_suffix(".png"))
        video = self._stem.with_suffix(f".{self._format}")
        self.recordings.append(video if video.exists() else self._stem.with_suffix(".npz"))

    def _trajectory(self) -> dict[str, Any]:
        agent, last = self._agent, self._steps[-1]
        actions, scores, values, beliefs = map(np.array, zip(*self._decisions, strict=True))
        parts = tuple(map(np.concatenate, zip(*(step.observation for step in self._steps), strict=True)))
        trajectory = {
            **self._codec.decode_observation(parts),
            "actions": np.array([self._codec.decode_action(action) for action in actions]),
            "rewards": np.concatenate([step.reward for step in self._steps[1:]]),
            agent.scores_name: scores,
            "beliefs": beliefs,
            "terminated": last.terminated[0],
            "truncated": last.truncated[0],
            "seed": self._seed,
        }
        if agent.has_values:
            trajectory["values"] = values
        if agent.spec.action.masked:
            trajectory["masks"] = np.concatenate([step.mask for step in self._steps])
        return trajectory

    def close(self) -> None:
        if self._video:
            self._video.close()
