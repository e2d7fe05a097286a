"""The ways in which a column may spell numbers. Each function takes the whole column as one text."""

import re
import unicodedata

import numpy as np

END = "\0"  # Follows each cell in a column's text.
MARKS = (".", ",")  # The possible decimal marks.
MISSING = r"(?i:|-|na|nan|n/a|#n/a|null|#[a-z]+[!?]|#div/0!)"
_CURRENCY = "[$€£¥₹₩₽₺₪₫]|US\\$|R\\$|USD|EUR|GBP|JPY|CHF|CNY|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN|MXN|KRW|ZAR"
# An amount with its unit. A word before a whole number makes a name, such as A1 or "zone 3".
_AMOUNT = re.compile(
    rf"[-+(]? ?(?P<before>{_CURRENCY}|[^\W\d]+(?= ?-?\d+[.,]\d))? ?[-+(]?[.,]?\d[\d.,' ]*?(?:[eE][-+]?\d+)?"
    r"-? ?(?P<after>[^\d\s.,()'-]\D{0,11}?)?\)?"
)
_WRAPPED = re.compile(r"""(?:[\w.]*[(\[]+|=?["'])[-+]?[\d.][-+\d.e, ]*(?:[)\]"].*)?|\d+ \d+/\d+""")
_SIGNS = str.maketrans(
    dict.fromkeys("\u2212\u2013", "-") | dict.fromkeys("\xa0\u202f\u2009", " ") | {"\u2019": "'"}
)
_FACTORS = ("%", "k", "K", "M")  # Never stripped as units: 5% could mean 5 or 0.05.


def other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def _column_pattern(mark: str) -> re.Pattern[str]:
    other = other_mark(mark)
    grouped = rf"[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+" + (
        r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    )
    number = rf"[-+]?(?:(?:\d++|{grouped})(?:[{mark}]\d*+)?|[{mark}]\d++)(?:[eE][-+]?\d++)?"
    return re.compile(rf"(?:(?:{number}|{MISSING}){END})*+", re.ASCII)


_COLUMNS = {mark: _column_pattern(mark) for mark in MARKS}


def is_amount(cell: str) -> bool:
    """Whether a cell holds a number, even as 3 kg, tensor(3.5), [3.5] or ="5". Those are no categories."""
    return bool(_AMOUNT.fullmatch(cell.translate(_SIGNS)) or _WRAPPED.fullmatch(cell))


def without_unit(column: str) -> tuple[str, str]:
    """The column with plain minus signs and without a unit that every value has; and that unit."""
    column = column if column.isascii() else unicodedata.normalize("NFKC", column).translate(_SIGNS)
    first = re.search(rf"(?<![^{END}])[^{END}\d]*+\d[^{END}]*", column)
    amount = first and _AMOUNT.fullmatch(first[0])
    unit = (amount["before"] or amount["after"] or "") if amount else ""
    if unit and unit not in _FACTORS:
        bare, count = re.subn(rf" ?{re.escape(unit)} ?", "", column)
        column = bare if count == len(re.findall(rf"\d[^{END}]*", column)) else column
    if "(" in column or f"-{END}" in column:  # Accountants write 5,- for 5, and (5) or 5- for -5.
        column = re.sub(rf"(?<=\d)[.,]-(?={END})", "", column)
        column = re.sub(rf"(?<![^{END}])(?:\(([\d.,' ]+)\)|([\d.,' ]*\d)-)(?={END})", r"-\1\2", column)
    return column, unit


def fitting_cells(column: str, mark: str) -> int:
    """How many cells, from the first on, are numbers with that decimal mark, or are missing."""
    found = _COLUMNS[mark].match(column)
    return column.count(END, 0, found.end() if found else 0)


def marks_that_fit(column: str) -> list[str]:
    """The decimal marks with which every cell can be read. A column with neither gets only the point."""
    marks = MARKS if any(mark in column for mark in MARKS) else MARKS[:1]
    return [mark for mark in marks if fitting_cells(column, mark) == column.count(END)]


def shown_mark(column: str) -> str | None:
    """The decimal mark, if the column has a number that only one of them can read."""
    column = without_unit(column)[0]
    fits = marks_that_fit(column) if any(mark in column for mark in MARKS) else []
    return fits[0] if len(fits) == 1 else None


def parsed(column: str, mark: str) -> np.ndarray:
    """The numbers of a column that this decimal mark fits. NaN stands for a missing value."""
    for separator in f"{other_mark(mark)} '":
        column = column.replace(separator, "")
    cells = column.replace(",", ".").split(END)[:-1]
    try:
        return np.array(cells, np.float64)
    except ValueError:
        return np.array(
            [cell if cell[-1:].isdigit() or cell[-1:] == "." else "nan" for cell in cells], np.float64
        )
