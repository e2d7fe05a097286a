"""Finding out how long episodes are, by playing a few at random."""

import numpy as np

from ...specs import EpisodeLengths
from ..spaces.actions import ActionCodec
from .interface import Pool

_EPISODES = 5
_PATIENCE = 512  # Steps of one episode. Fewer say too little about how rare its rewards are.


def probe_episodes(pool: Pool, cap: int, time_limit: int | None) -> tuple[EpisodeLengths, int]:
    """Follows the pool's first environment, and starts no episode after `cap` steps. Also gives its steps.

    The seeds are fixed, so that all the runs of a study get the same settings.
    """
    random, codec, lengths = np.random.default_rng(0), ActionCodec(pool.spec.action), list[int]()
    rewards = 0
    while len(lengths) < _EPISODES and sum(lengths) <= cap:
        step, ended = pool.reset([len(lengths)] * pool.size), False
        lengths.append(0)
        while not ended and lengths[-1] <= max(cap, _PATIENCE):
            step = pool.step(np.array([codec.random(random, mask) for mask in step.mask]))
            lengths[-1] += 1
            rewards += int(step.reward[0] != 0)
            ended = step.terminated[0] or step.truncated[0]
    longest = max(lengths)
    is_bounded = bool(ended) and (longest == time_limit or (len(lengths) > 1 and min(lengths) == longest))
    return EpisodeLengths(longest, is_bounded, is_sparse=rewards <= len(lengths)), sum(lengths) * pool.size
