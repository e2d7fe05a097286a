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
from .counts import updates_per_session
from .effects import Effects
from .inheriting import inherited
from .presets import preset_settings
from .registry import (
    CURIOUS_Q,
    LONGEST_SHORT_EPISODE,
    MIXERS,
    MIXING_DRQN,
    MIXING_DRQN_DENSE,
    OFFLINE,
    WITH_LIMITS,
    WITH_MIXER,
)
from .schema import Config
from .sizing import burn_in_for, longest_sequence, sized_defaults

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
_MOST_EPSILON_STEPS_ON_IMAGES = 50_000  # Their steps are slow, and random play in a game shows little.
# With this many in a minibatch, normalising importance weights over it has next to no bias, and is steadier.
_MANY_SEQUENCES = 128


class Resolved(NamedTuple):
    """A source is `default`, `agent`, `observation`, `memory`, `episodes`, `preset`, or a chosen one."""

    config: Config
    sources: dict[str, str]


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
    agent = entry_for(chosen["agent"], chosen.get("memory")).ancestor or chosen["agent"]
    settings = preset_settings(chosen["preset"], agent)
    effects = Effects({**settings, **chosen})
    return {name: value for name, value in settings.items() if effects(name)}


def probe_cap(chosen: Mapping[str, Any], observation_kind: str) -> int | None:
    """The longest episode that a sequence would grow to hold; None if the agent has no sequences."""
    config = resolve(chosen, observation_kind)
    if "recurrent" not in entry_for(config.agent, config.memory).traits:
        return None
    return longest_sequence(needs_of(config.memory), observation_kind)


