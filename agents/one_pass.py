"""Agents that are handed their body's output, so that one run of it serves targets and losses alike."""

import abc

import tensorflow as tf

from ..errors import UsageError
from ..networks.memory import Memory
from .base import Agent
from .batches import Estimates, Inputs, Losses, Minibatch, Outputs
from .parts import Explorer, Loss, Shaper
from .parts.interface import CriticInput


class OnePassAgent(Agent):
    """The base of the shipped agents. A subclass writes `decide`, `bootstrap`, `run_heads` and `main_losses`.

    `hidden` is always `[steps * B, size]`, with the vectors of several bodies joined.
    """

    _part_kinds = (Explorer, Shaper, Loss, CriticInput)

    @abc.abstractmethod
    def bootstrap(self, hidden: tf.Tensor, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        """Judge `T` transitions, given `T + 1` steps. A target network can start from `memory`."""

    @abc.abstractmethod
    def run_heads(self, hidden: tf.Tensor, batch: Minibatch, training: bool) -> Outputs:
        """All that the losses need of the networks."""

    @abc.abstractmethod
    def main_losses(self, outputs: Outputs, batch: Minibatch) -> Losses:
        """Those of the agent's paper."""

    def unroll(self, inputs: Inputs, memory: Memory, training: bool = False) -> tuple[tf.Tensor, Memory]:
        """The hidden vectors, and the memory after each step."""
        shares = zip(self.bodies, self.split_memory(memory), strict=True)
        hidden, after = zip(*(body(inputs, share, training=training) for body, share in shares), strict=True)
        return tf.concat(hidden, axis=-1), tuple(states for share in after for states in share)

    def for_critic(self, hidden: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        """The hidden vectors of these steps, and what `--state` or `--team central` adds."""
        shown = [
            tf.cast(part.for_critic(hidden, inputs), hidden.dtype) for part in self.parts_of(CriticInput)
        ]
        return tf.concat([hidden, *shown], axis=-1) if shown else hidden

    def all_losses(self, hidden: tf.Tensor, batch: Minibatch, training: bool = True) -> Losses:
        outputs = self.run_heads(hidden, batch, training)
        losses = self.main_losses(outputs, batch)
        terms, trains = dict(losses.terms), dict(losses.trains)
        for part in self.parts_of(Loss):
            for name, term in part(outputs, batch).items():
                if name in terms or term.shape != batch.weights.shape:
                    raise UsageError(
                        f"{type(part).__name__} gives the term {name!r} of shape {term.shape}. It needs the "
                        f"shape of batch.weights, and a name other than {', '.join(terms)}."
                    )
                terms[name] = term
                trains |= {name: part.trains} if part.trains else {}
        return losses._replace(terms=terms, trains=trains, hidden=outputs.hidden)

    # `Agent`'s two methods, which run the body themselves. Several minibatches need them, and so does a
    # subclass that overrides one.

    def estimate(self, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        hidden, memories = self.unroll(inputs, memory)
        return self.bootstrap(hidden, inputs, memory, actions)._replace(memories=memories)

    def losses(self, batch: Minibatch, memory: Memory, training: bool = True) -> Losses:
        return self.all_losses(self.unroll(batch.inputs, memory, training)[0], batch, training)

    @property
    def needs_only_one_pass(self) -> bool:
        """False where an override would be passed over, or where dropout makes the two passes differ."""
        own = type(self)
        is_overridden = own.estimate is not OnePassAgent.estimate or own.losses is not OnePassAgent.losses
        return not is_overridden and all(body.feature.is_same_in_training for body in self.bodies)
