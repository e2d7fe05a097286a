"""The settings that a run may be given when it goes on."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..errors import UsageError
from ..limits import with_limited
from ..system.console import notice
from .checking import FIELDS, flag
from .classes import entry_for
from .counts import updates_per_session
from .effects import Effects
from .inheriting import FIXED
from .resolving import CHOSEN_SOURCES, Resolved, check_together
from .schema import CODE_SETTINGS, Config

# They say how the run began, or shape its pool and what it has stored.
_OF_THE_START = ("preset", "init", "offline", "demo_updates", "temperature")
_OF_SHAPES = ("n_envs", "replay", "replay_size", "hindsight", "episode_cap", "max_items", "trial_episodes")
_OF_STORED_STEPS = ("t_max", "sequence_length", "stored_state", "align_sequences", "workers")


def changed(before: Resolved, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of the checked settings that differ and apply; and the other values that follow from them."""
    old, traits = before.config, entry_for(before.config.agent, before.config.memory).traits
    new = {name: value for name, value in given.items() if value != getattr(old, name)}
    stores = old.replay != "none" or "episodes" in traits
    for name in new.keys() & {*FIXED, *_OF_THE_START, *_OF_SHAPES, *_OF_STORED_STEPS * stores}:
        if not (name in CODE_SETTINGS and ":" in getattr(old, name)):  # The user's own may have moved.
            raise cannot_change([name])
    if "demos" in new and not (old.demos and new["demos"]):  # They may have moved.
        raise cannot_change(["demos"])
    config = dataclasses.replace(old, **new)
    was_chosen = before.sources["updates_per_session"] in CHOSEN_SOURCES
    is_paced = "updates_per_session" not in new and (
        not was_chosen or new.keys() & {"replay_ratio", "epochs"}
    )
    config = dataclasses.replace(config, updates_per_session=None) if is_paced else config
    effects = Effects(vars(config))
    for name in [name for name in new if not effects(name)]:
        notice(f"{flag(name)}: not used by {old.agent}{effects.why_unused(name)}.")
        del new[name]
    following: dict[str, Any] = {"info": with_limited(config.info, config.at_most)}
    for name, implied in (("n_step", "td_lambda"), ("target_period", "target_tau")):  # As for a new run.
        following |= {implied: 1.0} if new.get(name) and implied not in given else {}
    if is_paced and new.keys() & {"replay_ratio", "epochs", "batch_size", "t_max", "sequence_length"}:
        following["updates_per_session"] = updates_per_session(config, traits)
    if new.keys() & {"eval_every", "eval_episodes", "target_return"} and "eval_share" not in given:
        following |= {} if before.sources["eval_share"] in CHOSEN_SOURCES else {"eval_share": None}
    check_together(dataclasses.replace(old, **new | following), traits)
    return new, {name: value for name, value in following.items() if value != {**vars(old), **new}[name]}


def cannot_change(names: list[str]) -> UsageError:
    return UsageError(
        f"What the run has saved does not fit another {' or '.join(map(flag, names))}. Start a new run, "
        "which --init can give these weights."
    )


def differences(before: Config, after: Config) -> list[str]:
    return [name for name in FIELDS if getattr(before, name) != getattr(after, name)]
