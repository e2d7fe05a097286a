"""What all agents share."""

import abc
from collections.abc import Mapping

import tensorflow as tf
from tf_keras import layers

from ..networks import FeatureNet, HiddenState, NoBelief
from ..networks.memory import Memory
from ..networks.random import RandomStream
from ..networks.tensors import nest_map
from ..specs import EnvSpec
from .batches import Belief, Decision, Estimates, Inputs, Losses, Minibatch, Parts
from .body import Body, make_inputs
from .scaling import InputScaler, ValueScale
from .training_ops import Optimizer, TrainingOp, TrainingOps


def prefixed(prefix: str, variables: Mapping[str, tf.Variable]) -> dict[str, tf.Variable]:
    return {f"{prefix}/{name}": variable for name, variable in variables.items()}


def weights_by_name(networks: Mapping[str, layers.Layer]) -> dict[str, tf.Variable]:
    return {f"{name}/{i}": weight for name, net in networks.items() for i, weight in enumerate(net.weights)}


class Agent(abc.ABC):
    """A feature network, a memory and some heads. Subclasses say how to decide, estimate and lose.

    `optimizer` is one for all sub-networks, or one for each by name. `td_lambda` and `n_step` shape the
    returns that `update` computes. A subclass sets its own attributes before it calls this constructor.
    """

    noise_size: int
    deterministic_by_default = True

    def __init__(
        self,
        spec: EnvSpec,
        feature: FeatureNet,
        memory: HiddenState | None,
        heads: Mapping[str, layers.Layer],
        *,
        optimizer: Optimizer | Mapping[str, Optimizer] = Optimizer(),  # noqa: B008
        td_lambda: float = 1.0,
        n_step: int | None = None,
        previous_action: bool = False,
        previous_reward: bool = False,
        frame_stack: int = 1,
        scale_observations: bool = True,
        scale_values: bool = True,
        value_rescaling: bool = False,
        seed: int = 0,
    ) -> None:
        memory = NoBelief() if memory is None else memory
        self.spec, self.td_lambda, self.n_step, self.frame_stack = spec, td_lambda, n_step, frame_stack
        self.networks = {"feature": feature, "memory": memory, **heads}
        self.scaler = InputScaler(spec, frame_stack, scale_observations)
        self.scale = ValueScale(scale_values, value_rescaling)
        self.body = Body(feature, memory, self.scaler, spec.action, previous_action, previous_reward)
        self.steps = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.random = RandomStream(seed, 0)

        # One blank step builds the networks and tells what the losses are called.
        blank, belief = tf.zeros([1, 1]), self.initial_belief(1)
        batch = Minibatch(self._blank_inputs(), belief.action[None], blank, blank, blank, blank)
        losses = self.losses(batch, belief.memory, training=False)
        ops = {
            name: TrainingOp(
                network.trainable_weights,
                optimizer if isinstance(optimizer, Optimizer) else optimizer[name],
                network.readout.weights if name in ("value", "qvalue") else (),
            )
            for name, network in self.networks.items()
            if network.trainable_weights
        }
        self.training_ops = TrainingOps(ops, loss_scaling=feature.compute_dtype == "float16")
        self.loss_names = tuple(losses.terms)
        self.metric_names = ("td_error", *losses.diagnostics, *self.training_ops.metric_names)

    @abc.abstractmethod
    def decide(self, hidden: tf.Tensor, mask: tf.Tensor, noise: tf.Tensor) -> Decision:
        """Choose actions for `[B]` hidden vectors."""

    @abc.abstractmethod
    def estimate(self, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        """Judge `T` transitions, given their `T + 1` inputs."""

    @abc.abstractmethod
    def losses(self, batch: Minibatch, memory: Memory, training: bool = True) -> Losses: ...

    def initial_belief(self, batch: int) -> Belief:
        action = tf.zeros([batch, self.spec.action.width], self.spec.action.dtype)
        frames = (self.blank_observation(batch),) * (self.frame_stack - 1)
        return Belief(self.body.memory.initial_belief(batch), action, tf.zeros([batch]), frames)

    def blank_observation(self, *leading: int) -> Parts:
        return tuple(tf.zeros([*leading, *part.shape], part.dtype) for part in self.spec.parts)

    def _blank_inputs(self) -> Inputs:
        flags = tf.ones([1, 1, self.spec.action.mask_size], tf.bool)
        return make_inputs(self.blank_observation(1, 1), flags[..., 0], flags, self.initial_belief(1))[0]

    def act(
        self, observation: Parts, first: tf.Tensor, mask: tf.Tensor, belief: Belief, noise: tf.Tensor
    ) -> tuple[Decision, Belief]:
        """One step for `[B]` environments. Put the step's reward into the new belief before the next.

        `noise` is `[B, noise_size]` uniform numbers. All 0.5 gives the greedy or most likely action.
        """
        *parts, first, mask = (tf.convert_to_tensor(x)[None] for x in (*observation, first, mask))
        inputs, frames = make_inputs(tuple(parts), first, mask, belief)
        hidden, memories = self.body(inputs, belief.memory)
        decision = self.decide(hidden, inputs.mask[0], noise)
        memory = nest_map(lambda steps: steps[0], memories)
        return decision, Belief(memory, decision.action, belief.reward, frames)

    def observe(self, observations: Parts, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        """Count a session's `[T, B]` steps into the schedules and the input scaling, after its update."""
        self.scaler.observe(observations, rewards, valid)
        self.steps.assign_add(tf.reduce_sum(tf.cast(valid, tf.int64)))

    def train_step(
        self, batch: Minibatch, memory: Memory, size: tf.Tensor
    ) -> tuple[Losses, dict[str, tf.Tensor]]:
        """One step of every training op down the weighted sum of the losses, divided by `size`."""
        with tf.GradientTape() as tape:
            losses = self.losses(batch, memory)
            loss = tf.reduce_sum(tf.add_n(list(losses.terms.values())) * batch.weights) / size
        return losses, self.training_ops.minimize(tape, loss, self.scale.unit(), self.steps)

    def statistics(self) -> dict[str, tf.Variable]:
        """The counters and sums beside the weights."""
        return {
            **prefixed("input_scale", self.scaler.variables()),
            **prefixed("value_scale", self.scale.variables()),
            "steps": self.steps,
            "updates": self.training_ops.updates,
            "log2_loss_scale": self.training_ops.log2_loss_scale,
        }

    def policy_variables(self) -> dict[str, tf.Variable]:
        """All that acting needs."""
        return weights_by_name(self.networks) | self.statistics()

    def variables(self) -> dict[str, tf.Variable]:
        """All that training needs."""
        optimizer = prefixed("optimizer", self.training_ops.variables())
        return self.policy_variables() | optimizer | {"random": self.random.counter}
