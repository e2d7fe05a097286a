"""Starting and resuming runs that learn from logs alone."""

import dataclasses
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..agents import Agent
from ..display import cell_text
from ..envs.logs.episodes import Logs
from ..envs.source import EnvSource
from ..reports.curves import draw_learning_curve
from ..results import TrainResult, result_line
from ..system.console import command, notice, say
from ..system.files import write_json
from ..system.seeding import seed_global_generators
from ..training import assemble
from ..training.backend.device import Compiler, choose_device
from ..training.evaluation import Evaluator, fresh_seeds, step_cap
from ..training.loop import Callback
from ..training.offline.loop import OfflineLoop
from ..training.offline.verdict import verdict
from ..training.players import AgentPlayer
from ..training.storage.rundir import Run
from ..training.warm_start import take_over
from .run_env import evaluation_source
from .summary import offline_summary
from .train import check_steps_left


def train_offline(
    run: Run,
    source: EnvSource | None,
    logs: Logs,
    *,
    is_new: bool,
    callback: Callback | None,
    quiet: bool,
) -> TrainResult:
    config = run.config
    with tf.device(choose_device(config.device)):
        evaluated = source and evaluation_source(config, source)
        agent = assemble.make_seeded_agent(config, run.spec)
        if is_new and config.init:
            take_over(agent, Run.open(config.init).checkpoint("best"))
        loop = OfflineLoop(run, agent, logs.episodes, callback)
        if is_new:
            loop.create()
        with run.locked():
            if not is_new:
                check_steps_left(run, Run.open(run.path).config)
                loop.restore()
                run.save_config()
            (run.path / "result.json").unlink(missing_ok=True)
            if not quiet:
                say(offline_summary(run, agent, logs, len(loop.held_out.episodes)))
            loop.run(progress=not quiet)
            scored = _score(agent, loop.compiler, run, evaluated)
            judged = verdict(agent, logs.episodes, loop.held_out, loop.imitates)
            result = TrainResult(
                run=str(run.path),
                agent=config.agent,
                env=config.env,
                seed=config.seed,
                device=loop.compiler.device.device_type.lower(),
                steps=loop.steps,
                updates=int(agent.training_ops.updates.numpy()),
                train_seconds=loop.train_seconds,
                compile_seconds=loop.compiler.seconds,
                steps_per_second=loop.steps / loop.train_seconds,
                **scored | judged | {"notes": judged["notes"] + scored.get("notes", [])},
            )
            draw_learning_curve(run)
            write_json(run.path / "result.json", dataclasses.asdict(result))
    if not quiet:
        _say_result(result)
    for note in result.notes:
        notice(note)
    return result


def _score(agent: Agent, compiler: Compiler, run: Run, source: EnvSource | None) -> dict[str, Any]:
    config = run.config
    if source is None:
        return {"return_mean": None, "return_std": None}
    pool = assemble.open_evaluation_pool(config, source, compiler, config.final_episodes)
    evaluator = Evaluator(
        AgentPlayer(agent, compiler, pool.size), pool, step_cap(config, source.time_limit), config.info
    )
    seed_global_generators(0)
    scores = evaluator.play(fresh_seeds(0, config.final_episodes, run.seen_seeds))
    return scores.figures(config) | {"simulator_steps": sum(scores.lengths)}


def _say_result(result: TrainResult) -> None:
    say(f"The logged episodes have a mean return of {cell_text(result.logged_return)}.")
    if result.agreement is not None:
        say(f"On {result.agreement:.0%} of the held-out steps, the policy acts as the log did.")
    if result.estimate_interval:
        low, high = map(cell_text, result.estimate_interval)
        say(f"Its estimated return is {cell_text(result.estimated_return)} (interval {low} to {high}).")
    if result.returns:
        say(result_line(result))
    say(f"Export it with: {command('export', Path(result.run), '--out', f'{result.run}-model')}")
