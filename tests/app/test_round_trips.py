"""What is written comes back as the same thing."""

import numpy as np
import pytest

import plainopt as po


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".json", ".npz"])
@pytest.mark.parametrize("labels", [["0", "1", "2"], ["2", "0", "1"], ['"NA"', '"null"', '"-"']])
def test_saved_values_are_matched_by_label_in_any_order(tmp_path, suffix, labels):
    limits = "; ".join(f"x[{label}] >= {10 * k}" for k, label in enumerate(labels))
    first = po.parse(f"set P = {{{', '.join(labels)}}}; var x[P]; minimize sum(x); subject to; {limits}")
    first.solve().save(path := tmp_path / f"plan{suffix}")
    second = po.parse(f"set P = {{{', '.join(labels[::-1])}}}; param x[P]; var y; minimize (y - x[{labels[2]}])^2")
    assert second.solve({"x": path})["y"] == pytest.approx(20)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("labels", [["b", "# a", "```"], [1234567890123456789, 1234567890123456788, 5]])
def test_no_label_is_taken_for_a_comment_or_rounded(tmp_path, suffix, labels):
    cost = dict(zip(labels, [1.0, 2.0, 3.0]))
    first = po.parse("param c; set P = keys(c); var x[P]; minimize sum(x); subject to; x >= c")
    first.solve({"c": cost}).save(path := tmp_path / f"x{suffix}", "x")
    second = po.parse("param c; set P = keys(c); param d[P]; var x[P]; minimize sum(x); subject to; x >= d")
    assert second.solve({"c": cost, "d": path})["x"] == pytest.approx([1, 2, 3])


SUFFIXES = [".csv", ".xlsx", ".json", ".npz"]
SETS = [
    [" a", "b "],
    ["a", " a", "a ", "A"],
    ["", "b"],
    ["1/2/2024", "3/4/2024"],
    ["2024/1/5", "2024-01-05"],
    ["12345678901234567890", "2"],
    ["007", "1,5", "1e3", "７"],
    ["re", "im"],
    ["x", "-1"],
    ["format", "variables", "a.labels0"],
    ["a", "b", "Total"],
    [2, 0, 1],
    [("a", 1), ("b", 0)],
    [(0, 1), (0, 0)],
    [("a", "re"), ("a", "im"), ("b", "c")],
]


def declared(labels):
    return f"set P = {{{', '.join(map(repr, labels))}}}; set Q = {{'u', 'v'}}\n".replace("'", '"')


