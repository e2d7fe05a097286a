"""The records of one CSV or Parquet file, as text. A record that is not plainly one row is an error."""

import array
import collections
import contextlib
import csv
import glob
import importlib.util
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....errors import UsageError, missing_extra
from ...spaces.table_codec import folded
from .numbers import END

PARQUET = (".parquet", ".pq")
_LINES_ABOVE_A_HEADER = 50
_CHUNK = 20_000  # Records. As Python's strings, cells take ten times the room that they have in the file.
_QUOTES = 'Remove it; or put the cell in quotes, and write each quote in it twice, as in "5"" disk".'


class Header(NamedTuple):
    names: list[str]
    delimiter: str = ""  # Empty for Parquet.
    above: int = 0  # The number of lines before the header.
    end: int = 0  # The number of lines up to its end.


class Records(NamedTuple):
    """A column is one text, in which each cell is stripped and followed by `END`."""

    columns: list[str]
    lines: np.ndarray  # Where each row starts in its file.
    samples: list[str]  # The first cells of every column, also of those that were not asked for.
    typed: frozenset[int]  # The columns that the file itself declares to be numbers.
    last_label: tuple[int, str]  # The place and the text of the last row's first cell that is not empty.
    skipped: collections.Counter[str]  # Counts of the records that were skipped, by reason.


@contextlib.contextmanager
def _reading(file: Path, *others: type[Exception]) -> Iterator[None]:
    errors: tuple[type[Exception], ...] = (OSError, *others)
    try:
        yield
    except UnicodeDecodeError as error:
        raise UsageError(f"Cannot read the table {file}: {error}. Save it as UTF-8.") from error
    except errors as error:
        raise UsageError(f"Cannot read the table {file}: {' '.join(str(error).split())[:400]}") from error


@contextlib.contextmanager
def _parquet(file: Path) -> Iterator[Callable[[str], Any]]:
    """Gives a function that selects columns."""
    if not importlib.util.find_spec("duckdb"):
        raise missing_extra(f"The table {file}", "logs")
    import duckdb

    config: Any = {"temp_directory": "", "autoinstall_known_extensions": False}
    with _reading(file, duckdb.Error), duckdb.connect(config=config) as database:
        database.execute("set TimeZone = 'UTC'")
        # With partitioning, a folder called reward=1 would replace that column.
        yield lambda columns: database.execute(
            f"select {columns} from read_parquet(?, hive_partitioning = false)",
            [glob.escape(str(file.resolve()))],
        )


def find_header(file: Path, wanted: Sequence[str]) -> Header:
    """In a text file, the header is the record with the most `wanted` names; the first, if several tie."""
    if file.suffix.lower() in PARQUET:
        with _parquet(file) as select:
            return Header([column[0] for column in select("*").description])
    with _reading(file), file.open(encoding="utf-8-sig", newline="") as text:
        lines = list(itertools.islice(text, _LINES_ABOVE_A_HEADER + 10))
    names, candidates = set(map(folded, wanted)), [((0, False, 0), Header([], ","))]
    for start, delimiter in itertools.product(range(min(len(lines), _LINES_ABOVE_A_HEADER)), ",;\t|"):
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
        with contextlib.suppress(csv.Error):
            header = Header(next(reader), delimiter, start, start + reader.line_num)
            matches = names & {folded(piece) for cell in header.names for piece in [cell, *cell.split(",")]}
            exact = names & set(map(folded, header.names))
            candidates.append(
                ((len(exact) + len(matches) * bool(exact), len(header.names) > 1, -start), header)
            )
    return max(candidates, key=lambda candidate: candidate[0])[1]


