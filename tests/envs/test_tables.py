"""Tables as people really save them."""

import tracemalloc
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pytest
from gymnasium import spaces
from kit import assert_same

from beliefrl import UsageError
from beliefrl.envs.logs.reading import read_logs
from beliefrl.envs.spaces import read_spaces
from beliefrl.envs.spaces.codec import Codec
from beliefrl.envs.spaces.table_codec import observation_of

CLEAN = """week,day,stock,sky,order,profit
1,0,2.5,rain,10,0.5
1,1,3,sun,30,-1
1,2,4.25,sun,10,2
2,0,7,sun,30,1.5
2,1,8,rain,10,0
"""
HEADER, *ROWS = CLEAN.splitlines()
COLUMNS = ["episode=week", "step=day", "observation=stock,sky", "action=order", "reward=profit"]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(text=CLEAN, columns=COLUMNS, spec=None, actions="discrete"):
    Path("logs [a]").mkdir(exist_ok=True)
    for number, each in enumerate([text] if isinstance(text, str | bytes) else text):
        Path(f"logs [a]/{number}.CSV").write_bytes(each.encode() if isinstance(each, str) else each)
    return read_logs("logs [a]", spec, columns, actions)[:2]


def lines(*rows):
    return "\n".join([*rows, ""])


def dated(layout, first=datetime(2024, 1, 30, 13)):
    days = [format(first + timedelta(int(row[2])), layout) for row in ROWS]
    return lines(HEADER, *(f"{row[:2]}{day}{row[3:]}" for row, day in zip(ROWS, days, strict=True)))


def lengths(text, columns=()):
    return [len(each.rewards) for each in read(text, columns)[0]]


def test_a_clean_table_gives_its_episodes_and_spaces():
    (first, second), spec = read()
    assert first.observations[0].tolist() == [[2.5, 1, 0], [3, 0, 1], [4.25, 0, 1], [4.25, 0, 1]]
    assert (first.actions[:, 0].tolist(), first.rewards.tolist()) == ([0, 1, 0], [0.5, -1, 2])
    assert not first.terminated and not first.has_last_observation and second.rewards.tolist() == [1.5, 0]
    assert (spec.table.categories, spec.table.choices) == (((), ("rain", "sun")), ((10, 30),))
    (first, _), spec = read(actions="continuous")
    assert (spec.action.low, spec.action.high, first.actions[:, 0].tolist()) == ((10,), (30,), [-1, 1, -1])


@pytest.mark.parametrize(
    "text",
    [
        GERMAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Orders, by week\n\n" + GERMAN,
        "Orders;;;;;\n;;;;;\n" + GERMAN + ";;;;;\n",
        lines(HEADER.upper().replace(",", " , "), *ROWS[:2], "", ROWS[2].replace("sun", " Sun"), *ROWS[3:]),
        lines(HEADER, *reversed(ROWS)),
        CLEAN.replace(",", "\t"),
        lines(HEADER + ",", ROWS[0] + "\r", "  ", ",,", *ROWS[1:]),
        lines(HEADER + ",remark", *(row + ',"a, ""b"""' for row in ROWS)),
        [lines(HEADER, *ROWS[:2]), lines(HEADER, *ROWS[2:])],
        [lines(HEADER, *ROWS[:3]), lines(HEADER, *("1" + row[1:] for row in ROWS[3:]))],
        *(
            dated(layout)
            for layout in (
                "%Y-%m-%d",
                "%Y%m%d",
                "%d%m%Y",
                "%d.%m.%Y",
                "%m/%d/%Y %I:%M %p",
                "%d %b %Y",
                "%A %B %d %Y",
            )
        ),
        '"Orders,\nby week"\n' + CLEAN,
        lines('"row\nnumber",' + HEADER, *(f"{number},{row}" for number, row in enumerate(ROWS))),
        lines(HEADER, *(row + "," for row in ROWS)),
        CLEAN.replace("-1", "\u22121"),
        CLEAN.replace("-1", "(1)"),
        CLEAN.replace(",sun", "kg,sun").replace(",rain", " kg,rain"),
        lines(HEADER, *(f"{row[:4]}USD {row[4:]}" for row in ROWS)),
        GERMAN.replace("2,5", "2,500").replace("4,25", "4,250"),
        CLEAN + "Total,,24.75,,90,3\n",
        CLEAN + CLEAN,
        GERMAN.replace(";3;", ";3,-;").replace("sun", "sun\u200b", 1),
        lines("label," + HEADER, *("x," + row for row in ROWS), "Total,,,24.75,,90,3"),
        [CLEAN, CLEAN],
        [lines(HEADER, *ROWS[:2]), lines(HEADER, *ROWS[1:])],
        [lines(HEADER, *ROWS[:2]), lines(HEADER, *(row[0] + ".0" + row[1:] for row in ROWS[2:]))],
        lines(HEADER, *({"1": "Ab", "2": "aB"}[row[0]] + row[1:] for row in ROWS)),
    ],
)
def test_other_spellings_give_the_same(text):
    clean = read()
    assert_same(read(text)[0], clean[0])
    assert read(text)[1] == clean[1]


