"""What all agents share."""

import abc
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import tensorflow as tf
from tf_keras import layers

from ..errors import UsageError, suggest
from ..networks import FeatureNet, HiddenState, NoBelief
from ..networks.memory import Memory
from ..networks.random import RandomStream
from ..settings import Config
from ..specs import EnvSpec
from .batches import Belief, Decision, Estimates, Inputs, Losses, Minibatch, Parts
from .body import Body, make_inputs
from .configuring import shared_arguments
from .naming import prefixed, weights_by_name
from .scaling import InputScaler, OutlierLimit, ValueScale
from .target import TargetNetwork
from .training_ops import Optimizer, TrainingOp, TrainingOps


class _BuiltAfterInit(abc.ABCMeta):
    """Builds an agent once all its constructors have run, so that a subclass may go on after `super()`."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        agent = super().__call__(*args, **kwargs)
        agent._build()
        return agent

    @property
    def __signature__(cls) -> inspect.Signature:
        """Otherwise `help` would show that of `__call__`."""
        return inspect.signature(functools.partial(getattr(cls, "__init__"), None))  # noqa: B009


class Agent(metaclass=_BuiltAfterInit):
    """A feature network, a memory and some heads. A subclass writes `decide`, `estimate` and `losses`.

    Args:
        spec: from `read_spaces`.
        feature: turns one step's inputs into a vector.
        memory: carries a belief from step to step; None for a feed-forward agent.
        heads: the networks on top of those, by name.
        optimizer: one for all networks, or one for each by name, where "default" serves the rest.
        td_lambda: the λ of the returns that `update` computes.
        n_step: the steps after which those bootstrap fully; None for no limit.
        previous_action: give the networks the previous action.
        previous_reward: give them the previous reward.
        frame_stack: how many of the latest observations they see.
        scale_observations: standardise observations by running statistics.
        scale_values: measure value errors in a unit that follows the size of the targets.
        value_rescaling: predict about the square root of values (Pohlen et al., 2018).
        robust_scaling: keep a freak reward out of the statistics.
        seed: of the random numbers that updates draw.
    """

    # For `--agent NAME`: which settings apply, and their defaults. See docs/extending.md.
    traits: ClassVar[tuple[str, ...]] = ()
    defaults: ClassVar[Mapping[str, Any]] = {}

    noise_size: int
    deterministic_by_default = True
    has_values = True  # Whether `Decision.value` means anything.
    scores_name = "scores"  # What recordings call `Decision.scores`.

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
        robust_scaling: bool = True,
        seed: int = 0,
    ) -> None:
        memory = NoBelief() if memory is None else memory
        self.spec, self.td_lambda, self.n_step, self.frame_stack = spec, td_lambda, n_step, frame_stack
        self.networks = {"feature": feature, "memory": memory, **heads}
        self._outliers = OutlierLimit() if robust_scaling else None
        self.scaler = InputScaler(spec, frame_stack, scale_observations, self._outliers)
        self.scale = ValueScale(scale_values, value_rescaling, self._outliers)
        self.body = Body(feature, memory, self.scaler, spec.action, previous_action, previous_reward)
        self.bodies = [self.body]
        self.steps = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.random = RandomStream(seed, 0)
        self._optimizers = {"default": optimizer} if isinstance(optimizer, Optimizer) else dict(optimizer)
        self._target: TargetNetwork | None = None

    @classmethod
    def arguments(cls, config: Config, spec: EnvSpec) -> dict[str, Any]:
        """The constructor's keywords for a run's settings. A subclass adds its own to those of `super()`."""
        return shared_arguments(config, spec)

    @classmethod
    def from_config(cls, config: Config, spec: EnvSpec) -> Self:
        try:
            return cls(**cls.arguments(config, spec) | config.agent_kwargs)
        except TypeError as error:
            if "__init__()" in str(error):  # Keywords pass through several constructors, so no one knows all.
                raise UsageError(
                    f"{config.agent} does not fit its arguments and --agent-kwargs: {error}."
                ) from error
            raise

    def add_head(self, name: str, head: layers.Layer) -> layers.Layer:
        """From a constructor: have one more network trained and saved. `losses` must call it."""
        if name in self.networks:
            raise UsageError(f"{type(self).__name__} has a network called {name!r} already.")
        self.networks[name] = head
        return head

    def add_body(self, name: str, feature: FeatureNet, memory: HiddenState) -> Body:
        """From a constructor: a second body on the same inputs. Its belief follows the first one's."""
        self.add_head(f"{name}_feature", feature)
        self.add_head(f"{name}_memory", memory)
        self.bodies.append(dataclasses.replace(self.body, feature=feature, memory=memory))
        return self.bodies[-1]

    def add_target(self, names: tuple[str, ...], period: int, tau: float) -> TargetNetwork:
        """From a constructor: slow copies of these networks, which are then moved and saved."""
        self._target = TargetNetwork({name: self.networks[name] for name in names}, period, tau)
        return self._target

    def reset_target(self) -> None:
        """Make the target network, if there is one, an exact copy."""
        if self._target is not None:
            self._target.move(1.0, self.steps)

    def _build(self) -> None:
        """One blank step builds the networks, and tells what the losses are called."""
        blank, belief = tf.zeros([1, 1]), self.initial_belief(1)
        inputs, actions = self._blank_inputs(), belief.action[None]
        batch = Minibatch(inputs, actions, blank, blank, blank, blank, blank, blank, inputs)
        losses = self.losses(batch, belief.memory, training=False)
        for name in {name for names in losses.trains.values() for name in names} - set(self.networks):
            raise UsageError(
                f"A loss trains {name!r}, but there is no such network.{suggest(name, self.networks)}"
            )
        if self._target is not None:
            two_steps = tf.nest.map_structure(lambda step: tf.concat([step, step], axis=0), inputs)
            self.estimate(two_steps, belief.memory, actions)
            self.reset_target()
        default = self._optimizers.get("default", Optimizer())
        ops = {
            name: TrainingOp.for_network(network, self._optimizers.get(name, default))
            for name, network in self.networks.items()
            if network.trainable_weights
        }
        self.training_ops = TrainingOps(ops, loss_scaling=self.body.feature.compute_dtype == "float16")
        self.loss_names = tuple(losses.terms)
        self.metric_names = ("td_error", *losses.diagnostics, *self.training_ops.metric_names)

    @abc.abstractmethod
    def decide(self, hidden: tf.Tensor, mask: tf.Tensor, noise: tf.Tensor) -> Decision:
        """Choose actions for `[B]` hidden vectors. Those of several bodies come joined."""

    @abc.abstractmethod
    def estimate(self, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        """Judge `T` transitions, given their `T + 1` inputs."""

    def targets(
        self, rewards: tf.Tensor, returns: Callable[[tf.Tensor], tf.Tensor], estimates: Estimates
    ) -> tf.Tensor:
        """What `losses` gets as `batch.targets`. `returns` turns `[T, B]` rewards into λ-returns."""
        return returns(rewards)

    @abc.abstractmethod
    def losses(self, batch: Minibatch, memory: Memory, training: bool = True) -> Losses:
        """The terms to minimise on a minibatch, whose sequences start from `memory`."""

    @property
    def is_on_gpu(self) -> bool:
        return tf.DeviceSpec.from_string(self.steps.device).device_type == "GPU"

    @property
    def can_share_pass(self) -> bool:
        """Whether one run of the body can serve targets and gradient. A user's own tape would miss it."""
        methods = (type(self).losses, type(self).train_step)
        is_built_in = all(method.__module__.startswith(f"{__package__}.") for method in methods)
        return is_built_in and self.body.feature.is_same_in_training

    @property
    def state_sizes(self) -> tuple[int, ...]:
        return tuple(size for body in self.bodies for size in body.memory.state_sizes)

    def initial_belief(self, batch: int) -> Belief:
        memory = tuple(state for body in self.bodies for state in body.memory.initial_belief(batch))
        action = tf.zeros([batch, self.spec.action.width], self.spec.action.dtype)
        frames = (self.blank_observation(batch),) * (self.frame_stack - 1)
        return Belief(memory, action, tf.zeros([batch]), frames)

    def split_memory(self, memory: Memory) -> list[Memory]:
        """Each body's share."""
        states = iter(memory)
        return [tuple(next(states) for _ in body.memory.state_sizes) for body in self.bodies]

    def stored_memory(self, memory: Memory) -> Memory:
        """What replay keeps of a memory."""
        shares = zip(self.bodies, self.split_memory(memory), strict=True)
        return tuple(state for body, share in shares for state in body.memory.stored(share))

    def restored_memory(self, stored: Memory) -> Memory:
        states, memory = iter(stored), list[tf.Tensor]()
        for body in self.bodies:
            like = body.memory.stored(body.memory.initial_belief(1))
            memory += body.memory.restored(tuple(next(states) for _ in like))
        return tuple(memory)

    def blank_observation(self, *leading: int) -> Parts:
        return tuple(tf.zeros([*leading, *part.shape], part.dtype) for part in self.spec.parts)

    def _blank_inputs(self) -> Inputs:
        flags = tf.ones([1, 1, self.spec.action.mask_size], tf.bool)
        return make_inputs(self.blank_observation(1, 1), flags[..., 0], flags, self.initial_belief(1))[0]

    def advance(self, inputs: Inputs, memory: Memory) -> tuple[tf.Tensor, Memory]:
        """The joined hidden vectors of all bodies, and the memory after the last step."""
        shares = zip(self.bodies, self.split_memory(memory), strict=True)
        hidden, after = zip(*(body.advance(inputs, share) for body, share in shares), strict=True)
        return tf.concat(hidden, axis=-1), tuple(state for share in after for state in share)

    def act(
        self, observation: Parts, first: tf.Tensor, mask: tf.Tensor, belief: Belief, noise: tf.Tensor
    ) -> tuple[Decision, Belief]:
        """One step for `[B]` environments. Put the step's reward into the new belief before the next.

        `noise` is `[B, noise_size]` uniform numbers. All 0.5 gives the greedy or most likely action.
        """
        *parts, first, mask = (tf.convert_to_tensor(x)[None] for x in (*observation, first, mask))
        inputs, frames = make_inputs(tuple(parts), first, mask, belief)
        hidden, memory = self.advance(inputs, belief.memory)
        decision = self.decide(hidden, inputs.mask[0], noise)
        return decision, Belief(memory, decision.action, belief.reward, frames)

    def observe(self, observations: Parts, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        """Count a session's `[T, B]` steps into the schedules and the input scaling, after its update."""
        self.scaler.observe(observations, rewards, valid)
        if self._outliers:
            self._outliers.observe(rewards, valid)
        self.steps.assign_add(tf.reduce_sum(tf.cast(valid, tf.int64)))

    def train_step(
        self, batch: Minibatch, memory: Memory, size: tf.Tensor
    ) -> tuple[Losses, dict[str, tf.Tensor]]:
        """One step of every training op down the weighted sum of its losses, divided by `size`."""
        with self.body.tape() as tape:
            losses = self.losses(batch, memory)
            grouped: dict[tuple[str, ...], list[tf.Tensor]] = {}
            for name, term in losses.terms.items():
                grouped.setdefault(tuple(losses.trains.get(name, self.networks)), []).append(term)
            objectives = {
                networks: tf.reduce_sum(sum(terms[1:], terms[0]) * batch.weights) / size
                for networks, terms in grouped.items()
            }
        metrics = self.training_ops.minimize(tape, objectives, self.scale.units(), self.steps)
        if self._target is not None:
            self._target.follow(self.steps)
        return losses, metrics

    def statistics(self) -> dict[str, tf.Variable]:
        """The counters and sums beside the weights."""
        return {
            **prefixed("input_scale", self.scaler.variables()),
            **prefixed("value_scale", self.scale.variables()),
            **({"reward_sizes": self._outliers.sessions} if self._outliers else {}),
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
        target = {} if self._target is None else prefixed("target", self._target.variables())
        return self.policy_variables() | optimizer | target | {"random": self.random.counter}
