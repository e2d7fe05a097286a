"""The traits and defaults of an agent, which may be a user's own class."""

from ..errors import UsageError
from .checking import FIELDS, check
from .registry import AGENTS, RECURRENT, AgentEntry, agent_class

TRAITS = frozenset().union(*(field.metadata["needs"] for field in FIELDS.values()))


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
    inherited = _ancestor(own, remembers) or _plain_entry(traits, remembers)
    return AgentEntry(agent, "", inherited.traits | traits, inherited.defaults, own_defaults=defaults)


def _ancestor(own: type, remembers: bool) -> AgentEntry | None:
    for ancestor in own.__mro__:
        entries = [entry for name, entry in AGENTS.items() if agent_class(name) is ancestor]
        if entries:
            return next(
                (entry for entry in entries if ("recurrent" in entry.traits) == remembers), entries[0]
            )
    return None


def _plain_entry(traits: frozenset[str], remembers: bool) -> AgentEntry:
    defaults = {"replay": "uniform" if "replay" in traits else "none", **(RECURRENT if remembers else {})}
    inherited = frozenset(["recurrent"] if remembers else [])
    return AgentEntry("", "", inherited, {"vector": defaults, "grid": {}, "image": {}})
