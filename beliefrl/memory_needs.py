"""What a memory asks of training. It imports no TensorFlow, so that settings can be resolved without it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class MemoryNeeds:
    """A memory's class attribute `needs`.

    Args:
        keywords: the setting that fills each keyword of the constructor, such as `{"span": "memory_span"}`.
            With `memory_span`, the memory is taken to look back that far: sequences and the span grow to
            hold an episode, and a burn-in rebuilds what replay does not store.
        defaults: settings that override an agent's, by the traits that it must have. A kind of observation
            among the traits narrows that further, as in `{"q vector": {"lr": 0.002}}`.
        longest_sequence, longest_sequence_of_pictures: where sequences stop growing with the episodes.
        sequences_per_batch: how many a replayed minibatch should hold.
    """

    keywords: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    longest_sequence: int = 128
    longest_sequence_of_pictures: int = 32
    sequences_per_batch: int = 4

    @property
    def has_span(self) -> bool:
        return "memory_span" in self.keywords.values()


GATED_NEEDS = MemoryNeeds({"skip": "memory_skip", "chrono": "chrono_init"})
MINGRU_NEEDS = MemoryNeeds(
    {**GATED_NEEDS.keywords, "layers": "memory_layers"}, {"recurrent": {"memory_layers": 2}}
)
TRANSFORMER_NEEDS = MemoryNeeds(
    keywords={
        "span": "memory_span",
        "heads": "memory_heads",
        "layers": "memory_layers",
        "leak": "attention_leak",
        "table_pace": "position_pace",
        "skip": "memory_skip",
    },
    defaults={
        "replay": {"align_sequences": True},  # Then episodes that fit need no burn-in.
        "q": {"double": False, "max_grad_norm": 1.0, "recall_size": 4, "explore_rare": True},
        "q vector": {"head_hidden": (128,), "replay_ratio": 4.0, "lr": 2e-3},
        "q grid": {"replay_ratio": 2.0, "layer_norm": False},
        "policy": {"reward_head": True, "activation": "relu"},
    },
    longest_sequence=512,
    longest_sequence_of_pictures=64,
    sequences_per_batch=8,  # With fewer, it locks on wrong steps for good; on Autoencode, 0.7 against 1.
)
ATTENTION_NEEDS = replace(TRANSFORMER_NEEDS, keywords={**TRANSFORMER_NEEDS.keywords, "chrono": "chrono_init"})
