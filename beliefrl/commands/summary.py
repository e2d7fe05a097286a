"""What a run says when it starts, which is the user's one chance to see a wrong guess, and when it ends."""

import json
import math
from collections.abc import Sequence

from ..agents import Agent
from ..display import cell_text
from ..envs.logs.episodes import Logs
from ..envs.source import EnvSource
from ..results import TrainResult, result_line
from ..settings import Config
from ..specs import ActionSpec, EnvSpec, Part, tightest
from ..system.console import command
from ..training.assemble import episode_cap
from ..training.experience.replay import Replay
from ..training.offline.split import FEWEST_EPISODES
from ..training.storage.rundir import Run
from ..training.trainers.local import Trainer
from .describe import describe_parts

_MOST_RANGES = 4


def summary(run: Run, trainer: Trainer, source: EnvSource | None, evaluated: EnvSource | None) -> str:
    config, agent, experience = run.config, trainer.learner.agent, trainer.learner.experience
    lines = [("run", f"{config.agent} on {config.env or 'your own loop'}, in {run.path}")]
    lines += _spaces(config, run.spec)
    lines += [
        ("networks", _networks(config, agent)),
        ("parts", _parts(run, agent)),
        ("discount", _discount(config.gamma)),
        ("device", f"{trainer.compiler.device.device_type.lower()}, {config.precision}"),
        ("path", trainer.path),
        ("pool", f"{config.workers * config.n_envs} environments, for {config.t_max} steps a session"),
    ]
    if agent.state_sizes and not episode_cap(config, source):
        lines.append(("sequences", _sequences(config)))
    if isinstance(experience, Replay):
        lines.append(
            ("replay", f"{config.replay}, {config.replay_size:,} steps in {experience.bytes / 1e6:,.0f} MB")
        )
    if config.init:
        lines.append(("init", f"the best weights of {config.init}"))
    if demonstrations := trainer.learner.demonstrations:
        lines += [
            *demonstrations.summary,
            ("demos", f"{config.demo_updates:,} updates before the first step"),
        ]
    if config.state:
        keys = ", ".join(f"{key} ({key.size})" for key in run.spec.state)
        lines.append(("state", f"{keys}; for training only"))
    if config.at_most:
        lines.append(("limits", ", ".join(config.at_most)))
    if evaluated:
        lines.append(("evaluation", _evaluation(config, evaluated)))
    return _aligned(lines)


def _spaces(config: Config, spec: EnvSpec) -> list[tuple[str, str]]:
    lines, inputs = [], [("inputs", _inputs(config))]
    for kind, names in spec.team.kinds().items() if spec.team else [(spec, [])]:
        lines += [("agents", ", ".join(names))] if names else []
        lines += [("observes", f"{part}{_room(part)}") for part in kind.parts]
        lines += [("leaves out", f"the constant text {'.'.join(map(str, x))}") for x in kind.fixed_texts]
        if any(len(part.raw_shape) > 1 for part in kind.parts):
            lines.append(("", "(--observation-kind and --channels override these guesses)"))
        lines.append(("actions", _actions(kind.action)))
    if config.opponent:
        rivals = "itself, in every seat" if config.train_against == "self" else "the same"
        lines.append(("game", f"scored against {', '.join(config.opponent)}; trained against {rivals}"))
    if spec.team and not spec.is_game:
        state = f", which also sees the {spec.state_size} numbers of state()" if spec.state else ""
        lines.append(("team", f"{config.team}{state}; all share one network, and are told their number"))
    return lines + inputs


def _room(part: Part) -> str:
    links = f" and {part.shape[0] * part.links_per_item:,} links" * bool(part.links_per_item)
    return f", with room for {part.shape[0]:,} items{links} (--max-items)" if part.items else ""


def offline_summary(run: Run, agent: Agent, logs: Logs, held_out: int) -> str:
    config, table = run.config, run.spec.table
    observes, actions = "; ".join(map(str, run.spec.parts)), _actions(run.spec.action)
    if table and table.gives_spaces:
        observes = ", ".join(table.observation)
        actions = f"{', '.join(table.action)}: {'; '.join(map(cell_text, table.choices)) or actions}"
    return _aligned(
        [
            ("run", f"{config.agent} offline on {config.demos}, in {run.path}"),
            *logs.summary(),
            (
                "held out",
                f"{held_out:,} episodes"
                if len(logs.episodes) >= FEWEST_EPISODES
                else "the end of each episode",
            ),
            ("observes", observes),
            ("inputs", _inputs(config)),
            ("actions", actions),
            ("networks", _networks(config, agent)),
            ("parts", _parts(run, agent)),
            ("discount", _discount(config.gamma)),
        ]
    )


