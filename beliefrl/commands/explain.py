"""One page on what a saved agent remembers."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from ..agents import Agent
from ..agents.batches import Inputs
from ..agents.body import make_inputs
from ..envs.loading.recipe import EnvRecipe
from ..envs.pools.info import InfoFilter
from ..envs.pools.interface import TimeStep
from ..envs.pools.restarts import Restarts
from ..envs.source import EnvSource
from ..networks.memory.recall import ActionRecall
from ..networks.tensors import nest_map, split_time
from ..reports.belief_picture import draw_episode
from ..reports.explanation import draw_attention, draw_frames, draw_spans
from ..reports.pages import write_page
from ..reports.probes import held_out_r2, narrowed
from ..reports.trajectory import Trajectories, Trajectory
from ..results import ExplainResult
from ..system.console import notice, redraw_seconds
from ..system.files import make_folder
from ..system.seeding import seed_global_generators
from ..training.backend.device import Compiler
from ..training.evaluation import Evaluator, Scores, fresh_seeds, step_cap
from ..training.loading import load_agent
from ..training.players import AgentPlayer, Move
from ..training.short_memory import ShortMemoryPlayer
from ..training.storage.rundir import Run
from .fitness import require_fair_scores

_LONGEST_SPAN = 512  # Rebuilding costs the span times the episode's length.
_LONGEST_EPISODE = 1000  # Unless --eval-max-steps says otherwise.
_STEPS_PROBED, _STEPS_OF_ATTENTION = 512, 256  # From each episode's start.
_MOST_COLUMNS = 8  # Of an array in info.


class _Study(Trajectories):
    """Also keeps what the probes need, and the first episode as the networks saw it."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent.spec)
        self._agent = agent
        self.features: dict[str, list[np.ndarray]] = {"belief": [], "observation": []}
        self.first_episode: tuple[Inputs, Any] | None = None

    def end(self) -> None:
        super().end()
        agent, count = self._agent, min(len(self._actions), _STEPS_PROBED)
        inputs, parts = self._inputs(self._steps[:count])
        memory = agent.initial_belief(inputs.first.shape[1]).memory
        hidden = np.asarray(split_time(agent.advance(inputs, memory)[0], count))
        for slot, episode in enumerate(self.finished[-len(self._seeds) :]):
            length = min(len(episode["rewards"]), count)
            seen = tuple(part[:length, slot] for part in parts)
            self.features["belief"].append(
                narrowed(np.hstack([episode["beliefs"][:length], hidden[:length, slot]]))
            )
            self.features["observation"].append(narrowed(np.asarray(agent.scaler.flat(seen))))
            if self.first_episode is None:
                self.first_episode = (nest_map(lambda steps: steps[:length, :1], inputs), seen)  # noqa: B023
        for episode in self.finished[1:]:  # Only the first is drawn, and pictures are large.
            for part in agent.spec.parts:
                episode.pop(part.name, None)

    def _inputs(self, steps: Sequence[TimeStep]) -> tuple[Inputs, Any]:
        rows = [(step.observation, step.first, step.mask, step.reward.astype(np.float32)) for step in steps]
        parts, first, masks, rewards = nest_map(lambda *values: tf.constant(np.stack(values)), *rows)
        actions = tf.constant(np.stack(self._actions[: len(steps)])[:-1])
        blank = self._agent.initial_belief(first.shape[1])
        return make_inputs(self._agent.spec, parts, first, masks, blank, actions, rewards[1:])[0], parts


class _Counted:
    """A player whose moves advance a progress bar."""

    def __init__(self, player: AgentPlayer, bar: tqdm) -> None:
        self._player, self._bar, self.begin = player, bar, player.begin

    def move(self, step: TimeStep) -> Move:
        self._bar.update()
        return self._player.move(step)


def _returns_by_span(
    play: Callable[[str], Scores],
    player: ShortMemoryPlayer,
    compiler: Compiler,
    spans: Sequence[int],
    seconds: float,
) -> dict[int, list[float]]:
    """Each span takes up to twice as long as the one before. It stops when the next may not fit."""
    returns, deadline = {}, time.monotonic() + seconds
    for span in spans:
        player.span, started, compiling = span, time.monotonic(), compiler.seconds
        returns[span] = play(f"remembering {span}").returns
        took = time.monotonic() - started - (compiler.seconds - compiling)
        if time.monotonic() + 2 * took > deadline:
            break
    return returns


