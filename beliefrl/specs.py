"""Plain descriptions of what an agent sees and does. Environments write them; networks read them."""

import math
from dataclasses import dataclass
from typing import Any, Literal

__all__ = ["ActionSpec", "EnvSpec", "Part"]


@dataclass(frozen=True)
class Part:
    """One array of an observation.

    Encoded, a vector is `[size]` floats, a category is `[count]` indices from zero, and an image or a
    grid (a small image) is `[height, width, channels]`.
    """

    path: tuple[str | int, ...]  # The keys and positions that lead to it in a Dict or Tuple.
    kind: Literal["vector", "category", "image", "grid"]
    shape: tuple[int, ...]
    dtype: str
    raw_shape: tuple[int, ...]
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    channels_first: bool = False
    brightest: int = 0  # The upper bound of an 8-bit image, which is scaled by it.

    @property
    def name(self) -> str:
        return ".".join(["observation", *map(str, self.path)])

    def __str__(self) -> str:
        size = " x ".join(map(str, self.sizes if self.kind == "category" else self.shape))
        label = ".".join(map(str, self.path))
        return f"{label}{': ' if label else ''}{self.kind} of {size}"


@dataclass(frozen=True)
class ActionSpec:
    """An action space. Encoded, an action is `[width]`: indices from zero, or floats in [-1, 1]."""

    kind: Literal["discrete", "multi_discrete", "multi_binary", "box"]
    raw_shape: tuple[int, ...]
    raw_dtype: str
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    low: tuple[float | None, ...] = ()  # None stands for no bound.
    high: tuple[float | None, ...] = ()
    masked: bool = False

    @property
    def width(self) -> int:
        return math.prod(self.raw_shape)

    @property
    def dtype(self) -> str:
        return "float32" if self.kind == "box" else "int64"

    @property
    def mask_size(self) -> int:
        """One flag for each choice; without masks, a single true flag that broadcasts."""
        return sum(self.sizes) if self.masked else 1

    def __str__(self) -> str:
        size = " x ".join(map(str, self.sizes or self.raw_shape or (1,)))
        return f"{self.kind.replace('_', '-')} of {size}{', masked' if self.masked else ''}"


@dataclass(frozen=True)
class EnvSpec:
    parts: tuple[Part, ...]
    action: ActionSpec

    @property
    def observation_kind(self) -> str:
        """The heaviest kind of part, which picks the defaults: "image", "grid" or "vector"."""
        kinds = {part.kind for part in self.parts}
        return next((kind for kind in ("image", "grid") if kind in kinds), "vector")

    def __str__(self) -> str:
        return f"observations ({', '.join(map(str, self.parts))}), actions ({self.action})"

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "EnvSpec":
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""

        def frozen(fields: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}

        parts = tuple(Part(**frozen(part)) for part in data["parts"])
        return cls(parts, ActionSpec(**frozen(data["action"])))


@dataclass(frozen=True)
class EpisodeLengths:
    """What random play showed of an environment's episodes."""

    longest: int
    is_bounded: bool  # No episode will be longer: all were of one length, or this is the time limit.
