import math

import numpy as np
import pytest

from uav_detect.errors import UavDetectError
from uav_detect.io.csv_table import (
    PIXELS,
    SECONDS,
    Column,
    detect_decimal_mark,
    parse_number,
    read_rows,
    read_table,
)

LAYOUT = {
    "time": Column("time timestamp", SECONDS),
    "x": Column("x", PIXELS),
    "y": Column("y", PIXELS),
}


def read_values(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode())
    rows = read_table(path, [LAYOUT], "time,x,y").rows
    return [values for _, values in rows if not math.isnan(values[1])]


@pytest.mark.parametrize(
    "text",
    [
        "time,x,y\n1.5,20,-3.25\n2,1000,4",
        "time,x,y\r01.5,020,-03.25\r02,01000,04",
        "\ufeffTime (s), X [px], y_px\r\n1.5, 20, -3.25\r\n\r\n,,\r\n2, 1e3, 4\r\n",
        "sep=;\ntime;x;y\n1,5;20;-3,25\n2;1000;4\n",
        "time;x;y\n1,500;20;−3,25\n2;1.000;4\n",
        "time;x;y\n1,5;20;-3,25\n2;1\u202f000,0;4\n",
        'time,x,y\n1.500,20,-3.250\n2,"1,000",4\n',
        'time,x,y\n1.5,20,-3.25\n2,"1,000.0",4\n',
        "time (ms),x,y\n1500,20,-3.25\n2000,1000,4",
        'Flight 3\n\n"y"\tnote\tx\ttime\n-3.25\t"a\n\tb"\t20\t1.5\n4\t\t1000\t2\n',
        "# time,x,y\n# first pass\n1.5,20,-3.25,\n1.7,,\n2,1000,4,\n",
        "timestamp,time,x,y\n1500,1.5,20,-3.25\n1700,1.7,NaN,nan\n2000,2,1000,4",
        "timestamp,x,y\n1970-01-01T00:00:01.5Z,20,-3.25\n1970-01-01 01:00:02+01:00,1000,4\n",
    ],
)
def test_equivalent_formats_give_equal_values(tmp_path, text):
    assert read_values(tmp_path, text) == [[1.5, 20, -3.25], [2, 1000, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header line with time,x,y"),
        ("time (min),x,y\n1,2,3", "needs a header"),
        ("time,x,y,X\n1,2,3,4", "two columns named 'x'"),
        ("time,x,y\n1,2,3\n2,inf,3", "line 3, x: 'inf' is not finite"),
        ("time,x,y\n#DIV/0!,2,3", "line 2, time: '#DIV/0!' is not a number"),
        ("time,x,y\n01/02/2024 10:00,2,3", "line 2, time: .* is not a date"),
        ("time,x,y\n1,5,20,3", "line 2: 4 values for 3 columns"),
        ('time,x,y\n1.5,"1,02",3', "conflicts with the decimal mark '.'"),
        ('time,x,y\n1,"990",3\n2,"1,002",3', "line 3, x: '1,002' is ambiguous"),
        ("time;x;y\n1;990;3\n2;1.002;3", "line 3, x: '1.002' is ambiguous"),
        ("time,x,y\n" + "1" * 200_000, "a line of over 100000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_or_ambiguous_files_are_rejected(tmp_path, text, message):
    with pytest.raises(UavDetectError, match=message):
        read_values(tmp_path, text)


@pytest.mark.parametrize("seed", range(5))
def test_random_numbers_round_trip(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = (rng.normal(size=(20, 3)) * 10.0 ** rng.integers(-8, 10, (20, 3))).tolist()
    lines = (",;\t|,"[seed].join(map(str, row)) for row in [LAYOUT, *rows])
    assert read_values(tmp_path, "\n".join(lines)) == rows


@pytest.mark.parametrize("separators", [",.", ".,", " ,", "'."])
@pytest.mark.parametrize("digit_count", [0, 2, 3])
def test_grouped_numbers_round_trip(separators, digit_count):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=100) * 10.0 ** rng.integers(0, 8, 100)).round(digit_count).tolist()
    locale = str.maketrans(",.", separators)
    cells = [f"{value:,.{digit_count}f}".translate(locale) for value in values]
    decimal_mark = detect_decimal_mark(cells)
    assert [parse_number(cell, decimal_mark) for cell in cells] == values


def test_rows_without_a_header_are_split_at_any_delimiter(tmp_path):
    path = tmp_path / "rows.txt"
    path.write_text('sep=;\n# comment\n1;2,5;a;;\n\n1  2 a\n"1,5" 2\n1,"a;b",,3\n\t1\t2\n')
    assert list(read_rows(path)) == [
        (3, ["1", "2,5", "a"]),
        (5, ["1", "2", "a"]),
        (6, ["1,5", "2"]),
        (7, ["1", "a;b", "", "3"]),
        (8, ["", "1", "2"]),
    ]
