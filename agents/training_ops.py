"""One optimizer for each sub-network, each with its own learning rate, schedule and clipping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf
from tf_keras import layers

from ..networks.layers import Head
from ..networks.tensors import when
from .schedule import Schedule

_STEPS_TO_DOUBLE_LOSS_SCALE = 2048


@dataclass(frozen=True)
class Optimizer:
    """The settings of one training op.

    Args:
        lr: the learning rate at the start.
        kind: "adam" (Kingma and Ba, 2015) or "rmsprop".
        momentum: by default 0.9 for Adam, and 0 for RMSProp.
        max_grad_norm: the limit on the norm of the network's gradient.
        lr_end, schedule_steps: the rate falls to `lr * lr_end` over that many steps.
        schedule: "linear", "cosine" (Loshchilov and Hutter, 2017), or "constant" for no fall.
        warmup: over that many steps, a factor on the rate rises in a line from 0 to 1.
        weight_decay: as in AdamW (Loshchilov and Hutter, 2019). Biases, gains and value readouts have none.
    """

    lr: float = 1e-3
    kind: str = "adam"
    momentum: float | None = None
    max_grad_norm: float = 10.0
    lr_end: float = 1.0
    schedule_steps: int = 1
    schedule: str = "linear"
    warmup: int = 0
    weight_decay: float = 0.0


class Change(NamedTuple):
    """A step for one weight, ready to be applied."""

    gradient: tf.Tensor
    rate: tf.Tensor


class TrainingOp:
    """Adam or RMSProp on TensorFlow's fused kernels.

    Keras's optimizers cannot give some weights a unit of their own, nor work a step out
    in one place and apply it in another, as A3C's workers do.
    """

    def __init__(
        self,
        weights: Sequence[tf.Variable],
        settings: Optimizer,
        units: Mapping[str, Sequence[tf.Variable]] | None = None,
    ) -> None:
        if settings.kind not in ("adam", "rmsprop"):
            raise ValueError(f"An optimizer is adam or rmsprop, not {settings.kind!r}.")
        self.weights, self._settings = list(weights), settings
        if settings.schedule not in ("linear", "cosine", "constant"):
            raise ValueError(f"A schedule is linear, cosine or constant, not {settings.schedule!r}.")
        end = settings.lr * (1 if settings.schedule == "constant" else settings.lr_end)
        self._rate = Schedule(settings.lr, end, settings.schedule_steps, settings.schedule == "cosine")
        self._adam = settings.kind == "adam"
        usual_momentum = 0.9 if self._adam else 0.0
        self._momentum = usual_momentum if settings.momentum is None else settings.momentum
        self._unit_of = {id(weight): unit for unit, group in (units or {}).items() for weight in group}
        self.means, self.squares = (
            [tf.Variable(tf.zeros(weight.shape), trainable=False) for weight in weights] for _ in range(2)
        )

    @classmethod
    def for_network(cls, network: layers.Layer, settings: Optimizer) -> "TrainingOp":
        units = network.weights_in_units() if isinstance(network, Head) else None
        return cls(network.trainable_weights, settings, units)

    def prepare(
        self,
        gradients: Sequence[tf.Tensor],
        unit_sizes: Mapping[str, tf.Tensor],
        steps: tf.Tensor,
        updates: tf.Tensor,
    ) -> tuple[list[Change], tf.Tensor]:
        """The changes, and the gradient's norm before clipping."""
        settings = self._settings
        units = [unit_sizes[self._unit_of[id(w)]] if id(w) in self._unit_of else 1.0 for w in self.weights]
        gradients = [tf.convert_to_tensor(g) * u for g, u in zip(gradients, units, strict=True)]
        norm = tf.linalg.global_norm(gradients)
        shrink = settings.max_grad_norm / tf.maximum(norm, settings.max_grad_norm)
        # Both averages start at zero; the rate corrects for that.
        count = tf.cast(updates + 1, tf.float32)
        correction = tf.sqrt(1 - 0.99**count)
        if self._adam:
            correction = tf.sqrt(1 - 0.999**count) / (1 - self._momentum**count)
        rate = correction * self._rate(steps)
        if settings.warmup:  # Before the first step, as with demonstrations, updates count in its place.
            rate *= tf.minimum(tf.where(steps > 0, tf.cast(steps, tf.float32), count) / settings.warmup, 1.0)
        return [Change(g * shrink, rate * u) for g, u in zip(gradients, units, strict=True)], norm

    def commit(self, changes: Sequence[Change]) -> None:
        for weight, mean, square, change in zip(self.weights, self.means, self.squares, changes, strict=True):
            common = {"var": weight.handle, "lr": change.rate, "grad": change.gradient, "use_locking": True}
            if self._settings.weight_decay and weight.shape.rank > 1 and id(weight) not in self._unit_of:
                weight.assign(weight * (1 - self._settings.weight_decay * change.rate))
            if self._adam:
                betas = {"beta1": self._momentum, "beta2": 0.999, "beta1_power": 0.0, "beta2_power": 0.0}
                tf.raw_ops.ResourceApplyAdam(m=mean.handle, v=square.handle, epsilon=1e-7, **betas, **common)
            else:
                tf.raw_ops.ResourceApplyRMSProp(
                    ms=square.handle,
                    mom=mean.handle,
                    rho=0.99,
                    momentum=self._momentum,
                    epsilon=1e-12,
                    **common,
                )