def read_records(file: Path, header: Header, places: Sequence[int]) -> Records:
    """Read the columns whose indices are `places`."""
    skipped, pieces, samples = collections.Counter[str](), [list[str]() for _ in places], list[str]()
    lines, typed = array.array("q"), set[int]()
    chunks = (
        _text_chunks(file, header, lines, skipped)
        if header.delimiter
        else _parquet_chunks(file, places, typed)
    )
    count, label = 0, (-1, "")
    for columns in chunks:
        texts = [END.join([*map(str.strip, cells), ""]) for cells in (columns[place] for place in places)]
        if any(text.count(END) != len(columns[places[0]]) for text in texts):
            raise UsageError(f"Cannot read the table {file}: it holds NUL bytes. Save it as UTF-8.")
        for piece, text in zip(pieces, texts, strict=True):
            piece.append(text if text.isascii() else re.sub("[\u200b\u2060\ufeff]", "", text))  # Invisible.
        if not count and header.delimiter:
            samples = [END.join([*map(str.strip, cells[:1000]), ""]) for cells in columns]
        if header.delimiter:
            label = next(
                (place, cells[-1].strip()) for place, cells in enumerate(columns) if cells[-1].strip()
            )
        count += len(columns[places[0]])
    numbers = np.array(lines) if header.delimiter else np.arange(1, count + 1)
    return Records(list(map("".join, pieces)), numbers, samples, frozenset(typed), label, skipped)


def _parquet_chunks(file: Path, places: Sequence[int], typed: set[int]) -> Iterator[Any]:
    with _parquet(file) as select:
        types = [str(column[1]) for column in select("*").description]
        typed.update(at for at, place in enumerate(places) if types[place] != "VARCHAR")
        cells = select(", ".join(f"coalesce(#{place + 1}::varchar, '')" for place in places))
        while rows := cells.fetchmany(_CHUNK):
            yield dict(zip(places, zip(*rows, strict=True), strict=True))


def _text_chunks(file: Path, header: Header, lines: Any, skipped: collections.Counter[str]) -> Iterator[Any]:
    """The cells of some rows at a time, by column. It adds each row's place to `lines`."""
    names, delimiter, rows, width, line = header.names, header.delimiter, [], 0, header.end + 1

    def refusal(problem: str) -> UsageError:
        return UsageError(f"{file}, line {line:,}: {problem}")

    with _reading(file), file.open(encoding="utf-8-sig", newline="") as text:
        _check_title(file, header, list(itertools.islice(text, header.end))[: header.above], skipped)
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for record in reader:
                end = header.end + reader.line_num
                if end > line and _holds_rows(record, delimiter, len(names)):
                    raise refusal(f"a quote opens here, and takes in the rows up to line {end:,}. {_QUOTES}")
                if not (record and record[0].strip()) and not "".join(record).strip():
                    skipped["empty"] += 1
                elif record[0].lstrip("\ufeff") == names[0] and record[1:] == names[1:]:
                    skipped["that repeat the header"] += 1
                else:
                    if len(record) != width or (width > len(names) and "".join(record[len(names) :]).strip()):
                        if width or "".join([*record[len(names) :], *names[len(record) :]]).strip():
                            raise refusal(_misfit(record, width, header))
                        width = len(record)  # A delimiter may end every row, or only the header.
                    rows.append(record)
                    lines.append(line)
                    if len(rows) == _CHUNK:
                        yield list(zip(*rows, strict=True))
                        rows = []
                line = end + 1
        except csv.Error as error:
            raise refusal(f"the row cannot be read ({error}). A quote may be left open. {_QUOTES}") from error
    if rows:
        yield list(zip(*rows, strict=True))


def _holds_rows(record: list[str], delimiter: str, width: int) -> bool:
    """Whether a record has swallowed other rows, as happens between two stray quotes."""
    return sum(line.count(delimiter) >= width - 1 for line in delimiter.join(record).splitlines()) > 1


def _misfit(record: list[str], width: int, header: Header) -> str:
    usual = (
        f"the rows above have {width}"
        if width not in (0, len(header.names))
        else f"the header has {len(header.names)}"
    )
    advice = f"A cell that holds a {header.delimiter!r} needs quotes around it."
    if len(record) < max(width, len(header.names)):
        advice = "Its values may be in the wrong columns."
    return f"the row has {len(record)} cells, but {usual}. {advice}"


def _check_title(file: Path, header: Header, above: list[str], skipped: collections.Counter[str]) -> None:
    for number, line in enumerate(above, 1):
        cells = [cell.strip(' "\r\n') for cell in line.split(header.delimiter)]
        numbers = sum(bool(re.fullmatch(r"[-+]?\d[\d.,]*", cell)) for cell in cells)
        if len(cells) >= len(header.names) and numbers > 1 and all(cells[: len(header.names) - 1]):
            raise UsageError(
                f"{file}, line {number}: it looks like a row, but is above the header. Move it, or remove it."
            )
        skipped["above the header"] += 1
