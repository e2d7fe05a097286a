"""Reading Gymnasium spaces into specs."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...errors import UsageError, suggest
from ...specs import MOST_ITEMS, ActionSpec, EnvSpec, Part, StateKey, is_named
from .text import WORD_SLOTS

MAX_CATEGORIES = 100_000  # Each category has weights of its own.
MAX_ONE_HOT = 1024
MAX_CODES = 256
MAX_PART_SIZE = 2**24
SMALLEST_IMAGE = 36  # The side below which the strided convolutions have nothing left.
SMALLEST_GRID = 5
MASK_KEYS = ("action_mask", "action_masks")
KINDS = ("vector", "grid", "image", "text", "set")
_LINKS_WHILE_MEASURING = 32  # For each of MOST_ITEMS nodes.

Path = tuple[str | int, ...]
_ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_SUPPORTED = (
    "Use Box, Discrete, MultiDiscrete and MultiBinary, alone or inside Tuple and Dict, and in observations "
    "also a Sequence or a Graph of those; a --wrapper can convert it."
)


class _Leaf(NamedTuple):
    space: Any
    path: Path = ()
    containers: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return ".".join(map(str, self.path))


def read_spaces(
    observations: spaces.Space,
    actions: spaces.Space,
    *,
    masked: bool = False,
    observation_kind: Sequence[str] = (),
    channels: str | None = None,
    find_mask: bool = True,
    state: Sequence[str] = (),
    choose_from: str | None = None,
) -> EnvSpec:
    """Describe a pair of spaces. Beside numbers, a text is left out unless `observation_kind` names it.

    Args:
        masked: the environment gives action masks beside its observations.
        observation_kind: entries `[KEY=]vector|grid|image|text|set`, which override what parts are taken for.
        channels: "first" or "last", which overrides the guess of where a picture has its channels.
        find_mask: unless `masked`, take a part called `action_mask` for the mask.
        state: keys of parts that only training may use. Other keys are passed over.
        choose_from: the key of the set of which the action names an item; "" if there is only one.

    A Sequence or a Graph gets all the room there is. `EnvSpec.with_room` makes that smaller.
    """
    leaves = list(_leaves(_Leaf(observations), in_key_order=True))
    texts = [leaf for leaf in leaves if _is_text(leaf.space)]
    read = [entry.removesuffix("text").removesuffix("=") for entry in observation_kind if _is_for_text(entry)]
    for key in filter(None, read):
        if not any(is_named(leaf.key, [key]) for leaf in texts):
            raise UsageError(f"The observation has no text {key!r}.{suggest(key, (x.key for x in texts))}")
    fixed = [] if "" in read or texts == leaves else [leaf for leaf in texts if not is_named(leaf.key, read)]
    leaves = [leaf for leaf in leaves if leaf not in fixed]
    observation_kind = [entry for entry in observation_kind if not _is_for_text(entry)]
    hidden = tuple(_state_key(leaf) for leaf in leaves if is_named(leaf.key, state))
    leaves = [leaf for leaf in leaves if not is_named(leaf.key, state)]
    if not leaves:
        besides = ", besides those of --state" if hidden else ""
        raise UsageError(f"The observation space {observations} holds no numbers to learn from{besides}.")
    action = _action(actions)
    mask_parts = _mask_parts(leaves, action) if find_mask and not masked else ()
    kinds = _chosen_kinds(leaves, observation_kind) | dict.fromkeys(mask_parts, "vector")
    parts = tuple(_part(leaf, kinds.get(index), channels) for index, leaf in enumerate(leaves))
    masked = bool(action.sizes) and (masked or bool(mask_parts))
    action = dataclasses.replace(action, masked=masked, mask_parts=mask_parts)
    if choose_from is not None:
        action = _choosing_from(choose_from, parts, action)
        parts = tuple(
            dataclasses.replace(part, choices=action.sizes[0]) if place == action.chosen_from else part
            for place, part in enumerate(parts)
        )
    return EnvSpec(parts, action, state=hidden, fixed_texts=tuple(leaf.path for leaf in fixed))


def _choosing_from(key: str, parts: Sequence[Part], action: ActionSpec) -> ActionSpec:
    sets = {".".join(map(str, part.path)): place for place, part in enumerate(parts) if part.kind == "set"}
    if not sets:
        raise UsageError(
            "--choose-from needs a Sequence or a Graph in the observation. For a padded table, add "
            "--observation-kind set."
        )
    if key not in sets and (key or len(sets) > 1):
        keys = ", ".join(filter(None, sets)) or "no key, since the observation is the set"
        raise UsageError(f"--choose-from must name one of the observation's sets: {keys}.")
    if action.kind != "discrete":
        raise UsageError(f"--choose-from needs a Discrete action, but it is: {action}.")
    return dataclasses.replace(action, chosen_from=sets.get(key, min(sets.values())))


def _is_for_text(entry: str) -> bool:
    return entry.rpartition("=")[2] == "text"


def text_entries(paths: Iterable[Path]) -> list[str]:
    """The `observation_kind` entries that make the agent read the texts at these paths."""
    return [f"{'.'.join(map(str, path))}=text" for path in paths]


def _state_key(leaf: _Leaf) -> StateKey:
    if not isinstance(leaf.space, _ARRAYS):
        raise UsageError(f"--state {leaf.key}: {leaf.space} is not supported. {_SUPPORTED}")
    return StateKey(leaf.path, int(math.prod(leaf.space.shape or ())), in_info=False)


def wide_parts(observations: spaces.Space, spec: EnvSpec) -> list[Part]:
    """The parts whose type holds more digits than the float32 in which agents get them."""
    types = {leaf.path: leaf.space.dtype for leaf in _leaves(_Leaf(observations), in_key_order=True)}
    floats = [part for part in spec.parts if part.dtype == "float32" and not (part.words or part.items)]
    return [part for part in floats if not np.can_cast(types[part.path], np.float32)]


def same_spaces(saved: EnvSpec, found: EnvSpec) -> bool:
    """Whether `saved` can read an environment that gave `found`, however each takes its parts."""

    def fits(old: Part, new: Part) -> bool:
        if "set" in (old.kind, new.kind):
            return old.with_room(1, 1) == new.with_room(1, 1)
        if old.sizes and (old.sizes, old.starts) != (new.sizes, new.starts):
            return False
        if old.kind == new.kind and (old.dtype, old.brightest) != (new.dtype, new.brightest):
            return False
        return (old.path, old.raw_shape) == (new.path, new.raw_shape)

    found = found.with_choices(sum(saved.action.sizes))
    same_count = len(saved.parts) == len(found.parts)
    return (
        not saved.team
        and saved.action == found.action
        and same_count
        and all(map(fits, saved.parts, found.parts))
    )


def _leaves(node: _Leaf, in_key_order: bool) -> Iterator[_Leaf]:
    space = node.space
    if isinstance(space, spaces.Dict):
        keys, container = sorted(space.keys(), key=str) if in_key_order else list(space.keys()), "dict"
    elif isinstance(space, spaces.Tuple):
        keys, container = list[Any](range(len(space))), "tuple"
    else:
        yield node
        return
    for key in keys:
        inner = _Leaf(node.space[key], (*node.path, key), (*node.containers, container))
        yield from _leaves(inner, in_key_order)


def _is_text(space: spaces.Space) -> bool:
    return space.dtype is not None and space.dtype.kind in "US"


def _choices(space: spaces.Discrete | spaces.MultiDiscrete) -> tuple[tuple[int, ...], tuple[int, ...]]:
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    if sum(sizes) > MAX_CATEGORIES:
        raise UsageError(f"{space} has {sum(sizes):,} categories; the limit is {MAX_CATEGORIES:,}.")
    return tuple(sizes), tuple(np.ravel(space.start).tolist())


def _chosen_kinds(leaves: Sequence[_Leaf], entries: Sequence[str]) -> dict[int, str]:
    """The kind chosen for each part, by index. An entry with no key is for all parts that can take it."""
    kinds: dict[int, str] = {}
    for entry in sorted(entries, key=lambda entry: "=" in entry):
        key, _, kind = entry.rpartition("=")
        if kind not in KINDS:
            raise UsageError(f"--observation-kind takes [KEY=]{'|'.join(KINDS)}, not {entry!r}.")
        named = [
            index for index, leaf in enumerate(leaves) if not key or f"{leaf.key}.".startswith(f"{key}.")
        ]
        if not named:
            raise UsageError(
                f"The observation has no part {key!r}.{suggest(key, (leaf.key for leaf in leaves))}"
            )
        with_axes = [index for index in named if len(leaves[index].space.shape or ()) > 1]
        if kind == "set" and not with_axes and any(_is_set(leaves[index].space) for index in named):
            continue
        if kind != "vector" and not with_axes:
            raise UsageError(f"--observation-kind {entry} needs a part with two axes or more.")
        kinds |= dict.fromkeys(with_axes or named, kind)
    return kinds


def _mask_parts(leaves: Sequence[_Leaf], action: ActionSpec) -> tuple[int, ...]:
    """The indices of the observation's parts that are the action mask, as in RLlib and PettingZoo."""
    found = {}
    for index, leaf in enumerate(leaves):
        for depth, key in enumerate(leaf.path):
            if key in MASK_KEYS:
                found[leaf.path[depth + 1 :]] = index
    if not found or not action.sizes:
        return ()
    paths = [part.path for part in action.parts if part.sizes]
    indices = tuple(found[path] for path in paths) if set(paths) == set(found) else tuple(found.values())
    flags = sum(math.prod(leaves[index].space.shape) for index in indices)
    if flags != sum(action.sizes):
        raise UsageError(
            f"The observation's action mask has {flags} flags, but there are {sum(action.sizes)} choices. "
            "If it is not the mask, give it another key."
        )
    return indices


