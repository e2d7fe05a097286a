"""The rules of the defaults that follow from other settings, and from how long the episodes are.

The first line of each docstring is shown in the flag reference.
"""

from typing import Any, NamedTuple

from ..memory_needs import MemoryNeeds
from ..specs import EpisodeLengths
from .counts import updates_per_session
from .schema import Config

_SHORTEST_ALONE = 32  # Shorter episodes share a sequence.
_LEAST_SEQUENCES, _LEAST_ENVS = 4, 8  # In a minibatch without replay, and in a session.
# Random play soon has nothing more to show. An encoder of images needs longer to make sense of it.
_MOST_EPSILON_STEPS, _MOST_EPSILON_STEPS_ON_IMAGES = 5000, 50_000


class Situation(NamedTuple):
    config: Config  # So far, with the user's choices, which win over whatever a rule gives.
    usual: Config  # The plain defaults alone.
    traits: frozenset[str]
    needs: MemoryNeeds
    observation_kind: str
    episodes: EpisodeLengths | None


def longest_sequence(needs: MemoryNeeds, observation_kind: str) -> int:
    return needs.longest_sequence if observation_kind == "vector" else needs.longest_sequence_of_pictures


def _fitted_length(config: Config, now: Situation) -> int:
    replays, episodes, has_span = now.config.replay != "none", now.episodes, now.needs.has_span
    length = (
        (config.sequence_length or config.t_max)
        if replays
        else max(config.t_max, config.sequence_length or 1)
    )
    if episodes is None:
        return length
    if episodes.longest > (cap := longest_sequence(now.needs, now.observation_kind)):
        return max(length, cap) if has_span else length
    if episodes.is_bounded and episodes.longest >= _SHORTEST_ALONE:
        # A session also has a row for the reset. With it, sessions start where such episodes do.
        return episodes.longest if replays else episodes.longest + 1
    return max(length, episodes.longest) if replays or has_span else length


def sequences(now: Situation) -> dict[str, Any]:
    """Sequences, a memory's span and minibatches grow to hold an episode, and the pool shrinks to match."""
    config, usual, length = now.config, now.usual, _fitted_length(now.config, now)
    sized: dict[str, Any] = {"memory_span": length} if now.needs.has_span else {}
    if config.batch_size:
        wanted = length * (_LEAST_SEQUENCES if config.replay == "none" else now.needs.sequences_per_batch)
        sized["batch_size"] = max(config.batch_size, min(wanted, 4 * config.batch_size))
    if config.replay != "none":
        return sized | {"sequence_length": length}
    fewer_envs = max(_LEAST_ENVS, round(usual.n_envs * usual.t_max / _fitted_length(usual, now)))
    return sized | (
        {} if "episodes" in now.traits else {"t_max": length, "n_envs": min(config.n_envs, fewer_envs)}
    )


def rare_exploration(now: Situation) -> dict[str, Any]:
    """With `--explore-rare`, `--epsilon-end` allows at most one random action in an episode."""
    if not (now.episodes and now.config.explore_rare):
        return {}
    return {"epsilon_end": min(now.config.epsilon_end, round(1 / now.episodes.longest, 5))}


def session(now: Situation) -> dict[str, Any]:
    """Without replay, `--t-max` is at least `--sequence-length`."""
    config = now.config
    return {"t_max": max(config.t_max, config.sequence_length or 1)} if config.replay == "none" else {}


def whole_games(now: Situation) -> dict[str, Any]:
    """Without replay, a session holds a game of random play.

    A game is learned from once it has ended. Over many sessions, the weights that played it would be stale.
    """
    longest = min(now.episodes.longest, now.needs.longest_sequence) if now.episodes else 1
    return {"t_max": max(now.config.t_max, longest)}


def burn_in(now: Situation) -> dict[str, Any]:
    """`--burn-in` is the memory's span, unless each replayed sequence holds whole episodes.

    Replay keeps nothing of a span, so a window that starts in mid-episode has to rebuild it.
    """
    config, episodes = now.config, now.episodes
    fit = episodes and episodes.is_bounded and episodes.longest <= (config.sequence_length or config.t_max)
    is_needed = config.replay != "none" and not (fit and config.align_sequences)
    return {"burn_in": (config.memory_span or 0) if is_needed else 0}


def schedules(now: Situation) -> dict[str, Any]:
    """20 evaluations, 10 checkpoints. Epsilon falls for 1/10 run, at most 5,000 steps (images: 50,000)."""
    config = now.config
    steps = config.schedule_steps or config.steps
    most = _MOST_EPSILON_STEPS_ON_IMAGES if now.observation_kind == "image" else _MOST_EPSILON_STEPS
    eval_every, epsilon_steps = max(1, steps // 20), max(1, min(steps // 10, most))
    is_usual = config.eval_every in (None, eval_every) and config.eval_episodes == now.usual.eval_episodes
    return {
        "schedule_steps": steps,
        "eval_every": eval_every,
        "checkpoint_every": max(1, steps // 10),
        "epsilon_steps": epsilon_steps,
        "eval_share": 0.2 if is_usual and config.target_return is None else None,
    }


def updates(now: Situation) -> dict[str, Any]:
    """`--updates-per-session` gives `--replay-ratio`, or `--epochs`."""
    return {"updates_per_session": updates_per_session(now.config, now.traits)}