@pytest.mark.parametrize("selection", ["*", "*, 9 - row_number() over () as rowid", "columns(*)::varchar"])
def test_parquet_gives_the_same_in_its_own_order(selection):
    clean, columns = read(), [entry for entry in COLUMNS if entry != "step=day"]
    Path("profit=1").mkdir()
    duckdb.execute(f"copy (select {selection} from 'logs [[]a]/0.CSV') to 'profit=1/steps.parquet'")
    assert_same(read_logs("profit=1/steps.parquet", None, columns, "discrete")[0], clean[0])


@pytest.mark.parametrize(
    "delimiter, big, small", [(";", "1,200", "0.5"), ("\t", "1.200", "0,5"), (",", '"+1,200"', "2.25")]
)
def test_another_number_of_the_file_settles_a_mark_between_thousands(delimiter, big, small):
    rows = ["observation action reward", f"{big} 0 {small}", "950 1 1"]
    (episode,), _ = read(lines(*rows).replace(" ", delimiter), [])
    assert episode.observations[0][:2, 0].tolist() == [1200, 950]


def test_a_name_may_hold_a_comma_and_a_word_has_one_unicode_form():
    text = (
        CLEAN.replace("stock", '"stock, net"').replace("rain", "gre\u0302le", 1).replace("rain", "gr\xeale")
    )
    episodes, spec = read(text, [*COLUMNS[:2], "observation=stock, net,sky", *COLUMNS[3:]])
    assert_same(episodes, read()[0])
    assert spec.table.categories[1] == ("gr\xeale", "sun")


def test_a_folders_text_files_are_read_or_named(capsys):
    clean = read(lines(HEADER, *ROWS[:3]))
    Path("logs [a]/more.txt").write_text(lines(HEADER, *ROWS[3:]))
    Path("logs [a]/notes.txt").write_text("Ask the shop about week 3.")
    logs = read_logs("logs [a]", None, COLUMNS)
    assert len(logs.episodes) == len(clean[0]) + 1 and "notes.txt" in capsys.readouterr().err


def test_the_summary_accounts_for_every_line_and_column():
    Path("log.csv").write_text("Orders\n" + CLEAN.replace("\n1,1", "\n\n1,1") + ROWS[0] + "\nTotal,,,,,3\n")
    text = "\n".join(line for _, line in read_logs("log.csv", None, COLUMNS).summary())
    assert (
        "6 rows; lines left out: 1 of totals, 1 above the header, 1 empty, 1 that repeat another row" in text
    )
    assert "stock (numbers), sky (2 categories)" in text and "week (2 names)" in text
    assert "5 steps in 2 episodes of 2 to 3; 0 terminated and 2 cut off" in text


@pytest.mark.parametrize(
    "days, expected",
    [
        ([0, 1, 2, 3, 86, 87, 88], [4, 3]),
        ([0, 1, 2, 3, 4, 7, 8, 9, 10, 11, 14], [11]),  # Weekends.
        ([0, 1, 2, 3, 4, 7, 8, 10, 11, 14], [7, 3]),  # And a lost Wednesday.
        ([day + hour / 24 for day in range(4) for hour in (9, 10, 11)], [12]),  # Opening hours.
        ([0, 31, 60, 91, 121], [5]),
        ([0, 1, 5, 17, 19, 48], [6]),  # Events at no pace.
    ],
)
def test_a_gap_in_time_cuts_an_episode(days, expected):
    rows = [f"{datetime(2024, 1, 1) + timedelta(day)},0,0,1" for day in days]
    assert lengths(lines("step,observation,action,reward", *rows)) == expected


