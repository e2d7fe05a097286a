"""The agents and memories that have short names, with their defaults. Listing them imports no TensorFlow.

A short name stands for a class's `module:name`, so they are made in the same way as a user's own.
"""

import contextlib
import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import UsageError
from ..system.startup import import_tensorflow
from ..system.usercode import import_object


@dataclass(frozen=True)
class AgentEntry:
    """`traits` say which settings apply. `defaults` override those of `Config`, for each kind of
    observation; the "vector" ones hold for all kinds."""

    reference: str
    summary: str
    traits: frozenset[str]
    defaults: Mapping[str, Mapping[str, Any]]
    own_defaults: Mapping[str, Any] = field(
        default_factory=dict
    )  # Of a user's class; they win over all others.


@dataclass(frozen=True)
class MemoryEntry:
    """`keywords` names the setting behind each keyword of the constructor. `defaults` override an agent's,
    by the trait that it must have; a kind of observation after the trait narrows that further."""

    reference: str
    summary: str
    keywords: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def import_class(reference: str, base: type, flag: str) -> Any:
    found = pkgutil.resolve_name(reference) if reference.startswith("beliefrl.") else import_object(reference)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UsageError(f"{flag} {reference} must be a subclass of beliefrl's {base.__name__}.")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(vars(found)["__abstractmethods__"]))
        raise UsageError(f"{flag} {reference} must define {missing}.")
    return found


def agent_class(name: str) -> Any:
    import_tensorflow()
    reference = AGENTS[name].reference if name in AGENTS else name
    return import_class(reference, pkgutil.resolve_name("beliefrl.agents:Agent"), "--agent")


def _entry(class_name: str, summary: str, traits: str, *layers: dict[str, Any], **kinds: Any) -> AgentEntry:
    vector = {name: value for layer in layers for name, value in layer.items()}
    pictures = {kind: {"hidden": (), **kinds.get(kind, {})} for kind in ("grid", "image")}
    defaults = {"vector": vector, **pictures}
    return AgentEntry(f"beliefrl.agents:{class_name}", summary, frozenset(traits.split()), defaults)


MEMORIES = {
    "lstm": MemoryEntry("beliefrl.networks:LSTMBelief", "long short-term memory"),
    "gru": MemoryEntry("beliefrl.networks:GRUBelief", "gated recurrent unit"),
    "attention": MemoryEntry(
        "beliefrl.networks:AttentionBelief",
        "an LSTM, and attention over the episode's earlier steps",
        {"span": "memory_span", "heads": "memory_heads", "layers": "memory_layers"},
        {
            "q": {"double": False, "max_grad_norm": 1.0, "recall_size": 4},
            "q vector": {"head_hidden": (128,), "replay_ratio": 4.0, "lr": 2e-3},
            "policy": {"reward_head": True, "activation": "relu"},
        },
    ),
}


def memory_family(memory: str) -> str:
    """The shipped memory whose flags and defaults a user's subclass keeps; otherwise `memory` itself."""
    if ":" not in memory:
        return memory
    import_tensorflow()
    with contextlib.suppress(UsageError):  # Building the agent says what is wrong with the name.
        own = import_object(memory)
        for name, entry in MEMORIES.items():
            if isinstance(own, type) and issubclass(own, pkgutil.resolve_name(entry.reference)):
                accepted = inspect.signature(getattr(own, "__init__")).parameters  # noqa: B009
                takes_any = any(each.kind == each.VAR_KEYWORD for each in accepted.values())
                return name if takes_any or entry.keywords.keys() <= accepted.keys() else memory
    return memory


def attends(memory: str | None) -> bool:
    return memory_family(memory or "none") == "attention"


def memory_defaults(memory: str, traits: frozenset[str], observation_kind: str) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    entry = MEMORIES.get(memory_family(memory))
    for needs, values in entry.defaults.items() if entry else ():
        if set(needs.split()) <= traits | {observation_kind}:
            defaults |= values
    return defaults


RECURRENT = {
    "hidden": (64,),
    "head_hidden": (64,),
    "memory": "lstm",
    "previous_action": True,
    "previous_reward": True,
}
_ON_POLICY = {"activation": "tanh", "replay": "none", "max_grad_norm": 0.5}
_Q_IMAGES = {
    "n_envs": 8,
    "batch_size": 64,
    "replay_ratio": 4.0,
    "lr": 1e-3,
    "initializer": "he",
    "layer_norm": True,
}
_POLICY_IMAGES = {"n_envs": 8, "activation": "relu", "lr": 5e-4}

