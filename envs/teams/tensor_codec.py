"""Translating between one kind of agent's tensors and those that its team shares, for exported models."""

import numpy as np
import tensorflow as tf

from ...specs import EnvSpec
from .spaces import action_places, flag_places, widest_mask


def shared_observation(spec: EnvSpec, own: EnvSpec, parts: tuple[tf.Tensor, ...], number: tf.Tensor) -> tuple:
    assert spec.team
    given = dict(zip(spec.team.part_places[spec.team.members.index(own)], parts, strict=True))
    blanks = (
        tf.zeros([tf.shape(number)[0], *part.shape], "int64" if part.kind == "category" else "float32")
        for part in spec.parts[:-1]
    )
    return (*(given.get(place, blank) for place, blank in enumerate(blanks)), number[:, None])


def shared_mask(spec: EnvSpec, own: EnvSpec, mask: tf.Tensor) -> tf.Tensor:
    """`mask` has a flag for each of its own choices, or a single true one."""
    widest = widest_mask(own.action, spec.action)
    if not own.action.masked:
        return mask & widest
    spread = np.eye(len(widest), dtype=np.float32)[flag_places(own.action, spec.action)]
    return (tf.cast(~mask, tf.float32) @ spread == 0) & widest


def own_action(spec: EnvSpec, own: EnvSpec, actions: tf.Tensor) -> tf.Tensor:
    return tf.gather(actions, action_places(own.action, spec.action), axis=1)
