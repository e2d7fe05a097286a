"""Training a team's agents together. Teammates are neighbouring columns, and acting never joins them."""

from typing import Any

import tensorflow as tf

from ...networks.mixing import MixingNet
from ...networks.tensors import merge_time, nest_map, split_time, where
from ...settings import Config
from ...specs import EnvSpec
from ..batches import Inputs, Minibatch, Window
from ..style import make_style
from .interface import AgentPart, CriticInput, Shaper


def team_hidden(hidden: tf.Tensor, inputs: Inputs, agents: int) -> tf.Tensor:
    """Each team's hidden vectors as `[T * teams, agents * size]`, without gradients. Absent agents give 0."""
    is_there = merge_time(inputs.present[0] | ~inputs.first)  # An agent's last observation counts too.
    shown = where(~is_there, 0.0, tf.stop_gradient(hidden))
    return tf.reshape(shown, [-1, agents * hidden.shape[-1]])


class TeamPart(AgentPart):
    @classmethod
    def from_config(cls, config: Config, spec: EnvSpec) -> "TeamPart | None":
        if config.team in ("independent", "central"):
            return CentralCritic() if config.team == "central" else None
        network = MixingNet(spec.team_size, make_style(config)) if config.team == "qmix" else None
        return Mixer(network, config.target_period, config.target_tau)


class CentralCritic(TeamPart, CriticInput):
    """Each agent's critic also sees the hidden vectors of all (Yu et al., 2022; Lyu et al., 2022)."""

    is_shipped = True

    def build(self) -> None:
        self.agent.has_values = False

    def for_critic(self, hidden: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        agents = self.agent.spec.team_size
        shown = team_hidden(hidden, inputs, agents)
        if self.agent.spec.team.is_crowd:
            shown = tf.reduce_mean(tf.reshape(shown, [-1, agents, hidden.shape[-1]]), axis=1)
        return tf.repeat(shown, agents, axis=0)


class Mixer(TeamPart, Shaper):
    """Learns one value for the team's summed reward, from the Q-values of the agents that are present.

    That is their sum (VDN; Sunehag et al., 2018), or with a `network` a monotonic mix (QMIX; Rashid et al.,
    2018). Every agent's column carries the team's reward, value and loss.
    """

    is_shipped = True

    def __init__(self, network: MixingNet | None, target_period: int, target_tau: float) -> None:
        self._network, self._target_pace = network, (target_period, target_tau)

    def build(self) -> None:
        self.agent.mixer = self
        self._agents, self._target_network = self.agent.spec.team_size, None
        if self._network is not None:
            self.agent.add_head("mixer", self._network)
            self._target_network = self.agent.add_target(("mixer",), *self._target_pace)["mixer"]

    def _team_sums(self, values: tf.Tensor) -> tf.Tensor:
        sums = tf.reduce_sum(tf.reshape(values, [-1, self._agents]), axis=1)
        return tf.reshape(tf.repeat(sums, self._agents), values.shape)

    def rewards(self, rewards: tf.Tensor, window: Window) -> tf.Tensor:
        return self._team_sums(rewards)

    def terminated(self, window: Window) -> tf.Tensor:
        """The team's return ends only when no one is left."""
        return self._team_sums(tf.cast(window.inputs.present[0][1:], tf.float32)) == 0

    def shared_lambdas(self, lambdas: tf.Tensor, window: Window) -> tf.Tensor:
        """The team's return bootstraps where any member's does, as when a time limit cuts one off."""
        of_members = tf.reshape(tf.where(window.valid, lambdas, 1.0), [-1, self._agents])
        return tf.reshape(tf.repeat(tf.reduce_min(of_members, axis=1), self._agents), lambdas.shape)

    def values(self, taken: tf.Tensor, hidden: tf.Tensor, batch: Minibatch) -> tf.Tensor:
        """The team's value `[T, B]`, from its actions' Q-values. A member just cut off took no action."""
        return self._mixed(self._network, tf.where(batch.weights > 0, taken, 0.0), hidden, batch.inputs)

    def next_values(self, best: tf.Tensor, target_hidden: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        """The target networks' team value, where `target_hidden` and `inputs` have `T + 1` steps."""
        later = nest_map(lambda steps: steps[1:], inputs)
        return self._mixed(self._target_network, best, target_hidden[best.shape[1] :], later)

    def _mixed(self, network: Any, q: tf.Tensor, hidden: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        q = tf.where(inputs.present[0], q, 0.0)
        if network is None:
            return self._team_sums(q)
        hidden = self.agent.without_items(hidden)
        states = [part.for_critic(hidden, inputs) for part in self.agent.parts_of(CriticInput)]
        context = states[0][:: self._agents] if states else team_hidden(hidden, inputs, self._agents)
        mixed = network(tf.reshape(q, [-1, self._agents]), context, self.agent.scale.value_unit())
        return split_time(tf.repeat(mixed, self._agents), q.shape[0])