def assert_round_trip(path, labels, sizes):
    shape = [{"P": len(labels), "Q": 2}.get(size) or int(size) for size in sizes.split(", ")]
    values = np.arange(1, np.prod(shape) + 1).reshape(shape) * 1.125
    model = f"param c; var x[{sizes}], s >= 1; minimize sum(x) + s; subject to; x >= c"
    first = po.parse(declared(labels) + model).solve({"c": values})
    second = po.parse(declared(labels[::-1]) + f"param x[{sizes}]; var v >= 0; minimize v; show a = x")
    expected = np.flip(values, [k for k, size in enumerate(sizes.split(", ")) if size == "P"]).tolist()
    first.save(path)
    assert second.solve(path)["a"].tolist() == second.solve({"x": path})["a"].tolist() == expected
    first.save(path, "x")
    assert second.solve({"x": path})["a"].tolist() == expected


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("labels", SETS, ids=str)
def test_any_labels_on_any_axes(tmp_path, suffix, labels):
    for sizes in ["P", "P, 2", "2, P", "P, P", "P, 1", "P, 2, Q", "P, Q, 2", "2, 3, P", "2, P, 2"]:
        assert_round_trip(tmp_path / f"saved{suffix}", labels, sizes)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_three_axes_without_labels(tmp_path, suffix):
    assert_round_trip(tmp_path / f"saved{suffix}", ["a"], "2, 3, 2")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_any_names(tmp_path, suffix):
    first = po.parse("var re >= 1; var im >= 2; minimize re + im; show total = re + im")
    first.solve().save(path := tmp_path / f"saved{suffix}")
    second = po.parse("param re; param im; param total; var v >= 0; minimize v; show a = [re, im, total]")
    assert second.solve(path)["a"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_text_new_sizes_and_undeclared_labels(tmp_path, suffix):
    first = """set P = {" a", "1/2/2024"}; var x[P, 3] >= 2; var y[P] >= [3, 4]; minimize sum(x) + sum(y)
        show where = ["north", "south"]; show pairs = {("a", 1)}"""
    po.parse(first).solve().save(path := tmp_path / f"saved{suffix}")
    second = """param y; set P = keys(y); param x[P, n]; param where[2]; var v >= 0; minimize v
        show a = n; show b = y; show c = where"""
    shown = po.parse(second).solve(path).to_dict()["shown"]
    assert shown == {"a": 3, "b": {" a": 3, "1/2/2024": 4}, "c": ["north", "south"]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.csv", "day,x\n2024-01-31,1\n2024-01-05,2\n"),
        ("x.csv", "index1,x\n1/31/2024,1\n1/5/2024,2\n"),
        ("x.json", '{"31.01.2024": 1, " 05.01.2024": 2}'),
    ],
)
def test_a_set_meets_another_spelling_of_its_labels(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    model = po.parse('set P = {"2024/1/5", "2024/1/31"}; param x[P]; var v[P] >= x; minimize sum(v)')
    assert model.solve({"x": path})["v"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,index1,index2,value\nx,a,0,1\nx,a,1,2\nx,a,1,3\n", "row 4 repeats"),
        ("index1,index2,x\na,1,oops\na,0,2\n", "row 2, column `x` holds `oops`"),
        ("index1,index2,x\na,0,1\na,1,2\na,2,3\n", "shape"),
        ("index1,index2,x\na,1,1\na,2,2\n", "shape"),
        ("index1,index2,x\na,0,1\nb,1,2\n", "no value for"),
    ],
)
def test_a_saved_table_that_does_not_fit_is_refused(tmp_path, text, words):
    (path := tmp_path / "x.csv").write_text(text)
    with pytest.raises(po.ModelError, match=words):
        po.parse('set P = {"a"}; param x[P, 2]; var v[P, 2] >= x; minimize sum(v)').solve({"x": path})


@pytest.mark.parametrize(
    "text",
    [
        "NAME,INDEX1,INDEX2,VALUE\nx,a,0,1\nx,a,1,2\nx,2024-01-31,0,3\nx,2024-01-31,1,4\n",
        "value,index2,name,index1,note\n1,0,x,a,ok\n2,1,x,a,\n3,0,x,2024-01-31,\n4,1,x,2024-01-31,\n",
        "index1;index2;x;note\na ;0;1,0;ok\na;1;2;\n31.01.2024;1;4;\n31.01.2024;0;3;\n",
    ],
)
def test_a_saved_table_that_was_edited(tmp_path, text):
    (path := tmp_path / "x.csv").write_text(text)
    model = po.parse('set P = {"a", "2024-01-31"}; param x[P, 2]; var v[P, 2] >= x; minimize sum(v)')
    assert model.solve({"x": path})["v"].tolist() == [[1, 2], [3, 4]]


def test_integer_labels_beyond_64_bits_stay_apart():
    assert list(po.Model().set("P", [10**20, 10**20 + 1])) == [str(10**20), str(10**20 + 1)]


def test_a_column_named_index1_makes_no_saved_result(tmp_path):
    (path := tmp_path / "t.csv").write_text("month,Index1\nJan,1\nFeb,2\nTotal,3\n")
    assert po.parse("param t; var v >= sum(t.Index1); minimize v").solve({"t": path})["v"] == 3


def test_a_fractional_bound_on_an_integer_is_read_from_mps(tmp_path):
    (path := tmp_path / "m.mps").write_text(
        "NAME m\nROWS\n N c\nCOLUMNS\n M 'MARKER' 'INTORG'\n v c -1\n M 'MARKER' 'INTEND'\n"
        "RHS\nBOUNDS\n UP b v 3.5\nENDATA\n"
    )
    assert po.load(path).solve().objective == -3
