"""From what the user gave to a Config: defaults, preset, file and flags in that order."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from ..console import notice
from ..errors import UsageError
from .checking import FIELDS, check, flag
from .own_agents import entry_for
from .registry import PRESETS
from .schema import Config

DERIVED = ("schedule_steps", "eval_every", "checkpoint_every", "epsilon_steps", "updates_per_session")
_REPLAY_ONLY = ("replay_size", "learning_starts", "burn_in")


def choose(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The user's choices that apply to their agent, on top of their preset's."""
    given = check(settings)
    if not given.get("env"):
        raise UsageError("Name an environment with --env, such as --env tf/TMaze-v0.")
    agent = given.setdefault("agent", Config.agent)
    traits = entry_for(agent, given.get("memory")).traits

    replay = f" with --replay {given.get('replay', Config.replay)}"

    def why_unused(name: str) -> str | None:
        """None if the setting applies; otherwise the flag that rules it out, or "" if the agent does."""
        if (needs := FIELDS[name].metadata["needs"]) and not needs & traits:
            return ""
        if name == "workers" and "a3c" not in traits and not given.get("ray"):
            return " without --ray"
        if name in _REPLAY_ONLY and given.get("replay") == "none":
            return replay
        if name.startswith("priority_") and given.get("replay") != "prioritized":
            return replay
        if name in ("replay_ratio", "epochs") and given.get("updates_per_session"):
            return " with --updates-per-session"
        return None

    unused = {name: reason for name in given if (reason := why_unused(name)) is not None}
    for reason in dict.fromkeys(unused.values()):
        names = ", ".join(flag(name) for name in unused if unused[name] == reason)
        notice(f"{names}: not used by {agent}{reason}.")
    return {name: value for name, value in _on_preset(given).items() if why_unused(name) is None}


def _on_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    preset = PRESETS[given["preset"]][1] if given.get("preset") else {}
    return _implied(preset) | _implied(given)


def _implied(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Alone, --n-step asks for plain n-step returns, and --target-period for hard target updates."""
    pairs = (("n_step", "td_lambda"), ("target_period", "target_tau"))
    return {implied: 1.0 for name, implied in pairs if settings.get(name)} | dict(settings)


def resolve(chosen: Mapping[str, Any], observation_kind: str = "vector") -> Config:
    """Fill in the defaults for this agent and kind of observation, and those that follow from others."""
    entry = entry_for(chosen["agent"], chosen.get("memory"))
    defaults = {**entry.defaults["vector"], **entry.defaults[observation_kind]}
    if observation_kind == "image":
        defaults |= {"eval_episodes": 8, "final_episodes": 24}
    if chosen.get("features") == "mlp":
        defaults["hidden"] = entry.defaults["vector"].get("hidden", Config.hidden)
    config = Config(**defaults | dict(chosen))
    if config.replay == "none" and "t_max" not in chosen:  # A sequence then lies inside one session.
        config = dataclasses.replace(config, t_max=max(config.t_max, config.sequence_length or 1))
    if len(config.resize) > 2:
        raise UsageError("--resize takes a height and a width, or one size for both.")
    if config.target_return is not None and config.eval_every == 0:
        raise UsageError("--target-return needs evaluations, but --eval-every 0 turns them off.")

    schedule = config.schedule_steps or config.steps
    session = config.n_envs * config.t_max
    batch_size = config.batch_size or session
    if "replay" in entry.traits:
        updates = max(1, round(config.replay_ratio * session / max(batch_size, config.sequence_length or 1)))
    else:
        length = min(config.sequence_length or config.t_max, config.t_max) if config.memory != "none" else 1
        sequences = config.n_envs * math.ceil(config.t_max / length)
        updates = config.epochs * math.ceil(sequences / max(1, batch_size // length))
    derived: dict[str, Any] = {
        "schedule_steps": schedule,
        "eval_every": max(1, schedule // 20),
        "checkpoint_every": max(1, schedule // 10),
        "epsilon_steps": max(1, schedule // 5),
        "updates_per_session": updates,
    }
    unset = {name: value for name, value in derived.items() if getattr(config, name) is None}
    return dataclasses.replace(config, **unset)


def choices_behind(config: Config, observation_kind: str) -> dict[str, Any]:
    """Choices that lead to `config`, without those that follow from the defaults or from each other."""
    values = dataclasses.asdict(config)
    chosen = {name: values[name] for name in ("agent", "env", "steps", "preset") if values[name]}
    while True:
        reached = dataclasses.asdict(resolve(_on_preset(chosen), observation_kind))
        differing = [name for name in values if name not in chosen and values[name] != reached[name]]
        if not differing:
            return chosen
        causes = [name for name in differing if name not in DERIVED]
        chosen |= {name: values[name] for name in causes or differing}