class _Layers:
    """Values with their sources. A value gives way only to one from a source at least as strong."""

    # "class" is a user's agent's own `defaults`.
    _STRENGTHS = ("default", "agent", "observation", "memory", "episodes", "class", "preset", *CHOSEN_SOURCES)

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.sources = dict.fromkeys(FIELDS, "default")

    def add(self, source: str, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if self._STRENGTHS.index(source) >= self._STRENGTHS.index(self.sources[name]):
                self.values[name], self.sources[name] = value, source

    def change(self, source: str, values: Mapping[str, Any]) -> None:
        """The same, but a value that stays as it is keeps its source."""
        config = self.config()
        self.add(source, {name: value for name, value in values.items() if value != getattr(config, name)})

    def config(self) -> Config:
        return Config(**self.values)


def resolve(
    chosen: Mapping[str, Any], observation_kind: str = "vector", episodes: EpisodeLengths | None = None
) -> Config:
    return resolve_with_sources(chosen, observation_kind, episodes).config


def resolve_with_sources(
    chosen: Mapping[str, Any],
    observation_kind: str = "vector",
    episodes: EpisodeLengths | None = None,
    origins: Mapping[str, str] | None = None,
) -> Resolved:
    """`origins` has the source of each choice that is not a flag.

    Every rule here reads values, and never asks whether one was chosen. So giving a setting the value that
    it would have had changes nothing.
    """
    entry, layers, preset = entry_for(chosen["agent"], chosen.get("memory")), _Layers(), preset_of(chosen)
    for name, value in chosen.items():
        layers.add((origins or {}).get(name, "flag"), {name: value})
    layers.add("preset", preset)
    layers.add("class", entry.own_defaults)
    config = layers.config()

    defaults = dict(entry.defaults["vector"])
    if "q" in entry.traits and (config.init or config.demos):
        defaults["epsilon_start"] = 0.1  # Random play would throw the head start away.
    of_pictures = dict(entry.defaults[observation_kind]) if observation_kind != "vector" else {}
    if config.features == "mlp":  # Then the hidden layers are all that there is.
        of_pictures.pop("hidden", None)
    if observation_kind == "image":
        of_pictures |= {"eval_episodes": 8, "final_episodes": 24}
    defaults |= WITH_LIMITS if config.at_most else {}
    if config.team in MIXERS and "recurrent" in entry.traits and observation_kind == "vector":
        defaults |= MIXING_DRQN
        if episodes and not episodes.is_sparse and episodes.longest <= LONGEST_SHORT_EPISODE:
            layers.add("episodes", MIXING_DRQN_DENSE)
    if config.curiosity and "burn-in" in entry.traits:
        defaults["align_sequences"] = True  # Only then does a sequence show what is new in its episode.
    if config.curiosity and "q" in entry.traits:
        defaults |= CURIOUS_Q
    if (
        (config.state or config.team == "central")
        and "q" not in entry.traits
        and not defaults.get("head_hidden")
    ):
        defaults["head_hidden"] = (64,)  # Without a layer of its own, a critic would be linear in the state.
    layers.add("agent", defaults)
    layers.add("observation", of_pictures)
    needs = needs_of(layers.config().memory)
    of_memory = _defaults_for(entry.traits | {observation_kind}, needs.defaults)
    layers.add("memory", of_memory)

    of_logs = _defaults_for(entry.traits, OFFLINE) if config.offline else {}
    layers.add("episodes", of_logs)

    usual = Config(**defaults | of_pictures | of_memory | of_logs)
    for name, implied in (("n_step", "td_lambda"), ("target_period", "target_tau")):
        # Alone, --n-step asks for plain n-step returns, and --target-period for hard target updates.
        unchosen = {**entry.own_defaults, **preset}.get(name, getattr(usual, name))
        if name in chosen and chosen[name] not in (None, 0, unchosen) and implied not in chosen:
            layers.change(layers.sources[name], {implied: 1.0})
        elif preset.get(name) and layers.values[name] and implied not in preset:
            layers.change("preset", {implied: 1.0})
    if "recurrent" in entry.traits:
        sized = sized_defaults(layers.config(), usual, entry.traits, needs, observation_kind, episodes)
        layers.change("episodes" if episodes else "memory", sized)
    if (config := layers.config()).replay == "none":  # A sequence then lies inside one session.
        layers.change(
            "episodes" if episodes else "memory", {"t_max": max(config.t_max, config.sequence_length or 1)}
        )
    if "q" in entry.traits and config.replay == "prioritized":
        is_many = (config.batch_size or 0) // (config.sequence_length or 1) >= _MANY_SEQUENCES
        layers.add("agent", {"priority_norm": "batch"} if is_many else {})
    _derive(layers, usual, entry.traits, observation_kind, episodes)
    layers.values |= WITH_MIXER if config.team in MIXERS else {}
    _check_together(config := layers.config(), entry.traits)
    return Resolved(config, {name: "agent" if of == "class" else of for name, of in layers.sources.items()})


def _defaults_for(traits: frozenset[str], table: Mapping[str, Any]) -> dict[str, Any]:
    """Each key of `table` lists the traits that its values need. Later rows win."""
    defaults: dict[str, Any] = {}
    for needed, values in table.items():
        if set(needed.split()) <= traits:
            defaults |= values
    return defaults


def _derive(
    layers: _Layers,
    usual: Config,
    traits: frozenset[str],
    observation_kind: str,
    episodes: EpisodeLengths | None,
) -> None:
    config = layers.config()
    schedule = config.schedule_steps or config.steps
    eval_every, epsilon_steps = max(1, schedule // 20), max(1, schedule // 5)
    if observation_kind == "image":
        epsilon_steps = min(epsilon_steps, _MOST_EPSILON_STEPS_ON_IMAGES)
    is_usual_evaluation = (
        config.eval_every in (None, eval_every) and config.eval_episodes == usual.eval_episodes
    )
    derived = {
        "schedule_steps": schedule,
        "eval_every": eval_every,
        "checkpoint_every": max(1, schedule // 10),
        "epsilon_steps": epsilon_steps,
        "updates_per_session": updates_per_session(config, traits),
        "eval_share": 0.2 if is_usual_evaluation and config.target_return is None else None,
        "burn_in": burn_in_for(config, episodes),
    }
    layers.values["info"] = with_limited(config.info, config.at_most)
    for name, value in derived.items():
        if getattr(config, name) is None:
            layers.values[name] = value
            layers.sources[name] = "memory" if name == "burn_in" and value else "default"


def _check_together(config: Config, traits: frozenset[str]) -> None:
    if config.team in MIXERS and "q" not in traits:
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
