"""CSV and text files, clean and as people save them."""

import cProfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from plainopt.dsl.files import Grid, read_file, read_text
from plainopt.dsl.files.text import decoded
from plainopt.grammar.errors import ModelError

CLEAN = "plant,capacity,cost\n北京,1350,2.5\n上海,600,-1234.5\n"
nan = np.nan


@pytest.fixture
def read(tmp_path):
    def read(text, name="data.csv", saved_as="utf-8-sig", **arguments):
        (tmp_path / name).write_bytes(text.encode(saved_as))
        return read_file(tmp_path / name, **arguments)

    return read


def assert_plants(table):
    assert table.labels("plant").tolist() == ["北京", "上海"]
    assert table.numbers("capacity").tolist() == [1350, 600]
    assert table.numbers("cost").tolist() == [2.5, -1234.5]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_encodings(read, encoding):
    assert_plants(read(CLEAN, saved_as=encoding))
    assert_plants(read(CLEAN, saved_as=encoding, encoding=encoding.removesuffix("-sig")))


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", delimiter) for delimiter in [";", "\t", " , ", "，", "|"]),
        *(CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\r\r\n", ",\n", "\n\n", "\n,,\n"]),
        *(top + CLEAN for top in ["Plants\n", "Plants,,\n,,\n", "By,Li\nRows,2\n\n", "Site,Figures,\n", "# a, b, c\n"]),
        *(CLEAN + end for end in ["合计,1950,-1232\n", "Mean,975,-616\n", ",1950,-1232\n", "\nSource: survey\n"]),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("cost\n", "cost\n,t,€\n"),
        CLEAN.replace(",c", ",C"),
        ",plant,,capacity,cost\n,北京,,1350,2.5\n,上海,,600,-1234.5\n",
        "plant,capacity,cost,remark\n北京,1350,2.5,new\n上海,600,-1234.5\n",
        "plant;capacity;cost\n北京;1.350;2,5\n上海;600;-1.234,5\n",
        "plant\tcapacity\tcost\n北京\t1.350\t2,5\n上海\t600\t-1\u00a0234,5\n",
        '"plant","capacity","cost"\n"北京","1,350","$2.50"\n"上海","600","(1,234.50)"\n',
        "plant,capacity,cost\n北京,１３５０,250%\n上海,600元,−1234.5\n",
    ],
)
def test_a_table_as_people_save_it(read, text):
    table = read(text)
    assert_plants(table)
    assert len(table) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7", [7]),
        ("1\n2\n\n", [1, 2]),
        ("1,2,3\n", [[1, 2, 3]]),
        ("2020,2021\n1,2\n", [[2020, 2021], [1, 2]]),
        ("# x y\n 1.0  2\n3\t 4e0\n# end\n", [[1, 2], [3, 4]]),
        ("Title\n1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("1,5;2\n\n3;4,25\n", [[1.5, 2], [3, 4.25]]),
        (" (1.0e+00+2.0e+00j)\n3-4i\n5\n", [1 + 2j, 3 - 4j, 5]),
    ],
)
def test_numbers_alone_are_an_array(read, text, expected):
    assert read(text, "data.txt").tolist() == expected