def closing(result: TrainResult) -> str:
    """What a run says when it ends."""
    lines = [result_line(result)] if result.returns else []
    if result.logged_return is None and not result.env:
        return f"Saved {result.run} at step {result.steps:,}."
    if result.logged_return is None:
        lines.append(f"The environment took {result.simulator_steps:,} steps in all, evaluation included.")
        return "\n".join([*lines, f"Evaluate it with: {command('eval', result.run)}"])
    of_logs = [f"The logged episodes have a mean return of {cell_text(result.logged_return)}."]
    if result.agreement is not None:
        of_logs.append(f"On {result.agreement:.0%} of the held-out steps, the policy acts as the log did.")
    if result.estimate_interval:
        low, high = map(cell_text, result.estimate_interval)
        of_logs.append(
            f"Its estimated return is {cell_text(result.estimated_return)} (interval {low} to {high})."
        )
    return "\n".join(
        [*of_logs, *lines, f"Export it with: {command('export', result.run, '--out', f'{result.run}-model')}"]
    )


def _discount(gamma: float) -> str:
    if not 0 < gamma < 1:
        return f"{gamma:g}"
    return f"{gamma:g}, so a reward counts half after {math.log(0.5, gamma):,.0f} steps (--gamma)"


def _parts(run: Run, agent: Agent) -> str:
    return ", ".join(part.name for part in describe_parts(run.resolved(), run.spec, agent)) or "none"


def _aligned(lines: Sequence[tuple[str, str]]) -> str:
    return "\n".join(f"{label:11}{text}" for label, text in lines)


def _inputs(config: Config) -> str:
    inputs = ["the observation" if config.frame_stack == 1 else f"the last {config.frame_stack} observations"]
    if config.previous_action:
        inputs.append("the previous action")
    if config.previous_reward:
        inputs.append("the previous reward (which a deployed agent then needs too; see --no-previous-reward)")
    if config.memory != "none" and config.start_flag:
        inputs.append("whether an episode starts")
    return ", ".join(inputs)


def _networks(config: Config, agent: Agent) -> str:
    layers = [f"features ({' '.join([agent.body.feature.describe(), *map(str, config.hidden)])})"]
    if config.memory != "none":
        span = f" over {config.memory_span} steps" if config.memory_span else ""
        layers.append(f"{config.memory} {config.memory_size}{span}")
    layers.append(", ".join(name for name in agent.networks if not name.endswith(("feature", "memory"))))
    weights = sum(w.shape.num_elements() for net in agent.networks.values() for w in net.trainable_weights)
    bodies = f"{len(agent.bodies)} bodies, " if len(agent.bodies) > 1 else ""
    return f"{' -> '.join(layers)}; {bodies}{weights:,} weights"


def _sequences(config: Config) -> str:
    text = f"{config.sequence_length or config.t_max} steps"
    if config.align_sequences and config.replay != "none":
        text += ", from the starts of episodes"
    if not config.stored_state and config.replay != "none":
        text += ", from a zero state"
    return f"{text}, after a burn-in of {config.burn_in}" if config.burn_in else text


def _actions(action: ActionSpec) -> str:
    """Bounds set the scale of exploration, so ones that only mean "no limit" must show."""
    if not action.low:
        return str(action)
    ranges = [
        f"{-math.inf if low is None else low:g} to {math.inf if high is None else high:g}"
        for low, high in dict.fromkeys(zip(action.low, action.high, strict=True))
    ]
    more = ", ..." if len(ranges) > _MOST_RANGES else ""
    return f"{action}; bounds {', '.join(ranges[:_MOST_RANGES])}{more}"


def _evaluation(config: Config, source: EnvSource) -> str:
    measured = source.episodes
    cap = tightest(source.time_limit, config.eval_max_steps)
    is_guess = measured is not None and measured.has_ended and measured.longest < (cap or math.inf)

    def cost(episodes: int) -> str:
        if measured and is_guess:
            return f" (about {episodes * measured.longest:,} steps)"
        return f" ({episodes * cap:,} steps at most)" if cap else ""

    text = f"{config.final_episodes} final episodes{cost(config.final_episodes)}"
    if config.eval_every and config.eval_share:
        text = f"at most {config.eval_share * config.steps:,.0f} steps while training, then {text}"
    elif config.eval_every:
        episodes = config.eval_episodes * -(-config.steps // config.eval_every)
        text = f"{episodes:,} episodes while training{cost(episodes)}, then {text}"
    if measured and is_guess:
        text += f", if episodes last {measured.longest:,} steps as in random play"
    return f"with {json.dumps(config.eval_env_kwargs)}: {text}" if config.eval_env_kwargs else text
