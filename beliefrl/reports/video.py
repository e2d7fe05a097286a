"""Streaming frames to a video file through the ffmpeg that imageio-ffmpeg ships."""

import math
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np
from PIL import Image

from ..system.files import replace, writing

_SMALLEST_SIDE, _LARGEST_SIDE = 160, 4096
# A palette for each frame, because a shared one would need all the frames in memory first.
_GIF_FILTER = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"


def _as_rgb(frame: np.ndarray) -> Image.Image:
    if frame.dtype.kind in "fb" and frame.max() <= 1:
        frame = frame * 255
    frame = np.clip(frame, 0, 255).astype(np.uint8)
    return Image.fromarray(frame[..., 0] if frame.shape[2:] == (1,) else frame).convert("RGB")


class VideoWriter:
    """MP4 or GIF, by the path's suffix. Tiny frames are enlarged. The file appears once it is whole."""

    def __init__(self, path: Path, fps: float) -> None:
        self.path, self._fps = path, float(fps)
        self._partial = path.with_name(f".partial-{path.name}")  # ffmpeg reads the format from the suffix.
        self._stream: Any = None

    def add(self, frame: np.ndarray) -> None:
        image = _as_rgb(frame)
        if self._stream is None:
            zoom = min(math.ceil(_SMALLEST_SIDE / min(image.size)), _LARGEST_SIDE / max(image.size))
            width, height = (2 * math.ceil(side * zoom / 2) for side in image.size)  # H.264 needs even sides.
            self._size = (width, height)
            gif = {
                "codec": "gif",
                "pix_fmt_out": "pal8",
                "quality": None,
                "output_params": ["-vf", _GIF_FILTER],
            }
            options = gif if self.path.suffix == ".gif" else {"quality": 7}
            self._stream = imageio_ffmpeg.write_frames(
                str(self._partial.resolve()),
                self._size,
                fps=self._fps,
                macro_block_size=1,
                ffmpeg_log_level="error",
                **options,
            )
            self._stream.send(None)
        with writing(self.path):
            self._stream.send(image.resize(self._size, Image.Resampling.NEAREST).tobytes())

    def finish(self) -> None:
        if self._stream is not None:
            self._stream.close()
            # imageio-ffmpeg does not report ffmpeg's failures, so check that the file can be read.
            with writing(self.path, RuntimeError):
                imageio_ffmpeg.count_frames_and_secs(str(self._partial.resolve()))
                replace(self._partial, self.path)

    def abandon(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._partial.unlink(missing_ok=True)
