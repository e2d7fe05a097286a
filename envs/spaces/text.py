"""Text in an observation: as a vector where it varies, and left out where it does not."""

import functools
import itertools
import re
import zlib
from typing import Any

import numpy as np

from ...errors import UsageError
from ...specs import EnvSpec
from .actions import pick

WORD_SLOTS = 256


@functools.lru_cache(maxsize=1024)
def word_counts(text: str) -> np.ndarray:
    """Words, and pairs of neighbours, are counted in the slots of their CRC-32 (Weinberger et al., 2009).

    The whole text counts as one more, which tells apart texts that differ only in order, case or marks.
    """
    words = re.findall(r"\w+", text.lower())
    terms = [*words, *map(" ".join, itertools.pairwise(words)), f"\n{text}"]
    slots = [zlib.crc32(term.encode(errors="replace")) % WORD_SLOTS for term in terms]
    return np.bincount(slots, minlength=WORD_SLOTS).astype(np.float32)


def as_counts(value: Any) -> Any:
    """The word counts of a text, or of several. A recording has the counts already."""
    if isinstance(value, str):
        return word_counts(value)
    return [word_counts(text) for text in value] if isinstance(value[0], str) else value


class TextGuard:
    """A text that was constant when the environment was tried out may change later, unseen by the agent."""

    def __init__(self, spec: EnvSpec) -> None:
        self._paths, self._first = spec.fixed_texts, dict[Any, str]()

    def check(self, observation: Any) -> None:
        """Raise if a text that was left out has changed. Takes a single or a batched observation."""
        for path in self._paths:
            value = pick(observation, path)
            for text in [value] if isinstance(value, str) else value:
                if self._first.setdefault(path, text) != text:
                    key = ".".join(map(str, path))
                    raise UsageError(
                        f"The text {key} seemed constant and was left out, but it changed from "
                        f"{self._first[path]!r} to {text!r}. Train with --observation-kind {key}=text."
                    )
