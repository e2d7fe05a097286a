"""Deep Q-learning (Mnih et al., 2015)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..networks import FeatureNet, HiddenState, QValueNet
from ..networks.distributions import select
from ..networks.memory import Memory
from ..networks.tensors import split_time
from ..settings import Config
from ..specs import EnvSpec
from .base import Agent
from .batches import Decision, Estimates, Inputs, Losses, Minibatch
from .configuring import make_style
from .losses import best_legal, double_q_value, huber_loss, squared_loss
from .training_ops import anneal

_ERROR_LOSSES: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {"huber": huber_loss, "mse": squared_loss}


class DQN(Agent):
    """Learns Q-values from targets that a slow copy of its networks gives, and acts epsilon-greedily.

    Args:
        spec, feature, memory, n_step: as for `Agent`.
        qvalue: the head.
        double: the online network picks the action that the target network scores.
        loss: "huber" or "mse", on TD errors in value units.
        target_period: steps between moves of the target network; 0 for every minibatch.
        target_tau: the share of the way to the online network that it moves.
        epsilon_start, epsilon_end, epsilon_steps: the chance of a random action falls in a line.
        options: the other keywords of `Agent`.
    """

    scores_name = "qvalues"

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
        super().__init__(spec, feature, memory, {"qvalue": qvalue}, n_step=n_step, **options)
        self.qvalue, self.double = qvalue, double
        self._error_loss = _ERROR_LOSSES[loss]
        self.noise_size = qvalue.actions.count + 1
        self._epsilon_schedule = (epsilon_start, epsilon_end, epsilon_steps)
        self.target = target = self.add_target(("feature", "memory", "qvalue"), target_period, target_tau)
        self._target_body = dataclasses.replace(self.body, feature=target["feature"], memory=target["memory"])

    @classmethod
    def arguments(cls, config: Config, spec: EnvSpec) -> dict[str, Any]:
        qvalue = QValueNet(spec.action, config.head_hidden, dueling=config.dueling, style=make_style(config))
        return super().arguments(config, spec) | {
            "qvalue": qvalue,
            "double": config.double,
            "loss": config.loss,
            "target_period": config.target_period,
            "target_tau": config.target_tau,
            "epsilon_start": config.epsilon_start,
            "epsilon_end": config.epsilon_end,
            "epsilon_steps": config.epsilon_steps,
        }

    def epsilon(self) -> tf.Tensor:
        start, end, over = self._epsilon_schedule
        return anneal(start, end, self.steps, over)

    def decide(self, hidden: tf.Tensor, mask: tf.Tensor, noise: tf.Tensor) -> Decision:
        q, legal = self.scale.from_output(self.qvalue(hidden)), self.qvalue.actions.legal(mask)
        best = best_legal(q, legal)
        explores = tf.abs(2 * noise[:, :1] - 1) > 1 - self.epsilon()
        candidates = legal & (explores | (q >= best[:, None]))
        choice = tf.argmax(tf.where(candidates, noise[:, 1:], -1.0), axis=-1)  # Ties break at random, too.
        return Decision(self.qvalue.actions.action(choice), q, best)

    def estimate(self, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        length = actions.shape[0]
        hidden, memories = self.body(inputs, memory, skip=1)
        target_q = split_time(self.target["qvalue"](self._target_body(inputs, memory, skip=1)[0]), length)
        picking_q = split_time(self.qvalue(hidden), length) if self.double else target_q
        legal = self.qvalue.actions.legal(inputs.mask[1:])
        next_values = self.scale.from_output(double_q_value(target_q, picking_q, legal))
        unused = tf.zeros_like(next_values)
        return Estimates(next_values, memories, unused, unused)

    def losses(self, batch: Minibatch, memory: Memory, training: bool = True) -> Losses:
        hidden, _ = self.body(batch.inputs, memory, training=training)
        outputs = split_time(self.qvalue(hidden, training=training), batch.actions.shape[0])
        taken = select(outputs, self.qvalue.actions.number(batch.actions))
        errors = (self.scale.to_output(batch.targets) - taken) / self.scale.unit()
        q = self.scale.from_output(outputs)
        diagnostics = {
            "q_mean": tf.reduce_mean(q, axis=-1),
            "q_spread": tf.reduce_max(q, axis=-1) - tf.reduce_min(q, axis=-1),
            "epsilon": self.epsilon() + tf.zeros_like(taken),
        }
        td_errors = batch.targets - self.scale.from_output(taken)
        return Losses({"q": self._error_loss(errors)}, td_errors, diagnostics, hidden=hidden)
