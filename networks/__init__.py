"""The networks that agents are assembled from, as tf_keras layers."""

from .feature import FeatureNet
from .layers import LayerStyle
from .memory import GRUBelief, HiddenState, LSTMBelief, NoBelief
from .policy import PolicyNet
from .qvalue import QValueNet
from .value import ValueNet

__all__ = [
    "FeatureNet",
    "GRUBelief",
    "HiddenState",
    "LSTMBelief",
    "LayerStyle",
    "NoBelief",
    "PolicyNet",
    "QValueNet",
    "ValueNet",
]
