"""Finding and reading demonstrations: tables, the trajectories of `eval --record`, or a Minari dataset."""

import contextlib
import glob
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError, missing_extra
from ...specs import EnvSpec
from ...system.console import notice
from ...system.files import read_json
from ..loading.masks import mask_in_info
from ..spaces.table_codec import folded
from .episodes import Episode, Log, Logs
from .tables.encoding import read_table
from .tables.records import PARQUET, find_header
from .tables.roles import read_columns

_TABLES = (".csv", ".tsv", *PARQUET)
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_BESIDE_A_TRAJECTORY = (".png", ".mp4", ".gif", ".txt")  # The other files that `eval --record` writes.

Named = Iterator[tuple[str, Mapping[str, Any]]]


def read_logs(source: str, spec: EnvSpec | None, columns: Sequence[str] = (), actions: str = "any") -> Logs:
    """`spec` may be None only for a table, whose columns then give one. `actions` is as for `read_table`."""
    path = Path(source).expanduser()
    if path.suffix.lower() in _SPREADSHEETS:
        raise UsageError(f"--demos {source} is a spreadsheet. Save its sheet as CSV.")
    if not path.exists() and (spec is None or path.suffix.lower() in (*_TABLES, ".npz")):
        raise UsageError(f"--demos {source}: there is no such file or folder.")
    if _holds_tables(path):
        return read_table(_tables_in(path, columns), columns, spec, actions)
    if spec is None:
        raise UsageError(
            f"--demos {source} holds no CSV or Parquet table. Other logs need --env, for their spaces."
        )
    if columns:
        notice(f"--columns: not used, because {source} holds no table.")
    return Logs(_read_arrays(source, path, spec), spec)


def recorded_seeds(source: str | None) -> list[int]:
    """The seeds of the episodes that `eval --record` wrote to `source`."""
    path, seeds = Path(source or "").expanduser(), []
    for file in ([path] if path.is_file() else _visible_files(path)) if source else ():
        if file.suffix.lower() == ".npz" and zipfile.is_zipfile(file):
            with contextlib.suppress(KeyError, ValueError, TypeError), np.load(file) as archive:
                seeds.append(int(archive["seed"]))
    return seeds


