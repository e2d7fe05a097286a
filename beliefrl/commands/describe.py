"""Saying what an agent is made of, and where each of its settings came from."""

from typing import TYPE_CHECKING

from .. import settings
from ..results import DescribeResult, PartDescription, SettingDescription
from ..settings import Resolved, as_words
from ..specs import EnvSpec

if TYPE_CHECKING:
    from ..agents import Agent


def describe_parts(
    resolved: Resolved, spec: EnvSpec | None, agent: "Agent | None" = None
) -> list[PartDescription]:
    """A user's own classes come last. Only a built `agent` knows the parts that such a class adds."""
    config = resolved.config
    shipped = settings.entry_for(config.agent, config.memory).shipped or config.agent
    parts = [
        PartDescription(
            part.name,
            part.paper,
            " ".join(as_words({name: part.off, **part.also_off})),
            part.summary or settings.FIELDS[name].metadata["help"],
        )
        for name, part in settings.effects_in(resolved).parts_on(spec, shipped)
    ]
    usual = {"agent": shipped, "memory": "lstm", "features": "auto"}
    offs = {}
    for setting, name in settings.imported_names(vars(config)).items():
        offs[setting] = "" if usual[setting] == name else f"{settings.flag(setting)} {usual[setting]}"
        parts.append(PartDescription(name, "", offs[setting], f"your own {setting}"))
    for own in agent.own_parts() if agent else ():
        summary = (type(own).__doc__ or "").strip().partition("\n")[0]
        parts.append(
            PartDescription(own.name or type(own).__name__, own.paper, offs.get("agent", ""), summary)
        )
    return parts


def describe(resolved: Resolved, spec: EnvSpec | None) -> DescribeResult:
    """Without a `spec`, it is for a vector of floats."""
    config, has_effect, agent = resolved.config, settings.effects_in(resolved), None
    if ":" in config.agent and spec:
        from ..training.assemble import make_agent

        agent = make_agent(config, spec)
    values = {
        name: SettingDescription(value, resolved.sources[name], resolved.rows.get(name, ""))
        for name, value in vars(config).items()
        if has_effect(name) and value not in (None, "")
    }
    paper = settings.entry_for(config.agent, config.memory).paper
    ordered = {name: values[name] for name in settings.FIELDS if name in values}
    return DescribeResult(config.agent, paper, describe_parts(resolved, spec, agent), ordered)