def quizzes(header, row):
    """Twelve episodes of two steps, which pay at the end."""
    return lines(header, *(row(number, step) for number in range(12) for step in range(2)))


def test_a_column_called_done_ends_episodes_and_without_one_the_user_is_asked():
    text = quizzes(
        "episode,observation,action,reward,Done", lambda n, step: f"{n},{step},{n % 2},{step},{step}"
    )
    assert [each.terminated for each in read(text, [])[0]] == [True] * 12
    with pytest.raises(UsageError, match=r"only their last steps are paid.*ends=terminated"):
        read(text.replace("Done", "note"), [])
    assert_same(read(text.replace("Done", "note"), ["ends=terminated"])[0], read(text, [])[0])


def test_episodes_of_different_lengths_must_say_how_they_end():
    text = lines(
        "episode,observation,action,reward", *(f"{n},0,1,1" for n in range(12) for _ in range(n + 2))
    )
    with pytest.raises(UsageError, match="their lengths differ"):
        read(text, [])
    assert not any(each.terminated for each in read(text, ["ends=truncated"])[0])


@pytest.mark.parametrize("blank, answers", [("", []), ("0", ["observed=after"])])
def test_rows_may_have_the_observation_after_their_action(blank, answers):
    rows = [row for n in range(12) for row in (f"{n},7,{blank},{blank},0", f"{n},8,1,2,0", f"{n},9,2,3,1")]
    text = lines("episode,observation,action,reward,terminated", *rows)
    first, *others = read(text, answers)[0]
    assert first.observations[0][:, 0].tolist() == [7, 8, 9] and first.rewards.tolist() == [2, 3]
    assert first.terminated and len(others) == 11
    if answers:
        with pytest.raises(UsageError, match="observed=after"):
            read(text, [])


def test_next_observations_close_episodes_and_show_where_rows_do_not_join():
    first, second = read(lines("x,action,reward,next_x", "1,0,1,2", "2,1,1,3", "7,0,1,8"), ["observation=x"])[
        0
    ]
    assert first.observations[0][:, 0].tolist() == [1, 2, 3] and first.has_last_observation
    assert second.observations[0][:, 0].tolist() == [7, 8]


