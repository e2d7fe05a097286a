"""Streaming frames to a video file through the ffmpeg that imageio-ffmpeg ships."""

from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np
from PIL import Image

_SMALLEST_SIDE = 160
# A palette for each frame, because a shared one would need all the frames in memory first.
_GIF_FILTER = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"


def _as_rgb(frame: np.ndarray) -> Image.Image:
    if frame.dtype.kind in "fb" and frame.max() <= 1:
        frame = frame * 255
    frame = np.clip(frame, 0, 255).astype(np.uint8)
    return Image.fromarray(frame[..., 0] if frame.shape[2:] == (1,) else frame).convert("RGB")


class VideoWriter:
    """MP4 or GIF, by the path's suffix. Tiny frames are enlarged."""

    def __init__(self, path: Path, fps: float) -> None:
        self.path, self._fps = path, fps
        self._stream: Any = None

    def add(self, frame: np.ndarray) -> None:
        image = _as_rgb(frame)
        if self._stream is None:
            zoom = -(-_SMALLEST_SIDE // min(image.size))
            width, height = (side * zoom + side * zoom % 2 for side in image.size)  # H.264 needs even sides.
            self._size = (width, height)
            gif = {
                "codec": "gif",
                "pix_fmt_out": "pal8",
                "quality": None,
                "output_params": ["-vf", _GIF_FILTER],
            }
            options = gif if self.path.suffix == ".gif" else {"quality": 7}
            self._stream = imageio_ffmpeg.write_frames(
                str(self.path.resolve()),
                self._size,
                fps=self._fps,
                macro_block_size=1,
                ffmpeg_log_level="error",
                **options,
            )
            self._stream.send(None)
        self._stream.send(image.resize(self._size, Image.Resampling.NEAREST).tobytes())

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
