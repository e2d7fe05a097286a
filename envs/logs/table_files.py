"""The cells of CSV and Parquet files, as DuckDB reads them. An error names its file, column and row."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from ...errors import UsageError, suggest
from ..spaces.table_codec import folded

_ROWS_ABOVE_A_HEADER = 50
_MOST_CATEGORIES = 1024
_FLAGS = {"true": 1, "yes": 1, "1": 1, "1.0": 1, "1,0": 1, "false": 0, "no": 0, "0": 0, "0.0": 0, "0,0": 0}
_NO_VALUE = "('', 'nan', 'n/a', '#n/a', 'null')"


class Categories(NamedTuple):
    codes: np.ndarray  # Places in `names`; -1 where a cell is empty.
    names: list[str]


class Table:
    """The rows of all `files` that are not empty, with the columns `needed`, and any `optional` ones."""

    def __init__(self, files: Sequence[Path], needed: Sequence[str], optional: Sequence[str]) -> None:
        self._files, self._database = files, duckdb.connect(config={"temp_directory": ""})
        names = list(dict.fromkeys([*needed, *optional]))
        self._keys = {name: f"c{number}" for number, name in enumerate(names)}
        self._run(
            f"create table steps (file int, line bigint, {' varchar, '.join(self._keys.values())} varchar)"
        )
        found = []
        for number, file in enumerate(files):
            try:
                found.append(self._append(number, file, needed))
            except duckdb.Error as error:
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

    def _fetch(self, expression: str) -> np.ndarray:
        return self._run(f"select {expression} as found from steps order by rowid").fetchnumpy()["found"]

    def _append(self, number: int, file: Path, needed: Sequence[str]) -> set[str]:
        is_parquet = file.suffix.lower() in (".parquet", ".pq")
        # All as text, and with no header: a title may be padded to look like one.
        reader = (
            "read_parquet(?)" if is_parquet else "read_csv(?, header=false, all_varchar=true, comment='')"
        )
        self._run(f"create or replace table raw as select * from {reader}", glob.escape(str(file.resolve())))
        top = self._run(f"select * from raw limit {_ROWS_ABOVE_A_HEADER}")
        columns = [column[0] for column in top.description]
        header_row, header = (-1, columns) if is_parquet else _find_header(top.fetchall(), needed)
        places = _places(header, list(self._keys), needed, file)
        quoted = {name: '"' + columns[place].replace('"', '""') + '"' for name, place in places.items()}
        cells = [
            f"nullif(trim({quoted[name]}::varchar), '')" if name in quoted else "null" for name in self._keys
        ]
        self._run(
            f"insert into steps select {number}, rowid - ({header_row}), {', '.join(cells)} from raw "
            f"where rowid > {header_row} and coalesce({', '.join(cells)}) is not null order by rowid"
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
        """A few words among numbers are more likely mistakes than categories."""
        return bool(np.isnan(self._parsed(name)[~self.missing(name)]).mean() > 0.5)

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a value is missing. The decimal mark may be a comma."""
        values, key = self._parsed(name), self._keys[name]
        is_bad = ~(np.abs(values) < 1e38) & ~self.missing(name)
        self.refuse(name, is_bad, "is not a finite number; leave out units and marks between thousands")
        commas = self._fetch(f"coalesce(contains({key}, ','), false)")
        if commas.any() and not commas.all():
            like_thousands = self._fetch(
                f"coalesce(regexp_full_match({key}, '-?[1-9]\\d{{0,2}},\\d{{3}}(\\.\\d*)?'), false)"
            )
            if (like_thousands == commas).all():
                self.refuse(
                    name, commas, "may have a decimal comma or a mark between thousands; leave such marks out"
                )
        return values

    def times(self, name: str) -> np.ndarray:
        """Seconds."""
        values = self._fetch(f"coalesce(epoch(try_cast({self._keys[name]} as timestamp)), 'nan')")
        self.refuse(name, np.isnan(values), "is neither a number nor a date such as 2024-05-31 14:00")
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


def _find_header(rows: list[tuple[Any, ...]], needed: Sequence[str]) -> tuple[int, list[str]]:
    """The first of the rows that has most of the names."""
    cells = [[cell or "" for cell in row] for row in rows] or [[]]
    matches = [len({folded(cell) for cell in row} & set(map(folded, needed))) for row in cells]
    return matches.index(max(matches)), cells[matches.index(max(matches))]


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
                f"{file} has no column {name!r}.{suggest(name, header)} Its first full row has: "
                f"{', '.join(filter(None, header[:40])) or 'nothing'}. Say what each is with --columns "
                "ROLE=NAME. If that is not its header, some rows have more or fewer cells than others."
            )
    return places
