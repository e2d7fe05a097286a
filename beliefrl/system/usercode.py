"""Importing what the user names as `module:name` or `path/to/file.py:name`."""

import ast
import contextlib
import importlib
import importlib.util
import inspect
import os
import sys
import sysconfig
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import UsageError, suggest
from .held import find_held, was_passed

_CHECKOUT = Path(__file__).resolve().parents[2]
_PATH_LOCK = threading.RLock()  # A3C's threads all import their environment at once.


@contextlib.contextmanager
def _searching_first(folder: str) -> Iterator[None]:
    if folder not in sys.path:
        sys.path.insert(0, folder)  # It stays, for imports that the user's code makes later.
    # A checkout's own envs/ and agents/ would win over a user's folder that has no __init__.py.
    hide = (_CHECKOUT / "run.py").exists() and Path(folder).resolve() != _CHECKOUT
    hidden = [entry for entry in sys.path if hide and Path(entry).resolve() == _CHECKOUT]
    behind = sys.path[sys.path.index(hidden[0]) :] if hidden else []
    sys.path[:] = [entry for entry in sys.path if entry not in hidden]
    importlib.invalidate_caches()
    try:
        yield
    finally:
        # Back in its place: subprocesses inherit the path, and must not find an installed beliefrl first.
        place = next((index for index, entry in enumerate(sys.path) if entry in behind), len(sys.path))
        sys.path[place:place] = hidden


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    name = f"{path.stem}_{zlib.crc32(bytes(path)):08x}"  # Two files may share a stem.
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            with _searching_first(str(path.parent)):
                spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def import_module(source: str) -> ModuleType:
    """Import a module or a file, looking in the working directory first."""
    if not source.endswith(".py") and not all(word.isidentifier() for word in source.split(".")):
        raise UsageError(f"{source!r} is neither a module's name nor a path that ends in .py.")
    try:
        with _PATH_LOCK, _searching_first(os.getcwd()):
            if source.endswith(".py"):
                return _import_file(Path(source).expanduser().resolve())
            return importlib.import_module(source)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"Cannot import {source}: {error}. Install it, or run from the folder that holds it."
        ) from error


def import_object(reference: str) -> Any:
    if was_passed(reference):
        return find_held(reference)
    source, _, name = reference.rpartition(":")
    if not source:
        raise UsageError(f"Write {reference!r} as module:name or path/to/file.py:name.")
    module = import_module(source)
    if not hasattr(module, name):
        raise UsageError(f"{source} has no {name!r}.{suggest(name, dir(module))}")
    if not callable(found := getattr(module, name)):
        raise UsageError(f"{reference} must be a class or a function, not a {type(found).__name__}.")
    return found


def local_files(source: str) -> set[Path]:
    """The file of a module, and those of the user's own that it imports in turn. It runs none of them."""
    start = Path(source).expanduser().resolve()
    roots = [Path.cwd(), *map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
    roots += [start.parent] if source.endswith(".py") else []
    roots += [Path(entry) for entry in sys.path if entry and not _is_installed(Path(entry))]
    waiting, found = [start] if source.endswith(".py") else _module_files(source, roots), set()
    while waiting:
        if (file := waiting.pop().resolve()) in found or not file.is_file():
            continue
        found.add(file)
        with contextlib.suppress(SyntaxError, ValueError):  # Importing it explains that better.
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    level, package = getattr(node, "level", 0), getattr(node, "module", None)
                    places = list(file.parents[level - 1 : level]) if level else roots
                    for alias in node.names:
                        waiting += _module_files(f"{package}.{alias.name}" if package else alias.name, places)
    return found


def _is_installed(folder: Path) -> bool:
    return any(folder.is_relative_to(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))


def _module_files(name: str, roots: list[Path]) -> list[Path]:
    """Those that importing a dotted name would run."""
    words = name.split(".")
    stems = [root.joinpath(*words[:end]) for root in roots for end in range(1, len(words) + 1)]
    files = [file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py")]
    return [] if words[0] == "beliefrl" else [file for file in files if file.is_file()]


def mismatch(constructor: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str | None:
    """Why these arguments do not fit, if they don't."""
    try:
        signature = inspect.signature(constructor)
    except ValueError:  # A function written in C++ may not tell.
        return None
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        return f"{error}; it takes {', '.join(signature.parameters) or 'no keywords'}"
    return None
