"""The feature network: from one step's inputs to one vector."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tf_keras import layers

from ..errors import UsageError
from ..specs import EnvSpec, Part
from .encoders import CONVOLUTIONAL, make_encoder
from .layers import LayerStyle, mlp
from .sets import SetEncoder
from .tensors import one_hot

_AUTOMATIC = {"image": "small", "grid": "grid"}


class FeatureNet(layers.Layer):
    """One branch for each part of the observation, joined, and followed by the `hidden` layers.

    Args:
        spec: from `read_spaces`.
        hidden: the sizes of the dense layers after the branches.
        encoder: the name of the branch for images and grids; flat parts go straight to the joint layers.
            Or a function that returns a Keras layer or model, which then replaces all branches. That gets
            the scaled observation as `[N, ...]`, in a dict by key if there are several parts.
        style: how its layers are made.
    """

    def __init__(
        self,
        spec: EnvSpec,
        hidden: Sequence[int] = (64, 64),
        *,
        encoder: str | Callable[[], layers.Layer] = "auto",
        style: LayerStyle | None = None,
    ) -> None:
        style = style or LayerStyle()
        super().__init__(dtype=style.dtype, autocast=False)  # A set's floats hold indices too.
        self._spec, self._encoder, self._style = spec, encoder, style
        if encoder in (*CONVOLUTIONAL, "grid", "patches") and spec.observation_kind == "vector":
            raise UsageError(f"--features {encoder} needs an image or a grid, but there are only {spec}.")
        self.joint = mlp(hidden, style)

    def _encoder_for(self, part: Part) -> str:
        if part.embedded:
            return "embedding"
        if part.kind == "set":
            return "graph" if part.form == "graph" else "set"
        if part.kind not in _AUTOMATIC:
            return "mlp"
        if self._encoder != "auto":
            return str(self._encoder)
        return "patches" if part.tiled else _AUTOMATIC[part.kind]

    def without_background(self) -> list[Part]:
        """The pictures whose encoder wants each pixel's mean taken away."""
        return [part for part in self._spec.parts if part.brightest and self._encoder_for(part) == "patches"]

    def describe(self) -> str:
        if callable(self._encoder):
            return getattr(self._encoder, "__name__", "custom")
        return " + ".join(dict.fromkeys(map(self._encoder_for, self._spec.parts)))

    @property
    def has_own_encoder(self) -> bool:
        return callable(self._encoder)

    @property
    def is_dense(self) -> bool:
        """Whether every part goes straight to the joint layers."""
        return not self.has_own_encoder and self.describe() == "mlp"

    @property
    def is_same_in_training(self) -> bool:
        """False with dropout, and for a user's own layers, which might hold some."""
        return type(self) is FeatureNet and not self.has_own_encoder and not self._style.dropout

    @property
    def has_convolutions(self) -> bool:
        kinds = (layers.Conv1D, layers.Conv2D, layers.Conv3D, layers.DepthwiseConv2D, layers.SeparableConv2D)
        return any(isinstance(layer, kinds) for layer in self.submodules)

    def build(self, input_shape: Any) -> None:
        # Made here, so that a copy of an unbuilt network (the target) calls the user's function anew.
        if not callable(self._encoder):
            parts = self._spec.parts
            self.branches = [make_encoder(self._encoder_for(part), part, self._style) for part in parts]
            return
        model = self._encoder()
        if not isinstance(model, layers.Layer):
            raise UsageError(
                f"The feature function must return a layer or model from tf_keras, not {model!r}."
            )
        self.branches = [model]

    def call(
        self,
        parts: Sequence[tf.Tensor],
        extras: Sequence[tf.Tensor] = (),
        training: bool = False,
        chosen: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """`extras` join the branches' outputs: the previous action and reward, and the bits of codes.

        With `--choose-from`, the items follow the result, and `chosen` is a set of the one chosen last.
        """
        if callable(self._encoder):  # It is promised one-hot vectors, however large.
            parts = [
                one_hot(x, part.sizes * (x.shape[-1] // len(part.sizes))) if part.embedded else x
                for part, x in zip(self._spec.parts, parts, strict=True)
            ]
        inputs: Sequence[Any] = parts
        if callable(self._encoder) and len(parts) > 1:
            names = (".".join(map(str, part.path)) for part in self._spec.parts)
            inputs = [dict(zip(names, parts, strict=True))]
        outputs = [branch(x, training=training) for branch, x in zip(self.branches, inputs, strict=True)]
        items, action = [], self._spec.action
        for place, branch in enumerate(self.branches):
            if isinstance(branch, SetEncoder):
                outputs[place], found = outputs[place]
                items += [found.flat(action.sizes[0])] if place == action.chosen_from else []
        if chosen is not None:
            vector = self.branches[action.chosen_from or 0].item_features(chosen)
            outputs.append(vector * tf.cast(chosen[..., :1], vector.dtype))
        vectors = [tf.reshape(x, [-1, x.shape[1:].num_elements()]) for x in (*outputs, *extras)]
        joined = tf.concat([tf.cast(x, self.compute_dtype) for x in vectors], axis=-1)
        return tf.concat([self.joint(joined, training=training), *items], axis=-1)
