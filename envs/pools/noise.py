"""Uniform numbers for a batch of episodes, each from its own seed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_BLOCK = 64


class NoiseStreams:
    """Yields `[len(seeds), size]` a step. A row depends on its seed alone, not on the rest of the batch."""

    def __init__(self, seeds: Sequence[Any], size: int) -> None:
        self._generators = [np.random.default_rng(seed) for seed in seeds]
        self._size = size
        self._ready: list[np.ndarray] = []

    def __next__(self) -> np.ndarray:
        if not self._ready:
            blocks = [generator.random((_BLOCK, self._size)) for generator in self._generators]
            self._ready = list(np.stack(blocks, axis=1).astype(np.float32)[::-1])
        return self._ready.pop()