def board_axes(shape: Sequence[int], channels: str | None) -> tuple[int, int]:
    """The axes of height and width: the adjacent pair that is large enough for a grid, and most square."""
    if channels == "first" or len(shape) == 2:
        return len(shape) - 2, len(shape) - 1
    if channels == "last":
        return len(shape) - 3, len(shape) - 2

    def unlikeliness(axis: int) -> tuple[bool, float]:
        short, long = sorted(shape[axis : axis + 2])
        return short < SMALLEST_GRID, long / short

    height = min((len(shape) - 3, len(shape) - 2), key=unlikeliness)
    return height, height + 1


def _guess(space: Any, board: tuple[int, int]) -> str:
    raw = space.shape
    height, width = (raw[axis] for axis in board)
    lows, highs = (np.unique(getattr(space, name, 0)) for name in ("low", "high"))
    like_pixels = len(lows) == len(highs) == 1 and -255 <= float(lows[0]) <= float(highs[0]) <= 255
    # A picture has one scale for each channel. Unless its last axis is the channels, that would put a
    # table's prices and volumes on one scale.
    is_stack_of_tables = len(raw) > 2 and board[1] == len(raw) - 1 and height != width
    if (len(raw) == 2 or is_stack_of_tables) and not (like_pixels or space.dtype.itemsize == 1):
        is_map = space.dtype.kind in "iu" and height == width
        if not is_map:
            return "vector"
    if min(height, width) >= SMALLEST_IMAGE:
        return "image"
    # A small table of floats is more often a list of things than a map.
    is_grid = min(height, width) >= SMALLEST_GRID and (len(raw) > 2 or space.dtype.kind != "f")
    return "grid" if is_grid else "vector"


