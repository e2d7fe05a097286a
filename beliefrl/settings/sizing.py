"""Defaults that follow from how long the environment's episodes are."""

from typing import Any

from ..memory_needs import MemoryNeeds
from ..specs import EpisodeLengths
from .schema import Config

_SHORTEST_ALONE = 32  # Shorter episodes share a sequence.
_LEAST_SEQUENCES, _LEAST_ENVS = 4, 8  # In a minibatch without replay, and in a session.
# For drqn in long episodes with rare rewards, where nearly every target is the network's own guess. At
# its usual rate, values can collapse there, and the agent walks in circles. With dense rewards this is slow.
_SPARSE_LR = 7e-4


def longest_sequence(needs: MemoryNeeds, observation_kind: str) -> int:
    return needs.longest_sequence if observation_kind == "vector" else needs.longest_sequence_of_pictures


def _fitted(length: int, cap: int, replays: bool, has_span: bool, episodes: EpisodeLengths | None) -> int:
    """A sequence's length, once it has followed the episodes."""
    if episodes is None:
        return length
    if episodes.longest > cap:
        return max(length, cap) if has_span else length
    if episodes.is_bounded and episodes.longest >= _SHORTEST_ALONE:
        # A session also has a row for the reset. With it, sessions start where such episodes do.
        return episodes.longest if replays else episodes.longest + 1
    return max(length, episodes.longest) if replays or has_span else length


def sized_defaults(
    config: Config,
    usual: Config,
    traits: frozenset[str],
    needs: MemoryNeeds,
    observation_kind: str,
    episodes: EpisodeLengths | None,
) -> dict[str, Any]:
    """`usual` has the defaults alone, and `config` the user's choices too, which win over what this gives."""
    replays, cap = config.replay != "none", longest_sequence(needs, observation_kind)

    def fitted(of: Config) -> int:
        length = (of.sequence_length or of.t_max) if replays else max(of.t_max, of.sequence_length or 1)
        return _fitted(length, cap, replays, needs.has_span, episodes)

    length = fitted(config)
    sized: dict[str, Any] = {"memory_span": length} if needs.has_span else {}
    if config.batch_size:
        wanted = length * (needs.sequences_per_batch if replays else _LEAST_SEQUENCES)
        sized["batch_size"] = max(config.batch_size, min(wanted, 4 * config.batch_size))
    if replays:
        sized["sequence_length"] = length
    elif "episodes" not in traits:
        sized["t_max"] = length
        fewer_envs = round(usual.n_envs * usual.t_max / fitted(usual))
        sized["n_envs"] = min(config.n_envs, max(_LEAST_ENVS, fewer_envs))
    if episodes and "q" in traits and not needs.has_span and episodes.is_sparse and episodes.longest > cap:
        sized["lr"] = min(config.lr, _SPARSE_LR)
    if episodes and config.explore_rare:
        sized["epsilon_end"] = min(config.epsilon_end, round(1 / episodes.longest, 5))
    return sized


def burn_in_for(config: Config, episodes: EpisodeLengths | None) -> int:
    """Replay keeps nothing of a span, so a window that starts in mid-episode has to rebuild it."""
    whole = episodes and episodes.is_bounded and episodes.longest <= (config.sequence_length or config.t_max)
    if config.replay == "none" or (whole and config.align_sequences):
        return 0
    return config.memory_span or 0
