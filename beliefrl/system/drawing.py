"""Letting environments draw where there is no display."""

import ctypes.util
import os
import sys

MUJOCO_ADVICE = "Without a display, MuJoCo needs EGL or OSMesa: on Debian or Ubuntu, install libosmesa6."


def draw_offscreen() -> None:
    """The user's own variables win."""
    os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")  # With "dummy", highway-env draws nothing.
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        # OSMesa always works. EGL is also there on machines that have no driver behind it.
        for library in ("OSMesa", "EGL"):
            if ctypes.util.find_library(library):
                os.environ.setdefault("MUJOCO_GL", library.lower())
