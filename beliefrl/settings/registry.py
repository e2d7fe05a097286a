"""The agents and memories that have short names, with their defaults. Listing them imports no TensorFlow.

A short name stands for a class's `module:name`, so they are made in the same way as a user's own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..memory_needs import ATTENTION_NEEDS, GATED_NEEDS, MINGRU_NEEDS, TRANSFORMER_NEEDS, MemoryNeeds


@dataclass(frozen=True)
class AgentEntry:
    """`traits` say which settings apply. `defaults` override those of `Config`, for each kind of
    observation; the "vector" ones hold for all kinds."""

    reference: str
    summary: str
    traits: frozenset[str]
    defaults: Mapping[str, Mapping[str, Any]]
    # Of a user's class: defaults that win over all others, and the shipped agent that it takes after.
    own_defaults: Mapping[str, Any] = field(default_factory=dict)
    ancestor: str = ""


@dataclass(frozen=True)
class MemoryEntry:
    reference: str
    summary: str
    needs: MemoryNeeds


MEMORIES = {
    "lstm": MemoryEntry("beliefrl.networks:LSTMBelief", "long short-term memory", GATED_NEEDS),
    "gru": MemoryEntry("beliefrl.networks:GRUBelief", "gated recurrent unit", GATED_NEEDS),
    "mingru": MemoryEntry("beliefrl.networks:MinGRUBelief", "stacked gated linear recurrences", MINGRU_NEEDS),
    "attention": MemoryEntry(
        "beliefrl.networks:AttentionBelief",
        "an LSTM, and attention over the episode's earlier steps",
        ATTENTION_NEEDS,
    ),
    "transformer": MemoryEntry(
        "beliefrl.networks:TransformerBelief", "attention with no LSTM beneath it", TRANSFORMER_NEEDS
    ),
}


def _entry(class_name: str, summary: str, traits: str, *layers: dict[str, Any], **kinds: Any) -> AgentEntry:
    vector = {name: value for layer in layers for name, value in layer.items()}
    pictures = {kind: {"hidden": (), **kinds.get(kind, {})} for kind in ("grid", "image")}
    defaults = {"vector": vector, **pictures}
    return AgentEntry(f"beliefrl.agents:{class_name}", summary, frozenset(traits.split()), defaults)


RECURRENT = {
    "hidden": (64,),
    "head_hidden": (64,),
    "memory": "lstm",
    "previous_action": True,
    "previous_reward": True,
}
_ON_POLICY = {"activation": "tanh", "replay": "none", "max_grad_norm": 0.5}
_Q_IMAGES = {
    "head_hidden": (128,),
    "replay_size": 200_000,
    "gap_boost": 0.9,
    "epsilon_end": 0.01,
    "lr": 5e-4,
    "initializer": "he",
    "layer_norm": True,
    "t_max": 32,
    "batch_size": 256,
    "sequence_length": 16,  # Even without a memory: neighbouring steps share the cost of encoding pictures.
    "n_step": None,
    "td_lambda": 0.8,
}
_DRQN_IMAGES = {"memory_size": 128, "reward_head": False}
_POLICY_IMAGES = {"n_envs": 8, "activation": "relu", "lr": 5e-4}

_DQN = {
    "overlap": True,
    "cut_traces": True,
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
    "gap_boost": 0.9,
    "overlap": True,
    "cut_traces": True,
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
    "cut_traces": True,
}
_SAC_MEMORY = {
    "n_envs": 8,
    "t_max": 16,
    "frame_stack": 2,  # A velocity is then a difference of inputs, which the memory need not learn to keep.
    "head_hidden": (128, 128),
    "layer_norm": True,
    "batch_size": 256,
    "sequence_length": 16,
    "n_step": None,
    "td_lambda": 0.7,
    "replay_ratio": 32.0,
    "target_tau": 0.05,
    "lr": 7e-4,
    "memory_pace": 0.4,
    "align_sequences": True,
    # With the paper's values of these two, a robot learns to stand still, and stays that way.
    "pessimism": 0.0,
    "target_entropy": -0.3,
}
_SAC_IMAGES = {"replay_size": 100_000, "batch_size": 64, "replay_ratio": 8.0, "lr": 5e-4}
# Its batches are small, so a tight limit would shrink just those that hold a rare large reward.
_REINFORCE = {"lr": 3e-3, "entropy": 0.02, "max_grad_norm": 10.0}

# Returns look no further than one step, because later logged actions need not be the agent's own.
OFFLINE = {
    "": {"steps": 2_000_000, "explore_rare": False, "gap_boost": 0.0},
    "replay": {"support": 0.1, "td_lambda": 0.0, "n_step": 1},
    "sac": {"pessimism": 1.0},  # No new step ever corrects an overrated action.
    "sac recurrent": {"lr": 2e-3, "memory_pace": 1.0},  # The robots' slow rates need a longer run than this.
}
# Both are about one agent's own reward and actions, and a mixer learns only from the team's.
WITH_MIXER = {"reward_head": False, "gap_boost": 0.0}
MIXERS = ("vdn", "qmix")
# For vector observations. A team's successes are rare, so replay keeps them
# longer; and at one agent's rate, the gradient through a mixer can die out.
MIXING_DRQN = {
    "lr": 7e-4,
    "td_lambda": 0.7,
    "hidden": (128,),
    "layer_norm": True,
    "epsilon_end": 0.05,
    "replay_size": 300_000,
}
# For short episodes with frequent rewards, which have no rare success to keep.
# Old steps show teammates as they no longer behave (Foerster et al., 2017), so a long replay only misleads.
LONGEST_SHORT_EPISODE = 50
MIXING_DRQN_DENSE = {"replay_size": 20_000, "lr": 4e-4, "previous_action": False}
WITH_LIMITS = {"eval_episodes": 128}  # A limited figure is usually noisier than the return.
# A bonus leads to rare places, but not to the actions untried there. And a reward that was found once must be
# replayed often, or it leaves replay unlearned.
CURIOUS_Q = {"explore_rare": True, "replay": "prioritized"}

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
        grid={"sequence_length": 32, "batch_size": 256, "lr": 2e-3, "layer_norm": True},
        image=_Q_IMAGES | _DRQN_IMAGES,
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
        {"td_lambda": 0.8, "reward_head": True},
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
        grid={"frame_stack": 1},
        image=_SAC_IMAGES | {"frame_stack": 1},
    ),
}
