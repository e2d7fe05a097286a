"""Keeping to the actions that logs hold evidence on: batch-constrained learning (Fujimoto et al., 2019)."""

import math

import tensorflow as tf

from ...networks.behaviour import BehaviourNet
from ...networks.distributions import select
from ...networks.tensors import merge_time, split_time
from ...settings import Config
from ...specs import EnvSpec
from ..batches import Minibatch, Outputs
from ..schedule import Schedule
from ..style import make_style
from .interface import Loss

BEHAVIOUR = "behaviour"  # The head's name.
_FORBIDDEN = -1e30
# With continuous actions, the share of this head's gradient that reaches the body. In full it drowns the
# actor's gradient, and the body learns only to predict the logged actions.
_BODY_SHARE = 0.002
_TEMPERATURE = 0.02  # In value units. Smaller differences in Q are taken for noise.
_NARROW = 0.1  # A continuous range of this half-width, with bounds at ±1, leaves no real choice.


class LoggedSupport(Loss):
    """A head learns what the logs do after each history. The value of any other action is a mere guess.

    An action is allowed if it is at least `share` times as likely as the likeliest. In an environment, the
    agent gathers evidence of its own, and the restriction fades over `fade_steps`.
    """

    is_shipped = True

    def __init__(self, head: BehaviourNet, share: float, fade_steps: int | None) -> None:
        self._head, self._log_share = head, math.log(share)
        self._fade = Schedule(1.0, 0.0, fade_steps) if fade_steps else None

    @classmethod
    def from_config(cls, config: Config, spec: EnvSpec) -> "LoggedSupport | None":
        if not config.support:
            return None
        fade_steps = None if config.offline else max(1, (config.schedule_steps or config.steps) // 5)
        return cls(
            BehaviourNet(spec.action, config.head_hidden, make_style(config)), config.support, fade_steps
        )

    def build(self) -> None:
        self.agent.support = self
        self.agent.add_head(BEHAVIOUR, self._head)

    def __call__(self, outputs: Outputs, batch: Minibatch) -> dict[str, tf.Tensor]:
        hidden = outputs.hidden
        if not self._head.choices:
            hidden = _BODY_SHARE * hidden + tf.stop_gradient((1 - _BODY_SHARE) * hidden)
        losses = -self.log_likelihood(hidden, merge_time(batch.actions), outputs.training)
        return {BEHAVIOUR: split_time(losses, batch.actions.shape[0])}

    def log_likelihood(self, hidden: tf.Tensor, actions: tf.Tensor, training: bool = False) -> tf.Tensor:
        outputs = self._head(hidden, training=training)
        if self._head.choices:
            return select(outputs, self._head.choices.number(actions))
        means, log_stds = tf.split(outputs, 2, axis=-1)
        return -tf.reduce_mean(0.5 * tf.square((actions - means) * tf.exp(-log_stds)) + log_stds, axis=-1)

    def _strength(self) -> tf.Tensor:
        if self._fade is None:
            return tf.constant(1.0)
        return tf.square(tf.maximum(self._fade(self.agent.clock()), 1e-3))

    def _least_log_share(self) -> tf.Tensor:
        return (self._log_share - 1e-3) / self._strength()

    def _log_shares(self, hidden: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        log_probs = tf.where(legal, self._head(hidden), _FORBIDDEN)
        return log_probs - tf.reduce_max(log_probs, axis=-1, keepdims=True)

    def preferences(self, hidden: tf.Tensor, q: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        """Logits for a Q agent: the logged policy, tilted towards higher values (Peng et al., 2019).

        A plain maximum would pick the largest error at every step. With no new data, such errors add up.
        """
        shares, scale = self._log_shares(hidden, legal), self.agent.scale
        temperature = _TEMPERATURE * scale.value_unit() * self._strength()
        return tf.where(shares >= self._least_log_share(), shares + q / temperature, _FORBIDDEN)

    def _range(self, hidden: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The middle and the half-width of the range of continuous actions that is allowed."""
        means, log_stds = tf.split(tf.stop_gradient(self._head(hidden)), 2, axis=-1)
        return tf.clip_by_value(means, -1.0, 1.0), tf.exp(log_stds) * tf.sqrt(-2 * self._least_log_share())

    def actions(self, hidden: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """Clip continuous actions to the allowed range."""
        middle, reach = self._range(hidden)
        # The gradient passes through, or an actor outside the range could never turn to its other end.
        return actions + tf.stop_gradient(
            tf.minimum(tf.maximum(actions, middle - reach), middle + reach) - actions
        )

    def has_alternatives(self, hidden: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Whether the logs leave anything to choose."""
        if self._head.choices:
            shares = self._log_shares(hidden, self._head.choices.legal(mask))
            return tf.math.count_nonzero(shares >= self._least_log_share(), axis=-1) > 1
        return tf.reduce_max(self._range(hidden)[1], axis=-1) > _NARROW
