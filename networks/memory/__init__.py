"""Hidden-state networks: what an agent remembers from one step to the next."""

from ...memory_needs import MemoryNeeds
from .attention import AttentionBelief, TransformerBelief
from .cell import CellBelief
from .checking import check_memory
from .gated import GRUBelief, LSTMBelief
from .interface import HiddenState, LargeBelief, Memory, NoBelief
from .mingru import MinGRUBelief

__all__ = [
    "AttentionBelief",
    "CellBelief",
    "GRUBelief",
    "HiddenState",
    "LSTMBelief",
    "LargeBelief",
    "Memory",
    "MemoryNeeds",
    "MinGRUBelief",
    "NoBelief",
    "TransformerBelief",
    "check_memory",
]