def _part(leaf: _Leaf, kind: Any, channels: str | None) -> Part:
    space, path = leaf.space, leaf.path
    if _is_text(space):
        return Part(path, "vector", (WORD_SLOTS,), "float32", (WORD_SLOTS,), words=True)
    if _is_set(space) or kind == "set":
        return _set(leaf)
    if not isinstance(space, _ARRAYS):
        raise UsageError(f"The observation space {space} is not supported. {_SUPPORTED}")
    raw = tuple(map(int, space.shape or ()))
    if not 0 < math.prod(raw) <= MAX_PART_SIZE:
        raise UsageError(f"An observation of shape {raw} must hold 1 to {MAX_PART_SIZE:,} numbers.")
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and not kind:
        sizes, starts = _choices(space)
        return Part(
            path, "category", (len(sizes),), "int64", raw, sizes, starts, embedded=max(sizes) > MAX_ONE_HOT
        )
    is_chosen = kind is not None
    if len(raw) > 1:
        board = board_axes(raw, channels)
        kind = kind or _guess(space, board)
    if kind in (None, "vector"):
        size = math.prod(raw)
        is_coded = isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.max() > 1
        is_coded = bool(is_coded) and size <= MAX_CODES and not is_chosen
        return Part(path, "vector", (size,), "float32", raw, coded=is_coded)

    rest = tuple(axis for axis in range(len(raw)) if axis not in board)
    shape = (raw[board[0]], raw[board[1]], math.prod(raw[axis] for axis in rest))
    is_bytes = isinstance(space, spaces.MultiBinary) or space.dtype in (np.uint8, np.bool_)
    brightest = max(int(np.max(getattr(space, "high", 1))), 1) if is_bytes and kind == "image" else 0
    return Part(
        path,
        kind,
        shape,
        "uint8" if is_bytes else "float32",
        raw,
        channels_first=rest == (0,),
        brightest=brightest,
        axes=(*board, *rest) if len(raw) > 3 else (),
        tiled=kind == "image",
    )


