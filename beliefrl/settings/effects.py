"""Which settings have an effect, given the agent and the other settings; and so which parts are on."""

from collections.abc import Callable, Mapping
from typing import Any

from ..specs import EnvSpec
from .checking import FIELDS
from .classes import entry_for, needs_of
from .defaults import rows_for
from .parts import Part
from .registry import MEMORIES
from .schema import Config

# These decide whether others have an effect.
DECIDING = ("memory", "replay", "preset", "demos", "updates_per_session", "team")
# What a field may name as `only`: when that holds, by the settings and the agent's traits; and if not, why.
_CONDITIONS: dict[str, tuple[Callable[[Config, frozenset[str]], object], str]] = {
    "online": (lambda config, traits: not config.offline, "with --offline"),
    "replayed": (lambda config, traits: config.replay != "none", "with --replay none"),
    "prioritized": (lambda config, traits: config.replay == "prioritized", "with --replay {replay}"),
    "local": (lambda config, traits: not config.ray, "with --ray"),
    "parallel": (lambda config, traits: config.ray or "a3c" in traits, "without --ray"),
    "logged": (lambda config, traits: config.demos, "without --demos"),
    "paced": (lambda config, traits: not config.updates_per_session, "with --updates-per-session"),
}
# A memory has to name these in its `needs`. The slots of actions go with a span.
_OF_SOME_MEMORIES = {"recall_size", *(name for x in MEMORIES.values() for name in x.needs.keywords.values())}


class Effects:
    """`settings` are a user's choices; those that they lack are taken to be the agent's defaults."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        entry, rows = entry_for(settings["agent"], settings.get("memory")), rows_for(settings, "vector")
        defaults = {name: value for row in rows for name, value in row.values.items()}
        self._traits, self._config = entry.traits, Config(**{**defaults, **entry.own_defaults, **settings})
        self._bound = {name for row in rows if row.is_binding for name in row.values}
        needs = needs_of(self._config.memory if "recurrent" in entry.traits else "none")
        self._of_memory = {*needs.keywords.values(), *["recall_size"] * needs.has_span}

    def __call__(self, name: str) -> bool:
        return self.why_unused(name) is None

    def why_unused(self, name: str) -> str | None:
        """None if the setting applies; otherwise the flag that rules it out, or "" if the agent does."""
        about, config = FIELDS[name].metadata, self._config
        if about["needs"] and not about["needs"] & self._traits:
            return ""
        for holds, reason in map(_CONDITIONS.__getitem__, about["only"]):
            if not holds(config, self._traits):
                return " " + reason.format(replay=config.replay)
        if name in _OF_SOME_MEMORIES - self._of_memory:
            return f" with --memory {config.memory}" if "recurrent" in self._traits else ""
        return f" with --team {config.team}" if name in self._bound else None

    def parts_on(self, spec: EnvSpec | None, agent: str) -> list[tuple[str, Part]]:
        """With their settings. `agent` is the shipped one whose paper counts."""
        return [
            (name, part)
            for name, part in departures_from(agent)
            if self(name) and getattr(self._config, name) != part.off and part.applies(self._config, spec)
        ]


def departures_from(agent: str) -> list[tuple[str, Part]]:
    """The parts that its paper does not have, each with its setting."""
    return [
        (name, x) for name, each in FIELDS.items() for x in each.metadata["parts"] if x.departs_from(agent)
    ]