def explain_run(
    run: Run, recipe: EnvRecipe, out: Path, *, episodes: int, checkpoint: str, seconds: float
) -> ExplainResult:
    config = run.config
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(EnvSource(recipe, run.spec, Restarts(config.restarts)))
        require_fair_scores(source)
        run = dataclasses.replace(run, spec=source.spec)  # Its sets may have more room.
        agent = load_agent(run, checkpoint, config.device)
        make_folder(out)
        compiler = Compiler(agent)
        stack.enter_context(compiler.scope())
        size = min(
            episodes, config.n_envs if config.n_envs == 1 or run.spec.observation_kind == "image" else 32
        )
        pool = source.open_pool(
            size, compiler, subprocesses=config.subprocesses, info=InfoFilter(everything=True)
        )

        cap = config.eval_max_steps or min(step_cap(config, source.time_limit), _LONGEST_EPISODE)
        longest = cap

        def play(player: AgentPlayer, label: str, watcher: _Study | None = None) -> Scores:
            seed_global_generators(config.seed)
            moves = longest * -(-episodes // pool.size)
            with tqdm(desc=label, total=moves, unit="step", leave=False, mininterval=redraw_seconds()) as bar:
                evaluator = Evaluator(_Counted(player, bar), pool, cap)
                return evaluator.play(fresh_seeds(config.seed, episodes), watcher=watcher)

        player, study = AgentPlayer(agent, compiler, pool.size), _Study(agent)
        whole = blind = play(player, "playing", study)
        for note in whole.gaps():
            notice(note)
        longest = max(whole.lengths)
        if config.previous_reward:
            player.sees_rewards = False
            blind = play(player, "without rewards")
        spans = [2**power for power in range(_LONGEST_SPAN.bit_length()) if 2**power < longest]
        short = ShortMemoryPlayer(agent, compiler, pool.size, max(spans, default=1))
        by_span = _returns_by_span(lambda label: play(short, label), short, compiler, spans, seconds)
        if untried := spans[len(by_span) :]:
            notice(f"memories of {untried[0]} observations or more did not fit into --seconds {seconds:g}.")
        by_span[longest] = whole.returns

        means = {span: float(np.mean(returns)) for span, returns in by_span.items()}
        probes = _probes(study.finished, study.features)
        result = ExplainResult(
            str(out / "explanation.html"), means[longest], means, float(np.mean(blind.returns)), probes
        )
        assert study.first_episode
        inputs, parts = study.first_episode
        write_page(
            Path(result.report),
            "explanation.html",
            title=f"What {config.agent} remembers in {config.env}",
            run=str(run.path),
            result=result,
            episodes=episodes,
            cut_at=cap if whole.cut_off else None,
            untried=untried,
            seconds=seconds,
            has_memory=bool(agent.state_sizes),
            uses_action=config.previous_action,
            uses_reward=config.previous_reward,
            spans=draw_spans(by_span),
            probes=[
                ["info", "from the belief", "from the observation"],
                *([key, *(f"{r2:.2f}" for r2 in fits.values())] for key, fits in probes.items()),
            ],
            attention=_attention(agent, inputs),
            frames=draw_frames([np.asarray(part) for part in parts], run.spec),
            episode=draw_episode(study.finished[0], run.spec.action, in_full=True),
        )
    return result


def _probes(
    episodes: Sequence[Trajectory], features: dict[str, list[np.ndarray]]
) -> dict[str, dict[str, float]]:
    """A step's info comes with the next observation, so the first observation has none."""
    counts = [len(rows) - 1 for rows in features["belief"]]
    numbers = np.repeat(np.arange(len(episodes)), counts)
    inputs = {name: np.concatenate([rows[1:] for rows in each]) for name, each in features.items()}
    shapes = {
        key: values.shape[1:]
        for episode in episodes
        for key, values in episode.items()
        if key.startswith("info.")
    }
    probes = {}
    for key, shape in shapes.items():
        if not 0 < (width := int(np.prod(shape))) <= _MOST_COLUMNS:
            continue
        targets = np.concatenate(
            [
                episode[key][:count].reshape(count, width)
                if key in episode and episode[key].shape[1:] == shape
                else np.full((count, width), np.nan)
                for episode, count in zip(episodes, counts, strict=True)
            ]
        ).astype(float)
        for column in range(width):
            fits = {name: held_out_r2(x, targets[:, column], numbers) for name, x in inputs.items()}
            found = {name: r2 for name, r2 in fits.items() if r2 is not None}
            if found:
                probes[key.removeprefix("info.") + (f"[{column}]" if width > 1 else "")] = found
    return probes


def _attention(agent: Agent, inputs: Inputs) -> Any:
    memory = agent.body.memory
    if isinstance(memory, ActionRecall):
        memory = memory.inner
    if not hasattr(memory, "looks"):
        return None
    inputs = nest_map(lambda steps: steps[:_STEPS_OF_ATTENTION], inputs)
    weights = memory.looks(agent.body.features(inputs), inputs.first, memory.initial_belief(1))
    return draw_attention(np.asarray(weights)[:, 0, :, :, memory.span :])
