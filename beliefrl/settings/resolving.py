"""From what the user gave to a Config, and to where each of its values came from."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import UsageError
from ..limits import with_limited
from ..specs import EpisodeLengths
from ..system.console import notice
from .checking import FIELDS, check, flag
from .classes import entry_for, needs_of
from .defaults import DERIVED_ROWS, facts_of, rows_for
from .derived import Situation, longest_sequence
from .effects import Effects
from .inheriting import inherited
from .presets import preset_settings
from .schema import Config

# Their defaults follow from other settings.
DERIVED = (
    "schedule_steps",
    "eval_every",
    "checkpoint_every",
    "epsilon_steps",
    "updates_per_session",
    "burn_in",
    "eval_share",
)
CHOSEN_SOURCES = ("run", "file", "flag")


class Resolved(NamedTuple):
    """A source is `default`, `agent`, `observation`, `memory`, `episodes`, `preset`, or a chosen one."""

    config: Config
    sources: dict[str, str]
    rows: Mapping[str, str] = {}  # For each setting that the table of defaults set, the name of that row.


def choose(settings: Mapping[str, Any], parent: Resolved | None = None) -> dict[str, Any]:
    """The user's choices that apply to their agent. `parent` is the run of --init."""
    typed = check(settings)
    given = typed | (inherited(parent.config, typed) if parent else {})
    if parent and parent.sources["gamma"] in ("preset", *CHOSEN_SOURCES):
        given.setdefault("gamma", parent.config.gamma)
    if given.get("offline") and not given.get("demos"):
        raise UsageError("--offline learns from logs. Name them with --demos.")
    if not given.get("env") and not given.get("offline"):
        raise UsageError("Name an environment with --env, such as --env tf/TMaze-v0.")
    agent = given.setdefault("agent", Config.agent)
    effects = Effects(preset_of(given) | given)
    unused = {name: reason for name in typed if (reason := effects.why_unused(name)) is not None}
    for reason in dict.fromkeys(unused.values()):
        names = ", ".join(flag(name) for name in unused if unused[name] == reason)
        notice(f"{names}: not used by {agent}{reason}.")
    return {name: value for name, value in given.items() if effects(name)}


def preset_of(chosen: Mapping[str, Any]) -> dict[str, Any]:
    if not chosen.get("preset"):
        return {}
    settings = preset_settings(chosen["preset"], entry_for(chosen["agent"], chosen.get("memory")).shipped)
    effects = Effects({**settings, **chosen})
    return {name: value for name, value in settings.items() if effects(name)}


def probe_cap(chosen: Mapping[str, Any], observation_kind: str) -> int | None:
    """The longest episode that a sequence would grow to hold; None if no size depends on it."""
    config = resolve(chosen, observation_kind)
    if "recurrent" not in entry_for(config.agent, config.memory).traits and not config.opponent:
        return None
    return longest_sequence(needs_of(config.memory), observation_kind)


def resolve(
    chosen: Mapping[str, Any], observation_kind: str = "vector", episodes: EpisodeLengths | None = None
) -> Config:
    return resolve_with_sources(chosen, observation_kind, episodes).config


def resolve_with_sources(
    chosen: Mapping[str, Any],
    observation_kind: str = "vector",
    episodes: EpisodeLengths | None = None,
    origins: Mapping[str, str] | None = None,
    has_goals: bool = False,
) -> Resolved:
    """`origins` has the source of each choice that is not a flag.

    Every rule here reads values, and never asks whether one was chosen. So giving a setting the value that
    it would have had changes nothing.
    """
    entry, preset = entry_for(chosen["agent"], chosen.get("memory")), preset_of(chosen)
    facts, rows = (
        facts_of({**preset, **chosen}, observation_kind, has_goals),
        rows_for({**preset, **chosen}, observation_kind, has_goals),
    )
    setters = {name: row for row in rows for name in row.values}
    defaults = {name: row.values[name] for name, row in setters.items()}
    usual = Config(**defaults)

    given = {**entry.own_defaults, **preset, **chosen}
    origins = (
        dict.fromkeys(entry.own_defaults, "agent")
        | dict.fromkeys(preset, "preset")
        | {name: (origins or {}).get(name, "flag") for name in chosen}
    )
    for name, implied in (("n_step", "td_lambda"), ("target_period", "target_tau")):
        # Alone, --n-step asks for plain n-step returns, and --target-period for hard target updates.
        unchosen = {**entry.own_defaults, **preset}.get(name, getattr(usual, name))
        is_chosen = chosen.get(name) not in (None, 0, unchosen)
        is_alone = is_chosen or (preset.get(name) and given[name] and implied not in preset)
        if is_alone and implied not in chosen and given.get(implied, getattr(usual, implied)) != 1:
            given[implied], origins[implied] = 1.0, origins[name]
    bound = {name for row in rows if row.is_binding for name in row.values}
    unset = {name for name in DERIVED if given.get(name) is None}
    given = {name: value for name, value in given.items() if name not in bound | unset}

    needs = needs_of(Config(**defaults | given).memory)
    for row in (row for row in DERIVED_ROWS if row.applies(facts)):
        config = Config(**defaults | given)
        for name, value in row.rule(
            Situation(config, usual, entry.traits, needs, observation_kind, episodes)
        ).items():
            if value != getattr(config, name):
                defaults[name], setters[name] = value, row
    config = Config(**defaults | given)
    config = dataclasses.replace(config, info=with_limited(config.info, config.at_most))
    check_together(config, entry.traits)
    setters = {name: row for name, row in setters.items() if name not in given}
    sources = dict.fromkeys(FIELDS, "default") | {name: row.source for name, row in setters.items()}
    sources |= {name: origins[name] for name in given}
    return Resolved(config, sources, {name: row.name for name, row in setters.items()})


def check_together(config: Config, traits: frozenset[str]) -> None:
    if config.team in ("vdn", "qmix") and "q" not in traits:
        raise UsageError(f"--team {config.team} mixes Q-values, so it needs dqn or drqn. Try --team central.")
    if config.team == "central" and ("q" in traits or "value" not in traits):
        raise UsageError("--team central needs an agent with a critic: a3c, ppo, sac, or their -lstm forms.")
    if len(config.resize) > 2:
        raise UsageError("--resize takes a height and a width, or one size for both.")
    if config.offline and config.team != "independent":
        raise UsageError(f"--team {config.team} is for several agents, and logs hold only one.")
    if config.offline and config.at_most:
        raise UsageError(
            "--at-most needs an environment to train in, and --offline has only logs. To check limits, give "
            "it to eval or compare; to meet them, go on from this run with --init."
        )
    if config.target_return is not None and config.eval_every == 0:
        raise UsageError("--target-return needs evaluations, but --eval-every 0 turns them off.")


def effects_in(resolved: Resolved) -> Effects:
    values = dataclasses.asdict(resolved.config)
    if resolved.sources["updates_per_session"] == "default":  # It follows the ratio, and does not replace it.
        del values["updates_per_session"]
    return Effects(values)


def choices_behind(resolved: Resolved) -> dict[str, Any]:
    """What to type to train such a run again."""
    config, has_effect = resolved.config, effects_in(resolved)
    chosen = [name for name, source in resolved.sources.items() if source in CHOSEN_SOURCES]
    return {name: getattr(config, name) for name in chosen if has_effect(name)}
