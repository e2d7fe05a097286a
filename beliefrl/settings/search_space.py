"""What `tune` searches: for each setting a list of choices, or a range."""

import itertools
from collections.abc import Mapping
from typing import Any

from ..errors import UsageError
from .checking import check, flag, kind_of
from .classes import entry_for
from .effects import DECIDING, Effects, departures_from
from .resolving import preset_of

Space = dict[str, list[Any] | dict[str, Any]]

# By the trait that an agent needs for them; "" is for all.
_USUAL: dict[str, Space] = {
    "": {"lr": {"low": 3e-4, "high": 1e-2, "log": True}, "gamma": [0.8, 0.9, 0.97, 0.99, 0.997]},
    "replay": {"replay_ratio": [2.0, 4.0, 8.0, 16.0], "target_tau": {"low": 0.005, "high": 0.2, "log": True}},
    "q": {"epsilon_end": {"low": 0.002, "high": 0.1, "log": True}, "gap_boost": [0.0, 0.5, 0.9]},
    "policy": {"entropy": {"low": 3e-4, "high": 0.05, "log": True}},
    "a3c": {"n_envs": [4, 8, 16, 32]},
    "ppo": {"epochs": [2, 4, 8, 16], "td_lambda": [0.5, 0.8, 0.9, 0.95]},
    "burn-in": {"td_lambda": [0.2, 0.4, 0.6, 0.8]},
    "sac": {"replay_ratio": [16.0, 32.0, 64.0, 128.0], "target_entropy": [-0.5, -1.0, -2.0]},
}


def values_of(entry: list[Any] | dict[str, Any]) -> list[Any]:
    """The choices, or the ends of the range."""
    return entry if isinstance(entry, list) else [entry["low"], entry["high"]]


def _effects(chosen: Mapping[str, Any]) -> Effects:
    return Effects({**preset_of(chosen), **chosen})


def usual_space(chosen: Mapping[str, Any]) -> Space:
    """Without what the user or their preset has set, and what has no effect."""
    traits, has_effect = {"", *entry_for(chosen["agent"], chosen.get("memory")).traits}, _effects(chosen)
    # A preset's stand-ins for its rates may be tuned, but not its parts back on.
    fixed = chosen.keys() | (preset_of(chosen).keys() & {name for name, _ in departures_from("")})
    space = {name: entry for trait in _USUAL if trait in traits for name, entry in _USUAL[trait].items()}
    return {name: entry for name, entry in space.items() if name not in fixed and has_effect(name)}


def in_effect(tried: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    has_effect = _effects({**chosen, **tried})
    return {name: value for name, value in tried.items() if has_effect(name)}


def require_effects(space: Space, chosen: Mapping[str, Any]) -> None:
    """Each searched setting must matter in some trial, or the winner's value would be mere chance."""
    if not space:
        raise UsageError("Every usual setting is fixed. Name others in the [space] of a --config file.")
    deciding = [name for name in space if name in DECIDING]
    combinations = itertools.product(*(values_of(space[name]) for name in deciding))
    trials = [_effects({**chosen, **dict(zip(deciding, values, strict=True))}) for values in combinations]
    for name in space:
        if not any(has_effect(name) for has_effect in trials):
            reason = trials[0].why_unused(name)
            raise UsageError(f"tune cannot search {flag(name)}: it is not used by {chosen['agent']}{reason}.")


def read_space(table: Any) -> Space:
    if not isinstance(table, Mapping) or not table:
        raise UsageError("space must be a table with an entry for each setting to search.")
    return {key.replace("-", "_"): _read_entry(key.replace("-", "_"), entry) for key, entry in table.items()}


def _read_entry(name: str, entry: Any) -> list[Any] | dict[str, Any]:
    if name in (
        "agent",
        "env",
        "seed",
        "steps",
        "final_episodes",
        "checkpoint_every",
        "target_return",
        "ray",
    ):
        raise UsageError(f"tune cannot search {flag(name)}.")
    if isinstance(entry, list | tuple) and entry:
        return [check({name: value})[name] for value in entry]
    if not (isinstance(entry, Mapping) and {"low", "high"} <= set(entry) <= {"low", "high", "log"}):
        raise UsageError(
            f"In space, {name} needs a list of choices, or a range such as {{low = 1, high = 9, log = true}}."
        )
    low, high = (check({name: entry[end]})[name] for end in ("low", "high"))
    if kind_of(name) not in (int, float) or not low < high or (entry.get("log") and low <= 0):
        raise UsageError(f"In space, {name} needs numbers with low below high, and above 0 on a log scale.")
    return {"low": low, "high": high, "log": bool(entry.get("log"))}
