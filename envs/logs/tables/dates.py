"""The ways in which a column may spell dates and times."""

import contextlib
import functools
import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

_TIME = re.compile(r"[T ,]+(?=\d\d?:\d\d)|(?<=^\d{8})T?(?=\d{4}(?:\d\d)?$)")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+", re.IGNORECASE)
_CLOCK = re.compile(
    r"(\d\d?):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:z|utc|([-+])(\d\d):?(\d\d)?)?", re.IGNORECASE
)
# Date formats, by the name that messages use. Separators are turned into spaces before matching.
_READINGS = {
    "year first": ("%Y %m %d", "%Y%m%d", "%Y %m", "%Y%m", "%Y %b %d"),
    "day first": ("%d %m %Y", "%d%m%Y", "%d %m %y", "%d %b %Y", "%d %B %Y", "%d %b %y", "%m %Y"),
    "month first": ("%m %d %Y", "%m%d%Y", "%m %d %y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y"),
    "with a short year first": ("%y %m %d",),
}
_YEARS = range(1900, 2101)  # Digits without separators count as a date only in these years.


def readings(cells: Sequence[str]) -> tuple[dict[str, np.ndarray], int]:
    """Timestamps for each order of day, month and year that fits every cell.

    If none fits, the second result is the index of the first cell that the best one cannot read.
    """
    with contextlib.suppress(ValueError):
        if cells[0][4:5] == "-":  # ISO 8601, which is far quicker to read.
            moments = map(datetime.fromisoformat, cells)
            return {
                "year first": np.array([x.replace(tzinfo=x.tzinfo or UTC).timestamp() for x in moments])
            }, 0
    found, furthest = {}, 0
    for name, formats in _READINGS.items():
        day, seconds = functools.cache(functools.partial(_day, name, formats)), []
        with contextlib.suppress(ValueError):
            for cell in cells:
                date, *time = _TIME.split(cell, maxsplit=1)
                seconds.append(day(date) + (_seconds(time[0]) if time else 0))
            found[name] = np.array(seconds)
        furthest = max(furthest, len(seconds))
    return found, furthest


def _day(reading: str, formats: Sequence[str], text: str) -> float:
    if text.isdigit():
        text = text.zfill(8) if len(text) == 7 else text  # A spreadsheet drops a leading zero.
        formats = [x for x in formats if " " not in x and len(text) == (8 if "%d" in x else 6)]
    elif "." in text and reading not in ("year first", "day first") and text[0].isdigit():
        formats = []  # Dates with points never have the month first.
    words = " ".join(re.split(r"[-/., ]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _WEEKDAY.sub("", text))))
    for layout in formats:
        with contextlib.suppress(ValueError):
            day = datetime.strptime(words, layout).replace(tzinfo=UTC)
            if day.year in _YEARS or not text.replace(".", "", 1).isdigit():
                return day.timestamp()
    raise ValueError(text)


@functools.lru_cache(maxsize=2**17)
def _seconds(text: str) -> float:
    if not (clock := _CLOCK.fullmatch(text)) or int(clock[1]) > 24 or int(clock[2]) > 59:
        raise ValueError(text)
    hours, minutes, seconds, half, sign, *zone = clock.groups("")
    hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
    ahead = int(f"{sign}1") * (3600 * int(zone[0] or 0) + 60 * int(zone[1] or 0))
    return 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", ".") or 0) - ahead


def may_wrap(cells: Sequence[str]) -> bool:
    """Whether numbers may be dates or times that start again from low values, as 310124 and 235959 do."""
    day, month, sixty = "(0[1-9]|[12]\\d|3[01])", "(0[1-9]|1[0-2])", "[0-5]\\d"
    patterns = (rf"{day}{month}\d\d", rf"{month}{day}\d\d", rf"[0-2]\d{sixty}{sixty}", rf"{day}\.{month}")
    return any(all(re.fullmatch(pattern, cell) for cell in cells) for pattern in patterns)
