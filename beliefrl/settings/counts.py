"""How many minibatches a session is worth."""

import math

from .schema import Config


def _minibatch(config: Config) -> tuple[int, int]:
    """The steps in a sequence, and the sequences in a minibatch, as they will really be."""
    length = config.sequence_length or config.t_max
    if config.replay != "none":
        return length, max(1, (config.batch_size or length) // length)
    length = 1 if config.memory == "none" else min(length, config.t_max)
    sequences = config.n_envs * math.ceil(config.t_max / length)
    return length, min(sequences, max(1, config.batch_size // length)) if config.batch_size else sequences


def updates_for_ratio(config: Config) -> float:
    """Those that were asked for; or else those that give the replay ratio, which may be a fraction."""
    length, sequences = _minibatch(config)
    return config.updates_per_session or config.replay_ratio * config.n_envs * config.t_max / (
        length * sequences
    )


def updates_per_session(config: Config, traits: frozenset[str]) -> int | None:
    """None where no whole number gives the replay ratio. Replay then varies it from session to session."""
    if "minibatch" not in traits:
        return 1
    if "replay" not in traits:
        length, sequences = _minibatch(config)
        return config.epochs * math.ceil(config.n_envs * math.ceil(config.t_max / length) / sequences)
    exact = updates_for_ratio(config)
    if config.replay == "none":
        return max(1, round(exact))
    return round(exact) if math.isclose(round(exact), exact, rel_tol=0.02) else None
