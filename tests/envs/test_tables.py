"""Tables as people really save them."""

from pathlib import Path

import duckdb
import numpy as np
import pytest
from gymnasium import spaces
from kit import assert_same

from beliefrl import UsageError
from beliefrl.envs.logs.reading import read_logs
from beliefrl.envs.spaces import read_spaces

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
    return read_logs("logs [a]", spec, columns, actions)


def lines(*rows):
    return "\n".join([*rows, ""])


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
        lines(HEADER, *(f"{row[:2]}2024-05-{9 + int(row[2]):02}{row[3:]}" for row in ROWS)),
    ],
)
def test_other_spellings_give_the_same(text):
    clean = read()
    assert_same(read(text)[0], clean[0])
    assert read(text)[1] == clean[1]


def test_parquet_gives_the_same():
    clean = read()
    duckdb.execute("copy (from 'logs [[]a]/0.CSV') to 'steps.parquet'")
    assert_same(read_logs("steps.parquet", None, COLUMNS, "discrete")[0], clean[0])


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
        (CLEAN.replace("4.25", ""), "'stock', row 3 below the header: the empty cell is a missing value"),
        (CLEAN.replace("-1", "NaN"), "'profit', row 2 .*missing"),
        (CLEAN.replace("30,1.5", ",1.5"), "'order', row 4 .*missing"),
        (CLEAN.replace("1,1,3,sun", "1,1,3,"), "'sky', row 2 .*missing"),
        (CLEAN.replace("4.25", "4 kg"), "'stock', row 3 .*'4 kg' is not a finite number"),
        (CLEAN.replace("4.25", '"4,250"'), "'stock', row 3 .*between thousands"),
        (GERMAN.replace("4,25", "1.004,25"), "'stock', row 3 .*between thousands"),
        (GERMAN.replace("2,5", "2").replace("4,25", "4.250"), "'stock', row 3 .*between thousands"),
        (
            lines(HEADER, *(row.replace(",sun", " kg,sun").replace(",rain", " kg,rain") for row in ROWS)),
            "'stock', row 1 .*units",
        ),
        (CLEAN.replace("rain", "NA"), "'sky', row 1 .*missing"),
        (CLEAN.replace("4.25", "4,25"), "row 3 below the header: it has more cells"),
        (CLEAN[:-3], "'profit', row 5 .*missing"),
        (lines(HEADER, *(f"{row[:2]}1{row[2]}/05/24{row[3:]}" for row in ROWS)), "'day', row 1 .*nor a date"),
        (CLEAN.replace("2,1,8", "2,0,8"), "'day', row 5 .*has already"),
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
        with pytest.raises(UsageError, match=r"'order', row 2 .*'30' is .* 0 to 20"):
            read(columns=columns, spec=read_spaces(seen, actions))


def test_a_saved_runs_columns_are_matched_by_name():
    clean, spec = read()
    assert_same(read(columns=[*COLUMNS[:2], "observation=Sky,stock", *COLUMNS[3:]], spec=spec)[0], clean)


def test_without_an_episode_column_files_are_never_interleaved():
    files = [lines("step,observation,action,reward", f"{n},0,0,{n}", f"{n + 10},0,0,{n}") for n in (1, 2)]
    assert [each.rewards.tolist() for each in read(files, [])[0]] == [[1, 1], [2, 2]]
