"""Hidden-state networks: what an agent remembers from one step to the next."""

from .gated import MEMORIES, GRUBelief, LSTMBelief
from .interface import HiddenState, Memory, NoBelief

__all__ = ["MEMORIES", "GRUBelief", "HiddenState", "LSTMBelief", "Memory", "NoBelief"]
