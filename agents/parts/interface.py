"""The kinds of part. docs/architecture.md shows where in an update each is called."""

import abc
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..batches import Decision, Estimates, Inputs, Minibatch, Outputs, Parts, Window


class AgentPart:
    """Give it to an agent's `add_part`. `describe` lists a user's part by its `name` and `paper`."""

    name: str = ""  # By default, that of the class.
    paper: str = ""
    is_shipped = False  # True for beliefrl's own parts, which `describe` lists from their settings.
    agent: Any  # Set before `build`.

    def build(self) -> None:
        """Make variables here, and networks with `self.agent.add_head`."""

    def prepare(self, session: Any) -> None:
        """See a session's `Transitions` once, before its update."""

    def observe(self, observations: Parts, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        """See a session's `[T, B]` steps once, after its update."""

    def statistics(self) -> dict[str, tf.Variable]:
        """Variables to save with the weights. With a3c they must be sums: its workers add theirs up."""
        return {}


class Explorer(AgentPart, abc.ABC):
    """May replace each action that the agent chose."""

    @abc.abstractmethod
    def __call__(
        self, decision: Decision, observation: Parts, mask: tf.Tensor, noise: tf.Tensor
    ) -> tf.Tensor:
        """Encoded actions `[B, width]`, in place of `decision.action`.

        `noise` is the agent's uniform numbers. Where all are 0.5, as in evaluation, it must not explore.
        """


class Shaper(AgentPart):
    """Changes the rewards, λs or targets that the agent trains on. Reported returns are not affected."""

    def rewards(self, rewards: tf.Tensor, window: Window) -> tf.Tensor:
        """The `[T, B]` rewards to make returns of."""
        return rewards

    def lambdas(self, lambdas: tf.Tensor, window: Window, estimates: Estimates) -> tf.Tensor:
        """`[T, B]`: each step's λ. At 0 its return bootstraps; at 1 it goes on with the next step's."""
        return lambdas

    def targets(self, targets: tf.Tensor, window: Window, estimates: Estimates) -> tf.Tensor:
        """The `[T, B]` targets to train on."""
        return targets

    def plain_qvalues(self, q: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        """A Q agent's values without this shaper's effect, to report and to bootstrap from."""
        return q


class CriticInput(AgentPart, abc.ABC):
    """Gives a critic inputs that are not available when acting."""

    @abc.abstractmethod
    def for_critic(self, hidden: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        """`[T * B, size]` numbers, to go beside the critic's own `hidden` vectors."""


class Loss(AgentPart, abc.ABC):
    """Adds terms to the agent's own, from the same run of the networks."""

    trains: Sequence[str] | None = None  # The networks that its terms move, if not all.

    @abc.abstractmethod
    def __call__(self, outputs: Outputs, batch: Minibatch) -> dict[str, tf.Tensor]:
        """`[T, B]` terms by name. They are weighted and averaged later, and logged as `loss/NAME`."""
