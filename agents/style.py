"""How a run's hidden layers are made."""

from ..networks import LayerStyle
from ..settings import Config


def make_style(config: Config) -> LayerStyle:
    mixed = config.precision == "mixed"
    return LayerStyle(config.activation, config.initializer, config.layer_norm, config.dropout, mixed)
