"""Evaluating a saved agent or a controller, with or without recording it."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ..display import cell_text
from ..envs.loading.recipe import EnvRecipe
from ..envs.pools.info import InfoFilter
from ..envs.pools.interface import Pool
from ..envs.pools.restarts import Restarts
from ..envs.room import with_room_for
from ..envs.source import EnvSource
from ..errors import UsageError
from ..reports.recording import Recorder
from ..results import EvalResult
from ..settings import Config
from ..system.console import notice
from ..system.drawing import draw_offscreen
from ..system.interrupts import interruptible
from ..system.seeding import seed_global_generators
from ..training.assemble import open_evaluation_pool
from ..training.backend.builds import building
from ..training.backend.device import Compiler
from ..training.build_keys import build_key
from ..training.evaluation import Evaluator, Scores, fresh_seeds, step_cap
from ..training.games.opponents import SeatController, opponents_in, seated
from ..training.loading import load_agent
from ..training.players import AgentPlayer, ControllerPlayer, Player
from ..training.storage.rundir import Run
from .fitness import require_fair_scores, require_opponents


@dataclasses.dataclass(frozen=True)
class Episodes:
    count: int
    seen_seeds: Sequence[int]
    record: Path | None
    pick: str
    recorded: int
    video: str


def _rendering(source: EnvSource) -> EnvSource:
    """The environment again, drawing pictures or else text, if it says that it can."""
    draw_offscreen()
    offered = source.metadata.get("render_modes") or source.metadata.get("render.modes") or ()
    modes = [mode for mode in ("rgb_array", "rgb_array_list", "ansi") if mode in offered]
    source.close()
    recipe = dataclasses.replace(source.recipe, render_mode=next(iter(modes), None))
    return EnvSource(recipe, source.spec, source.restarts)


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
        run = dataclasses.replace(run, spec=source.spec)  # Its sets may have more room.
        with building(build_key("evaluate", config, run.spec, source)):
            agent = load_agent(run, checkpoint, config.device)
            compiler = Compiler(agent)
        if wipe_memory and not agent.state_sizes:
            notice(f"--wipe-memory changes nothing: this {config.agent} agent has no recurrent state.")
        elif wipe_memory:
            notice("training never wiped the memory, so this can be worse than having none. See explain.")
        stack.enter_context(compiler.scope())

        def player_in(source: EnvSource, is_recorded: bool) -> tuple[Player, Pool]:
            if is_recorded:
                pool = source.open_pool(1, compiler, info=InfoFilter(everything=True))
            else:
                pool = open_evaluation_pool(config, source, compiler, episodes.count)
            player = AgentPlayer(agent, compiler, pool.size)
            player.wipes_memory = wipe_memory
            if deterministic is not None:
                player.deterministic = deterministic
            return player, pool

        return _play(player_in, source, config, episodes)


def evaluate_controller(name: str, config: Config, recipe: EnvRecipe, episodes: Episodes) -> EvalResult:
    def player_in(source: EnvSource, is_recorded: bool) -> tuple[Player, Pool]:
        pool = source.open_raw(InfoFilter(config.info, everything=is_recorded))
        return (SeatController if opponents_in(config, pool.spec) else ControllerPlayer)(name, pool), pool

    seed_global_generators(config.seed)
    with EnvSource(recipe, None, Restarts(config.restarts)) as source:
        source.spec = with_room_for([source], config.subprocesses)
        return _play(player_in, source, config, episodes)


def _play(
    player_in: Callable[[EnvSource, bool], tuple[Player, Pool]],
    source: EnvSource,
    config: Config,
    episodes: Episodes,
) -> EvalResult:
    """Where only some episodes are recorded, all are played first, and those again from their seeds."""
    require_fair_scores(source)
    require_opponents(config, source.spec)
    fresh, recordings = fresh_seeds(config.seed, episodes.count, episodes.seen_seeds), list[Path]()

    def play(source: EnvSource, picked: list[int], folder: Path | None) -> Scores:
        player, pool = player_in(source, folder is not None)
        cap = step_cap(config, source.time_limit)
        evaluator = Evaluator(seated(player, config, pool), pool, cap, config.info, config.at_most)
        seeds = np.take(evaluator.in_turn(fresh), picked).tolist()
        seed_global_generators(config.seed)
        if folder is None:
            return evaluator.play(seeds, singly=isinstance(player, ControllerPlayer))
        fps = source.metadata.get("render_fps") or source.metadata.get("video.frames_per_second") or 30
        with contextlib.closing(Recorder(pool, folder, episodes.video, fps)) as recorder:
            scores = evaluator.play(seeds, watcher=recorder, singly=True)
        recordings.extend(recorder.recordings)
        if recordings[0].suffix == ".npz":
            notice(f"there are trajectories but no videos: {config.env} {recorder.why_no_video}")
        return scores

    scores, picked = None, list(range(episodes.count))
    with interruptible():
        if episodes.record is None or episodes.pick != "first" or episodes.recorded < episodes.count:
            scores = play(source, picked, None)
            order = {"first": 0, "worst": 1, "best": -1}[episodes.pick] * np.array(scores.returns)
            picked = np.argsort(order, kind="stable")[: episodes.recorded].tolist()
        if episodes.record is not None:
            with _rendering(source) as drawing:
                recorded = play(drawing, picked, episodes.record)
            scores = scores or recorded
            _require_same(recorded, scores, picked, episodes)
    assert scores
    result = EvalResult(
        lengths=scores.lengths, recordings=list(map(str, recordings)), **scores.figures(config)
    )
    for note in result.notes:
        notice(note)
    return result


def _require_same(recorded: Scores, scores: Scores, picked: list[int], episodes: Episodes) -> None:
    before = [scores.returns[at] for at in picked]
    if episodes.pick != "first" and not np.allclose(recorded.returns, before, rtol=0.01, atol=1e-6):
        raise UsageError(
            f"The episodes in {episodes.record} are not the {episodes.pick} ones: played again from the same "
            f"seeds, they earned {cell_text(recorded.returns)} in place of {cell_text(before)}. Make the "
            "environment follow the seed of its reset, or leave out --pick and record every episode."
        )
