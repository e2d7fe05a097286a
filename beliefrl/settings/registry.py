"""The agents and memories that have short names. Listing them imports no TensorFlow.

A short name stands for a class's `module:name`, so they are made in the same way as a user's own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..memory_needs import ATTENTION_NEEDS, GATED_NEEDS, MINGRU_NEEDS, TRANSFORMER_NEEDS, MemoryNeeds


@dataclass(frozen=True)
class AgentEntry:
    reference: str
    summary: str
    paper: str
    traits: frozenset[str]  # They say which settings and which rows of defaults apply.
    shipped: str = ""  # Its short name; or that of the agent that a user's class takes after, if any.
    own_defaults: Mapping[str, Any] = field(default_factory=dict)  # Of such a class.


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


_AGENTS = (
    ("dqn", "DQN", "Q-learning from replay", "Mnih et al., 2015", "q replay value minibatch"),
    (
        "drqn",
        "DRQN",
        "recurrent Q-learning from replayed sequences",
        "Hausknecht and Stone, 2015",
        "q replay value minibatch recurrent burn-in",
    ),
    ("a3c", "A3C", "asynchronous actor-critic", "Mnih et al., 2016", "policy value a3c"),
    ("a3c-lstm", "A3C", "a3c with memory", "Mnih et al., 2016", "policy value a3c recurrent"),
    ("reinforce", "REINFORCE", "policy gradient on whole episodes", "Williams, 1992", "policy episodes"),
    (
        "reinforce-lstm",
        "REINFORCE",
        "reinforce with memory",
        "Wierstra et al., 2007",
        "policy episodes recurrent",
    ),
    ("ppo", "PPO", "proximal policy optimization", "Schulman et al., 2017", "policy value minibatch ppo"),
    ("ppo-lstm", "PPO", "ppo with memory", "Schulman et al., 2017", "policy value minibatch ppo recurrent"),
    (
        "sac",
        "SAC",
        "soft actor-critic, for continuous actions",
        "Haarnoja et al., 2018",
        "sac replay value minibatch",
    ),
    ("sac-lstm", "SAC", "sac with memory", "Ni et al., 2022", "sac replay value minibatch recurrent burn-in"),
)
AGENTS = {
    name: AgentEntry(f"beliefrl.agents:{own}", summary, paper, frozenset(traits.split()), name)
    for name, own, summary, paper, traits in _AGENTS
}