def _is_set(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Sequence | spaces.Graph)


def holds_sets(space: spaces.Space) -> bool:
    return any(_is_set(leaf.space) for leaf in _leaves(_Leaf(space), in_key_order=False))


def _parts_of_item(space: spaces.Space | None) -> tuple[Part, ...]:
    leaves = [] if space is None else list(_leaves(_Leaf(space), in_key_order=True))
    if space is not None and holds_sets(space):
        raise UsageError(f"The items of a set cannot hold sets themselves, as {space} does.")
    is_category = [isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete) for leaf in leaves]
    parts = [
        _part(x, None if is_so else "vector", None) for x, is_so in zip(leaves, is_category, strict=True)
    ]
    return tuple(sorted(parts, key=lambda part: part.kind == "category"))


def _set(leaf: _Leaf) -> Part:
    space, part = leaf.space, Part(leaf.path, "set", (), "float32", ())
    if isinstance(space, spaces.Graph):
        items, edges = map(_parts_of_item, (space.node_space, space.edge_space))
        part = dataclasses.replace(part, form="graph", items=items, edges=edges)
    elif isinstance(space, spaces.Sequence):
        form = "stacked" if space.stack else "listed"
        part = dataclasses.replace(part, form=form, items=_parts_of_item(space.feature_space))
    else:
        rows, *raw = map(int, space.shape)
        if rows > MOST_ITEMS:
            raise UsageError(f"A set holds up to {MOST_ITEMS:,} items, but {space} has {rows:,} rows.")
        row = Part((), "vector", (math.prod(raw),), "float32", tuple(raw))
        return dataclasses.replace(part, form="table", items=(row,)).with_room(rows)
    if not part.items:
        raise UsageError(f"The items of {space} hold no numbers to learn from.")
    return part.with_room(min(MOST_ITEMS, max(1, MAX_PART_SIZE // part.item_width)), _LINKS_WHILE_MEASURING)


def _action(space: spaces.Space) -> ActionSpec:
    leaves = [_action_leaf(leaf) for leaf in _leaves(_Leaf(space), in_key_order=False)]
    if not leaves:
        raise UsageError(f"The action space {space} is empty.")
    if not leaves[0].path:
        return leaves[0]
    parts = tuple(sorted(leaves, key=lambda leaf: leaf.kind == "box"))
    sizes, starts, low, high = (
        tuple(value for part in parts for value in getattr(part, name))
        for name in ("sizes", "starts", "low", "high")
    )
    kind: Any = "mixed" if sizes and low else "multi_discrete" if sizes else "box"
    dtype = "float32" if low else "int64"
    return ActionSpec(kind, (len(sizes) + len(low),), dtype, sizes, starts, low, high, parts=parts)


def _action_leaf(leaf: _Leaf) -> ActionSpec:
    space = leaf.space
    if not isinstance(space, _ARRAYS):
        raise UsageError(f"The action space {space} is not supported. {_SUPPORTED}")
    shape, dtype = tuple(map(int, space.shape or ())), str(space.dtype)
    if isinstance(space, spaces.Box):
        low, high = (
            tuple(float(bound) if abs(float(bound)) < 1e30 else None for bound in bounds.ravel())
            for bounds in (space.low, space.high)
        )
        spec = ActionSpec("box", shape, dtype, low=low, high=high)
    elif isinstance(space, spaces.MultiBinary):
        spec = ActionSpec("multi_binary", shape, dtype, (2,) * math.prod(shape), (0,) * math.prod(shape))
    else:
        is_single = isinstance(space, spaces.Discrete)
        spec = ActionSpec("discrete" if is_single else "multi_discrete", shape, dtype, *_choices(space))
    return dataclasses.replace(spec, path=leaf.path, containers=leaf.containers)
