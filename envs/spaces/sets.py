"""Packing a set or a graph into the one array of fixed shape that `Part` describes, and unpacking it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import TooFewActionsError, TooManyItemsError, UsageError
from ...specs import MOST_ITEMS, EnvSpec, Part
from .actions import pick

_LEAST_ROOM = 32

EncodeRows = Callable[[Any, Part], np.ndarray]


def _columns(given: Any, leaves: Sequence[Part], is_listed: bool, encode: EncodeRows) -> np.ndarray:
    values = [[pick(x, leaf.path) for x in given] if is_listed else pick(given, leaf.path) for leaf in leaves]
    if len(counts := set(map(len, values))) > 1:
        raise ValueError(f"its parts hold different numbers of items: {sorted(counts)}")
    if counts == {0}:
        return np.zeros((0, sum(leaf.shape[0] for leaf in leaves)), np.float32)
    return np.concatenate(list(map(encode, values, leaves)), axis=1, dtype=np.float32, casting="unsafe")


def packed(given: Any, part: Part, encode: EncodeRows) -> np.ndarray:
    """`encode` turns a batch of one of an item's parts into `[count, size]`."""
    is_graph, (room, _) = part.form == "graph", part.shape
    items = _columns(given[0] if is_graph else given, part.items, part.form == "listed", encode)
    present: Any = items.any(axis=1) if part.form == "table" else np.ones(len(items), bool)
    count = len(np.trim_zeros(present, "b")) if part.form == "table" else len(items)
    if 0 < part.choices < count:
        found = f"The {part.name} has {count:,} items, but the action can name only {part.choices:,}"
        raise TooFewActionsError(found, count)
    if count > room:
        raise _too_many(f"The {part.name} has {count:,} items, but there is room for {room:,}", count)
    rows = np.zeros(part.shape, np.float32)
    rows[:count, 0], rows[:count, 1 : part.item_width] = present[:count], items[:count]
    if is_graph and given[2] is not None and len(given[2]):
        rows[:, part.item_width :] = _links(given, count, part, encode).reshape(room, -1)
    return rows


def _links(graph: Any, nodes: int, part: Part, encode: EncodeRows) -> np.ndarray:
    ends, room = np.asarray(graph[2]), part.shape[0] * part.links_per_item
    if ends.ndim != 2 or ends.shape[1] != 2:
        raise ValueError(f"its edge_links have the shape {ends.shape}, not (links, 2)")
    if (is_loose := ((ends < 0) | (ends >= nodes) | (ends % 1 != 0)).any(axis=1)).any():
        raise ValueError(f"its link {ends[is_loose][0].tolist()} leads to no node, as there are {nodes}")
    if len(ends) > room:
        found = f"The {part.name} has {len(ends):,} links, but there is room for {room:,}"
        raise _too_many(found, math.ceil(len(ends) / part.links_per_item))
    links = np.zeros((room, part.link_width), np.float32)
    links[: len(ends), 0], links[: len(ends), 1:3] = 1, ends
    if part.edges:
        if len(edges := _columns(graph[1], part.edges, False, encode)) != len(ends):
            raise ValueError(f"it has {len(ends)} edge_links, but {len(edges)} edges")
        links[: len(ends), 3:] = edges
    return links


def _too_many(found: str, room_needed: int) -> UsageError:
    if room_needed > MOST_ITEMS:
        return UsageError(f"{found}, and --max-items cannot be raised above {MOST_ITEMS:,}.")
    return TooManyItemsError(found, room_needed)


def links_of(rows: Any, part: Part) -> Any:
    """From `[N, room, width]` to `[N, room for links, link_width]`."""
    return rows[..., part.item_width :].reshape(len(rows), -1, part.link_width)


def counts_in(rows: np.ndarray, part: Part) -> np.ndarray:
    """The most items and the most links in `[N, room, width]`."""
    links = links_of(rows, part)[..., 0].sum(axis=1) if part.links_per_item else 0
    return np.array([rows[..., 0].sum(axis=1).max(), np.max(links)], int)


def ample_room(items: int) -> int:
    return min(MOST_ITEMS, max(_LEAST_ROOM, 1 << (2 * items - 1).bit_length()))


def choosable(spec: EnvSpec, parts: Sequence[np.ndarray], masks: np.ndarray) -> np.ndarray:
    """A batch of `masks`, without the items that are absent. Where none is left, the action is 0."""
    if spec.action.chosen_from is None:
        return masks
    legal = np.zeros((len(masks), spec.action.sizes[0]), bool)
    present = parts[spec.action.chosen_from][:, : legal.shape[1], 0] > 0
    legal[:, : present.shape[1]] = present
    legal &= masks
    legal[:, 0] |= ~legal.any(axis=1)
    return legal


class Field(NamedTuple):
    """One of the padded arrays by which recordings and exported models show a set."""

    name: str
    leaf: Part
    columns: slice | None  # Of a row or a link; None for the count of those.
    of_links: bool = False


def fields_of(part: Part) -> list[Field]:
    """In the order of their columns. A table is its one array, whose rows of zeros need no count."""

    def laid_out(stem: str, leaves: Sequence[Part], start: int, of_links: bool) -> list[Field]:
        ends = np.cumsum([start, *(leaf.shape[0] for leaf in leaves)]).tolist()
        return [
            Field(".".join([stem, *map(str, leaf.path)]), leaf, slice(*ends[at : at + 2]), of_links)
            for at, leaf in enumerate(leaves)
        ]

    name, count = part.name, Part((), "vector", (1,), "int64", ())
    if part.form != "graph":
        fields, counter = laid_out(name, part.items, 1, False), f"{name}.count"
        while counter in [field.name for field in fields]:
            counter += "_"
        return fields if part.form == "table" else [Field(counter, count, None), *fields]
    return [
        Field(f"{name}.count", count, None),
        *laid_out(f"{name}.nodes", part.items, 1, False),
        Field(f"{name}.link_count", count, None, True),
        Field(f"{name}.edge_links", Part((), "vector", (2,), "int64", (2,)), slice(1, 3), True),
        *laid_out(f"{name}.edges", part.edges, 3, True),
    ]


def unpacked(rows: np.ndarray, part: Part) -> dict[str, np.ndarray]:
    """A batch of sets as its `fields_of`, in the environment's own values."""
    arrays = {}
    for name, leaf, columns, of_links in fields_of(part):
        table = links_of(rows, part) if of_links else rows
        if columns is None:
            arrays[name] = table[..., 0].sum(axis=1).astype(np.int64)
        else:
            values = (table[..., columns] + np.array(leaf.starts or 0) * table[..., :1]).astype(leaf.dtype)
            arrays[name] = values.reshape(*table.shape[:2], *leaf.raw_shape)
    return arrays