@pytest.mark.parametrize(
    ("text", "expected", "description"),
    [
        ("1\n\n3\n", [1, nan, 3], "row 2, column `1` is empty"),
        ("1.2x\n2\n3\n", [nan, 2, 3], "row 1, column `1` holds `1.2x`, which is no number"),
        ("#DIV/0!\n2\n", [nan, 2], "row 1, column `1` holds `#DIV/0!`, which is no number"),
        ("1,abc\n3,4\n", [[1, nan], [3, 4]], "row 1, column `2` holds `abc`, which is no number"),
        (",7\n3,4\n", [[nan, 7], [3, 4]], "row 1, column `1` is empty"),
        ("1,2\nnan,4\n", [[1, 2], [nan, 4]], "row 2, column `1` holds `nan`"),
        ("1\n1_0\n10²\n", [1, nan, nan], "row 2, column `1` holds `1_0`, which is no number"),
    ],
)
def test_a_bad_cell_keeps_its_place(read, text, expected, description):
    grid = read(text)
    assert isinstance(grid, Grid)
    assert_array_equal(grid.values, expected)
    assert grid.describe(np.isnan(grid.values).argmax()) == f"data.csv, {description}"


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (",a,b\nx,1,2\n", ("", "a", "b"), 1),
        (",5,3\nx,1,2\n", ("", "5", "3"), 1),
        ("city,2020,2021\nRome,1,2\n", ("city", "2020", "2021"), 1),
        ("2021,2020,city\n1,2,Rome\n", ("2021", "2020", "city"), 1),
        ("size,10,20,50\nRome,1,2,3\n", ("size", "10", "20", "50"), 1),
        ("job,1,2\n1,5,6\n2,7,8\n", ("job", "1", "2"), 2),
        ("城市,1月,2月\n北京,1,2\n", ("城市", "1月", "2月"), 1),
        ("city,2024/1/31\nRome,1\n", ("city", "2024-01-31"), 1),
        (",y\n0,1.5\n1,2.5\n", ("y",), 2),
        ("#,y\n1,1.5\n", ("#", "y"), 1),
        ("By:,Li\nt,y\n1,2\n", ("t", "y"), 1),
        ("Report\n\ny\n1\n2\n", ("y",), 2),
        ("time (s)\n1,5\n2,25\n", ("time (s)",), 2),
        ("city\nNew York\nLos Angeles\n", ("city",), 2),
        ("from,to\nA,B\n\nB,C\n", ("from", "to"), 2),
        ("A,1,2\nB,3,4\n", ("1", "2", "3"), 2),
        ("Rome,2020\nOslo,2021\n", ("1", "2"), 2),
        ("2024-01-01,5\n2024-01-02,6\n", ("1", "2"), 2),
    ],
)
def test_the_header_is_found(read, text, names, rows):
    table = read(text)
    assert (table.names, len(table)) == (names, rows)


def test_arguments_settle_the_layout(read):
    assert read("1,2\n3,4\n", header=True).numbers("2").tolist() == [4]
    assert read("# t y\n1 2\n3 4\n", "a.txt", header=True).numbers("y").tolist() == [2, 4]
    assert read("a,b\n\nt,y\n3,4\n", header=3).row_number(0) == 4
    assert read("A,B\nB,C\n", header=False).labels("1").tolist() == ["A", "B"]
    assert read("1,5\n2,5\n", decimal=",").tolist() == [1.5, 2.5]
    assert read("1:2\n", delimiter=":").tolist() == [[1, 2]]


