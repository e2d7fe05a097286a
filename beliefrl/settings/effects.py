"""Which settings have an effect, given the agent and the other settings."""

from collections.abc import Mapping
from typing import Any

from .checking import FIELDS
from .classes import entry_for, needs_of
from .registry import CURIOUS_Q, MEMORIES, MIXERS, WITH_MIXER
from .schema import Config

# These decide whether others have an effect.
DECIDING = ("memory", "replay", "preset", "demos", "updates_per_session", "team")
_REPLAY_ONLY = ("replay_size", "learning_starts", "burn_in", "align_sequences", "stored_state", "overlap")
_ONLINE_ONLY = [
    "workers",
    "ray",
    "target_return",
    "eval_episodes",
    "eval_share",
    "demo_updates",
    "updates_per_session",
    "epochs",
    "replay",
    "replay_size",
    "replay_ratio",
    "learning_starts",
    "burn_in",
    "align_sequences",
    "stored_state",
    "overlap",
    "explore_rare",
    "curiosity",
    "state",
    "priority_alpha",
    "priority_beta",
    "priority_norm",
    "epsilon_start",
    "epsilon_end",
    "epsilon_steps",
]
# A memory has to name these in its `needs`. The slots of actions go with a span.
_OF_SOME_MEMORIES = {
    "recall_size",
    *(name for entry in MEMORIES.values() for name in entry.needs.keywords.values()),
}


def settings_of_memory(memory: str) -> set[str]:
    needs = needs_of(memory)
    return {*needs.keywords.values(), *(["recall_size"] if needs.has_span else [])}


class Effects:
    """`settings` are a user's choices; those that they lack are taken to be the agent's defaults."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        entry = entry_for(settings["agent"], settings.get("memory"))
        self._traits = entry.traits
        curious = CURIOUS_Q if settings.get("curiosity") and "q" in entry.traits else {}
        self._settings = {**entry.defaults["vector"], **curious, **entry.own_defaults, **settings}
        self._memory = self._settings.get("memory", Config.memory) if "recurrent" in entry.traits else "none"
        self._of_memory = settings_of_memory(self._memory)

    def __call__(self, name: str) -> bool:
        return self.why_unused(name) is None

    def why_unused(self, name: str) -> str | None:
        """None if the setting applies; otherwise the flag that rules it out, or "" if the agent does."""
        settings, traits = self._settings, self._traits
        replay = settings.get("replay", Config.replay)
        if (needs := FIELDS[name].metadata["needs"]) and not needs & traits:
            return ""
        if name in _ONLINE_ONLY and settings.get("offline"):
            return " with --offline"
        if name in _OF_SOME_MEMORIES and name not in self._of_memory:
            return f" with --memory {self._memory}" if "recurrent" in traits else ""
        if name in WITH_MIXER and settings.get("team") in MIXERS:
            return f" with --team {settings['team']}"
        if name == "workers" and "a3c" not in traits and not settings.get("ray"):
            return " without --ray"
        if (name in _REPLAY_ONLY and replay == "none") or (
            name.startswith("priority_") and replay != "prioritized"
        ):
            return f" with --replay {replay}"
        if name == "overlap" and settings.get("ray"):
            return " with --ray"
        if name in ("demo_updates", "columns") and not settings.get("demos"):
            return " without --demos"
        if name in ("replay_ratio", "epochs") and settings.get("updates_per_session"):
            return " with --updates-per-session"
        return None
