"""The rows of several files as one table, in which each column's type is decided once, from all its cells."""

import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from ....errors import UsageError, suggest
from ...spaces.table_codec import folded
from . import dates, numbers
from .numbers import END
from .records import Header, Records, find_header, read_records
from .roles import Roles, fitted_to

_MOST_CATEGORIES = 1024
_FLAGS = dict.fromkeys(["true", "yes", "y", "t", "wahr", "x", "1", "1.0", "1,0"], 1) | dict.fromkeys(
    ["false", "no", "n", "f", "falsch", "0", "0.0", "0,0"], 0
)
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|average|mean|summe|gesamt)( .*|:)?|.* total", re.IGNORECASE)
_MISSING = re.compile(rf"(?<![^{END}]){numbers.MISSING}{END}")


class Categories(NamedTuple):
    codes: np.ndarray  # Places in `names`; -1 where a cell is empty.
    names: list[str]


class _File(NamedTuple):
    path: Path
    header: Header
    cells: dict[str, str]  # By column, as `Records` has them.
    records: Records


class Table:
    """`file` has each row's file number, `kinds` each column's type, and `skipped` counts unused records."""

    def __init__(self, paths: Sequence[Path], given: Roles) -> None:
        wanted = [name for names in given.values() for name in names]
        headers = {path: find_header(path, wanted) for path in paths}
        self.roles = fitted_to([name for header in headers.values() for name in header.names], given)
        self.skipped, self.kinds = collections.Counter[str](), dict[str, str]()
        self._files: list[_File] = []
        seen = set()
        for path, header in headers.items():
            file = self._without_totals(self._read(path, header))
            if (content := tuple(file.cells.values())) in seen:
                self.skipped["in a copy of another file"] += len(file.records.lines)
            elif len(file.records.lines):
                self._files.append(file)
            seen.add(content)
            self.skipped += file.records.skipped
        if not self._files:
            raise UsageError(f"{paths[0]} has no rows below its header.")
        self.paths = [file.path for file in self._files]
        self._lines = np.concatenate([file.records.lines for file in self._files])
        self.file = np.repeat(range(len(self._files)), [len(file.records.lines) for file in self._files])
        self.missing, self.numbers = functools.cache(self._missing), functools.cache(self._numbers)
        self.is_text, self._distinct = functools.cache(self._is_text), functools.cache(self._find_distinct)

    def _read(self, path: Path, header: Header) -> _File:
        names = list(dict.fromkeys(name for names in self.roles.values() for name in names))
        records = read_records(path, header, [_place(header.names, name, path) for name in names])
        return _File(path, header, dict(zip(names, records.columns, strict=True)), records)

    def _without_totals(self, file: _File) -> _File:
        """Drop rows of sums: a word such as Total as their episode or step, or leading the last row."""
        place, label = file.records.last_label
        used = {folded(name) for role in ("observation", "action") for name in self.roles[role]}
        is_total = _TOTAL.fullmatch(label) and folded(file.header.names[place]) not in used
        totals = {len(file.records.lines) - 1} if is_total else set()
        for name in (*self.roles.get("episode", ()), *self.roles.get("step", ())):
            cells = file.cells[name].split(END)
            labels = {cell for cell in set(cells) if cell[:1].isalpha() or cell[-1:].isalpha()}
            totals |= {cells.index(x) for x in labels if _TOTAL.fullmatch(x) and cells.count(x) == 1}
        if not totals:
            return file
        self.skipped["of totals"] += len(totals)
        kept = {
            name: END.join(cell for row, cell in enumerate(column.split(END)) if row not in totals)
            for name, column in file.cells.items()
        }
        return file._replace(
            cells=kept, records=file.records._replace(lines=np.delete(file.records.lines, list(totals)))
        )

    def refuse_sums(self) -> None:
        """Refuse a last row that is the sum of the rows above it, which finds totals under any label."""
        names = [x for role in ("reward", "observation") for x in self.roles[role] if not self.is_text(x)]
        for start, end in itertools.pairwise(np.searchsorted(self.file, range(len(self.paths) + 1))):
            columns = [self.numbers(name)[start:end] for name in names]
            are_sums = [
                np.count_nonzero(x) > 2 and np.isclose(x[-1], np.nansum(x[:-1]), atol=0) for x in columns
            ]
            if len(names) > 1 and all(are_sums):
                self.fail(
                    names[0],
                    end - 1,
                    "is the sum of the rows above it, as the others of its row are. Remove the totals",
                )

    def _column(self, name: str) -> str:
        return "".join(file.cells[name] for file in self._files)

    def cells(self, name: str) -> list[str]:
        return self._column(name).split(END)[:-1]

    def place(self, row: int) -> str:
        file = self._files[self.file[row]]
        return f"{file.path}, {'line' if file.header.delimiter else 'row'} {self._lines[row]:,}"

    def fail(self, name: str, row: int, problem: str) -> NoReturn:
        cell = self.cells(name)[row]
        raise UsageError(
            f"{self.place(row)}, column {name!r}: {repr(cell) if cell else 'the empty cell'} {problem}."
        )

    def refuse(self, name: str, wrong: np.ndarray, problem: str) -> None:
        """Raises for the first row that is `wrong`, if there is one."""
        if count := int(wrong.sum()):
            self.fail(
                name, int(wrong.argmax()), problem + f". So it is in {count - 1:,} more rows" * (count > 1)
            )

    def _missing(self, name: str) -> np.ndarray:
        column, flags, row, start = self._column(name), np.zeros(len(self.file), bool), 0, 0
        is_literal = name in self.roles.get("category", ())  # NA may be North America.
        for found in _MISSING.finditer(column):
            row, start = row + column.count(END, start, found.start()), found.start()
            flags[row] = not is_literal or found[0] == END
        return flags

    def require(self, name: str, rows: np.ndarray | bool = True) -> None:
        remedy = "is a missing value. Fill it in; a column that flags such rows can be observed too"
        self.refuse(name, self.missing(name) & rows, remedy)

    def _find_distinct(self, name: str) -> Categories:
        """A column's distinct texts, in order of appearance. Both Unicode forms of a letter count as one."""
        places: dict[str, int] = {}
        cells = unicodedata.normalize("NFC", self._column(name)).split(END)[:-1]
        return Categories(np.array([places.setdefault(cell, len(places)) for cell in cells]), list(places))

    def _is_text(self, name: str) -> bool:
        """A few words among many numbers are more likely mistakes than categories."""
        if name in self.roles.get("category", ()):
            return True
        if all(numbers.marks_that_fit(numbers.without_unit(file.cells[name])[0]) for file in self._files):
            return False
        present = [text for text in self._distinct(name).names if not re.fullmatch(numbers.MISSING, text)]
        if dates.readings(present)[0]:
            self.fail(
                name,
                int(self.missing(name).argmin()),
                "is a date. Name it as the step, or observe its weekday or month",
            )
        return 2 * sum(map(numbers.is_amount, present)) < len(present)

    def _numbers(self, name: str) -> np.ndarray:
        """NaN where a value is missing."""
        pieces, units = [], set[str]()
        for number, file in enumerate(self._files):
            column, unit = numbers.without_unit(file.cells[name])
            start, marks = int(np.searchsorted(self.file, number)), numbers.marks_that_fit(column)
            if not marks and set(map(folded, self._distinct(name).names)) <= {"true", "false", ""}:
                return np.where(self.missing(name), np.nan, self.flags(name))
            if not marks:
                may_be_text = name in (*self.roles["observation"], *self.roles["action"])
                advice = f". If the column holds categories, add --columns category={name}" * may_be_text
                row = start + max(numbers.fitting_cells(column, mark) for mark in numbers.MARKS)
                self.fail(
                    name,
                    row,
                    f"is not a plain number{advice}",
                )
            if len(marks) > 1 and not (marks := self._marks_of(file, name)):
                row = start + column.count(
                    END, 0, min(at for at in map(column.find, numbers.MARKS) if at >= 0)
                )
                self.fail(
                    name,
                    row,
                    "may have a decimal mark or one between thousands, and no other number tells. Leave out "
                    "marks between thousands, or write one number with four decimals",
                )
            if len(marks) == 1 and self._is_odd_one_out(file, name, marks[0]):
                row = start + numbers.fitting_cells(column, numbers.other_mark(marks[0]))
                self.fail(name, row, "has another decimal mark than the other columns have")
            pieces.append(numbers.parsed(column, marks[0]))
            if len(units := units | ({unit} - {""})) > 1:
                self.fail(name, start, "has another unit than an earlier file has")
        values = np.concatenate(pieces)
        self.refuse(name, np.abs(values) >= 1e38, "is too large a number")
        self.kinds[name] = " in ".join(["numbers", *units])
        return values

    def _is_odd_one_out(self, file: _File, name: str, mark: str) -> bool:
        """Whether a slip such as 2162,000 may have turned a column's thousands into decimals."""
        other, column = numbers.other_mark(mark), file.cells[name]
        if mark not in column or other in column or re.search(rf"[{mark}](?!\d{{3}}(?!\d))", column):
            return False
        return any(other in cells and numbers.shown_mark(cells) == other for cells in file.cells.values())

    def _marks_of(self, file: _File, name: str) -> list[str]:
        """For a column in which 1,200 or 1.200 could be read in two ways; none if the file does not tell."""
        if list(file.cells).index(name) in file.records.typed:
            return ["."]
        shown = set(map(numbers.shown_mark, file.cells.values())) - {None}
        shown = shown or set(map(numbers.shown_mark, file.records.samples)) - {None}
        if not shown and file.header.delimiter == "," and "," not in file.cells[name]:
            return ["."]  # A file with decimal commas would use another delimiter.
        return [mark for mark in numbers.MARKS if shown == {mark}]

    def times(self, name: str) -> tuple[np.ndarray, bool]:
        """The numbers of steps, or seconds; and whether they are dates."""
        codes, texts = self._distinct(name)
        found, misfit = dates.readings(texts)
        if not found:
            if not numbers.is_amount(texts[0]) or (misfit and not texts[0].isdigit()):
                self.fail(
                    name,
                    int((codes == misfit).argmax()),
                    "is neither a number nor a date, if all are to have one form, such as 2024-05-31 14:00",
                )
            return self.numbers(name), False
        (reading, seconds), *others = found.items()
        for other, differing in ((other, values != seconds) for other, values in others):
            self.refuse(
                name,
                differing[codes],
                f"can be read {reading} or {other}, and no other date tells. Write dates as 2024-05-31",
            )
        self.kinds[name] = f"dates, {reading}"
        return seconds[codes], True

    def identities(self, name: str) -> np.ndarray:
        """Each row's rank among the column's sorted names. Letter case counts, and 7.0 is 7."""
        codes, texts = self._distinct(name)
        self.refuse(
            name, np.isin(texts, ['"', "''", "\u3003"])[codes], "stands for the name above it. Write that out"
        )
        is_rounded = np.array([bool(re.fullmatch(r"\d[.,]\d{1,5}E\+\d\d", text)) for text in texts])
        self.refuse(
            name, is_rounded[codes], "is a name that a spreadsheet has rounded. Save the column as text"
        )
        if all(re.fullmatch(r"-?\d+([.,]0{1,2})?", text) for text in texts):
            texts = [re.sub(r"[.,]0+", "", text) for text in texts]
        ranks = {
            text: rank for rank, text in enumerate(sorted(set(texts), key=lambda text: (len(text), text)))
        }
        self.kinds[name] = f"{len(ranks):,} names"
        return np.array([ranks[text] for text in texts])[codes]

    def categories(self, name: str, known: Sequence[str] = (), also: str | None = None) -> Categories:
        """A column as categories, ignoring letter case.

        If `known` names are given, no others may occur. Otherwise those of the column `also` are included.
        """
        codes, texts = self._distinct(name)
        spellings = {folded(text): text for text in self.categories(also).names} if also else {}
        counts = np.bincount(codes[~self.missing(name)], minlength=len(texts))
        for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
            spellings.setdefault(folded(texts[code]), texts[code])
        if len(spellings) > _MOST_CATEGORIES:
            raise UsageError(
                f"The column {name!r} has over {_MOST_CATEGORIES:,} different texts, too many to learn."
            )
        names = list(known) or [spellings[key] for key in sorted(spellings)]
        places = {folded(text): place for place, text in enumerate(names)}
        codes = np.where(
            self.missing(name), -1, np.array([places.get(folded(text), -2) for text in texts])[codes]
        )
        self.refuse(name, codes == -2, f"is not among {', '.join(names[:12])}")
        self.kinds[name] = f"{len(names):,} categories"
        return Categories(codes, names)

    def flags(self, name: str) -> np.ndarray:
        """False where a value is missing."""
        codes, texts = self._distinct(name)
        values = np.where(
            self.missing(name), 0, np.array([_FLAGS.get(folded(text), -1) for text in texts])[codes]
        )
        self.refuse(name, values < 0, "is not true or false")
        self.kinds[name] = "true or false"
        return values > 0

    def values(self, name: str) -> np.ndarray:
        """Numbers that are equal where the cells mean the same. NaN stands for a missing value."""
        if not self.is_text(name):
            return self.numbers(name)
        return np.where(self.missing(name), np.nan, self.categories(name).codes)


def _place(header: list[str], name: str, file: Path) -> int:
    alike = [place for place, cell in enumerate(header) if folded(cell) == folded(name)]
    alike = [place for place in alike if header[place].strip() == name] or alike
    if len(alike) > 1:
        raise UsageError(f"{file} has {len(alike)} columns called {name!r}. Rename all but one.")
    if not alike:
        raise UsageError(
            f"{file} has no column {name!r}.{suggest(name, header)} Its header seems to be: "
            f"{', '.join(filter(None, header[:40])) or 'empty'}. Name them with --columns ROLE=NAME."
        )
    return alike[0]
