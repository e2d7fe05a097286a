"""The names that variables have in a checkpoint."""

from collections.abc import Mapping
from typing import TypeVar

import tensorflow as tf
from tf_keras import layers

Value = TypeVar("Value")


def prefixed(prefix: str, values: Mapping[str, Value]) -> dict[str, Value]:
    return {f"{prefix}/{name}": value for name, value in values.items()}


def weights_by_name(networks: Mapping[str, layers.Layer]) -> dict[str, tf.Variable]:
    return {f"{name}/{i}": weight for name, net in networks.items() for i, weight in enumerate(net.weights)}


def weight_labels(network: layers.Layer) -> list[str]:
    """The attributes that lead to each weight, such as "readout.kernel". Positions could swap unseen."""
    labels: dict[int, str] = {id(network): ""}
    waiting = [network]
    while waiting:
        parent = waiting.pop(0)
        for name, child in tf.train.TrackableView.children(parent).items():
            if id(child) not in labels:
                labels[id(child)] = f"{labels[id(parent)]}.{name}"
                waiting.append(child)
    return [labels.get(id(weight), "").lstrip(".") for weight in network.weights]
