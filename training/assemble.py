"""From a config to the objects that it describes."""

from collections.abc import Callable

import tf_keras

from ..agents import Agent
from ..envs.compiled.pool import CompiledPool
from ..envs.goals import Goals
from ..envs.logs.reading import read_logs
from ..envs.pools.info import InfoFilter
from ..envs.pools.interface import Pool
from ..envs.source import EnvSource
from ..errors import UsageError
from ..limits import read_limits
from ..settings import Config, entry_for
from ..settings.classes import agent_class
from ..specs import EnvSpec, tightest
from ..system.machine import require_memory
from .backend.device import Compiler
from .collect import CompiledCollector, HostCollector
from .experience.demonstrations import Demonstrations
from .experience.episodes import WholeEpisodes
from .experience.hindsight import Hindsight, hindsight_columns
from .experience.latest import Experience
from .experience.replay import PrioritizedReplay, Replay, memory_stride
from .experience.ring import size_in_bytes
from .experience.rows import Row
from .footprint import require_room_for_update
from .games.collect import GameCollector
from .games.opponents import make_seating
from .learner import Learner

_LONGEST_GAME = 5000  # Training waits for a game's end, so one without a time limit is cut off here.


def make_agent(config: Config, spec: EnvSpec) -> Agent:
    return agent_class(config.agent).from_config(config, spec)


def make_seeded_agent(config: Config, spec: EnvSpec) -> Agent:
    # This seeds Python's and NumPy's global generators too, which many environments draw from.
    tf_keras.utils.set_random_seed(config.seed)
    return make_agent(config, spec)


def episode_cap(config: Config, source: EnvSource | None) -> int | None:
    """The longest episode that training will see, for agents that wait for whole ones."""
    if "episodes" not in entry_for(config.agent, config.memory).traits:
        return None
    return tightest(source.time_limit if source else None, config.episode_cap)


def make_learner(agent: Agent, config: Config, source: EnvSource | None, pools: int = 1) -> Learner:
    columns = pools * config.n_envs
    # A session is held a few times over.
    per_step = size_in_bytes(Row.spec(agent.spec), 3 * agent.spec.teammates)
    require_memory(per_step * columns * config.t_max, "A session", "Lower --n-envs or --t-max.")
    cap = episode_cap(config, source)
    require_room_for_update(agent, config, columns, cap)
    experience: Experience
    if cap:
        experience = WholeEpisodes(agent, columns, config.t_max, cap, len(config.at_most))
    elif config.replay == "none":
        experience = Experience(config.batch_size, (config.updates_per_session or 1) * pools)
    else:
        experience = (PrioritizedReplay if config.replay == "prioritized" else Replay)(agent, config, columns)
    demonstrations = None
    if config.demos:
        logs = read_logs(config.demos, agent.spec, config.columns)
        demonstrations = Demonstrations(agent, config, logs.episodes, logs.summary())
    return Learner(agent, experience, config, columns, demonstrations)


def open_training_pool(config: Config, source: EnvSource, compiler: Compiler) -> Pool:
    if source.fixed_size not in (None, config.n_envs):
        raise UsageError(
            f"The run has {config.n_envs} environments, but this vector environment has {source.fixed_size}."
        )
    cap, info = episode_cap(config, source), InfoFilter(config.info)
    if source.spec.is_game and not source.time_limit:
        cap = tightest(cap, _LONGEST_GAME)
    return source.open_pool(
        config.n_envs, compiler, subprocesses=config.subprocesses, cap=cap, info=info, for_training=True
    )


def open_evaluation_pool(config: Config, source: EnvSource, compiler: Compiler, episodes: int) -> Pool:
    size = min(episodes, config.n_envs if source.compiled is None else 128)
    return source.open_pool(size, compiler, subprocesses=config.subprocesses, info=InfoFilter(config.info))


def stored_every(agent: Agent, config: Config) -> int:
    """The rows of a session from one memory that it holds to the next."""
    stores_memories = config.replay != "none" and config.stored_state and agent.state_sizes
    return memory_stride(config) if stores_memories else config.t_max


def make_collector(
    agent: Agent,
    config: Config,
    pool: Pool,
    compiler: Compiler,
    *stream: int,
    before_step: Callable[[], None] = lambda: None,
    snapshot: bool = False,
    goals: Goals | None = None,
) -> CompiledCollector | HostCollector:
    """`stream` tells the collectors of one run apart."""
    seed = (config.seed, 1, *stream)
    stride = stored_every(agent, config)
    schedule = config.schedule_steps or config.steps
    if isinstance(pool, CompiledPool):
        return CompiledCollector(agent, pool, config.t_max, stride, seed, schedule)
    arguments = (
        agent,
        pool,
        config.t_max,
        stride,
        seed,
        schedule,
        compiler,
        before_step,
        config.info,
        read_limits(config.at_most),
        snapshot,
        Hindsight(goals, config, (config.seed, 4)) if goals and hindsight_columns(config) else None,
    )
    if not pool.spec.is_game:
        return HostCollector(*arguments)
    return GameCollector(make_seating(config, pool) if config.train_against != "self" else None, *arguments)
