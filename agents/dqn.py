"""Deep Q-learning."""

import copy
import dataclasses
from typing import Any

import tensorflow as tf

from ..networks import FeatureNet, HiddenState, NoBelief, QValueNet
from ..networks.distributions import select
from ..networks.memory import Memory
from ..networks.tensors import split_time, when
from ..specs import EnvSpec
from .base import Agent, prefixed, weights_by_name
from .batches import Decision, Estimates, Inputs, Losses, Minibatch
from .training_ops import anneal

_ILLEGAL = -1e38


class DQN(Agent):
    """Every `target_period` steps (0: every minibatch), the target network moves `target_tau` of the way
    to the online one. Other keywords are `Agent`'s."""

    def __init__(
        self,
        spec: EnvSpec,
        feature: FeatureNet,
        qvalue: QValueNet,
        memory: HiddenState | None = None,
        *,
        double: bool = True,
        loss: str = "huber",
        target_period: int = 0,
        target_tau: float = 0.02,
        epsilon_start: float = 1.0,
        epsilon_end: float = 0.02,
        epsilon_steps: int = 100_000,
        n_step: int | None = 1,
        **options: Any,
    ) -> None:
        self.qvalue, self.double, self._huber = qvalue, double, {"huber": True, "mse": False}[loss]
        self.noise_size = qvalue.actions.count + 1
        self._epsilon_schedule = (epsilon_start, epsilon_end, epsilon_steps)
        self._target_period, self._target_tau = target_period, target_tau
        self._target_moved_at = tf.Variable(0, dtype=tf.int64, trainable=False)
        memory = NoBelief() if memory is None else memory
        self.target: dict[str, Any] = copy.deepcopy({"feature": feature, "memory": memory, "qvalue": qvalue})
        super().__init__(spec, feature, memory, {"qvalue": qvalue}, n_step=n_step, **options)
        target = self.target
        self._target_body = dataclasses.replace(self.body, feature=target["feature"], memory=target["memory"])
        target["qvalue"](self._target_body(self._blank_inputs(), memory.initial_belief(1))[0])
        self._move_target(1.0)

    def epsilon(self) -> tf.Tensor:
        start, end, over = self._epsilon_schedule
        return anneal(start, end, self.steps, over)

    def decide(self, hidden: tf.Tensor, mask: tf.Tensor, noise: tf.Tensor) -> Decision:
        q, legal = self.scale.from_output(self.qvalue(hidden)), self.qvalue.actions.legal(mask)
        best = tf.reduce_max(tf.where(legal, q, _ILLEGAL), axis=-1)
        explores = tf.abs(2 * noise[:, :1] - 1) > 1 - self.epsilon()
        candidates = legal & (explores | (q >= best[:, None]))
        choice = tf.argmax(tf.where(candidates, noise[:, 1:], -1.0), axis=-1)  # Ties break at random, too.
        return Decision(self.qvalue.actions.action(choice), q, best)

    def estimate(self, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        length = actions.shape[0]
        hidden, memories = self.body(inputs, memory, skip=1)
        target_q = split_time(self.target["qvalue"](self._target_body(inputs, memory, skip=1)[0]), length)
        picking_q = split_time(self.qvalue(hidden), length) if self.double else target_q
        best = tf.argmax(tf.where(self.qvalue.actions.legal(inputs.mask[1:]), picking_q, _ILLEGAL), axis=-1)
        next_values = self.scale.from_output(select(target_q, best))
        unused = tf.zeros_like(next_values)
        return Estimates(next_values, memories, unused, unused)

    def losses(self, batch: Minibatch, memory: Memory, training: bool = True) -> Losses:
        hidden, _ = self.body(batch.inputs, memory, training=training)
        outputs = split_time(self.qvalue(hidden, training=training), batch.actions.shape[0])
        taken = select(outputs, self.qvalue.actions.number(batch.actions))
        errors = (self.scale.to_output(batch.targets) - taken) / self.scale.unit()
        slope = tf.clip_by_value(errors, -1.0, 1.0) if self._huber else errors
        q = self.scale.from_output(outputs)
        diagnostics = {
            "q_mean": tf.reduce_mean(q, axis=-1),
            "q_spread": tf.reduce_max(q, axis=-1) - tf.reduce_min(q, axis=-1),
            "epsilon": self.epsilon() + tf.zeros_like(taken),
        }
        td_errors = batch.targets - self.scale.from_output(taken)
        return Losses({"q": slope * (errors - 0.5 * slope)}, td_errors, diagnostics)

    def train_step(self, batch: Minibatch, memory: Memory, size: tf.Tensor) -> Any:
        result = super().train_step(batch, memory, size)
        if period := self._target_period:
            is_due = self.steps // period > self._target_moved_at // period
            when(is_due, lambda: self._move_target(self._target_tau))
        else:
            self._move_target(self._target_tau)
        return result

    def _move_target(self, tau: float) -> None:
        self._target_moved_at.assign(self.steps)
        online = weights_by_name(self.networks)
        for name, weight in weights_by_name(self.target).items():
            if weight.dtype.is_floating:
                weight.assign(online[name] if tau == 1 else weight + tau * (online[name] - weight))

    def variables(self) -> dict[str, tf.Variable]:
        target = weights_by_name(self.target) | {"moved_at": self._target_moved_at}
        return super().variables() | prefixed("target", target)
