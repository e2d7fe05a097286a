"""Saving and restoring variables as .npz files, which hold no pickle."""

import contextlib
import json
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ...agents import Agent
from ...agents.naming import weight_labels
from ...errors import NonFiniteError, UsageError
from ...system.files import atomic_write, writing
from ..backend.device import Compiler
from ..experience.ring import Ring, size_in_bytes
from .migrations import FORMAT, upgraded_arrays, upgraded_piece, upgraded_record

_PIECE_BYTES = 32 * 2**20
_PIECE_CELLS = 2**15


class MisfitError(UsageError):
    """A checkpoint has other variables than were asked for."""


def _write(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            yield archive
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise UsageError(f"The checkpoint file {path} is missing or damaged: {error}") from error


def _read(path: Path, names: list[str]) -> dict[str, np.ndarray]:
    with _opened(path) as archive:
        return {name: archive[name] for name in names}


def read_names(path: Path) -> list[str]:
    with _opened(path) as archive:
        return list(archive)


def save(path: Path, variables: Mapping[str, tf.Variable], record: Mapping[str, Any]) -> None:
    arrays = {name: variable.numpy() for name, variable in variables.items()}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise NonFiniteError(name, int(arrays["steps"]))
    _write(path, {**arrays, "notes": np.array(json.dumps({**record, "format": FORMAT}))})


def read_record(path: Path) -> dict[str, Any]:
    """What the checkpoint holds besides arrays, as JSON under the name `notes`."""
    return upgraded_record(json.loads(_read(path, ["notes"])["notes"].item()))


def read_steps(path: Path) -> int:
    return int(_read(path, ["steps"])["steps"])


def restore(path: Path, variables: Mapping[str, tf.Variable]) -> None:
    record = read_record(path)
    with _opened(path) as archive:
        arrays = upgraded_arrays(record, dict(archive), variables)
    for name, variable in variables.items():
        if (array := arrays.get(name)) is None:
            raise MisfitError(f"The checkpoint file {path} is damaged: it lacks {name}.")
        if array.shape != variable.shape or array.dtype != variable.dtype.as_numpy_dtype:
            raise MisfitError(
                f"{path} does not fit its config: {name} is {array.dtype} {list(array.shape)}, not "
                f"{variable.dtype.name} {list(variable.shape)}."
            )
        variable.assign(array)


def labels_of(agent: Agent) -> dict[str, list[str]]:
    """The labels of each network's weights, in order. They are saved for `require_same_order`."""
    return {name: weight_labels(network) for name, network in agent.networks.items()}


def require_same_order(path: Path, agent: Agent) -> None:
    """Weights are saved by position, so two of one shape would swap if a class made them in another order."""
    saved = read_record(path).get("labels", {})
    for name, labels in labels_of(agent).items():
        before = saved.get(name, labels)
        if before != labels and sorted(before) == sorted(labels):
            raise UsageError(
                f"{path} holds the weights of {name} in the order {', '.join(before)}, but its class now "
                f"makes them in the order {', '.join(labels)}. Put them back in the first order."
            )


class RingLog:
    """A ring buffer on disk, as pieces that never change.

    A checkpoint adds only the rows since the last one, a piece at a time. So it neither copies the whole
    buffer in memory nor writes it again.
    """

    def __init__(self, ring: Ring, folder: Path, compiler: Compiler) -> None:
        self._ring, self._folder = ring, folder
        self._pieces: list[list[int]] = []  # [first row, end row] of each.
        rows = min(_PIECE_BYTES // size_in_bytes(ring.cell, ring.columns), _PIECE_CELLS // ring.columns)
        self._piece_rows = max(1, min(rows, ring.rows))
        self._names = [str(index) for index in range(len(tf.nest.flatten(ring.cell)))]
        # Outside a compiled function, the first sparse access makes later ones copy the whole variable.
        self._read: Callable[..., Any] = compiler(lambda rows: tf.nest.flatten(ring.read(rows)))
        self._write: Callable[..., Any] = compiler(ring.write)

    def _path(self, piece: list[int]) -> Path:
        return self._folder / "{:d}-{:d}.npz".format(*piece)

    def _offsets(self, count: int) -> np.ndarray:
        """Shapes are fixed, so a short piece repeats its last row."""
        return np.minimum(np.arange(self._piece_rows), count - 1)

    def compile(self) -> None:
        self._read(self._offsets(1))

    def save(self) -> list[list[int]]:
        """Write the new rows. Returns the pieces that a checkpoint must list."""
        end = int(self._ring.written.numpy())
        oldest = max(0, end - self._ring.rows)
        pieces = [piece for piece in self._pieces if piece[1] > oldest]
        for start in range(pieces[-1][1] if pieces else oldest, end, self._piece_rows):
            count = min(self._piece_rows, end - start)
            arrays = [np.asarray(values)[:count] for values in self._read(start + self._offsets(count))]
            pieces.append([start, start + count])
            with writing(self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
            _write(self._path(pieces[-1]), dict(zip(self._names, arrays, strict=True)))
        self._pieces = pieces
        return pieces

    def prune(self) -> None:
        """Delete the pieces that the checkpoint just written does not list."""
        for path in set(self._folder.glob("*.npz*")) - set(map(self._path, self._pieces)):
            path.unlink()

    def restore(self, pieces: list[list[int]]) -> None:
        for piece in pieces:
            with _opened(self._path(piece)) as archive:
                arrays = upgraded_piece([archive[str(at)] for at in range(len(archive))], len(self._names))
            offsets = self._offsets(piece[1] - piece[0])
            self._write(piece[0] + offsets, [array[offsets] for array in arrays])
        self._pieces = pieces
