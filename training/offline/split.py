"""Splitting logged episodes into those to train on and those to hold out."""

import collections
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...envs.logs.episodes import Episode

FEWEST_EPISODES = 10  # With fewer, the ends of the episodes are held out instead.
_SHARE, _MOST_STEPS, _LONGEST_END = 0.2, 100_000, 2000


class Side(NamedTuple):
    """Which side of the split an episode is on. It is saved, so that it stays there when the logs grow."""

    length: int
    start: str  # The checksums of its first step, and of all its steps.
    whole: str
    is_held_out: bool


class Split(NamedTuple):
    trained: list[Episode]
    held_out: list[Episode]
    sides: list[Side]


def _checksum(episode: Episode, steps: int) -> str:
    arrays = (*episode.observations, episode.actions, episode.rewards)
    return hashlib.blake2b(b"".join(x[:steps].tobytes() for x in arrays), digest_size=8).hexdigest()


def _piece(episode: Episode, start: int, stop: int) -> Episode:
    seen, is_end = slice(start, stop + 1), stop == len(episode.rewards)
    return Episode(
        tuple(part[seen] for part in episode.observations),
        episode.masks[seen],
        episode.actions[start:stop],
        episode.rewards[start:stop],
        episode.terminated and is_end,
        episode.has_last_observation or not is_end,
    )


def _known_sides(episodes: Sequence[Episode], now: Sequence[Side], before: Sequence[Side]) -> dict[int, bool]:
    """Whether each episode was held out `before`, by index. One that has grown is matched by its start."""
    unmatched, known = collections.defaultdict[str, collections.deque[Side]](collections.deque), {}
    for side in before:
        unmatched[side.whole].append(side)
    for place, side in enumerate(now):
        if unmatched[side.whole]:
            known[place] = unmatched[side.whole].popleft().is_held_out
    by_start = collections.defaultdict[str, dict[int, dict[str, bool]]](dict)
    for side in (side for sides in unmatched.values() for side in sides):
        by_start[side.start].setdefault(side.length, {})[side.whole] = side.is_held_out
    for place in (place for place in range(len(now)) if place not in known):
        for length, wholes in by_start[now[place].start].items():
            if (checksum := _checksum(episodes[place], length)) in wholes:
                known[place] = wholes[checksum]
    return known


def split(episodes: Sequence[Episode], before: Sequence[Side] = ()) -> Split:
    """The same logs always give the same split. Episodes keep the sides that they had `before`."""
    lengths = np.array([len(episode.rewards) for episode in episodes])
    sides = [
        Side(length, _checksum(episode, 1), _checksum(episode, length), is_held_out=False)
        for episode, length in zip(episodes, lengths.tolist(), strict=True)
    ]
    known = _known_sides(episodes, sides, before)
    if len(episodes) < FEWEST_EPISODES and not any(known.values()):
        cuts = (lengths - np.minimum(_SHARE * lengths, _LONGEST_END).astype(int)).tolist()
        pieces = list(zip(episodes, cuts, lengths.tolist(), strict=True))
        ends = [_piece(episode, cut, length) for episode, cut, length in pieces if cut < length]
        return Split([_piece(episode, 0, cut) for episode, cut, _ in pieces], ends, sides)
    held = [place for place, is_held_out in known.items() if is_held_out]
    new = [
        place for place in np.random.default_rng(0).permutation(len(episodes)).tolist() if place not in known
    ]
    order = held + new
    count = min(
        round(_SHARE * len(episodes)),
        max(FEWEST_EPISODES, 1 + int(np.searchsorted(np.cumsum(lengths[order]), _MOST_STEPS))),
    )
    chosen = set(order[: max(count, len(held))])
    return Split(
        [episode for place, episode in enumerate(episodes) if place not in chosen],
        [episodes[place] for place in sorted(chosen)],
        [side._replace(is_held_out=place in chosen) for place, side in enumerate(sides)],
    )
