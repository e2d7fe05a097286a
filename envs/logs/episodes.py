"""Reading demonstrations: the trajectories of `eval --record`, or a Minari dataset."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import UsageError, missing_extra
from ...specs import EnvSpec
from ..pools.encoded import mask_in_info
from ..spaces.actions import action_name, nest
from ..spaces.codec import Codec


class Episode(NamedTuple):
    """Encoded. An episode of `T` steps has `T + 1` observations and masks."""

    observations: tuple[np.ndarray, ...]
    masks: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool


def read_episodes(source: str, spec: EnvSpec) -> list[Episode]:
    path = Path(source).expanduser()
    files = [path] if path.is_file() else sorted(path.glob("*.npz"))
    episodes = []
    for name, arrays in _from_files(files) if files else _from_minari(source, path):
        try:
            episodes.append(_encoded(arrays, Codec(spec)))
        except ValueError as error:
            raise UsageError(
                f"The demonstration {name} does not fit the environment: {str(error).rstrip('.')}."
            ) from error
    if not episodes:
        raise UsageError(f"--demos {source} holds no episodes.")
    return episodes


def _from_files(files: list[Path]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for file in files:
        try:
            with file.open("rb") as opened, np.load(opened, allow_pickle=False) as archive:
                arrays = dict(archive)
        except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise UsageError(f"Cannot read the demonstration {file}: {error}") from error
        yield str(file), arrays


def _from_minari(source: str, path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    data = next((folder for folder in (path / "data", path) if (folder / "metadata.json").is_file()), None)
    neither = f"--demos {source} is neither a folder of .npz trajectories nor a local Minari dataset."
    if data is None and path.exists():
        raise UsageError(neither)
    try:
        import minari
    except ImportError as error:
        raise (
            missing_extra(f"The Minari dataset {source}", "minari") if data else UsageError(neither)
        ) from error
    try:
        dataset = minari.MinariDataset(data) if data else minari.load_dataset(source, download=False)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UsageError(f"Cannot read the Minari dataset {source}: {error}" if data else neither) from error
    for episode in dataset.iterate_episodes():
        arrays = _flattened(episode.observations, "observation") | _flattened(episode.actions, "actions")
        arrays |= {"rewards": episode.rewards, "terminated": episode.terminations[-1]}
        if (masks := mask_in_info(episode.infos or {})) is not None:
            arrays["masks"] = masks
        yield f"{source}, episode {episode.id},", arrays


def _flattened(nested: Any, name: str) -> dict[str, Any]:
    if not isinstance(nested, dict | tuple):
        return {name: nested}
    entries = nested.items() if isinstance(nested, dict) else enumerate(nested)
    return {path: leaf for key, inner in entries for path, leaf in _flattened(inner, f"{name}.{key}").items()}


def _encoded(arrays: Mapping[str, Any], codec: Codec) -> Episode:
    """Raises ValueError with the difference."""
    spec = codec.spec

    def column(name: str, rows: int | None = None) -> Any:
        if name not in arrays:
            raise ValueError(f"it has no {name}, only {', '.join(arrays)}")
        if rows is not None and np.shape(arrays[name])[:1] != (rows,):
            raise ValueError(
                f"its {name} should have {rows} rows, but has the shape {np.shape(arrays[name])}"
            )
        return arrays[name]

    rewards = np.asarray(column("rewards"), np.float32).ravel()
    if not (length := len(rewards)):
        raise ValueError("it has no steps")
    parts = tuple(
        np.array([codec.encode_part(raw, part) for raw in column(part.name, length + 1)])
        for part in spec.parts
    )
    if not all(np.isfinite(values).all() for values in (*parts, rewards)):
        raise ValueError("it holds NaN or infinity")
    leaves = [
        (leaf, column(action_name(leaf, "actions"), length)) for leaf in spec.action.parts or [spec.action]
    ]
    actions = np.array(
        [codec.actions.encode(nest([(leaf, raw[t]) for leaf, raw in leaves])) for t in range(length)]
    )
    if spec.action.kind == "box":
        bounded = np.isfinite(codec.actions.low) & np.isfinite(codec.actions.high)
        if np.any(np.abs(actions[:, bounded]) > 1.001):
            raise ValueError(
                f"its actions leave the bounds {list(spec.action.low)} to {list(spec.action.high)}"
            )
    given = column("masks", length + 1) if "masks" in arrays else None
    masks = [
        codec.actions.encode_mask(
            codec.mask_in(tuple(part[t] for part in parts)) if given is None else given[t], ended=True
        )
        for t in range(length + 1)
    ]
    return Episode(parts, np.array(masks), actions, rewards, bool(np.ravel(column("terminated"))[-1]))
