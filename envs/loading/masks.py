"""Where an environment gives its action masks."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from ...system.usercode import mismatch
from ..spaces.reading import MASK_KEYS


def mask_in_info(info: Mapping[str, Any]) -> Any:
    mask = info.get("action_mask")
    return info.get("action_masks") if mask is None else mask


def mask_reader(env: gym.Env) -> Callable[[dict[str, Any]], Any]:
    """A function from a step's info to its action mask, or to None."""
    for name in reversed(MASK_KEYS):
        method = env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
        if callable(method) and not mismatch(method):  # Taxi's takes an argument; its info has the mask.
            return lambda info: method()
    return mask_in_info
