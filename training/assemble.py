"""From a config to the objects that it describes."""

import inspect
from collections.abc import Callable
from typing import Any

import tf_keras

from .. import agents
from ..agents import Agent, Optimizer
from ..envs.compiled.pool import CompiledPool
from ..envs.pool import Pool
from ..envs.source import EnvSource
from ..machine import require_memory
from ..networks import FeatureNet, LayerStyle, NoBelief, PolicyNet, QValueNet, ValueNet
from ..networks.memory import MEMORIES
from ..settings import FIELDS, Config
from ..settings.registry import AGENTS
from ..settings.schema import LR_NETWORKS
from ..specs import EnvSpec
from ..usercode import import_object
from .backend.device import Compiler
from .collect import CompiledCollector, HostCollector
from .experience.episodes import WholeEpisodes
from .experience.latest import Experience
from .experience.replay import PrioritizedReplay, Replay
from .experience.ring import size_in_bytes
from .experience.rows import Row
from .learner import Learner


def make_agent(config: Config, spec: EnvSpec) -> Agent:
    """An agent's constructor is given the networks and the settings that its parameters name."""
    style = LayerStyle(
        config.activation, config.initializer, config.layer_norm, config.dropout, config.precision == "mixed"
    )
    encoder = import_object(config.features) if ":" in config.features else config.features
    memory = MEMORIES.get(config.memory)
    makers: dict[str, Callable[[], Any]] = {
        "spec": lambda: spec,
        "feature": lambda: FeatureNet(spec, config.hidden, encoder=encoder, style=style),
        "memory": lambda: memory(config.memory_size, style=style) if memory else NoBelief(),
        "qvalue": lambda: QValueNet(spec.action, config.head_hidden, dueling=config.dueling, style=style),
        "policy": lambda: PolicyNet(spec.action, config.head_hidden, style=style),
        "value": lambda: ValueNet(config.head_hidden, style=style) if config.baseline else None,
        "optimizer": lambda: {name: _optimizer(config, name) for name in LR_NETWORKS},
        "scale_values": lambda: config.reward_norm is None,
    }
    agent_class = getattr(agents, AGENTS[config.agent].class_name)
    ancestors = (cls for cls in agent_class.__mro__ if issubclass(cls, Agent))
    wanted = {name for cls in ancestors for name in inspect.signature(cls).parameters}
    arguments = {name: getattr(config, name) for name in FIELDS if name in wanted}
    return agent_class(**arguments | {name: make() for name, make in makers.items() if name in wanted})


def make_seeded_agent(config: Config, spec: EnvSpec) -> Agent:
    # This seeds Python's and NumPy's global generators too, which many environments draw from.
    tf_keras.utils.set_random_seed(config.seed)
    return make_agent(config, spec)


def _optimizer(config: Config, network: str) -> Optimizer:
    own_rate = getattr(config, f"{network}_lr")
    return Optimizer(
        config.lr if own_rate is None else own_rate,
        config.optimizer,
        config.momentum,
        config.max_grad_norm,
        config.lr_end,
        config.schedule_steps or config.steps,
    )


def episode_cap(config: Config, source: EnvSource) -> int | None:
    """The longest episode that training will see, for agents that wait for whole ones."""
    if "episodes" not in AGENTS[config.agent].traits:
        return None
    return min(source.time_limit or config.episode_cap, config.episode_cap)


def make_learner(agent: Agent, config: Config, source: EnvSource, pools: int = 1) -> Learner:
    columns = pools * config.n_envs
    # A session is held a few times over, and its memories are kept for every step.
    per_step = size_in_bytes(Row.spec(agent.spec), 3) + 8 * sum(agent.body.memory.state_sizes)
    require_memory(per_step * columns * config.t_max, "A session", "Lower --n-envs or --t-max.")
    experience: Experience
    if cap := episode_cap(config, source):
        experience = WholeEpisodes(agent, columns, config.t_max, cap)
    elif config.replay == "none":
        experience = Experience(config.batch_size, (config.updates_per_session or 1) * pools)
    else:
        experience = (PrioritizedReplay if config.replay == "prioritized" else Replay)(agent, config, columns)
    return Learner(agent, experience, config, columns)


def open_training_pool(config: Config, source: EnvSource, compiler: Compiler) -> Pool:
    cap = episode_cap(config, source)
    return source.open_pool(config.n_envs, compiler, subprocesses=config.subprocesses, cap=cap)


def open_evaluation_pool(config: Config, source: EnvSource, compiler: Compiler, episodes: int) -> Pool:
    size = min(episodes, config.n_envs if source.compiled is None else 128)
    return source.open_pool(size, compiler, subprocesses=config.subprocesses)


def make_collector(
    agent: Agent,
    config: Config,
    pool: Pool,
    compiler: Compiler,
    *stream: int,
    before_step: Callable[[], None] = lambda: None,
) -> CompiledCollector | HostCollector:
    """`stream` tells the collectors of one run apart."""
    seed = (config.seed, 1, *stream)
    if isinstance(pool, CompiledPool):
        return CompiledCollector(agent, pool, config.t_max, seed)
    return HostCollector(agent, pool, config.t_max, seed, compiler, before_step)
