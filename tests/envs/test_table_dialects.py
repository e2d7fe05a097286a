"""Random logs, saved in random ways. Each gives the clean result, or an error that names the place."""

import csv
import io
import random
import re
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from beliefrl import UsageError
from beliefrl.envs.logs.reading import read_logs

COLUMNS = ["episode=shop", "step=when", "observation=stock,sky", "action=order", "reward=profit"]
HEADER = ["shop", "when", "stock", "sky", "order", "profit", "note"]
NOTES = ["", "fine", "late, again", 'a 5" disk', "two\nlines", "a;b\tc", "=1+1"]
STEPS = [
    None,
    "%Y-%m-%d %H:%M",
    "%d.%m.%Y",
    "%m/%d/%Y",
    "%d/%m/%Y %H:%M:%S",
    "%Y%m%d",
    "%d %b %Y",
    "%B %d, %Y",
]


def draw_log(draw):
    """Episodes of rows. A day above 12, and decimals in each reward, make every dialect unambiguous."""
    return [
        [
            (
                day,
                draw.randint(-3000, 3000) * draw.choice([1, 1000]),
                draw.choice(["rain", "s\xfcn"]),
                5 * (day % 3),
                draw.randint(-999, 999) * 2.5 + 0.25,
            )
            for day in range(draw.randint(2, 5))
        ]
        for _ in range(draw.randint(1, 4))
    ]


def draw_files(log, draw):
    """Each file's rows of cells, and how to write them."""
    names = draw.choice([[1, 2, 3, 10], ["Ab", "aB", "ab", "b c"], [10**17 + at for at in range(4)]])
    layout, rows = draw.choice(STEPS), []
    for name, episode in zip(names, log, strict=False):
        for day, *values in episode:
            when = format(datetime(2023, 12, 29) + timedelta(day), layout) if layout else day
            rows.append([name, when, *values, draw.choice(NOTES)])
    draw.shuffle(rows)
    cut = draw.choice([len(rows), draw.randint(1, len(rows))])
    unit = draw.choice(["{}", "{}", "{} kg", "${}"])
    for part in filter(None, (rows[:cut], rows[cut - draw.randint(0, 1) :])):
        mark, group = draw.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0"), (".", "'")])
        marks = str.maketrans({".": mark, ",": group, "-": draw.choice("-\u2212")})
        order = draw.sample(range(7), 7)
        cells = [
            [
                name,
                when,
                unit.format(f"{stock:,}".translate(marks)),
                sky,
                action,
                f"{profit:,}".translate(marks),
                note,
            ]
            for name, when, stock, sky, action, profit, note in part
        ]
        header = [draw.choice([str.lower, str.upper, str.title])(name) for name in HEADER]
        options = {
            "delimiter": draw.choice(",;\t|"),
            "quoting": draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        }
        yield [[str(row[at]) for at in order] for row in [header, *cells]], options


def as_lines(rows, options):
    text = io.StringIO()
    for row in rows:
        csv.writer(text, **options).writerow(row)
        yield text.getvalue().removesuffix("\r\n")
        text.seek(0)
        text.truncate()


def damage(lines, delimiter, draw):
    """To a row after the first, in a way that leaves no other valid log."""
    at = draw.randrange(1, len(lines))
    line, cut = lines[at], lines[at].find(delimiter)
    kind = draw.choice(["quote", "two quotes", "extra cell", "lost delimiter", "cut short", "footer"])
    if kind in ("quote", "two quotes"):
        lines[at] = '"' + line
        lines[-1] += '"' * (kind == "two quotes")
    elif kind == "footer":
        lines.append("Exported on Monday")
    else:
        shorter = line[:cut] + line[cut + 1 :] if kind == "lost delimiter" else line[: cut + 1] + "7"
        lines[at] = f"7{delimiter}{line}" if kind == "extra cell" else shorter


def save(log, draw, is_damaged):
    shutil.rmtree("logs", ignore_errors=True)
    Path("logs").mkdir()
    for number, (rows, options) in enumerate(draw_files(log, draw)):
        lines = list(as_lines(rows, options))
        if is_damaged and not number:
            damage(lines, options["delimiter"], draw)
        title = draw.choice([[], [], ["Orders, 2024", ""], ['"Orders\nin full"'], [options["delimiter"] * 6]])
        lines.insert(draw.randint(1, len(lines)), draw.choice(["", options["delimiter"] * 6]))
        end = draw.choice(["\n", "\r\n", "\r"])
        text = end.join([*title, *lines]) + draw.choice(["", end])
        Path(f"logs/{number}.csv").write_bytes(text.encode(draw.choice(["utf-8", "utf-8-sig"])))


def read_back():
    episodes, spec, _ = read_logs("logs", None, COLUMNS, "discrete")
    skies, orders = spec.table.categories[1], spec.table.choices[0]
    return [
        [
            (day, seen[0], skies[seen[1:].argmax()], orders[action], reward)
            for day, (seen, (action,), reward) in enumerate(
                zip(each.observations[0], each.actions, each.rewards, strict=False)
            )
        ]
        for each in episodes
    ]


@pytest.mark.parametrize("seeds", [range(start, start + 100) for start in (0, 100, 200)])
def test_an_undamaged_log_gives_exactly_the_clean_result(seeds):
    for seed in seeds:
        log = draw_log(draw := random.Random(seed))
        save(log, draw, is_damaged=False)
        assert read_back() == log, seed


def test_a_damaged_log_gives_the_clean_result_or_names_the_place():
    refused = 0
    for seed in range(400):
        log = draw_log(draw := random.Random(seed))
        save(log, draw, is_damaged=True)
        try:
            assert read_back() == log, seed
        except UsageError as error:
            assert re.search(r"logs.0\.csv, line \d+", str(error)), seed
            refused += 1
    assert refused > 300
