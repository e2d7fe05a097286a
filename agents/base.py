"""What all agents share."""

import abc
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

import tensorflow as tf
from tf_keras import layers

from ..errors import UsageError, suggest
from ..networks import FeatureNet, HiddenState, NoBelief
from ..networks.memory import Memory
from ..networks.random import RandomStream
from ..networks.sets import split_items
from ..settings import Config
from ..specs import EnvSpec
from .batches import Belief, Decision, Estimates, Inputs, Losses, Minibatch, Outputs, Parts
from .body import Body, make_inputs
from .code_bits import CodeBits
from .configuring import shared_arguments
from .naming import prefixed, weights_by_name
from .parts import AgentPart, Explorer, Loss, Shaper
from .parts.interface import CriticInput
from .parts.logged_support import LoggedSupport
from .parts.priced_limits import PricedLimits
from .parts.teams import Mixer
from .scaling import InputScaler, OutlierLimit, ValueScale
from .target import TargetNetwork
from .training_ops import Optimizer, TrainingOp, TrainingOps

Kind = TypeVar("Kind")
_IN_PLACE_OF = {"estimate": "`bootstrap`", "losses": "`main_losses`, or add a `Loss` with `add_part`"}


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
    """A body, heads and parts. A subclass writes `decide`, `bootstrap`, `run_heads` and `main_losses`.

    Those are handed `hidden`, the output of the body as `[steps * B, size]`, so that one run of it serves the
    targets and the losses alike. The vectors of several bodies come joined.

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
        robust_scaling: keep outlying rewards out of the statistics, and cap them until they recur.
        robust_inputs: do the same for each channel of the observation.
        sparse_inputs: with that, scale a channel that is mostly zero by the size of its other values.
        relative_goals: scale an achieved and a desired goal alike, and add their difference as an input.
        start_flag: tell a memory when an episode starts.
        code_bits: also give the networks the low bits of bytes that may be codes.
        parts: an explorer, shapers and losses, as for `add_part`.
        seed: of the random numbers that updates draw.
    """

    # For `--agent NAME`: which settings apply, and their defaults. See docs/extending.md.
    traits: ClassVar[tuple[str, ...]] = ()
    defaults: ClassVar[Mapping[str, Any]] = {}

    noise_size: int
    deterministic_by_default = True
    has_values = True  # Whether `Decision.value` means anything.
    scores_name = "scores"  # What recordings call `Decision.scores`.
    # The parts that an agent's own code or the loop asks for. Each sets its attribute when it is added.
    support: LoggedSupport | None = None
    mixer: Mixer | None = None
    limits: PricedLimits | None = None

    def __init_subclass__(cls) -> None:
        for name in _IN_PLACE_OF.keys() & vars(cls).keys():
            raise UsageError(
                f"{cls.__name__} defines `{name}`, which training does not call. Write {_IN_PLACE_OF[name]}. "
                "CHANGELOG.md has an example."
            )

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
        robust_inputs: bool = False,
        sparse_inputs: bool = False,
        relative_goals: bool = False,
        start_flag: bool = True,
        code_bits: bool = True,
        parts: Sequence[AgentPart] = (),
        seed: int = 0,
    ) -> None:
        memory = NoBelief() if memory is None else memory
        self.spec, self.td_lambda, self.n_step, self.frame_stack = spec, td_lambda, n_step, frame_stack
        if previous_action and spec.action.chosen_from is not None:
            self.frame_stack = max(frame_stack, 2)  # The chosen item is looked up in the frame before.
        self.networks = {"feature": feature, "memory": memory, **heads}
        self._outliers = OutlierLimit() if robust_scaling else None
        scaling = (scale_observations, self._outliers, robust_inputs, feature.without_background())
        self.scaler = InputScaler(spec, frame_stack, *scaling, sparse_inputs, relative_goals)
        self.scale = ValueScale(scale_values, value_rescaling, self._outliers)
        bits = CodeBits(spec, frame_stack, self.scaler, code_bits)
        extra_inputs = (previous_action, previous_reward, start_flag)
        self.body = Body(feature, memory, self.scaler, bits, spec.action, *extra_inputs)
        self.bodies = [self.body]
        self.steps = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.schedule_start = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.random = RandomStream(seed, 0)
        self._optimizers = {"default": optimizer} if isinstance(optimizer, Optimizer) else dict(optimizer)
        self._target_networks: list[TargetNetwork] = []
        self._parts: list[AgentPart] = []
        self._given_parts = tuple(parts)

    @classmethod
    def arguments(cls, config: Config, spec: EnvSpec) -> dict[str, Any]:
        """The constructor's keywords for a run's settings. A subclass adds its own to those of `super()`."""
        return shared_arguments(config, spec)

    @classmethod
    def from_config(cls, config: Config, spec: EnvSpec) -> Self:
        """With all the parts that the settings ask for."""
        try:
            agent = cls(**cls.arguments(config, spec) | config.agent_kwargs)
        except TypeError as error:
            if "__init__()" in str(error):  # Keywords pass through several constructors, so no one knows all.
                raise UsageError(
                    f"{config.agent} does not fit its arguments and --agent-kwargs: {error}. A "
                    "constructor should take **options, and pass them on."
                ) from error
            raise
        if config.centre_rewards and not config.clip_rewards:
            agent.scaler.level.turn_on(config.gamma, config.reward_norm or 1.0)
        return agent

    def add_head(self, name: str, head: layers.Layer) -> layers.Layer:
        """From a constructor: have one more network trained and saved. A loss must call it."""
        if name in self.networks:
            raise UsageError(f"{type(self).__name__} has a network called {name!r} already.")
        self.networks[name] = head
        return head

    def add_part(self, part: AgentPart) -> None:
        """From a constructor: add an `Explorer`, a `Shaper` or a `Loss`. They run in the order added."""
        if not isinstance(part, Explorer | Shaper | Loss | CriticInput):
            raise UsageError(
                f"{type(self).__name__} takes instances of Explorer, Shaper and Loss as parts, not {part!r}."
            )
        part.agent = self
        part.build()
        self._parts.append(part)

    def parts_of(self, kind: type[Kind]) -> list[Kind]:
        return [part for part in self._parts if isinstance(part, kind)]

    def own_parts(self) -> list[AgentPart]:
        """Those that beliefrl does not ship."""
        return [part for part in self._parts if not part.is_shipped]

    def add_body(self, name: str, feature: FeatureNet, memory: HiddenState) -> Body:
        """From a constructor: a second body on the same inputs. Its belief follows the first one's."""
        self.add_head(f"{name}_feature", feature)
        self.add_head(f"{name}_memory", memory)
        self.bodies.append(dataclasses.replace(self.body, feature=feature, memory=memory))
        return self.bodies[-1]

    def add_target(self, names: tuple[str, ...], period: int, tau: float) -> TargetNetwork:
        """From a constructor: slow copies of these networks, which are then moved and saved."""
        self._target_networks.append(
            TargetNetwork({name: self.networks[name] for name in names}, period, tau)
        )
        return self._target_networks[-1]

    def target_networks(self) -> dict[str, TargetNetwork]:
        """By their names in a checkpoint. The last, which is usually the only one, has no number."""
        numbered = [f"target_{number}" for number in range(1, len(self._target_networks))]
        return dict(zip([*numbered, "target"], self._target_networks, strict=False))

    def reset_target(self) -> None:
        """Make every target network an exact copy."""
        for target in self._target_networks:
            target.move(1.0, self.steps)

    def _build(self) -> None:
        """One blank step builds the networks, and tells what the losses are called."""
        for part in self._given_parts:
            self.add_part(part)
        blank, belief = tf.zeros([1, self.spec.teammates]), self.initial_belief(self.spec.teammates)
        inputs, actions = self._blank_inputs(), belief.action[None]
        batch = Minibatch(inputs, actions, blank, blank, blank, blank, blank, blank, inputs)
        losses = self.all_losses(self.unroll(inputs, belief.memory)[0], batch, training=False)
        for name in {name for names in losses.trains.values() for name in names} - set(self.networks):
            raise UsageError(
                f"A loss trains {name!r}, but there is no such network.{suggest(name, self.networks)}"
            )
        if self._target_networks:
            two_steps = tf.nest.map_structure(lambda step: tf.concat([step, step], axis=0), inputs)
            self.bootstrap(self.unroll(two_steps, belief.memory)[0], two_steps, belief.memory, actions)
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
    def bootstrap(self, hidden: tf.Tensor, inputs: Inputs, memory: Memory, actions: tf.Tensor) -> Estimates:
        """Judge `T` transitions, given `T + 1` steps. A target network can start from `memory`."""

    def targets(
        self, rewards: tf.Tensor, returns: Callable[[tf.Tensor], tf.Tensor], estimates: Estimates
    ) -> tf.Tensor:
        """What the losses get as `batch.targets`. `returns` turns `[T, B]` rewards into λ-returns."""
        return returns(rewards)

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

    def without_items(self, hidden: tf.Tensor) -> tf.Tensor:
        """For a head that does not score the items of `--choose-from`, which follow the hidden vector."""
        return split_items(self.spec.action, hidden)[0]

    def for_critic(self, hidden: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        """The hidden vectors of these steps, and what `--state` or `--team central` adds."""
        hidden = self.without_items(hidden)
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
        return losses._replace(terms=terms, trains=trains)

    @property
    def is_on_gpu(self) -> bool:
        return tf.DeviceSpec.from_string(self.steps.device).device_type == "GPU"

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
        batch = self.spec.teammates
        flags = tf.ones([1, batch, self.spec.action.mask_size], tf.bool)
        first, belief = flags[..., 0], self.initial_belief(batch)
        inputs, _ = make_inputs(self.spec, self.blank_observation(1, batch), first, flags, belief)
        state = (tf.zeros([1, batch, self.spec.state_size]),) if self.spec.state else ()
        return inputs._replace(state=state, present=(first,) if self.spec.team else ())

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
        inputs, frames = make_inputs(self.spec, tuple(parts), first, mask, belief)
        hidden, memory = self.advance(inputs, belief.memory)
        decision = self.decide(hidden, inputs.mask[0], noise)
        for explorer in self.parts_of(Explorer):
            action = explorer(decision, tuple(part[0] for part in parts), inputs.mask[0], noise)
            decision = decision._replace(action=action)
        return decision, Belief(memory, decision.action, belief.reward, frames)

    def prepare(self, session: Any) -> None:
        """See a session's `Transitions` before its update."""
        self.scaler.level.observe_rewards(session.rewards, session.terminated, session.valid)
        for part in self._parts:
            part.prepare(session)

    def observe(self, observations: Parts, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        """Count a session's `[T, B]` steps into the schedules and the input scaling, after its update."""
        rewards -= self.scaler.level.amount()
        self.scaler.observe(observations, rewards, valid)
        self.body.code_bits.observe(observations, valid)
        if self._outliers:
            self._outliers.observe(rewards, valid)
        self.steps.assign_add(self.count_steps(valid))
        for part in self._parts:
            part.observe(observations, rewards, valid)

    def clock(self) -> tf.Tensor:
        """The steps that schedules go by. They start again when a run goes on in another environment."""
        return self.steps - self.schedule_start

    def trained_rewards(self, rewards: tf.Tensor, terminated: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
        """Without their level, and with one-off faults capped."""
        level = self.scaler.level
        rewards -= tf.where(valid, level.amount(), 0.0)
        return (self._outliers.capped(rewards) if self._outliers else rewards) - level.forgone(terminated)

    def with_level(self, decision: Decision, steps: tf.Tensor) -> Decision:
        """Its values with what the rewards' level adds to them, `[B]` steps into their episodes."""
        worth = self.scaler.level.worth(steps)
        scores = decision.scores + worth[:, None] if self.scores_name == "qvalues" else decision.scores
        return Decision(decision.action, scores, decision.value + worth)

    def count_steps(self, valid: tf.Tensor) -> tf.Tensor:
        """A team's step counts once."""
        return tf.math.count_nonzero(tf.reduce_any(tf.reshape(valid, [-1, self.spec.teammates]), axis=1))

    def descend(
        self, tape: tf.GradientTape, losses: Losses, batch: Minibatch, size: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """One step of every training op down the weighted sum of its losses, divided by `size`."""
        grouped: dict[tuple[str, ...], list[tf.Tensor]] = {}
        for name, term in losses.terms.items():
            grouped.setdefault(tuple(losses.trains.get(name, self.networks)), []).append(term)
        with tape:
            objectives = {
                networks: tf.reduce_sum(sum(terms[1:], terms[0]) * batch.weights) / size
                for networks, terms in grouped.items()
            }
        metrics = self.training_ops.minimize(tape, objectives, self.scale.units(), self.clock())
        steps = self.steps
        if batch.imitation is not None:  # Before the first step of its own, those of demonstrations count.
            steps = tf.where(steps > 0, steps, self.training_ops.updates * batch.weights.shape.num_elements())
        for target in self._target_networks:
            target.follow(steps)
        return metrics

    def statistics(self) -> dict[str, tf.Variable]:
        """The counters and sums beside the weights."""
        return {
            **prefixed("input_scale", self.scaler.variables() | self.body.code_bits.variables()),
            **prefixed("value_scale", self.scale.variables()),
            **({"reward_sizes": self._outliers.sessions} if self._outliers else {}),
            **prefixed("reward_level", self.scaler.level.variables()),
            "steps": self.steps,
            "schedule_start": self.schedule_start,
            "updates": self.training_ops.updates,
            "log2_loss_scale": self.training_ops.log2_loss_scale,
            **{name: sums for part in self._parts for name, sums in part.statistics().items()},
        }

    def policy_variables(self) -> dict[str, tf.Variable]:
        """All that acting needs."""
        return weights_by_name(self.networks) | self.statistics()

    def variables(self) -> dict[str, tf.Variable]:
        """All that training needs."""
        variables = self.policy_variables() | prefixed("optimizer", self.training_ops.variables())
        for name, target in self.target_networks().items():
            variables |= prefixed(name, target.variables())
        return variables | {"random": self.random.counter}
