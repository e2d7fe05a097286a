"""What a run says when it starts: the user's one chance to see a wrong guess."""

from ..envs.source import EnvSource
from ..settings import Config
from ..system.console import notice
from ..training.assemble import episode_cap
from ..training.evaluation import step_cap
from ..training.experience.replay import Replay
from ..training.storage.rundir import Run
from ..training.trainers.local import Trainer
from .describe import describe_parts


def summary(run: Run, trainer: Trainer, source: EnvSource) -> str:
    config, agent, experience = run.config, trainer.learner.agent, trainer.learner.experience
    lines = [("run", f"{config.agent} on {config.env}, in {run.path}")]
    lines += [("observes", str(part)) for part in run.spec.parts]
    if any(len(part.raw_shape) > 1 for part in run.spec.parts):
        lines.append(("", "(--observation-kind and --channels override these guesses)"))
    lines += [
        ("inputs", _inputs(config)),
        ("actions", str(run.spec.action)),
        ("networks", _networks(config, trainer)),
        ("parts", ", ".join(part.name for part in describe_parts(run.resolved(), run.spec, agent)) or "none"),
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
        lines.append(
            ("demos", f"{demonstrations.summary}; {config.demo_updates:,} updates before the first step")
        )
    lines.append(("evaluation", _evaluation(config, source)))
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


def _networks(config: Config, trainer: Trainer) -> str:
    agent = trainer.learner.agent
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


def _evaluation(config: Config, source: EnvSource) -> str:
    cap = min(filter(None, (step_cap(config, source.time_limit), source.time_limit)))
    final = f"{config.final_episodes} final episodes ({config.final_episodes * cap:,} steps at most)"
    if not config.eval_every:
        return final
    if config.eval_share:
        return f"at most {config.eval_share * config.steps:,.0f} steps while training, then {final}"
    episodes = config.eval_episodes * -(-config.steps // config.eval_every)
    return f"{episodes:,} episodes while training ({episodes * cap:,} steps at most), then {final}"


def mention_limits(config: Config, source: EnvSource) -> None:
    if source.text_fields:
        notice(f"text in the observation is left out: {', '.join(source.text_fields)}.")
    if config.subprocesses and (source.compiled is not None or source.is_vector):
        notice("--subprocesses: not used by a compiled or a vector environment.")
    mention_env(source)
    cap = episode_cap(config, source)
    if cap and cap != source.time_limit:
        fate = "cuts them at" if source.can_cut else "drops those over"
        notice(f"{config.agent} needs whole episodes, and {fate} a cap of {cap:,} steps (--episode-cap).")


def mention_env(source: EnvSource) -> None:
    if source.limits:
        notice(f"this is a vector environment: {'; '.join(source.limits)}.")
    if source.normalizers:
        notice(
            f"the environment is wrapped in {' and '.join(source.normalizers)}, whose running statistics "
            "are not saved and differ between instances, so scores will not agree. Remove it: "
            "beliefrl scales observations and rewards by itself."
        )
