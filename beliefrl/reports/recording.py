"""Writing evaluation episodes to disk: a video or text frames, the trajectory, and a picture of it."""

import itertools
import traceback
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..envs.pools.interface import Pool, TimeStep
from ..system.console import notice
from ..system.drawing import MUJOCO_ADVICE
from ..system.files import atomic_write, make_folder
from ..training.players import Move
from .belief_picture import draw_episode
from .curves import as_text
from .team_trajectory import TeamTrajectories, of_agent, own_moves
from .trajectory import Trajectories, Trajectory
from .video import VideoWriter


class Recorder:
    """Records the episodes of a pool of one environment, under numbers that are still free in `folder`.

    `recordings` has one file for each episode: the video, or else the trajectory. An episode that is
    interrupted leaves no half-written file.
    """

    def __init__(self, pool: Pool, folder: Path, video: str, fps: float) -> None:
        make_folder(folder)
        self._pool, self._folder, self._format, self._fps = pool, folder, video, fps
        self._trajectories = TeamTrajectories(pool.spec) if pool.spec.team else Trajectories(pool.spec)
        self._video: VideoWriter | None = None
        self.recordings: list[Path] = []
        self.why_no_video, self._can_draw = "draws no pictures.", True

    def begin(self, seeds: Sequence[int], step: TimeStep) -> None:
        self.close()  # A restart may have broken the last episode off.
        taken = {path.stem for path in self._folder.iterdir()}
        names = (f"episode-{number:03}" for number in itertools.count())
        self._stem = self._folder / next(name for name in names if name not in taken)
        self._video = VideoWriter(self._stem.with_suffix(f".{self._format}"), self._fps)
        self._texts: list[str] = []
        self._colours, self._has_shapes = set[bytes](), False
        self._trajectories.begin(seeds, step)
        self._capture()

    def follow(self, move: Move, step: TimeStep) -> None:
        self._trajectories.follow(move, step)
        self._capture()

    def _capture(self) -> None:
        try:
            frame = self._pool.render() if self._can_draw else None
        except Exception as error:  # The episode is still worth having.
            advice = f" {MUJOCO_ADVICE}" if "mujoco" in "".join(traceback.format_exception(error)) else ""
            frame, self._can_draw, self.why_no_video = None, False, f"failed to draw, with {error!r}.{advice}"
        if isinstance(frame, str):
            self._texts.append(f"--- step {len(self._texts)}\n{frame.rstrip()}\n")
        elif isinstance(frame, np.ndarray) and frame.ndim in (2, 3) and self._video:
            self._video.add(frame)
            self._colours |= {frame[0, 0].tobytes()}
            self._has_shapes = self._has_shapes or bool((frame != frame[0, 0]).any())

    def end(self) -> None:
        assert self._video
        self._video.finish()
        if len(self._colours) == 1 and not self._has_shapes:
            notice(f"every frame of {self._video.path} is blank. The environment may need a display to draw.")
        self._trajectories.end()
        trajectory = self._trajectories.finished.pop()
        if self._texts:
            with atomic_write(self._stem.with_suffix(".txt")) as file:
                file.write("".join(self._texts).encode())
        with atomic_write(self._stem.with_suffix(".npz")) as file:
            np.savez_compressed(file, allow_pickle=False, **trajectory)
        self._draw(trajectory)
        self.recordings.append(
            self._video.path if self._video.path.exists() else self._stem.with_suffix(".npz")
        )

    def _draw(self, trajectory: Trajectory) -> None:
        """In a team, the agents after the first have their numbers in the files' names.

        Against opponents, only the agent's own seat is drawn.
        """
        spec, seat = self._pool.spec, trajectory.get("seat")
        drawn = list(zip(spec.team.names, spec.team.members, strict=True)) if spec.team else [("", spec)]
        for number, (name, own) in enumerate(drawn if seat is None else [drawn[seat]]):
            steps = of_agent(trajectory, name) if spec.team else trajectory
            figure = draw_episode(own_moves(steps) if spec.is_game else steps, own.action)
            if spec.team:
                figure.suptitle(as_text(name))
            with atomic_write(self._stem.with_suffix(f".{number}.png" if number else ".png")) as file:
                figure.savefig(file, format="png")

    def close(self) -> None:
        if self._video:
            self._video.abandon()