def _holds_tables(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() in (*_TABLES, ".txt")
    suffixes = {file.suffix.lower() for file in _visible_files(path)}
    return bool(suffixes & {*_TABLES, ".txt"}) and ".npz" not in suffixes and not _minari_data(path)


def _tables_in(path: Path, columns: Sequence[str]) -> list[Path]:
    """In a folder, a .txt file is a table if it has a header with the reward's column."""
    wanted = read_columns(columns).roles["reward"]

    def is_table(file: Path) -> bool:
        if file.suffix.lower() != ".txt":
            return file.suffix.lower() in _TABLES
        with contextlib.suppress(UsageError):
            return folded(wanted[0]) in map(folded, find_header(file, wanted).names)
        return False

    return _files_in(path, is_table, "tables")


def _read_arrays(source: str, path: Path, spec: EnvSpec) -> list[Episode]:
    is_minari = not path.exists() or _minari_data(path)
    episodes, split = [], []
    for name, arrays in _from_minari(source, path) if is_minari else _from_files(path):
        try:
            found = Log(arrays, spec).episodes()
        except ValueError as error:
            raise UsageError(
                f"The demonstration {name} does not fit the environment: {str(error).rstrip('.')}."
            ) from error
        episodes += found
        split += [name] if len(found) > 1 else []
    if not episodes:
        raise UsageError(_neither(source))
    if split:
        notice(
            f"{_some(split)}: split where an episode ends, taking the next observation for a first one. "
            "A step that is truncated there is not trained on, for lack of its last observation."
        )
    return episodes


def _visible_files(folder: Path) -> list[Path]:
    """Links are followed, but a file counts once."""
    found: dict[Path, Path] = {}
    for name in sorted(glob.glob("**", root_dir=folder, recursive=True)):
        if (file := folder / name).is_file() and "__MACOSX" not in file.parts:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _files_in(
    path: Path, is_read: Callable[[Path], bool], kind: str, beside: Sequence[str] = ()
) -> list[Path]:
    """The file itself, or a folder's files that pass `is_read`.

    A notice names the others, unless their suffix is in `beside`.
    """
    if path.is_file():
        return [path]
    files = {file: is_read(file) for file in _visible_files(path)}
    if others := [str(file) for file in files if not files[file] and file.suffix.lower() not in beside]:
        notice(f"--demos reads only {kind} here, and leaves out {_some(others)}.")
    return [file for file in files if files[file]]


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _neither(source: str) -> str:
    return (
        f"--demos {source} is neither a folder with tables or .npz trajectories, nor a local Minari dataset."
    )


def _from_files(path: Path) -> Named:
    for file in _files_in(
        path, lambda file: file.suffix.lower() == ".npz", ".npz files", _BESIDE_A_TRAJECTORY
    ):
        try:
            with file.open("rb") as opened:
                if not zipfile.is_zipfile(opened):
                    raise ValueError(
                        "it is not an .npz archive, or is cut short. Write each episode with "
                        "numpy.savez(file, observation=..., actions=..., rewards=..., terminated=...)."
                    )
                opened.seek(0)
                with np.load(opened, allow_pickle=False) as archive:
                    arrays = {name: _plain_array(archive, name) for name in archive}
        except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
            raise UsageError(f"Cannot read the demonstration {file}: {error}") from error
        yield str(file), arrays


def _plain_array(archive: Mapping[str, np.ndarray], name: str) -> np.ndarray | None:
    """None for Python objects, which only matter if the entry is needed."""
    try:
        return archive[name]
    except ValueError as error:
        if "allow_pickle" in str(error):
            return None
        raise


def _minari_data(path: Path) -> Path | None:
    folders = [folder for folder in (path / "data", path) if (folder / "metadata.json").is_file()]
    return folders[0] if folders and not any(path.glob("*.npz")) else None


def _from_minari(source: str, path: Path) -> Named:
    data = _minari_data(path)
    try:
        import minari
    except ImportError as error:
        raise (
            missing_extra(f"The Minari dataset {source}", "minari") if data else UsageError(_neither(source))
        ) from error
    _require_saved_spaces(source, data or minari.storage.get_dataset_path(source) / "data")
    try:
        dataset = minari.MinariDataset(data) if data else minari.load_dataset(source, download=False)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UsageError(
            f"Cannot read the Minari dataset {source}: {error}" if data else _neither(source)
        ) from error
    spaces = _flattened(dataset.observation_space, "").values()
    if dataset.storage.jpeg_encoding and any(map(minari.dataset.minari_storage.is_image_space, spaces)):
        notice(
            f"Minari stored the pictures of {source} as JPEG, which alters their values. That harms maps and "
            "codes more than photographs. To keep them exact, record with jpeg_encoding=False."
        )
    for episode in dataset.iterate_episodes():
        arrays = _flattened(episode.observations, "observation") | _flattened(episode.actions, "actions")
        arrays |= {"rewards": episode.rewards, "terminated": episode.terminations}
        if (masks := mask_in_info(episode.infos or {})) is not None:
            arrays["masks"] = masks
        yield f"{source}, episode {episode.id},", arrays


def _require_saved_spaces(source: str, data: Path) -> None:
    """Without them, Minari would import and run the environment that the dataset names."""
    metadata = read_json(data / "metadata.json") if (data / "metadata.json").is_file() else None
    if isinstance(metadata, dict) and not {"observation_space", "action_space"} <= metadata.keys():
        raise UsageError(
            f"The Minari dataset {source} has no spaces of its own, so reading it would run the code that it "
            "names. If you trust that, load it with Minari and save it again with its spaces."
        )


def _flattened(nested: Any, name: str) -> dict[str, Any]:
    """The leaves of nested values, or of a nested space, by dotted names."""
    nested = getattr(nested, "spaces", nested)
    if not isinstance(nested, dict | tuple):
        return {name: nested}
    entries = nested.items() if isinstance(nested, dict) else enumerate(nested)
    return {path: leaf for key, inner in entries for path, leaf in _flattened(inner, f"{name}.{key}").items()}
