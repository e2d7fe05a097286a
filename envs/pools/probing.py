"""Finding out how long episodes are, by playing a few at random."""

import numpy as np

from ...specs import EpisodeLengths
from ..spaces.actions import ActionCodec
from .interface import Pool

_EPISODES = 5


def probe_episodes(pool: Pool, cap: int, time_limit: int | None) -> tuple[EpisodeLengths, int]:
    """Follows the pool's first environment, giving up beyond `cap`. Also gives the steps that this took.

    The seeds are fixed, so that all the runs of a study get the same settings.
    """
    random, codec, lengths = np.random.default_rng(0), ActionCodec(pool.spec.action), list[int]()
    rewards = 0
    while len(lengths) < _EPISODES and sum(lengths) <= cap:
        step, ended = pool.reset([len(lengths)] * pool.size), False
        lengths.append(0)
        while not ended and lengths[-1] <= cap:
            step = pool.step(np.array([codec.random(random, mask) for mask in step.mask]))
            lengths[-1] += 1
            rewards += int(step.reward[0] != 0)
            ended = step.terminated[0] or step.truncated[0]
    longest = max(lengths)
    if ended:
        is_bounded = longest == time_limit or (len(lengths) > 1 and min(lengths) == longest)
    else:
        longest, is_bounded = time_limit or longest, bool(time_limit)
    return EpisodeLengths(longest, is_bounded, is_sparse=rewards <= len(lengths)), sum(lengths) * pool.size
