"""The networks that agents are assembled from, as tf_keras layers."""

from .continuous import SquashedPolicyNet, TwinQNet
from .feature import FeatureNet
from .layers import LayerStyle
from .memory import (
    AttentionBelief,
    CellBelief,
    GRUBelief,
    HiddenState,
    LargeBelief,
    LSTMBelief,
    MemoryNeeds,
    MinGRUBelief,
    NoBelief,
    TransformerBelief,
    check_memory,
)
from .policy import PolicyNet
from .qvalue import QValueNet
from .reward import RewardNet
from .value import ValueNet

__all__ = [
    "AttentionBelief",
    "CellBelief",
    "FeatureNet",
    "GRUBelief",
    "HiddenState",
    "LSTMBelief",
    "LargeBelief",
    "LayerStyle",
    "MemoryNeeds",
    "MinGRUBelief",
    "NoBelief",
    "PolicyNet",
    "QValueNet",
    "RewardNet",
    "SquashedPolicyNet",
    "TransformerBelief",
    "TwinQNet",
    "ValueNet",
    "check_memory",
]
