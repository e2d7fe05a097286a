"""Finding the hand-written controller that a user names."""

import inspect
from typing import Any

from ...errors import UsageError
from ...system.usercode import import_object, mismatch


def find_controller(name: str) -> Any:
    """The class or function; None for `random`."""
    if name != "random" and ":" not in name:
        raise UsageError(f"A controller is random, module:name or path/to/file.py:name, not {name!r}.")
    controller = None if name == "random" else import_object(name)
    if inspect.isclass(controller):
        if problem := mismatch(controller):
            raise UsageError(f"The controller {name} is made with no arguments: {problem}.")
        if not any("__call__" in vars(ancestor) for ancestor in controller.__mro__):
            raise UsageError(f"The controller {name} needs a method __call__(self, observation).")
    elif controller and (problem := mismatch(controller, None)):
        raise UsageError(f"The controller {name} is called with the observation alone: {problem}.")
    return controller
