"""The released import path of what `networks.memory` holds."""

from .memory import GRUBelief, HiddenState, LSTMBelief, Memory, NoBelief

__all__ = ["GRUBelief", "HiddenState", "LSTMBelief", "Memory", "NoBelief"]
