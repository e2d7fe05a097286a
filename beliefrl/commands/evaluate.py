"""Evaluating a saved agent or a controller, with or without recording it."""

import contextlib
import dataclasses
import os
from pathlib import Path

import numpy as np

from ..envs.loading.recipe import EnvRecipe
from ..envs.pools.info import InfoFilter
from ..envs.pools.interface import Pool
from ..envs.pools.restarts import Restarts
from ..envs.source import EnvSource
from ..limits import are_met, broken, read_limits
from ..reports.recording import Recorder
from ..results import EvalResult
from ..settings import Config
from ..system.console import notice
from ..system.interrupts import interruptible
from ..system.seeding import seed_global_generators
from ..training.assemble import open_evaluation_pool
from ..training.backend.device import Compiler
from ..training.evaluation import Evaluator, fresh_seeds, step_cap
from ..training.players import AgentPlayer, ControllerPlayer, Player
from ..training.policy import load_agent
from ..training.storage.rundir import Run
from .notices import mention_env


@dataclasses.dataclass(frozen=True)
class Episodes:
    count: int
    record: Path | None
    video: str


def _rendering(source: EnvSource) -> EnvSource:
    """The environment again, drawing pictures or else text, if it says that it can."""
    for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(driver, "dummy")
    offered = source.metadata.get("render_modes") or source.metadata.get("render.modes") or ()
    modes = [mode for mode in ("rgb_array", "rgb_array_list", "ansi") if mode in offered]
    if not modes:
        return source
    source.close()
    return EnvSource(dataclasses.replace(source.recipe, render_mode=modes[0]), source.spec, source.restarts)


def evaluate_run(
    run: Run,
    recipe: EnvRecipe,
    episodes: Episodes,
    *,
    checkpoint: str,
    wipe_memory: bool,
    deterministic: bool | None,
) -> EvalResult:
    config = run.config
    with contextlib.ExitStack() as stack:
        seed_global_generators(config.seed)
        source = stack.enter_context(EnvSource(recipe, run.spec, Restarts(config.restarts)))
        agent = load_agent(run, checkpoint, config.device)
        if wipe_memory and not agent.state_sizes:
            notice(f"--wipe-memory changes nothing: this {config.agent} agent has no recurrent state.")
        elif wipe_memory:
            notice("training never wiped the memory, so this can be worse than having none. See explain.")
        compiler = Compiler(agent)
        stack.enter_context(compiler.scope())
        if episodes.record is None:
            pool = open_evaluation_pool(config, source, compiler, episodes.count)
        else:
            source = stack.enter_context(_rendering(source))
            pool = source.open_pool(1, compiler, info=InfoFilter(everything=True))
        player = AgentPlayer(agent, compiler, pool.size)
        player.wipes_memory = wipe_memory
        if deterministic is not None:
            player.deterministic = deterministic
        return _play(player, pool, source, config, episodes)


def evaluate_controller(name: str, config: Config, recipe: EnvRecipe, episodes: Episodes) -> EvalResult:
    with contextlib.ExitStack() as stack:
        seed_global_generators(config.seed)
        source = stack.enter_context(EnvSource(recipe, None, Restarts(config.restarts)))
        if episodes.record is not None:
            source = stack.enter_context(_rendering(source))
        pool = source.open_raw(InfoFilter(config.info, everything=episodes.record is not None))
        return _play(ControllerPlayer(name, pool), pool, source, config, episodes)


def _play(player: Player, pool: Pool, source: EnvSource, config: Config, episodes: Episodes) -> EvalResult:
    mention_env(source)
    evaluator = Evaluator(player, pool, step_cap(config, source.time_limit), config.info)
    with interruptible(), contextlib.ExitStack() as stack:
        recorder = None
        if episodes.record is not None:
            fps = source.metadata.get("render_fps") or source.metadata.get("video.frames_per_second") or 30
            recorder = stack.enter_context(
                contextlib.closing(Recorder(pool, episodes.record, episodes.video, fps))
            )
        seed_global_generators(config.seed)
        scores = evaluator.play(
            fresh_seeds(config.seed, episodes.count),
            watcher=recorder,
            singly=bool(recorder) or isinstance(player, ControllerPlayer),
        )
    scores.mention_gaps(config.info)
    recordings = [str(path) for path in recorder.recordings] if recorder else []
    if recordings and recordings[0].endswith(".npz"):
        notice(f"{config.env} draws no pictures, so there are trajectories but no videos.")
    mean, std = float(np.mean(scores.returns)), float(np.std(scores.returns))
    limits, info = read_limits(config.at_most), scores.info_means()
    for sentence in broken(limits, info):
        notice(sentence)
    within, by_agent = are_met(limits, info), dict(scores.by_agent)
    return EvalResult(scores.returns, scores.lengths, mean, std, recordings, info, within, by_agent)
