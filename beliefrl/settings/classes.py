"""The classes behind `--agent` and `--memory`, and what a user's own class declares."""

import dataclasses
import inspect
import pkgutil
from typing import Any

from ..errors import UsageError
from ..memory_needs import MemoryNeeds
from ..system.startup import import_tensorflow
from ..system.usercode import import_object
from .checking import FIELDS, check
from .registry import AGENTS, MEMORIES, AgentEntry

TRAITS = frozenset().union(*(field.metadata["needs"] for field in FIELDS.values()))


def _import_class(reference: str, base_reference: str, flag: str) -> Any:
    import_tensorflow()
    base = pkgutil.resolve_name(base_reference)
    found = pkgutil.resolve_name(reference) if reference.startswith("beliefrl.") else import_object(reference)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UsageError(f"{flag} {reference} must be a subclass of beliefrl's {base.__name__}.")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(vars(found)["__abstractmethods__"]))
        raise UsageError(f"{flag} {reference} must define {missing}.")
    return found


def agent_class(name: str) -> Any:
    return _import_class(
        AGENTS[name].reference if name in AGENTS else name, "beliefrl.agents:Agent", "--agent"
    )


def memory_class(name: str) -> Any:
    reference = MEMORIES[name].reference if name in MEMORIES else name
    return _import_class(reference, "beliefrl.networks:HiddenState", "--memory")


def needs_of(memory: str) -> MemoryNeeds:
    if ":" not in memory:
        return MEMORIES[memory].needs if memory in MEMORIES else MemoryNeeds()
    if not isinstance(needs := memory_class(memory).needs, MemoryNeeds):
        raise UsageError(
            f"The attribute `needs` of {memory} must be a MemoryNeeds. Rename it if it is your own."
        )
    for name in set(needs.keywords.values()) - FIELDS.keys():
        raise UsageError(f"The needs of {memory} name the setting {name!r}, which does not exist.")
    return dataclasses.replace(needs, defaults={traits: check(x) for traits, x in needs.defaults.items()})


def entry_for(agent: str, memory: str | None) -> AgentEntry:
    """A user's class is imported, and takes after its nearest shipped ancestor.

    Some classes serve two agents, as PPO does ppo and ppo-lstm. The `memory` that was asked for decides.
    """
    if agent in AGENTS:
        return AGENTS[agent]
    own = agent_class(agent)
    defaults = check(own.defaults)
    traits = frozenset(own.traits.split() if isinstance(own.traits, str) else own.traits)
    if unknown := traits - TRAITS:
        raise UsageError(
            f"{agent} has the unknown trait {min(unknown)!r}. Traits: {', '.join(sorted(TRAITS))}."
        )
    remembers = (memory or defaults.get("memory", "none")) != "none" or "recurrent" in traits
    ancestor = _ancestor(own, remembers)
    inherited = AGENTS.get(ancestor, AgentEntry("", "", "", frozenset(["recurrent"] * remembers)))
    return AgentEntry(agent, "", inherited.paper, inherited.traits | traits, ancestor, defaults)


def _ancestor(own: type, remembers: bool) -> str:
    for ancestor in own.__mro__:
        if names := [name for name in AGENTS if agent_class(name) is ancestor]:
            return next(
                (name for name in names if ("recurrent" in AGENTS[name].traits) == remembers), names[0]
            )
    return ""
