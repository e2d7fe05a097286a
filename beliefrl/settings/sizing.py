"""Defaults that follow from how long the environment's episodes are."""

from typing import Any

from ..specs import EpisodeLengths
from .registry import attends
from .schema import Config

_SHORTEST_ALONE = 32  # Shorter episodes share a sequence.
# In a minibatch. With fewer, attention locks on wrong steps for good; on Autoencode, 0.7 against 1.
_LEAST_SEQUENCES, _LEAST_SEQUENCES_WITH_ATTENTION = 4, 8
_LEAST_ENVS = 8
# For drqn in long episodes with rare rewards, where nearly every target is the network's own guess. At
# its usual rate, values can collapse there, and the agent walks in circles. With dense rewards this is slow.
_SPARSE_LR = 7e-4


def longest_sequence(memory: str, observation_kind: str) -> int:
    """The cap on sequences that are sized from episodes. Pictures cost far more for each step."""
    if attends(memory):
        return 512 if observation_kind == "vector" else 64
    return 128 if observation_kind == "vector" else 32


def sized_defaults(
    config: Config, traits: frozenset[str], observation_kind: str, episodes: EpisodeLengths | None
) -> dict[str, Any]:
    """`config` has the agent's defaults and the user's choices; the latter win over what this gives."""
    if config.memory == "none":
        return {}
    replays, has_attention = config.replay != "none", attends(config.memory)
    length = (config.sequence_length or config.t_max) if replays else config.t_max
    cap, longest = longest_sequence(config.memory, observation_kind), episodes.longest if episodes else 0
    if longest > cap:
        length = max(length, cap) if has_attention else length
    elif episodes and episodes.is_bounded and longest >= _SHORTEST_ALONE:
        # A session also has a row for the reset. With it, sessions start where such episodes do.
        length = longest if replays else longest + 1
    elif replays or has_attention:
        length = max(length, longest)

    sized: dict[str, Any] = {"memory_span": length} if has_attention else {}
    if config.batch_size:
        wanted = length * (_LEAST_SEQUENCES_WITH_ATTENTION if has_attention and replays else _LEAST_SEQUENCES)
        sized["batch_size"] = max(config.batch_size, min(wanted, 4 * config.batch_size))
    if replays:
        sized["sequence_length"] = length
    elif "episodes" not in traits:
        sized["t_max"] = length
        sized["n_envs"] = min(config.n_envs, max(_LEAST_ENVS, round(config.n_envs * config.t_max / length)))
    if "q" in traits and not has_attention and episodes and episodes.is_sparse and longest > cap:
        sized["lr"] = min(config.lr, _SPARSE_LR)
    if config.explore_rare and longest:
        sized["epsilon_end"] = min(config.epsilon_end, round(1 / longest, 5))
    return sized


def burn_in_for(config: Config, episodes: EpisodeLengths | None) -> int:
    """Replay keeps no attention cache, so a window that starts in mid-episode has to rebuild it."""
    whole = episodes and episodes.is_bounded and episodes.longest <= (config.sequence_length or config.t_max)
    if not attends(config.memory) or config.replay == "none" or (whole and config.align_sequences):
        return 0
    return config.memory_span or 0
