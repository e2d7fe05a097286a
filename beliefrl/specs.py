"""Plain descriptions of what an agent sees and does. Environments write them; networks read them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

__all__ = ["ActionSpec", "EnvSpec", "Part"]

MOST_ITEMS = 4096  # In a set.


@dataclass(frozen=True)
class Part:
    """One array of an observation.

    Encoded, a vector is `[size]` floats, a category is `[count]` indices from zero, and an image or a
    grid (a small image) is `[height, width, channels]`. A set is `[room, width]` floats, with a row for each
    item that it may hold: a flag that says whether it is there, its amounts, then its categories' indices.
    A graph is a set of nodes, each of whose rows goes on with `links_per_item` places for any of its links:
    a flag, the indices of both ends, then the edge's amounts and categories.
    """

    path: tuple[str | int, ...]  # The keys and positions that lead to it in a Dict or Tuple.
    kind: Literal["vector", "category", "image", "grid", "set"]
    shape: tuple[int, ...]
    dtype: str
    raw_shape: tuple[int, ...]
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    channels_first: bool = False
    brightest: int = 0  # The upper bound of an 8-bit image, which is scaled by it.
    axes: tuple[int, ...] = ()  # Of a stack of pictures: height, width, then those that become channels.
    embedded: bool = False  # A category too large for one-hot vectors.
    cropped: bool = False  # Strides that do not fit leave the last rows and columns out.
    coded: bool = False  # A few bytes, which may be names for things rather than amounts.
    tiled: bool = False  # An image whose `auto` encoder is `patches`, and not `small`.
    words: bool = False  # A text, as a vector that counts its hashed words.
    marks_episodes: bool = False  # Not from the environment: 1 where a trial's next episode starts.
    form: str = ""  # How a set is given: as a padded "table", "stacked", "listed", or as a "graph".
    items: tuple["Part", ...] = ()  # The parts of one item, amounts first.
    edges: tuple["Part", ...] = ()  # The same for an edge.
    links_per_item: int = 0
    choices: int = 0  # How many items the action can name, if it names one of these.

    @property
    def item_width(self) -> int:
        return 1 + sum(leaf.shape[0] for leaf in self.items)

    @property
    def link_width(self) -> int:
        return 3 + sum(leaf.shape[0] for leaf in self.edges)

    def with_room(self, room: int, links_per_item: int | None = None) -> "Part":
        """A set with room for that many items. Any other part stays as it is."""
        if self.kind != "set":
            return self
        links = self.links_per_item if links_per_item is None else links_per_item * (self.form == "graph")
        return replace(self, shape=(room, self.item_width + links * self.link_width), links_per_item=links)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Part":
        inner: dict[str, Any] = {
            name: tuple(map(cls.from_json, data.get(name, ()))) for name in ("items", "edges")
        }
        return cls(**data | inner)

    @property
    def permutation(self) -> tuple[int, ...]:
        """The order that the raw axes are put in; empty if they stay."""
        return (1, 2, 0) if self.channels_first else self.axes

    @property
    def name(self) -> str:
        return ".".join(["observation", *map(str, self.path)])

    def __str__(self) -> str:
        size = " x ".join(map(str, self.sizes if self.kind == "category" else self.shape))
        label = ".".join(map(str, self.path))
        if self.kind == "set":
            held = f"{'graph' if self.form == 'graph' else 'set'} of ({'; '.join(map(str, self.items))})"
            return f"{label}{': ' if label else ''}{held}"
        return f"{label}{': ' if label else ''}{self.kind} of {size}{self._remark()}"

    def _remark(self) -> str:
        if self.embedded or self.words:
            return ", embedded" if self.embedded else ", from the words of a text"
        if self.coded:
            return f", from bytes of {list(self.raw_shape)}, which may be codes"
        if len(self.raw_shape) < 2:
            return ""
        if self.kind in ("image", "grid") and len(self.raw_shape) > 2:
            before = self.channels_first or (self.axes and self.axes[1] == len(self.axes) - 1)
            return f", from {list(self.raw_shape)} with channels {'first' if before else 'last'}"
        return f", from {list(self.raw_shape)}"


@dataclass(frozen=True)
class ActionSpec:
    """An action space. Encoded, an action is `[width]`: indices from zero, or floats in [-1, 1].

    A Dict or Tuple is laid flat, with all choices before all continuous values. With both, it is "mixed",
    and its indices are floats too.
    """

    kind: Literal["discrete", "multi_discrete", "multi_binary", "box", "mixed"]
    raw_shape: tuple[int, ...]
    raw_dtype: str
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    low: tuple[float | None, ...] = ()  # None stands for no bound.
    high: tuple[float | None, ...] = ()
    masked: bool = False
    mask_parts: tuple[int, ...] = ()  # The parts of the observation that are the mask, if it lies there.
    parts: tuple["ActionSpec", ...] = ()  # The leaves of a Dict or Tuple, in the order of the encoding.
    path: tuple[str | int, ...] = ()  # Of a leaf: its keys and positions,
    containers: tuple[str, ...] = ()  # and whether each is in a "dict" or a "tuple".
    chosen_from: int | None = None  # The part of the observation of which the action names an item.

    @property
    def width(self) -> int:
        return math.prod(self.raw_shape)

    @property
    def dtype(self) -> str:
        return "float32" if self.kind in ("box", "mixed") else "int64"

    @property
    def combinations(self) -> int:
        """Of all its choices."""
        return math.prod(self.sizes)

    @property
    def mask_size(self) -> int:
        """One flag for each choice; without masks, a single true flag that broadcasts."""
        return sum(self.sizes) if self.masked else 1

    def __str__(self) -> str:
        if self.parts:
            text = ", ".join(f"{'.'.join(map(str, part.path))}: {part}" for part in self.parts)
        else:
            size = " x ".join(map(str, self.sizes or self.raw_shape or (1,)))
            text = f"{self.kind.replace('_', '-')} of {size}"
        text += ", which names an item" * (self.chosen_from is not None)
        if self.mask_parts:
            return f"{text}, masked by the observation"
        return f"{text}, masked" if self.masked else text


@dataclass(frozen=True)
class TableLayout:
    """The columns of the table that a run learned from.

    If that also gave its spaces, the observation is one vector, in which a column of text is one-hot. With
    `indexed` columns, it is a Dict of that vector, as `numbers`, and of their texts' places, as `texts`.
    """

    observation: tuple[str, ...]
    action: tuple[str, ...]
    gives_spaces: bool = False
    categories: tuple[tuple[str, ...], ...] = ()  # Of each observation column; empty for numbers.
    choices: tuple[tuple[Any, ...], ...] = ()  # Of each action column; none if the actions are continuous.
    indexed: tuple[int, ...] = ()  # The places of the observation's columns that have many texts.


@dataclass(frozen=True)
class StateKey:
    """Numbers that only training may use, from the info or else from the observation."""

    path: tuple[str | int, ...]
    size: int
    in_info: bool

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    def __str__(self) -> str:
        return f"{'info' if self.in_info else 'observation'}.{self.name}"


def is_named(key: str, names: Iterable[str]) -> bool:
    """Whether a dotted key is one of `names`, or lies inside one."""
    return any(f"{key}.".startswith(f"{name}.") for name in names)


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(inner) for key, inner in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@dataclass(frozen=True)
class TeamSpec:
    """Agents that share an environment. The `EnvSpec` that holds this has the spaces that all of them fit."""

    names: tuple[str, ...]
    members: tuple["EnvSpec", ...]  # Each agent's own spaces.
    part_places: tuple[tuple[int, ...], ...]  # Where each agent's parts lie among the shared ones.
    is_tuple: bool  # Whether the environment takes a tuple of actions, and not a dict.
    is_crowd: bool = False  # So many that a central critic sees their mean, and not each one.
    is_game: bool = False  # They are rivals. Each keeps its memory while it waits, and is learned from apart.
    takes_turns: bool = False

    def kinds(self) -> dict["EnvSpec", list[str]]:
        """The names of the agents, by their spaces."""
        kinds: dict[EnvSpec, list[str]] = {}
        for name, member in zip(self.names, self.members, strict=True):
            kinds.setdefault(member, []).append(name)
        return kinds


@dataclass(frozen=True)
class EnvSpec:
    parts: tuple[Part, ...]
    action: ActionSpec
    table: TableLayout | None = None
    state: tuple[StateKey, ...] = ()
    team: TeamSpec | None = None
    fixed_texts: tuple[tuple[str | int, ...], ...] = ()  # The paths of texts that are left out as constant.
    clips_inputs: bool = False  # Scaled inputs stop at ±10, and are not compressed beyond that.

    @property
    def team_size(self) -> int:
        """The columns of a pool that each environment takes."""
        return len(self.team.names) if self.team else 1

    @property
    def is_game(self) -> bool:
        return bool(self.team and self.team.is_game)

    @property
    def teammates(self) -> int:
        """The neighbouring columns of a session that are trained on together."""
        return 1 if self.is_game else self.team_size

    def maskable(self) -> "EnvSpec":
        """With masks, if it has choices."""
        return replace(self, action=replace(self.action, masked=bool(self.action.sizes)))

    @property
    def has_sets(self) -> bool:
        return any(part.kind == "set" for part in self.parts)

    @property
    def goal_places(self) -> tuple[int, ...]:
        """Of the parts `achieved_goal` and `desired_goal`, if both are there and have one form."""
        places = {part.path: at for at, part in enumerate(self.parts) if not (part.items or part.words)}
        found = tuple(places[key,] for key in ("achieved_goal", "desired_goal") if (key,) in places)
        forms = {(self.parts[at].kind, self.parts[at].shape, self.parts[at].dtype) for at in found}
        return found if len(found) == 2 and len(forms) == 1 else ()

    def with_parts(self, change: Callable[[Part], Part]) -> "EnvSpec":
        """With each part changed, those of a team's members too."""
        members = self.team and tuple(member.with_parts(change) for member in self.team.members)
        team = self.team and members and replace(self.team, members=members)
        return replace(self, parts=tuple(map(change, self.parts)), team=team or None)

    def with_room(self, room: int | None) -> "EnvSpec":
        """For that many items in each set. No weight depends on it."""
        return self.with_parts(lambda part: part.with_room(room)) if room else self

    def with_at_least(self, room: int) -> "EnvSpec":
        return self.with_parts(lambda part: part.with_room(max(room, part.shape[0])))

    def with_choices(self, count: int) -> "EnvSpec":
        """For an action that names one of that many items. No weight depends on it, except in a team."""
        if self.action.chosen_from is None or self.team:
            return self
        spec = self.with_parts(
            lambda x: replace(x.with_room(max(count, x.shape[0])), choices=count) if x.choices else x
        )
        return replace(spec, action=replace(self.action, sizes=(count,)))

    @property
    def state_size(self) -> int:
        return sum(key.size for key in self.state)

    @property
    def observation_kind(self) -> str:
        """The heaviest kind of part, which picks the defaults: "image", "grid" or "vector"."""
        kinds = {part.kind for part in self.parts}
        return next((kind for kind in ("image", "grid") if kind in kinds), "vector")

    def __str__(self) -> str:
        if self.team:
            return "; ".join(f"{', '.join(names)} with {kind}" for kind, names in self.team.kinds().items())
        return f"observations ({'; '.join(map(str, self.parts))}), actions ({self.action})"

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "EnvSpec":
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""
        data = _frozen(data)
        parts = tuple(map(Part.from_json, data["parts"]))
        leaves = tuple(ActionSpec(**leaf) for leaf in data["action"].get("parts", ()))
        table = TableLayout(**data["table"]) if data.get("table") else None
        state = tuple(StateKey(**key) for key in data.get("state", ()))
        if team := data.get("team"):
            team = TeamSpec(**team | {"members": tuple(map(cls.from_json, team["members"]))})
        return cls(
            parts,
            replace(ActionSpec(**data["action"]), parts=leaves),
            table,
            state,
            team,
            data.get("fixed_texts", ()),
            data.get("clips_inputs", False),
        )


@dataclass(frozen=True)
class EpisodeLengths:
    """What random play showed of an environment's episodes."""

    longest: int  # Of those played. The last may have been given up before its end.
    is_bounded: bool  # None seems to be longer: all were of one length, or this is the time limit.
    has_ended: bool = True  # None was given up.


def tightest(*limits: int | None) -> int | None:
    """The lowest of the limits on an episode's length that are set."""
    return min(filter(None, limits), default=None)
