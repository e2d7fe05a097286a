"""What a run that starts with `--init` takes from the other run's settings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..errors import UsageError
from ..system.held import was_passed
from .checking import as_words, flag
from .schema import CODE_SETTINGS, PREPROCESSING, Config, NetworkSettings

# These decide which weights there are, or what they mean.
FIXED = (
    "agent",
    *(field.name for field in dataclasses.fields(NetworkSettings)),
    "dueling",
    "baseline",
    "value_rescaling",
    "observation_kind",
    "channels",
    "choose_from",
    "state",
    "team",
)
# The weights were trained under these, so they stay unless the user changes them.
_KEPT = (
    "agent_kwargs",
    "centre_rewards",
    "reward_norm",
    "clip_rewards",
    "gap_boost",
    "info",
    "at_most",
    *PREPROCESSING,
)


def inherited(parent: Config, given: Mapping[str, Any]) -> dict[str, Any]:
    """To put over the checked choices. As in `eval`, --env-kwargs alone changes some keywords."""
    for name in FIXED:
        is_passed_again = name in CODE_SETTINGS and was_passed(getattr(parent, name))
        if name in given and given[name] != getattr(parent, name) and not is_passed_again:
            theirs = " ".join(as_words({name: getattr(parent, name)})) or f"no {flag(name)}"
            raise UsageError(f"With --init, {flag(name)} comes from {given['init']}, which has {theirs}.")
    settings = {name: getattr(parent, name) for name in (*FIXED, *_KEPT) if name not in given}
    if given.get("offline"):
        settings.pop("at_most", None)
    if given.get("demos") and parent.columns:
        settings["columns"] = given.get("columns", parent.columns)
    if parent.support:  # Its values of other actions were never trained.
        settings["support"] = given.get("support", parent.support)
    if not given.get("env"):
        settings["env"] = parent.env
        for name in ("env_kwargs", "eval_env_kwargs"):
            settings[name] = getattr(parent, name) | given.get(name, {})
    return settings
