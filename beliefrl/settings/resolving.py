"""From what the user gave to a Config: defaults, preset, file and flags in that order."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..errors import UsageError
from ..specs import EpisodeLengths
from ..system.console import notice
from .checking import FIELDS, check, flag
from .counts import updates_per_session
from .inheriting import inherited
from .own_agents import entry_for
from .registry import PRESETS, attends, memory_defaults
from .schema import Config
from .sizing import burn_in_for, longest_sequence, sized_defaults

DERIVED = (
    "schedule_steps",
    "eval_every",
    "checkpoint_every",
    "epsilon_steps",
    "updates_per_session",
    "burn_in",
    "eval_share",
)
_REPLAY_ONLY = ("replay_size", "learning_starts", "burn_in", "align_sequences", "overlap")
ATTENTION_ONLY = ("memory_span", "memory_heads", "memory_layers", "recall_size")


def choose(settings: Mapping[str, Any], parent: Config | None = None) -> dict[str, Any]:
    """The user's choices that apply to their agent, on top of their preset's. `parent` is that of --init."""
    typed = check(settings)
    from_parent = inherited(parent, typed) if parent else {}
    given = typed | from_parent
    if not given.get("env"):
        raise UsageError("Name an environment with --env, such as --env tf/TMaze-v0.")
    agent = given.setdefault("agent", Config.agent)
    entry = entry_for(agent, given.get("memory"))
    traits, memory = entry.traits, given.get("memory", entry.own_defaults.get("memory"))

    replay = f" with --replay {given.get('replay', Config.replay)}"

    def why_unused(name: str) -> str | None:
        """None if the setting applies; otherwise the flag that rules it out, or "" if the agent does."""
        if (needs := FIELDS[name].metadata["needs"]) and not needs & traits:
            return ""
        if name == "workers" and "a3c" not in traits and not given.get("ray"):
            return " without --ray"
        if name in _REPLAY_ONLY and given.get("replay") == "none":
            return replay
        if name == "overlap" and given.get("ray"):
            return " with --ray"
        if name.startswith("priority_") and given.get("replay") != "prioritized":
            return replay
        if name in ATTENTION_ONLY and "recurrent" not in traits:
            return ""
        if name in ATTENTION_ONLY and not attends(memory):
            return " without --memory attention"
        if name == "demo_updates" and not given.get("demos"):
            return " without --demos"
        if name in ("replay_ratio", "epochs") and given.get("updates_per_session"):
            return " with --updates-per-session"
        return None

    unused = {name: reason for name in typed if (reason := why_unused(name)) is not None}
    for reason in dict.fromkeys(unused.values()):
        names = ", ".join(flag(name) for name in unused if unused[name] == reason)
        notice(f"{names}: not used by {agent}{reason}.")
    return {name: value for name, value in _on_preset(given).items() if why_unused(name) is None}


def _on_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    """Alone, --n-step asks for plain n-step returns, and --target-period for hard target updates."""
    settings = (PRESETS[given["preset"]][1] if given.get("preset") else {}) | dict(given)
    pairs = (("n_step", "td_lambda"), ("target_period", "target_tau"))
    return {implied: 1.0 for name, implied in pairs if settings.get(name)} | settings


def probe_cap(chosen: Mapping[str, Any], observation_kind: str) -> int | None:
    """The longest episode that would change a default; None if `resolve` has no use for episode lengths."""
    config = resolve(chosen, observation_kind)
    sized_by_hand = "sequence_length" in chosen or ("t_max" in chosen and config.replay == "none")
    if config.memory == "none" or (sized_by_hand and not attends(config.memory)):
        return None
    return longest_sequence(config.memory, observation_kind)


def resolve(
    chosen: Mapping[str, Any], observation_kind: str = "vector", episodes: EpisodeLengths | None = None
) -> Config:
    """Fill in the defaults for this agent, memory and environment, and those that follow from others."""
    entry = entry_for(chosen["agent"], chosen.get("memory"))
    defaults = {**entry.defaults["vector"], **entry.defaults[observation_kind]}
    chosen = {**entry.own_defaults, **chosen}
    defaults |= memory_defaults(chosen.get("memory", "none"), entry.traits, observation_kind)
    if "q" in entry.traits and (chosen.get("init") or chosen.get("demos")):
        defaults["epsilon_start"] = 0.1  # Random play would throw the head start away.
    if observation_kind == "image":
        defaults |= {"eval_episodes": 8, "final_episodes": 24}
    if chosen.get("features") == "mlp":
        defaults["hidden"] = entry.defaults["vector"].get("hidden", Config.hidden)
    config = Config(**defaults | chosen)
    config = Config(**defaults | sized_defaults(config, entry.traits, observation_kind, episodes) | chosen)
    if config.replay == "none" and "t_max" not in chosen:  # A sequence then lies inside one session.
        config = dataclasses.replace(config, t_max=max(config.t_max, config.sequence_length or 1))
    if len(config.resize) > 2:
        raise UsageError("--resize takes a height and a width, or one size for both.")
    if config.target_return is not None and config.eval_every == 0:
        raise UsageError("--target-return needs evaluations, but --eval-every 0 turns them off.")

    schedule = config.schedule_steps or config.steps
    derived: dict[str, Any] = {
        "schedule_steps": schedule,
        "eval_every": max(1, schedule // 20),
        "checkpoint_every": max(1, schedule // 10),
        "epsilon_steps": max(1, schedule // 5),
        "updates_per_session": updates_per_session(config, entry.traits),
        "eval_share": None if {"eval_every", "eval_episodes", "target_return"} & chosen.keys() else 0.2,
        "burn_in": burn_in_for(config, episodes),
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
        others = [name for name in differing if name != "eval_share"]  # Which follows from one of them.
        chosen |= {name: values[name] for name in causes or others or differing}