def test_a_column_of_many_texts_takes_little_memory_and_is_still_given_by_name():
    text = lines("sku,size,action,reward", *(f"item{row % 1000},{row % 7},0,1" for row in range(50_000)))
    tracemalloc.start()
    (episode,), spec = read(text, ["observation=sku,size"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * len(text)  # One-hot floats would take 280 times the file.
    seen = Codec(spec).encode_observation(observation_of({"sku": "Item10", "size": 3}, spec))
    assert_same(seen, tuple(part[10] for part in episode.observations))


def test_flags_end_episodes_and_a_last_row_may_hold_only_an_observation():
    table = lines(
        "observation,action,reward,Terminated", "1,0,1,no", "2,1,2,TRUE", "3,0,3,0", "4,1,4,0", "5,,,"
    )
    first, second = read(table, [])[0]
    assert first.terminated and first.rewards.tolist() == [1, 2]
    assert second.observations[0][:, 0].tolist() == [3, 4, 5] and second.has_last_observation
    assert not second.terminated and second.rewards.tolist() == [3, 4]


def test_lost_rows_cut_an_episode_with_a_notice(capsys):
    rows = [f"{step},{step},0,1" for step in (0, 1, 2, 5, 6)]
    assert [len(each.rewards) for each in read(lines("step,observation,action,reward", *rows), [])[0]] == [
        3,
        2,
    ]
    assert "skips steps in 1 places" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text, message",
    [
        (CLEAN.replace("4.25", ""), "line 4, column 'stock': the empty cell is a missing value"),
        (CLEAN.replace("-1", "NaN"), "line 3, column 'profit'.*missing"),
        (CLEAN.replace("30,1.5", ",1.5"), "line 5, column 'order'.*missing"),
        (CLEAN.replace("1,1,3,sun", "1,1,3,"), "line 3, column 'sky'.*missing"),
        (CLEAN.replace("4.25", "4 kg"), "line 4, column 'stock': '4 kg' is not a plain number"),
        (
            CLEAN.replace(",sun", "kg,sun").replace(",rain", "g,rain"),
            "column 'stock'.* is not a plain number",
        ),
        (CLEAN.replace(",sun", "%,sun").replace(",rain", "%,rain"), "line 2, column 'stock'"),
        (
            lines("week;day;stock;sky;order;profit", "1;0;1.200;sun;1;1", "1;1;950;sun;1;1"),
            "line 2, .*between thousands",
        ),
        (CLEAN.replace("rain", "NA"), "line 2, column 'sky'.*missing"),
        (CLEAN.replace("4.25", "4,25"), "line 4: the row has 7 cells"),
        (
            lines(HEADER + ",note", *(row + "," for row in ROWS)).replace("4.25", "4,250"),
            "line 4: .* 8 cells",
        ),
        (CLEAN[:-3], "line 6: the row has 5 cells"),
        (CLEAN.replace("sun", '"sun', 1), "line 3: .*quote"),
        (
            lines(HEADER + ",note", *(row + "," + '"' * (at in (1, 3)) for at, row in enumerate(ROWS))),
            "line 3: a quote",
        ),
        (dated("%d/%m/%Y", datetime(2024, 5, 1)), "line 2, .*day first or month first"),
        (dated("%Y-%m-%d").replace("02-01", "02-31"), "line 4, column 'day'.*nor a date"),
        (lines(ROWS[0], HEADER, *ROWS[1:]), "line 1: it looks like a row"),
        (CLEAN + "All,9,24.75,sun,90,3\n", "line 7, .*the sum of the rows above"),
        (dated("%d%m%y"), "line 4, .*may be a date"),
        (CLEAN.replace("rain", "#REF!", 1), "line 2, column 'sky'.*missing"),
        (
            lines(HEADER, *(f"{row[:4]}tensor({at}.5),sun,1,1" for at, row in enumerate(ROWS))),
            "line 2, column 'stock'",
        ),
        (CLEAN.replace("2,1,8", "2,0,8"), "line 6, column 'day'.*has already"),
        ([CLEAN, CLEAN.replace("4.25", "4.5")], "1.CSV, line 4, .*has already, with other values"),
        (CLEAN.replace("stock", "stocks"), "no column 'stock'. Did you mean stocks"),
        (CLEAN.replace("sky", "stock").replace("day", "sky"), "2 columns called 'stock'"),
        (CLEAN.replace("rain", "grêle").encode("latin-1"), "Save it as UTF-8"),
        (HEADER, "no rows below its header"),
        ("", "no column"),
    ],
)
def test_what_cannot_be_read_names_its_column_and_row(text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


@pytest.mark.parametrize("entry", ["observations=stock", "reward=stock,sky", "observation=order", "action="])
def test_columns_that_make_no_sense_are_refused(entry):
    with pytest.raises(UsageError, match="--columns"):
        read(columns=[*COLUMNS, entry])


def test_an_environments_spaces_take_the_columns_by_name_and_check_their_values():
    seen = spaces.Dict(day=spaces.Discrete(3), stock=spaces.Box(0, 9, ()))
    columns = ["episode=week", "observation=stock,day", "action=order", "reward=profit"]
    (first, _), spec = read(columns=columns, spec=read_spaces(seen, spaces.Box(0, 40, (1,))))
    assert_same(first.observations, (np.array([[0], [1], [2], [2]]), np.array([[2.5], [3], [4.25], [4.25]])))
    assert first.actions[:, 0].tolist() == [-0.5, 0.5, -0.5] and not spec.table.gives_spaces
    for actions in (spaces.Box(0, 20, (1,)), spaces.Discrete(21)):
        with pytest.raises(UsageError, match=r"line 3, column 'order': '30' is .* 0 to 20"):
            read(columns=columns, spec=read_spaces(seen, actions))


def test_a_saved_runs_columns_are_matched_by_name():
    clean, spec = read()
    assert_same(read(columns=[*COLUMNS[:2], "observation=Sky,stock", *COLUMNS[3:]], spec=spec)[0], clean)


def test_without_an_episode_column_files_are_never_interleaved():
    files = [lines("step,observation,action,reward", f"{n},0,0,{n}", f"{n + 10},0,0,{n}") for n in (1, 2)]
    assert [each.rewards.tolist() for each in read(files, [])[0]] == [[1, 1], [2, 2]]