Changes = tuple[dict[str, list[Change]], tf.Tensor]


class TrainingOps:
    """An agent's training ops. With `loss_scaling`, a step that overflows is skipped and halves the scale."""

    def __init__(self, ops: Mapping[str, TrainingOp], loss_scaling: bool) -> None:
        self.ops, self.loss_scaling = dict(ops), loss_scaling
        self.metric_names = [f"grad_norm/{name}" for name in ops]
        if loss_scaling:
            self.metric_names.append("loss_scale")
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.log2_loss_scale = tf.Variable(12.0 if loss_scaling else 0.0, trainable=False)
        self.last_changes: Changes | None = None  # Of the step last traced. A3C's workers pass them on.

    def variables(self) -> dict[str, tf.Variable]:
        return {
            f"{name}/{moment}/{index}": variable
            for name, op in self.ops.items()
            for moment, variables in (("mean", op.means), ("square", op.squares))
            for index, variable in enumerate(variables)
        }

    def minimize(
        self,
        tape: tf.GradientTape,
        objectives: Mapping[tuple[str, ...], tf.Tensor],
        units: Mapping[str, tf.Tensor],
        steps: tf.Tensor,
    ) -> dict[str, tf.Tensor]:
        """Take one step down each objective, with the networks that its key names.

        Returns gradient norms, and the loss scale if there is one.
        """
        scale = 2 ** tf.floor(self.log2_loss_scale) if self.loss_scaling else None
        gradients = {name: [tf.zeros(w.shape) for w in op.weights] for name, op in self.ops.items()}
        for networks, loss in objectives.items():
            weights = {name: self.ops[name].weights for name in networks if name in self.ops}
            found = tape.gradient(loss, weights, output_gradients=scale, unconnected_gradients="zero")
            for name, group in found.items():
                gradients[name] = [tf.add(*pair) for pair in zip(gradients[name], group, strict=True)]
        if scale is not None:
            gradients = tf.nest.map_structure(lambda gradient: gradient / scale, gradients)
        changes, norms = {}, {}
        for name, op in self.ops.items():
            changes[name], norms[f"grad_norm/{name}"] = op.prepare(
                gradients[name], units, steps, self.updates
            )
        finite = tf.math.is_finite(tf.add_n(list(norms.values())))
        self.last_changes = (changes, finite)
        self.commit(self.last_changes)
        if scale is None:
            self.updates.assign_add(1)
            return norms
        self.updates.assign_add(tf.cast(finite, tf.int64))
        moved = self.log2_loss_scale + tf.where(finite, 1 / _STEPS_TO_DOUBLE_LOSS_SCALE, -1.0)
        self.log2_loss_scale.assign(tf.clip_by_value(moved, -24.0, 24.0))
        return {name: tf.where(finite, norm, 0.0) for name, norm in norms.items()} | {"loss_scale": scale}

    def commit(self, changes: Changes) -> None:
        by_network, finite = changes

        def commit_all() -> None:
            for name, op in self.ops.items():
                op.commit(by_network[name])

        if self.loss_scaling:
            when(finite, commit_all)
        else:
            commit_all()
