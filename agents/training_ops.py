"""One optimizer for each sub-network, each with its own learning rate, schedule and clipping."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from ..networks.tensors import when

_STEPS_TO_DOUBLE_LOSS_SCALE = 2048


@dataclass(frozen=True)
class Optimizer:
    """The settings of one training op. The rate falls in a line to `lr * lr_end` over `schedule_steps`."""

    lr: float = 1e-3
    kind: str = "adam"
    momentum: float | None = None
    max_grad_norm: float = 10.0
    lr_end: float = 1.0
    schedule_steps: int = 1


def anneal(start: float, end: float, step: tf.Tensor, over: int) -> tf.Tensor:
    return start + (end - start) * tf.minimum(tf.cast(step, tf.float32) / over, 1.0)


class Change(NamedTuple):
    """A step for one weight, ready to be applied."""

    gradient: tf.Tensor
    rate: tf.Tensor


class TrainingOp:
    """Adam or RMSProp on TensorFlow's fused kernels.

    Keras's optimizers cannot give the weights in `reward_units` a unit of their own, nor work a step out
    in one place and apply it in another, as A3C's workers do.
    """

    def __init__(
        self, weights: Sequence[tf.Variable], settings: Optimizer, reward_units: Sequence[tf.Variable] = ()
    ) -> None:
        if settings.kind not in ("adam", "rmsprop"):
            raise ValueError(f"An optimizer is adam or rmsprop, not {settings.kind!r}.")
        self.weights, self._settings = list(weights), settings
        self._adam = settings.kind == "adam"
        self._momentum = 0.9 * self._adam if settings.momentum is None else settings.momentum
        self._in_reward_units = [any(weight is other for other in reward_units) for weight in weights]
        self.means, self.squares = (
            [tf.Variable(tf.zeros(weight.shape), trainable=False) for weight in weights] for _ in range(2)
        )

    def prepare(
        self, gradients: Sequence[tf.Tensor], unit: tf.Tensor, steps: tf.Tensor, updates: tf.Tensor
    ) -> tuple[list[Change], tf.Tensor]:
        """The changes, and the gradient's norm before clipping."""
        settings = self._settings
        units = [unit if scaled else 1.0 for scaled in self._in_reward_units]
        gradients = [tf.convert_to_tensor(g) * u for g, u in zip(gradients, units, strict=True)]
        norm = tf.linalg.global_norm(gradients)
        shrink = settings.max_grad_norm / tf.maximum(norm, settings.max_grad_norm)
        # Both averages start at zero; the rate corrects for that.
        count = tf.cast(updates + 1, tf.float32)
        correction = tf.sqrt(1 - 0.99**count)
        if self._adam:
            correction = tf.sqrt(1 - 0.999**count) / (1 - self._momentum**count)
        rate = correction * anneal(settings.lr, settings.lr * settings.lr_end, steps, settings.schedule_steps)
        return [Change(g * shrink, rate * u) for g, u in zip(gradients, units, strict=True)], norm

    def commit(self, changes: Sequence[Change]) -> None:
        for weight, mean, square, change in zip(self.weights, self.means, self.squares, changes, strict=True):
            common = {"var": weight.handle, "lr": change.rate, "grad": change.gradient, "use_locking": True}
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
        self.metric_names = [f"grad_norm/{name}" for name in ops] + ["loss_scale"] * loss_scaling
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.log2_loss_scale = tf.Variable(12.0 * loss_scaling, trainable=False)
        self.destination: Callable[[Changes], None] = self.commit  # A worker sends its changes elsewhere.

    def variables(self) -> dict[str, tf.Variable]:
        return {
            f"{name}/{moment}/{index}": variable
            for name, op in self.ops.items()
            for moment, variables in (("mean", op.means), ("square", op.squares))
            for index, variable in enumerate(variables)
        }

    def minimize(
        self, tape: tf.GradientTape, loss: tf.Tensor, unit: tf.Tensor, steps: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """Take one step down `loss`. Returns gradient norms, and the loss scale if there is one."""
        weights = {name: op.weights for name, op in self.ops.items()}
        scale = 2 ** tf.floor(self.log2_loss_scale) if self.loss_scaling else None
        gradients = tape.gradient(loss, weights, output_gradients=scale, unconnected_gradients="zero")
        if scale is not None:
            gradients = tf.nest.map_structure(lambda gradient: gradient / scale, gradients)
        changes, norms = {}, {}
        for name, op in self.ops.items():
            changes[name], norms[f"grad_norm/{name}"] = op.prepare(gradients[name], unit, steps, self.updates)
        finite = tf.math.is_finite(tf.add_n(list(norms.values())))
        self.destination((changes, finite))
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