@pytest.mark.parametrize(("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)])
def test_a_doubtful_number_is_refused_only_when_used(read, cell, point, comma):
    text = f"t;y\n1;5\n2;{cell}\n"
    assert read(text).numbers("t").tolist() == [1, 2]
    with pytest.raises(ModelError, match=rf"row 3, column `y` holds `{cell}`.*decimal="):
        read(text).numbers("y")
    assert [read(text, decimal=mark).numbers("y")[1] for mark in ".,"] == [point, comma]


def test_dates(read):
    for spelling in ["31/01/2024", "1/31/2024", "31.1.2024", "2024年1月31日", "31 Jan 2024", "2024-01-31 00:00"]:
        assert read(f"day,y\n{spelling},1\n").labels("day").tolist() == ["2024-01-31"]
    text = "day,y\n01/02/2024,1\n"
    with pytest.raises(ModelError, match=r"row 2, column `day` holds `01/02/2024`.*dates="):
        read(text).labels("day")
    assert read(text, dates="mdy").labels("day").tolist() == ["2024-01-02"]
    assert read(text + "13/02/2024,2\n").labels("day").tolist() == ["2024-02-01", "2024-02-13"]


def test_labels_and_gaps(read):
    assert read("a,b\n01,1\n2,-2\n").labels("a").tolist() == ["01", "2"]
    assert read("a,b\n01,1\n2,-2\n").labels("b").dtype == np.int64
    table = read('land,y\nNA,NA\nDE,2.5\n,"1,2kg"\n#3,\n')
    assert table.labels("land").tolist() == ["NA", "DE", "", "#3"]
    assert table.missing("land").tolist() == [False, False, True, False]
    assert table.missing("y").tolist() == [True, False, False, True]
    assert (table.is_text("land"), table.is_text("y")) == (True, False)
    taken = table.take(np.array([3, 2])).take(np.array([1]))
    assert taken.describe("Y", 0) == "data.csv, row 4, column `y` holds `1,2kg`, which is no number"


def test_a_total_is_data_unless_it_adds_up(read):
    kept = read("limit,y\nlabour,40\nsteel,30\ntotal,60\n")
    assert len(kept) == 3 and "kept as data" in kept.notes[0]
    dropped = read("k,y\na,1\nb,2\n小计,3\nc,4\n合计,7\n")
    assert dropped.labels("k").tolist() == ["a", "b", "c"] and "Row 6" in dropped.notes[0]


def test_finding_columns(read):
    table = read("Unit Cost,x,x,T,t\n1,2,3,4,5\n")
    assert (table.find("unit_cost"), table.find("t")) == ("Unit Cost", "t")
    with pytest.raises(ModelError, match="2 columns named `x`"):
        table.find("x")
    with pytest.raises(ModelError, match=r"data.csv has no column `unit_cots`. Did you mean `Unit Cost`.*`T`, `t`"):
        table.find("unit_cots")


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", {}, "is empty"),
        ("# nothing\n", {}, "is empty"),
        ("t,y\n", {}, "no rows"),
        ("1,2,3\n4,5\n6,7,8\n", {}, "row 2 has 2 cells, but other rows have 3"),
        ("k,y\na,1\nb,1,5\n", {}, "row 3 has 3 cells, but the header has 2"),
        ("t,y\n1,2,3\n4,5,6\n", {}, "row 2 has 3 cells"),
        ('y,k\n1,"a\n2,b\n', {}, "row 2 opens a quote"),
        ("PK\x03\x04", {}, "not a text table"),
        ("1\n", {"header": 5}, "Row 5"),
        ("1\n", {"dates": "ymd"}, '"dmy" or "mdy"'),
        ("1\n", {"encoding": "klingon"}, "no known encoding"),
        ("é\n", {"encoding": "ascii"}, "not ascii"),
    ],
)
def test_refusals(read, text, arguments, message):
    with pytest.raises(ModelError, match=message):
        read(text, **arguments)


def test_paths_that_are_no_file(tmp_path):
    (tmp_path / "plants.csv").touch()
    with pytest.raises(ModelError, match=r"Did you mean `plants\.csv`"):
        read_text(tmp_path / "plant.csv")
    with pytest.raises(ModelError, match="is a folder"):
        read_text(tmp_path)


def test_an_encoding_that_the_text_mentions_is_not_its_own():
    text = "# encoding: cp1252\nvar café"
    assert decoded(text.encode(), "model.opt") == text


@pytest.mark.parametrize("last", ["1.5", "", "NA"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_even_table_is_read_without_a_call_for_each_row(tmp_path, suffix, last):
    frame = pd.DataFrame({"plant": ["a", "b"] * 3000, "cost": [0.25] * 5999 + [1.5 if last == "1.5" else nan]})
    file = tmp_path / f"data.{suffix}"
    if suffix == "csv":
        frame.to_csv(file, index=False, na_rep=last)
    else:
        frame.to_excel(file, index=False, engine="xlsxwriter")

    def columns():
        table = read_file(file)
        return table.labels("plant"), table.numbers("cost")

    plants, costs = columns()
    assert plants.tolist() == frame.plant.tolist()
    np.testing.assert_array_equal(costs, frame.cost)
    (profile := cProfile.Profile()).runcall(columns)
    assert sum(entry.callcount for entry in profile.getstats()) < 6000