_DQN = {
    "overlap": True,
    "hidden": (128, 128),
    "t_max": 16,
    "batch_size": 128,
    "sequence_length": 1,
    "n_step": 3,
}
_DRQN = {
    "t_max": 64,
    "batch_size": 512,
    "sequence_length": 64,
    "td_lambda": 0.4,
    "lr": 3e-3,
    "target_tau": 0.05,
    "reward_head": True,
    "align_sequences": True,
    "explore_rare": True,
    "gap_boost": 0.9,
    "overlap": True,
}
_A3C = {"lr": 3e-3}
_PPO = {"t_max": 64, "batch_size": 256, "epochs": 4, "td_lambda": 0.9, "lr": 2e-3}
_SAC = {
    "n_envs": 4,
    "t_max": 8,
    "hidden": (),
    "head_hidden": (128, 128),
    "batch_size": 128,
    "sequence_length": 1,
    "n_step": 3,
    "replay_ratio": 64.0,
    "replay_size": 300_000,
    "target_tau": 0.02,
    "lr": 1e-3,
    "lr_end": 0.2,
    "overlap": True,
}
_SAC_MEMORY = {
    "t_max": 16,
    "head_hidden": (64, 64),
    "batch_size": 256,
    "sequence_length": 32,
    "n_step": None,
    "gamma": 0.98,
    "td_lambda": 0.4,
    "replay_ratio": 48.0,
    "target_tau": 0.05,
    "lr": 2e-3,
    "align_sequences": True,
}
_SAC_IMAGES = {"replay_size": 100_000, "batch_size": 64, "replay_ratio": 8.0, "lr": 5e-4}
_REINFORCE = {"lr": 3e-3, "entropy": 0.02}

AGENTS = {
    "dqn": _entry(
        "DQN",
        "Q-learning from replay",
        "q replay value minibatch",
        _DQN,
        grid={"replay_ratio": 2.0, "gap_boost": 0.9},
        image=_Q_IMAGES,
    ),
    "drqn": _entry(
        "DRQN",
        "recurrent Q-learning from replayed sequences",
        "q replay value minibatch recurrent burn-in",
        RECURRENT,
        _DRQN,
        grid={"replay_ratio": 2.0, "sequence_length": 32, "batch_size": 256, "lr": 2e-3},
        image={**_Q_IMAGES, "sequence_length": 16, "td_lambda": 0.6},
    ),
    "a3c": _entry(
        "A3C",
        "asynchronous actor-critic",
        "policy value a3c",
        _ON_POLICY,
        _A3C,
        {"n_envs": 32},
        image=_POLICY_IMAGES,
    ),
    "a3c-lstm": _entry(
        "A3C",
        "a3c with memory",
        "policy value a3c recurrent",
        _ON_POLICY,
        RECURRENT,
        _A3C,
        image=_POLICY_IMAGES,
    ),
    "reinforce": _entry(
        "REINFORCE",
        "policy gradient on whole episodes",
        "policy episodes",
        _ON_POLICY,
        _REINFORCE,
        image=_POLICY_IMAGES,
    ),
    "reinforce-lstm": _entry(
        "REINFORCE",
        "reinforce with memory",
        "policy episodes recurrent",
        _ON_POLICY,
        RECURRENT,
        _REINFORCE,
        image=_POLICY_IMAGES,
    ),
    "ppo": _entry(
        "PPO",
        "proximal policy optimization",
        "policy value minibatch ppo",
        _ON_POLICY,
        _PPO,
        {"epochs": 8, "td_lambda": 0.95, "lr": 1e-3},
        grid=_PPO,  # On pictures the update takes most of the time, so it gets fewer epochs.
        image=_PPO | _POLICY_IMAGES,
    ),
    "ppo-lstm": _entry(
        "PPO",
        "ppo with memory",
        "policy value minibatch ppo recurrent",
        _ON_POLICY,
        RECURRENT,
        _PPO,
        {"td_lambda": 0.8},
        image=_POLICY_IMAGES,
    ),
    "sac": _entry(
        "SAC",
        "soft actor-critic, for continuous actions",
        "sac replay value minibatch",
        _SAC,
        image=_SAC_IMAGES,
    ),
    "sac-lstm": _entry(
        "SAC",
        "sac with memory",
        "sac replay value minibatch recurrent burn-in",
        _SAC,
        RECURRENT,
        _SAC_MEMORY,
        image=_SAC_IMAGES | {"sequence_length": 16},
    ),
}

PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "long-memory": (
        "on-policy agents whose cue lies 100 steps or more before its reward",
        {"t_max": 256, "n_envs": 8, "gamma": 0.997},
    ),
    "nature-dqn": (
        "the Atari DQN of Mnih et al. (2015), with Adam",
        {
            "features": "nature",
            "hidden": (),
            "layer_norm": False,
            "frame_stack": 4,
            "n_envs": 4,
            "t_max": 8,
            "batch_size": 32,
            "replay_ratio": 8.0,
            "replay_size": 500_000,
            "learning_starts": 10_000,
            "target_period": 10_000,
            "epsilon_start": 1.0,
            "epsilon_end": 0.1,
            "epsilon_steps": 1_000_000,
            "n_step": 1,
            "double": False,
            "dueling": False,
            "gap_boost": 0.0,
            "loss": "huber",
            "clip_rewards": True,
            "reward_norm": 1.0,
            "optimizer": "adam",
            "lr": 2.5e-4,
            "lr_end": 1.0,
        },
    ),
}
