"""Refusing environments on which a run would give wrong results, and saying what else is worth knowing."""

import dataclasses

from ..envs.source import EnvSource
from ..errors import UsageError, suggest
from ..limits import read_limits
from ..settings import Config
from ..specs import EnvSpec
from ..system.console import notice
from ..training.assemble import episode_cap
from ..training.games.opponents import open_opponent
from .run_env import check_opponent, mention_imports

_MOST_NAMED = 5


def require_fit(config: Config, source: EnvSource, is_tried: bool) -> None:
    """With `is_tried`, it also plays a little."""
    _require_limited_numbers(config, source)
    require_fair_scores(source)
    require_opponents(config, source.spec)
    if config.hindsight and not source.goals:
        raise UsageError(
            "--hindsight needs a Gymnasium environment with compute_reward, whose observation is a Dict with "
            "arrays of one shape as achieved_goal and desired_goal. It does not work with "
            "--trial-episodes or --flicker."
        )
    if is_tried:
        try_env(config, source)
    if not config.offline:
        _mention_limits(config, source)


def require_opponents(config: Config, spec: EnvSpec) -> None:
    if config.opponent and not spec.team:
        raise UsageError(f"--opponent is for games of several players, but {config.env} has one.")
    for name in config.opponent:
        check_opponent(name)
        if run := open_opponent(name, spec):
            mention_imports(dataclasses.replace(run.config, wrapper=(), opponent=()), env="")


def try_env(config: Config, source: EnvSource) -> None:
    """Play a few steps, to find faults that would only show as poor learning."""
    if lost := source.numbers_lost_in_float32(config.subprocesses):
        names = ", ".join(lost[:_MOST_NAMED]) + (" and more" if len(lost) > _MOST_NAMED else "")
        raise UsageError(
            f"{names}: the agent cannot see most changes here, because it gets float32, which keeps 7 "
            "digits. Subtract a level in the environment, such as the start time from a clock; or declare "
            "the space as float32, if those changes do not matter."
        )
    if source.has_empty_stretches(config.subprocesses):
        raise UsageError(
            "Agents come back after `agents` was empty, which in PettingZoo ends the episode. "
            "Keep one agent listed until the real end, or step through the empty time inside `step`."
        )
    has_several = config.n_envs > 1 or (not config.ray and (config.workers > 1 or config.eval_every))
    if has_several and (source.is_vector or not config.subprocesses) and source.instances_share_state():
        remedy = "Use an AsyncVectorEnv" if source.is_vector else "Add --subprocesses"
        raise UsageError(
            "Instances of this environment share state: stepping one changes what another does, so the agent "
            f"would learn from mixed-up episodes. {remedy}, which gives each a process of its own."
        )


def _require_limited_numbers(config: Config, source: EnvSource) -> None:
    """A limit on a misspelt key would cost a whole run."""
    if not config.at_most:
        return
    if source.compiled is not None:
        raise UsageError("--at-most limits numbers from info, and a compiled environment gives none.")
    keys = list(source.info_numbers(config.subprocesses))
    for limit in read_limits(config.at_most):
        if limit.key not in keys:  # Only a notice, since it may come with a rare event.
            notice(
                f"--at-most {limit.name}: an episode of random play had no such number in its info, only: "
                f"{', '.join(keys) or 'none'}.{suggest(limit.key, keys)}"
            )


def _mention_limits(config: Config, source: EnvSource) -> None:
    if config.subprocesses and (source.compiled is not None or source.is_vector):
        notice("--subprocesses: not used by a compiled or a vector environment.")
    cap = episode_cap(config, source)
    if cap and cap != source.time_limit:
        fate = "cuts them at" if source.can_cut else "drops those over"
        notice(f"{config.agent} needs whole episodes, and {fate} a cap of {cap:,} steps (--episode-cap).")


def require_fair_scores(source: EnvSource) -> None:
    if source.normalizers:
        raise UsageError(
            f"The environment is wrapped in {' and '.join(source.normalizers)}, whose running statistics "
            "are not saved and differ between instances, so scores would be wrong. Remove it: "
            "beliefrl scales observations and rewards by itself."
        )
    if source.clips_rewards:
        raise UsageError(
            "ALE's vector environment clips each reward to ±1 unless told not to, and returns would not "
            """be the game's score. Name the game as --env ALE/Pong-v5, or pass --env-kwargs """
            """'{"reward_clipping": false}' on to it. --clip-rewards clips them for training alone."""
        )
    if source.limits:
        notice(f"this is a vector environment: {'; '.join(source.limits)}.")
