"""Starting and resuming runs."""

import contextlib
import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from ..agents import Agent
from ..envs.source import EnvSource
from ..errors import UsageError
from ..reports.curves import draw_learning_curve
from ..results import TrainResult
from ..settings import Config
from ..system import process
from ..system.console import notice, say
from ..system.files import write_json
from ..training import assemble
from ..training.backend.builds import building
from ..training.backend.device import Compiler, choose_device
from ..training.backend.small_updates import is_best_on_one_thread
from ..training.build_keys import build_key
from ..training.callbacks import Callback
from ..training.collect import CompiledCollector
from ..training.live.learner import LiveLearner
from ..training.live.trainer import LiveTrainer, NoScoring
from ..training.loop import TrainingLoop
from ..training.offline.trainer import HeldOutScoring, OfflineTrainer
from ..training.scoring import Scoring
from ..training.storage import checkpoints
from ..training.storage.rundir import Run
from ..training.trainers.local import CompiledTrainer, HostTrainer, OverlappedTrainer, Trainer
from ..training.trainers.threads import ThreadTrainer
from ..training.warm_start import take_over
from .fitness import require_fit
from .planning import Opened
from .run_env import evaluation_source
from .summary import closing, offline_summary, summary


def make_trainer(agent: Agent, config: Config, source: EnvSource) -> Trainer:
    compiler = Compiler(agent)
    if config.ray:
        from ..training.trainers.ray import make_ray_trainer

        return make_ray_trainer(agent, config, source, compiler)
    learner = assemble.make_learner(agent, config, source)
    if config.workers > 1:
        return ThreadTrainer(learner, config, source, compiler)
    pool = assemble.open_training_pool(config, source, compiler)
    overlaps = config.overlap and config.replay != "none"
    collector = assemble.make_collector(agent, config, pool, compiler, snapshot=overlaps, goals=source.goals)
    trainer: Trainer
    if isinstance(collector, CompiledCollector):
        trainer = CompiledTrainer(learner, collector, compiler)
    elif overlaps:
        trainer = OverlappedTrainer(learner, collector, compiler, config.steps)
    else:
        trainer = HostTrainer(learner, collector, compiler)
    trainer.pool = pool
    return trainer


def train_run(
    opened: Opened,
    *,
    is_new: bool,
    callbacks: Sequence[Callback],
    quiet: bool,
    live: LiveLearner | None = None,
) -> TrainResult:
    run, source, logs = opened
    if is_best_on_one_thread(run.config, run.spec):
        process.prefer_one_thread()
    with tf.device(choose_device(run.config.device)), contextlib.ExitStack() as stack:
        evaluated = source and evaluation_source(run.config, source)
        if source:
            require_fit(run.config, source, is_tried=is_new and not logs)
        spec = run.spec.maskable() if live else run.spec  # A user's loop may pass its first mask at any time.
        with building(build_key("start" if live else "train", run.config, spec, source, evaluated)):
            agent = assemble.make_seeded_agent(run.config, spec)
            if is_new and run.config.init:
                take_over(agent, Run.open(run.config.init).checkpoint("best"))
            trainer: Trainer
            if logs:
                trainer = offline = OfflineTrainer(run, agent, logs.episodes)
                scoring: Scoring = HeldOutScoring(run, offline, evaluated)
                opening = offline_summary(run, agent, logs, len(offline.split.held_out))
            elif live:
                trainer = LiveTrainer(agent, run.config, live.started)
                scoring, opening = NoScoring(run, trainer, None, spent=0), summary(run, trainer, None, None)
            else:
                assert source and evaluated
                trainer = make_trainer(agent, run.config, source)
                scoring = Scoring(run, trainer, evaluated, spent=source.probe.steps)
                opening = summary(run, trainer, source, evaluated)
            stack.callback(trainer.close)
            loop = TrainingLoop(run, trainer, scoring, callbacks)
        if live:
            live.write_checkpoint = loop.saver.save
            loop.saver.compile()
        if is_new:
            loop.saver.create()
        stack.enter_context(run.locked())
        if not is_new:
            before = Run.open(run.path).config
            if not live:
                check_steps_left(run, before)
            loop.saver.restore(before)
            run.save_config()
        (run.path / "result.json").unlink(missing_ok=True)
        if not quiet:
            say(opening)
        try:
            result = loop.run(progress=not quiet)
        except UsageError:
            if is_new and not agent.steps.numpy():
                stack.close()  # Windows cannot delete a lock that is held.
                run.discard()  # It holds nothing, and would be in the way of the corrected command.
            raise
        draw_learning_curve(run)
        write_json(run.path / "result.json", dataclasses.asdict(result))
    if not quiet:
        say(closing(result))
    for note in result.notes:
        notice(note)
    return result


def check_steps_left(run: Run, before: Config) -> None:
    taken = checkpoints.read_steps(run.checkpoint("latest"))
    if taken >= run.config.steps:
        reached = f"{run.path} has taken {taken:,} steps already, and --steps is the total to reach."
        if run.config.steps < before.steps:
            raise UsageError(reached)
        notice(f"{reached} Nothing is left to train.")
