"""Evaluating a saved run, with or without recording it."""

import contextlib
import dataclasses
import os
from pathlib import Path

import numpy as np

from ..console import notice
from ..envs.loading import EnvRecipe
from ..envs.source import EnvSource
from ..reports.recording import Recorder
from ..results import EvalResult
from ..training.assemble import open_evaluation_pool
from ..training.backend.device import Compiler
from ..training.evaluation import Evaluator, fresh_seeds
from ..training.policy import load_agent
from ..training.storage.rundir import Run
from .run_env import reopen


def _rendering(run: Run, source: EnvSource) -> EnvSource:
    """The environment again, drawing pictures or else text, if it says that it can."""
    for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(driver, "dummy")
    modes = [mode for mode in ("rgb_array", "ansi") if mode in source.metadata.get("render_modes", ())]
    if not modes:
        return source
    source.close()
    return reopen(run, dataclasses.replace(source.recipe, render_mode=modes[0]))


def evaluate_run(
    run: Run,
    recipe: EnvRecipe,
    *,
    episodes: int,
    checkpoint: str,
    record: Path | None,
    video: str,
    wipe_memory: bool,
    deterministic: bool | None,
) -> EvalResult:
    config = run.config
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(reopen(run, recipe))
        agent = load_agent(run, checkpoint, config.device)
        if wipe_memory and not agent.body.memory.state_sizes:
            notice(f"--wipe-memory changes nothing: this {config.agent} agent has no recurrent state.")
        compiler = Compiler(agent)
        stack.enter_context(compiler.scope())
        recorder = None
        if record is None:
            pool = open_evaluation_pool(config, source, compiler, episodes)
        else:
            source = stack.enter_context(_rendering(run, source))
            pool = source.open_pool(1, compiler)
            recorder = Recorder(agent, pool, record, video, source.metadata.get("render_fps") or 30)
            stack.callback(recorder.close)
        evaluator = Evaluator(agent, pool, compiler, source.time_limit or config.eval_max_steps)
        seeds = fresh_seeds(config.seed, episodes)
        scores = evaluator.play(seeds, deterministic=deterministic, wipe_memory=wipe_memory, watcher=recorder)
    scores.mention_cut_offs()
    recordings = [str(path) for path in recorder.recordings] if recorder else []
    if recordings and recordings[0].endswith(".npz"):
        notice(f"{config.env} draws no pictures, so there are trajectories but no videos.")
    mean, std = float(np.mean(scores.returns)), float(np.std(scores.returns))
    return EvalResult(scores.returns, scores.lengths, mean, std, recordings)
