"""The cells of CSV and Parquet files, as DuckDB reads them. An error names its file, column and row."""

import csv
import glob
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from ...errors import UsageError, suggest
from ..spaces.table_codec import folded

_LINES_ABOVE_A_HEADER = 50
_MOST_CATEGORIES = 1024
_FLAGS = {"true": 1, "yes": 1, "1": 1, "1.0": 1, "1,0": 1, "false": 0, "no": 0, "0": 0, "0.0": 0, "0,0": 0}
_NO_VALUE = "('', '-', 'na', 'nan', 'n/a', '#n/a', 'null')"


class Categories(NamedTuple):
    codes: np.ndarray  # Places in `names`; -1 where a cell is empty.
    names: list[str]


class Table:
    """The rows of all `files` that are not empty, with the columns `needed`, and any `optional` ones."""

    def __init__(self, files: Sequence[Path], needed: Sequence[str], optional: Sequence[str]) -> None:
        self._files, self._database = (
            files,
            duckdb.connect(config={"temp_directory": "", "autoinstall_known_extensions": False}),
        )
        names = list(dict.fromkeys([*needed, *optional]))
        self._keys = {name: f"c{number}" for number, name in enumerate(names)}
        self._run(
            f"create table steps (file int, line bigint, {' varchar, '.join(self._keys.values())} varchar)"
        )
        self._run("set TimeZone = 'UTC'")
        self._doubtful_marks: set[str] = set()  # Those that may stand between thousands in such files.
        found = []
        for number, file in enumerate(files):
            try:
                found.append(self._append(number, file, needed))
            except (duckdb.Error, UnicodeDecodeError, csv.Error, OSError) as error:
                cause = str(error).split("Possible fixes")[0].split("Possible Solution")[0].strip()
                advice = " Save it as UTF-8." if "unicode" in cause.lower() or "utf" in cause.lower() else ""
                raise UsageError(
                    f"Cannot read the table {file}: {' '.join(cause.split())[:400]}{advice}"
                ) from error
        self.names = set().union(*found)
        for file, names_there in zip(files, found, strict=True):
            if lacking := self.names - names_there:
                raise UsageError(f"{file} has no column {min(lacking)!r}, which other files have.")
        self.file, self._line = self._fetch("file"), self._fetch("line")
        if not len(self.file):
            raise UsageError(f"{files[0]} has no rows below its header.")

    def _run(self, query: str, *parameters: Any) -> Any:
        return self._database.execute(query, parameters)

    def _fetch(self, expression: str, *parameters: Any) -> np.ndarray:
        return self._run(f"select {expression} as found from steps order by rowid", *parameters).fetchnumpy()[
            "found"
        ]

    def _load(self, file: Path, needed: Sequence[str]) -> tuple[list[str], list[str]]:
        """Into the table `raw`. Gives the header, and what its columns are called there."""
        path = glob.escape(str(file.resolve()))
        if file.suffix.lower() in (".parquet", ".pq"):
            self._run("create or replace table raw as from read_parquet(?)", path)
            header = [column[0] for column in self._run("from raw limit 0").description]
            return header, ['"' + name.replace('"', '""') + '"' for name in header]
        header, delimiter, lines = _find_header(file, needed)
        self._doubtful_marks.add("." if delimiter == ";" else ",")
        columns = [
            f"cell{place}" for place in range(len(header) + 1)
        ]  # One more shows a row that is too long.
        self._run(
            "create or replace table raw as from read_csv(?, delim=?, skip=?, columns=?, auto_detect=false, "
            """header=false, quote='"', escape='"', null_padding=true, strict_mode=false, parallel=false)""",
            *(path, delimiter, lines, dict.fromkeys(columns, "varchar")),
        )
        if found := self._run(
            f"select rowid + 1 from raw where trim({columns[-1]}) != '' limit 1"
        ).fetchone():
            raise UsageError(
                f"{file}, row {found[0]:,} below the header: it has more cells than the header. A cell that "
                f"holds a {delimiter!r} needs quotes around it."
            )
        return header, columns

    def _append(self, number: int, file: Path, needed: Sequence[str]) -> set[str]:
        header, columns = self._load(file, needed)
        places = _places(header, list(self._keys), needed, file)
        cells = ", ".join(
            f"nullif(trim({columns[places[name]]}::varchar), '')" if name in places else "null"
            for name in self._keys
        )
        self._run(
            f"insert into steps select {number}, rowid + 1, {cells} from raw "
            f"where coalesce({cells}) is not null order by rowid"
        )
        return set(places)

    def refuse(self, name: str, wrong: np.ndarray, problem: str) -> None:
        """Raises for the first row that is `wrong`, if there is one."""
        if wrong.any():
            row, count = int(wrong.argmax()), int(wrong.sum())
            (cell,) = self._run(
                f"select {self._keys[name]} from steps order by rowid limit 1 offset {row}"
            ).fetchone()
            others = f" So it is in {count - 1:,} more rows." if count > 1 else ""
            raise UsageError(
                f"{self._files[self.file[row]]}, column {name!r}, row {self._line[row]:,} below the header: "
                f"{'the empty cell' if cell is None else repr(cell)} {problem}.{others}"
            )

    def missing(self, name: str) -> np.ndarray:
        return self._fetch(f"coalesce(lower({self._keys[name]}), '') in {_NO_VALUE}")

    def require(self, name: str, rows: np.ndarray | bool = True) -> None:
        remedy = "is a missing value. Fill it in; a column that flags such rows can be observed too"
        self.refuse(name, self.missing(name) & rows, remedy)

    def _parsed(self, name: str) -> np.ndarray:
        return self._fetch(f"coalesce(try_cast(replace({self._keys[name]}, ',', '.') as double), 'nan')")

    def is_text(self, name: str) -> bool:
        """A few words among numbers are more likely mistakes than categories, as are numbers with units."""
        like_numbers = self._matches(name, r"[-+$€£]* ?[.,]?\d[\d.,' ]*(e[-+]?\d+)?( ?[%$€£]| [^\d ]{1,4})?")
        return bool(like_numbers[~self.missing(name)].mean() < 0.5)

    def _matches(self, name: str, pattern: str) -> np.ndarray:
        return self._fetch(f"coalesce(regexp_full_match({self._keys[name]}, ?, 'i'), false)", pattern)

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a value is missing. The decimal mark may be a comma."""
        values = self._parsed(name)
        is_bad = ~(np.abs(values) < 1e38) & ~self.missing(name)
        self.refuse(name, is_bad, "is not a finite number; leave out units and marks between thousands")
        for mark in sorted(self._doubtful_marks):
            marked = self._matches(name, f".*[{mark}].*")
            if marked.any() and (marked == self._matches(name, rf"-?[1-9]\d{{0,2}}[{mark}]\d{{3}}")).all():
                self.refuse(name, marked, "may have a mark between thousands, which must be left out")
        return values

    def times(self, name: str) -> np.ndarray:
        """Seconds. Only with the year in front is it sure which number is which."""
        values = self._fetch(f"coalesce(epoch(try_cast({self._keys[name]} as timestamptz)), 'nan')")
        is_bad = np.isnan(values) | ~self._matches(name, r"\d{4}[-/].*")
        self.refuse(name, is_bad, "is neither a number nor a date such as 2024-05-31 14:00")
        return values

    def identities(self, name: str) -> np.ndarray:
        """Equal numbers for equal cells."""
        key = self._keys[name]
        return self._fetch(f"dense_rank() over (order by try_cast({key} as double), lower({key}))")

    def categories(self, name: str, known: Sequence[str] = ()) -> Categories:
        """With `known`, those are all that may occur."""
        key = self._keys[name]
        present = f"coalesce(lower({key}), '') not in {_NO_VALUE}"
        spellings = (
            f"select mode({key}) from steps where {present} group by lower({key}) order by lower({key})"
        )
        found = [text for (text,) in self._run(f"{spellings} limit {_MOST_CATEGORIES + 1}").fetchall()]
        if len(found) > _MOST_CATEGORIES:
            raise UsageError(
                f"The column {name!r} has over {_MOST_CATEGORIES:,} different texts, too many to learn."
            )
        ranks = self._fetch(
            f"if({present}, dense_rank() over (partition by {present} order by lower({key})), 0)"
        )
        names = list(known or found)
        places = {folded(text): place for place, text in enumerate(names)}
        codes = np.array([-1, *(places.get(folded(text), -2) for text in found)])[ranks]
        self.refuse(name, codes == -2, f"is not among {', '.join(names[:12])}")
        return Categories(codes, names)

    def flags(self, name: str) -> np.ndarray:
        """False where a value is missing."""
        codes, names = self.categories(name)
        values = np.array([*(_FLAGS.get(folded(text), -1) for text in names), 0])[codes]
        self.refuse(name, values < 0, "is not true or false")
        return values > 0

    def close(self) -> None:
        self._database.close()


def _find_header(file: Path, needed: Sequence[str]) -> tuple[list[str], str, int]:
    """The row that has most of the names, the delimiter that parts them, and the lines up to its end.

    DuckDB's own guess takes a padded title for the header, and one uneven row for the end of a title.
    """
    with file.open(encoding="utf-8-sig", newline="") as text:
        lines = list(itertools.islice(text, _LINES_ABOVE_A_HEADER))
    candidates = [
        (next(csv.reader([line], delimiter=delimiter), []), delimiter, number)
        for number, line in enumerate(lines or [""], 1)
        for delimiter in ",;\t|"
    ]
    wanted = set(map(folded, needed))
    return max(candidates, key=lambda found: (len(wanted & set(map(folded, found[0]))), len(found[0])))


def _places(header: list[str], names: list[str], needed: Sequence[str], file: Path) -> Mapping[str, int]:
    places = {}
    for name in names:
        alike = [place for place, cell in enumerate(header) if folded(cell) == folded(name)]
        alike = [place for place in alike if header[place].strip() == name] or alike
        if len(alike) > 1:
            raise UsageError(f"{file} has {len(alike)} columns called {name!r}. Rename all but one.")
        if alike:
            places[name] = alike[0]
        elif name in needed:
            raise UsageError(
                f"{file} has no column {name!r}.{suggest(name, header)} Its header seems to be: "
                f"{', '.join(filter(None, header[:40])) or 'empty'}. Name them with --columns ROLE=NAME."
            )
    return places
