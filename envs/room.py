"""Measuring how much room an environment's sets need."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import TooManyItemsError
from ..specs import EnvSpec, Part
from .source import EnvSource
from .spaces.sets import ample_room

_FIRST_ROOM, _FIRST_LINKS = 64, 8  # For measuring. Each step's arrays are as large as the room.


def _largest_sets(source: EnvSource, subprocesses: bool) -> list[np.ndarray]:
    source.spec = source.spec.with_parts(
        lambda part: part if part.form == "table" else part.with_room(_FIRST_ROOM, _FIRST_LINKS)
    )
    while True:
        try:
            with source.trial_pool(subprocesses) as pool:
                return source.probe.largest_sets(pool)
        except TooManyItemsError as error:
            source.spec = source.spec.with_at_least(ample_room(error.room_needed))


def _fitted(parts: Sequence[Part], counts: Sequence[np.ndarray], given: int | None) -> Part:
    """The same part as each source has it, and the most items and links that each showed."""
    items, per_item = max(x[0] for x in counts), max(x[1] / max(x[0], 1) for x in counts)
    usual = (
        max(x.shape[0] for x in parts)
        if parts[0].form == "table"
        else parts[0].choices or ample_room(int(items))
    )
    return parts[0].with_room(given or usual, max(2, math.ceil(1.5 * per_item)))


def with_room_for(sources: Sequence[EnvSource], subprocesses: bool) -> EnvSpec:
    """The first one's spec, with room for the sets of all."""
    spec = sources[0].spec
    if not spec.has_sets:
        return spec
    counts = [_largest_sets(source, subprocesses) for source in sources]
    pairs = zip(zip(*(x.spec.parts for x in sources), strict=False), zip(*counts, strict=False), strict=True)
    parts = tuple(_fitted(*pair, sources[0].recipe.max_items) for pair in pairs)
    if not (team := spec.team):
        return replace(spec, parts=parts)
    members = tuple(
        replace(
            member,
            parts=tuple(replace(parts[at], path=x.path) for x, at in zip(member.parts, own, strict=True)),
        )
        for member, own in zip(team.members, team.part_places, strict=True)
    )
    return replace(spec, parts=parts, team=replace(team, members=members))


def with_usual_room(spec: EnvSpec, given: int | None) -> EnvSpec:
    """Where no steps can be played to measure it."""
    return spec.with_parts(
        lambda part: part.with_room(
            given or (part.shape[0] if part.form == "table" else part.choices or _FIRST_ROOM), _FIRST_LINKS
        )
    )
