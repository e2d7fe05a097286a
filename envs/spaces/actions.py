"""Translating actions and masks between an environment's own terms and the arrays that agents work on."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import UsageError
from ...specs import ActionSpec


def nest(leaves: Sequence[tuple[ActionSpec, Any]], depth: int = 0) -> Any:
    """The values of a Dict's or Tuple's leaves, in its structure."""
    first, value = leaves[0]
    if depth == len(first.path):
        return value
    keys = dict.fromkeys(part.path[depth] for part, _ in leaves)
    inner = {key: nest([leaf for leaf in leaves if leaf[0].path[depth] == key], depth + 1) for key in keys}
    return inner if first.containers[depth] == "dict" else tuple(inner[key] for key in sorted(inner))


def pick(nested: Any, path: Sequence[str | int]) -> Any:
    return functools.reduce(operator.getitem, path, nested)


def action_name(leaf: ActionSpec, stem: str) -> str:
    return ".".join([stem, *map(str, leaf.path)])


class ActionCodec:
    def __init__(self, spec: ActionSpec) -> None:
        self.spec = spec
        self.low = np.array([-np.inf if bound is None else bound for bound in spec.low])
        self.high = np.array([np.inf if bound is None else bound for bound in spec.high])
        # [-1, 1] spans a bounded dimension; the others are taken as they come.
        bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = np.where(bounded, self.low, -1.0), np.where(bounded, self.high, 1.0)
        self.centre, self.radius = (high + low) / 2, (high - low) / 2
        self.leaves = [ActionCodec(part) for part in spec.parts]
        self._all_legal = np.ones(spec.mask_size, bool)

    def decode(self, action: np.ndarray) -> Any:
        """One action `[width]`, or a batch of them."""
        spec = self.spec
        if spec.kind == "discrete" and action.ndim == 1:
            return int(action.item()) + spec.starts[0]
        if self.leaves:
            pieces = np.split(action, np.cumsum([part.width for part in spec.parts]), axis=-1)
            return nest(
                [(leaf.spec, leaf.decode(piece)) for leaf, piece in zip(self.leaves, pieces, strict=False)]
            )
        if spec.kind == "box":
            values = np.clip(self.centre + self.radius * action, self.low, self.high)
            if not spec.raw_dtype.startswith("float"):
                values = np.rint(values)
        else:
            values = action + spec.starts
        return values.astype(spec.raw_dtype).reshape(action.shape[:-1] + spec.raw_shape)

    def encode(self, action: Any) -> np.ndarray:
        """The inverse of `decode`. Raises ValueError with the reason if the action does not fit."""
        spec = self.spec
        try:
            if self.leaves:
                pieces = [leaf.encode(pick(action, leaf.spec.path)) for leaf in self.leaves]
                return np.concatenate(pieces).astype(spec.dtype)
            values = np.asarray(action, np.float64).ravel()
        except (LookupError, TypeError) as error:
            raise ValueError(f"the action {action!r} is not a {spec}") from error
        if values.size != spec.width or not np.isfinite(values).all():
            raise ValueError(f"the action {action!r} is not a {spec}")
        if spec.kind == "box":
            return ((values - self.centre) / np.where(self.radius > 0, self.radius, 1)).astype(np.float32)
        indices = values - spec.starts
        if np.any(indices % 1 != 0) or np.any(indices < 0) or np.any(indices >= spec.sizes):
            raise ValueError(f"the action {action!r} lies outside the {spec}")
        return indices.astype(np.int64)

    def random(self, random: np.random.Generator, mask: np.ndarray | None) -> np.ndarray:
        """An encoded action, uniform over the legal ones."""
        spec = self.spec
        draws = random.random(sum(spec.sizes)) + (0 if mask is None else mask)
        choices = [piece.argmax() for piece in np.split(draws, np.cumsum(spec.sizes, dtype=int))[:-1]]
        return np.array([*choices, *random.uniform(-1, 1, len(spec.low))], spec.dtype)

    def encode_mask(self, mask: Any, *, ended: bool = False) -> np.ndarray:
        """One flag for each choice. A dimension with no legal choice is let through, to be ignored."""
        if mask is None or not self.spec.masked:
            return self._all_legal
        flags = self._flags(mask)
        if flags.size != self.spec.mask_size:
            raise UsageError(f"The action mask has {flags.size} flags, but {self.spec.mask_size} are needed.")
        if not flags.any() and not self.spec.low:
            if ended:
                return self._all_legal
            raise UsageError("The action mask allows no action, but the episode has not ended.")
        return flags

    def _flags(self, mask: Any) -> np.ndarray:
        """Takes a mask that is flat, or nested as `action_space.sample(mask)` does."""
        spec = self.spec
        if mask is None:
            return np.ones(sum(spec.sizes), bool)
        is_nested = isinstance(mask, Mapping | tuple | list) and not all(map(np.isscalar, _entries(mask)))
        if is_nested and self.leaves:
            try:
                return np.concatenate(
                    [leaf._flags(pick(mask, leaf.spec.path)) for leaf in self.leaves if leaf.spec.sizes]
                )
            except LookupError as error:
                raise UsageError(f"The action mask has no entry {error}, which the action has.") from error
        values = _flattened(mask) if is_nested else np.ravel(mask)
        if values.dtype == bool:
            return values.copy()
        if values.dtype.kind not in "biuf" or not np.all((values >= 0) & (values < np.inf)):
            raise UsageError(
                "An action mask holds 1 or True for each legal choice, and 0 or False for each illegal one. "
                f"This one holds {np.array2string(values, threshold=8)}. For logits, give `mask == 0`."
            )
        if spec.kind == "multi_binary" and values.size == spec.width:
            # In Gymnasium's masks for MultiBinary, 0 forces off, 1 forces on, and 2 allows either.
            return np.stack([values != 1, values != 0], axis=1).ravel()
        return values.astype(bool)


def _entries(nested: Any) -> Any:
    return nested.values() if isinstance(nested, Mapping) else nested


def _flattened(nested: Any) -> np.ndarray:
    if isinstance(nested, Mapping | tuple | list):
        return np.concatenate([_flattened(inner) for inner in _entries(nested)])
    return np.ravel(nested)
