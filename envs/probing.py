"""Finding out how long episodes are, by playing a few at random."""

import numpy as np

from ..specs import EpisodeLengths
from .codec import Codec
from .encoded import EncodedEnv

_EPISODES = 5


def probe_episodes(
    env: EncodedEnv, codec: Codec, cap: int, time_limit: int | None
) -> tuple[EpisodeLengths, int]:
    """Also gives the steps that this took. It gives up on an episode that outlasts `cap`.

    The seeds are fixed, so that all the runs of a study get the same settings.
    """
    random, lengths = np.random.default_rng(0), list[int]()
    while len(lengths) < _EPISODES and sum(lengths) <= cap:
        (arrays, _), ended = env.reset(seed=len(lengths)), False
        lengths.append(0)
        while not ended and lengths[-1] <= cap:
            mask = arrays[-1] if codec.spec.action.masked else None
            arrays, _, terminated, truncated, _ = env.step(codec.actions.random(random, mask))
            lengths[-1] += 1
            ended = terminated or truncated
    longest = max(lengths)
    if not ended:
        return EpisodeLengths(time_limit or longest, is_bounded=bool(time_limit)), sum(lengths)
    is_bounded = longest == time_limit or (len(lengths) > 1 and min(lengths) == longest)
    return EpisodeLengths(longest, is_bounded), sum(lengths)
