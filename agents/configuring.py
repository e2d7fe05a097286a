"""The parts that every agent's `from_config` makes in the same way."""

import functools
import inspect
import math
from typing import Any

from ..errors import UsageError
from ..networks import FeatureNet, HiddenState, LayerStyle, NoBelief
from ..networks.behaviour import BehaviourNet
from ..networks.mixing import MixingNet
from ..networks.state import StateNet
from ..settings import Config
from ..settings.classes import memory_class, needs_of
from ..specs import EnvSpec
from ..system.usercode import import_object, mismatch
from .parts import AgentPart
from .parts.curiosity import Curiosity
from .parts.logged_support import LoggedSupport
from .parts.privileged_state import PrivilegedState
from .parts.teams import CentralCritic, Mixer
from .parts.trace_cut import TraceCut
from .training_ops import Optimizer

# Of the schedule, over which whatever biases the values fades. The rest is left for them to end up right.
_FADING_SHARE = 0.6


def make_style(config: Config) -> LayerStyle:
    mixed = config.precision == "mixed"
    return LayerStyle(config.activation, config.initializer, config.layer_norm, config.dropout, mixed)


def make_feature(config: Config, spec: EnvSpec) -> FeatureNet:
    encoder = import_object(config.features) if ":" in config.features else config.features
    return FeatureNet(spec, config.hidden, encoder=encoder, style=make_style(config))


def make_memory(config: Config) -> HiddenState:
    if config.memory == "none":
        return NoBelief()
    own = memory_class(config.memory)
    constructor = functools.partial(own.__init__, None)  # Keras's __new__ hides its signature.
    keywords = {keyword: getattr(config, name) for keyword, name in needs_of(config.memory).keywords.items()}
    if "style" in inspect.signature(constructor).parameters:
        keywords["style"] = make_style(config)
    keywords |= config.memory_kwargs
    if problem := mismatch(constructor, config.memory_size, **keywords):
        raise UsageError(f"{config.memory} is made from --memory-size and --memory-kwargs: {problem}.")
    memory = own(config.memory_size, **keywords)
    if not memory.state_sizes:
        raise UsageError(f"{config.memory} must set state_sizes in its constructor.")
    return memory


def make_optimizers(config: Config) -> dict[str, Optimizer]:
    """One for each network that has a rate of its own, and a default."""
    memory_lr = config.memory_pace * config.lr if config.memory_lr is None else config.memory_lr
    rates = {
        "default": config.lr,
        "feature": config.feature_lr,
        "memory": memory_lr,
        "critic_feature": config.feature_lr,
        "critic_memory": memory_lr,
        "value": config.value_lr,
        "qvalue": config.qvalue_lr,
        "policy": config.policy_lr,
    }
    schedule = (config.lr_end, config.schedule_steps or config.steps)
    return {
        network: Optimizer(rate, config.optimizer, config.momentum, config.max_grad_norm, *schedule)
        for network, rate in rates.items()
        if rate is not None
    }


def make_support(config: Config, spec: EnvSpec) -> LoggedSupport:
    head = BehaviourNet(spec.action, config.head_hidden, make_style(config))
    fade_steps = None if config.offline else max(1, (config.schedule_steps or config.steps) // 5)
    return LoggedSupport(head, config.support, fade_steps)


def _fade_steps(config: Config) -> int:
    return math.ceil(_FADING_SHARE * (config.schedule_steps or config.steps))


def make_curiosity(config: Config) -> Curiosity:
    largest_reward = 1.0 if config.clip_rewards else math.inf
    # A target network would keep the mean bonus in its values long after that has faded. An agent without
    # replay needs it, or it settles on ending its episodes before it has looked around.
    is_centred = config.replay != "none"
    weight = config.curiosity * (config.reward_norm or 1.0)
    return Curiosity(weight, _fade_steps(config), largest_reward, is_centred)


def shared_arguments(config: Config, spec: EnvSpec) -> dict[str, Any]:
    """Those of `Agent`'s constructor."""
    parts: list[AgentPart] = [make_support(config, spec)] if config.support else []
    if config.cut_traces:
        parts.append(TraceCut(_fade_steps(config)))
    if spec.state:
        head = StateNet(spec.state_size, config.head_hidden, make_style(config)) if config.state else None
        parts.append(PrivilegedState(head))
    if config.team == "central":
        parts.append(CentralCritic())
    elif config.team != "independent":
        network = MixingNet(spec.team_size, make_style(config)) if config.team == "qmix" else None
        parts.append(Mixer(network, config.target_period, config.target_tau))
    return ({"parts": parts} if parts else {}) | {
        "spec": spec,
        "feature": make_feature(config, spec),
        "memory": make_memory(config),
        "optimizer": make_optimizers(config),
        "td_lambda": config.td_lambda,
        "n_step": config.n_step,
        "previous_action": config.previous_action,
        "previous_reward": config.previous_reward,
        "frame_stack": config.frame_stack,
        "scale_observations": config.scale_observations,
        "scale_values": config.reward_norm is None,
        "value_rescaling": config.value_rescaling,
        "robust_scaling": config.robust_scaling,
        "seed": config.seed,
        "robust_inputs": config.robust_inputs,
        "start_flag": config.start_flag,
        "code_bits": config.code_bits,
    }
