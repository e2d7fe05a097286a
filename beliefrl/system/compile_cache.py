"""Keeping the programs that XLA has compiled, for later runs with the same networks and sizes.

They are machine code. So the folder must be the user's alone, and a file must match its checksum.
"""

import contextlib
import importlib.metadata
import os
import platform
import shutil
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import platformdirs

VARIABLE = "BELIEFRL_CACHE"  # A folder, or "off".
MOST_BYTES = 200 * 2**20
_ROOM_BYTES = 32 * 2**20  # The largest program seen took 28 MB.
_FLAG = "--tf_xla_persistent_cache_directory"
_SECONDS_TO_WRITE = 120  # Another process may still be at work on a newer file.

_opened: list[Path] = []


def open_cache() -> None:
    """Before TensorFlow is imported. A folder that cannot be used only costs a compilation."""
    chosen, flags = os.environ.get(VARIABLE), os.environ.get("TF_XLA_FLAGS", "")
    root = Path(chosen or platformdirs.user_cache_dir("beliefrl")).expanduser() / "xla"
    folder = root / _fingerprint()
    escaped = str(folder).replace("\\", "\\\\").replace('"', '\\"')
    flag = f'{_FLAG}="{escaped}"'
    if chosen == "off" or (_FLAG in flags and flag not in flags):
        return
    with contextlib.suppress(OSError):
        for path in (root, folder):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not _is_private(path):
                return
        tidy(root, folder)
        # TensorFlow will not run a program that it cannot save.
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.truncate(_ROOM_BYTES)
        if shutil.disk_usage(folder).free < _ROOM_BYTES:
            return
        os.environ["TF_XLA_FLAGS"] = flags if flag in flags else f"{flags} {flag}".strip()
        _opened.append(folder)


def _fingerprint() -> str:
    """Code for one processor or TensorFlow must not reach another, and a home folder may be shared."""
    features = np.show_config(mode="dicts")["SIMD Extensions"]
    builds = [(found.name, found.version) for found in importlib.metadata.distributions(name="tensorflow")]
    return f"{zlib.crc32(repr((platform.node(), platform.machine(), features, builds)).encode()):08x}"


def _is_private(path: Path) -> bool:
    status = path.stat()
    return not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _checksum_file(program: Path) -> Path:
    return program.with_suffix(".crc")


def _checksum(program: Path) -> bytes:
    return str(zlib.crc32(program.read_bytes())).encode()


def tidy(root: Path, folder: Path) -> None:
    """Delete half-written programs, the oldest beyond the size limit, and the damaged ones in `folder`."""
    for unfinished in root.glob("*/*.tmp"):
        if not _is_new(unfinished):
            unfinished.unlink(missing_ok=True)
    total = 0
    for program in sorted(root.glob("*/*.pb"), key=os.path.getmtime, reverse=True):
        total += program.stat().st_size
        if total > MOST_BYTES or (program.parent == folder and not _is_sound(program)):
            program.unlink(missing_ok=True)
            _checksum_file(program).unlink(missing_ok=True)


def _is_new(file: Path) -> bool:
    return time.time() - file.stat().st_mtime < _SECONDS_TO_WRITE


def _is_sound(program: Path) -> bool:
    return _checksum_file(program).exists() and _checksum_file(program).read_bytes() == _checksum(program)


def is_to_blame(error: Exception) -> bool:
    """Whether a compilation failed on a file of the cache."""
    return any(folder.name in str(error) for folder in _opened)


def seal() -> None:
    """After a compilation: note the checksums of new programs."""
    for folder in _opened:
        with contextlib.suppress(OSError):
            for program in folder.glob("*.pb"):
                if not _checksum_file(program).exists():
                    _checksum_file(program).write_bytes(_checksum(program))
