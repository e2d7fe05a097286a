"""Names for the classes and functions that a program passes where a flag takes `module:name`.

Settings are text. So an object that no other process could import is held here, under a name that ends in
a checksum of its content. A study's workers are sent a copy.
"""

import base64
import functools
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import cloudpickle

from ..errors import UsageError

_MARK = "#"
_held: dict[str, Callable[..., Any]] = {}
_sent: dict[str, str] = {}  # In a worker, from its study.


def name_of_function(given: Callable[..., Any]) -> str:
    """That of a `functools.partial` also tells its arguments apart."""
    if isinstance(given, functools.partial):
        return f"{name_of_function(given.func)}-{zlib.crc32(repr((given.args, given.keywords)).encode()):08x}"
    return getattr(given, "__qualname__", type(given).__name__)


def importable_name(given: Callable[..., Any]) -> str | None:
    module, name = getattr(given, "__module__", ""), name_of_function(given)
    is_listed = module != "__main__" and getattr(sys.modules.get(module), name, None) is given
    return f"{module}:{name}" if is_listed and _is_importable(module) else None


def reference_to(given: Callable[..., Any]) -> str:
    if name := importable_name(given):
        return name
    try:
        checksum = f"{zlib.crc32(cloudpickle.dumps(given)):08x}"
    except Exception:  # It holds something that cannot be copied, such as an open file.
        checksum = f"{id(given):x}"
    reference = f"passed:{name_of_function(given).rpartition('.')[2]}{_MARK}{checksum}"
    _held[reference] = given
    return reference


def _is_importable(module: str) -> bool:
    """A file that was imported by its path is not."""
    top = module.partition(".")[0]
    return any(finder.find_spec(top, None) for finder in sys.meta_path)


def was_passed(reference: str) -> bool:
    """Whether it names an object that some program passed, and not one to import."""
    return ":" in reference and _MARK in reference.rpartition(":")[2]


def find_held(reference: str) -> Callable[..., Any]:
    if reference in _sent and reference not in _held:
        _held[reference] = cloudpickle.loads(base64.b64decode(_sent[reference]))
    if reference not in _held:
        raise UsageError(
            f"{short_name(reference)} was passed by the program that trained this run, and cannot be "
            "imported here. Pass it again under the same keyword, or name it as path/to/file.py:name."
        )
    return _held[reference]


def short_name(reference: str) -> str:
    """For tables."""
    return reference.rpartition(_MARK)[0].rpartition(":")[2] if was_passed(reference) else reference


def packed(needed: Iterable[str] = ()) -> dict[str, str]:
    """All that can be copied, as text for a worker of this process. Raises if a `needed` one cannot."""
    texts = {}
    for reference, given in list(_held.items()):
        try:
            texts[reference] = base64.b64encode(cloudpickle.dumps(given)).decode()
        except Exception as error:
            if reference in needed:
                raise UsageError(
                    f"{short_name(reference)} cannot be copied to a study's worker processes: {error}. "
                    "Put it in a file, and name it as path/to/file.py:name."
                ) from error
    return texts


def unpack(texts: Mapping[str, str]) -> None:
    """Each is loaded only if it is used, since that imports what it needs."""
    _sent.update(texts)
