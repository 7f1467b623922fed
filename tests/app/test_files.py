"""What is written: results, and linear models as MPS and LP files."""

import cProfile
import csv
import json
import zipfile
from pathlib import Path

import highspy
import numpy as np
import pytest
from python_calamine import CalamineWorkbook

import plainopt as po
from plainopt.command import main

PLAN = """set P = {"甲", "=SUM(A1)", "01"}; set T = 1..2; set R = {("a b", 1), ("c", 2)}
var x[P, T], f[R], z[2, 3], s >= 0; var n integer >= 0 <= 7
maximize sum(x) + sum(f) + sum(z) - s + n + 5
subject to
  most: x <= [[1, 2], [3, 4], [5, 6]]
  1 <= f <= {("a b", 1): 7, ("c", 2): 8.5}
  z == reshape(range(6), 2, 3)
  s >= 0.25
  s: n + abs(s - 1) <= 6.75
show total = sum(x)
"""
NEXT = """set P = {"01", "甲", "=SUM(A1)"}; set T = 1..2; set R = {("c", 2), ("a b", 1)}
param x[P, T]; param f[R]; param z[2, 3]; param s; var v; minimize v^2
show a = x; show b = f; show c = z; show d = s"""


@pytest.fixture(scope="module")
def result():
    return po.parse(PLAN).solve()


def assert_read_back(found):
    assert found["a"].tolist() == [[5, 6], [1, 2], [3, 4]]
    assert (found["b"].tolist(), found["c"].tolist(), found["d"]) == ([8.5, 7], [[0, 1, 2], [3, 4, 5]], 0.25)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json", "npz"])
def test_what_is_saved_reads_back_by_label(result, tmp_path, suffix):
    result.save(whole := tmp_path / f"all.{suffix}")
    assert_read_back(po.parse(NEXT).solve(whole))
    assert_read_back(po.parse(NEXT).solve(dict.fromkeys("xfzs", whole)))
    for name in "xfzs":
        result.save(tmp_path / f"{name}.{suffix}", name)
    assert_read_back(po.parse(NEXT).solve({name: tmp_path / f"{name}.{suffix}" for name in "xfzs"}))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json", "npz"])
def test_a_saved_result_is_a_start(tmp_path, suffix):
    text = "var x start -2; var z[2] complex start 1; minimize (x^2 - 1)^2 + sum_squares(z^2 + [1, 4])"
    first = po.parse(text).solve({"x": 2, "z": np.array([1j, -1j])})
    first.save(tmp_path / f"first.{suffix}")
    again = po.parse(text).solve(tmp_path / f"first.{suffix}")
    assert (again["x"], *again["z"], again.iterations) == pytest.approx((1, 1j, -2j, 0))


def test_labels_stay_text_in_a_spreadsheet(result, tmp_path):
    result.save(tmp_path / "plan.xlsx")
    result.save(tmp_path / "plan.csv", "x")
    with zipfile.ZipFile(tmp_path / "plan.xlsx") as book:
        assert not any(b"<f>" in book.read(name) for name in book.namelist())
    sheet = CalamineWorkbook.from_path(tmp_path / "plan.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert ["x", "=SUM(A1)", 2, 4] in sheet.to_python()
    assert (tmp_path / "plan.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = list(csv.reader((tmp_path / "plan.csv").read_text("utf-8-sig").splitlines()))
    assert [row[0] for row in rows[1::2]] == ["甲", "'=SUM(A1)", "01"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json", "npz"])
def test_a_write_that_fails_leaves_the_old_file_whole(result, tmp_path, monkeypatch, suffix):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (target := tmp_path / f"plan.{suffix}").write_text("earlier")
    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(po.ModelError, match="No space left"):
        result.save(target)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(target, "earlier")]


def test_a_model_without_an_answer_overwrites_no_values(tmp_path, capsys):
    (model := tmp_path / "m.opt").write_text("var x >= 1 <= 0")
    (target := tmp_path / "x.csv").write_text("earlier")
    assert main([str(model), "--out", str(target), "--json"]) == 3
    assert target.read_text() == "earlier"
    assert "no values" in json.loads(capsys.readouterr().out)["warnings"][0]


@pytest.mark.parametrize("suffix", ["mps", "lp"])
def test_an_export_has_the_same_optimum_in_highs_and_here(result, tmp_path, suffix):
    po.parse(PLAN).export(path := tmp_path / f"plan.{suffix}")
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.readModel(str(path))
    highs.run()
    assert result.objective == pytest.approx(62.25)
    assert highs.getObjectiveValue() == pytest.approx(62.25)
    again = po.solve(path)
    assert (again.objective, again["n"], again["f(c,2)"]) == pytest.approx((62.25, 6, 8.5))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_lp_file_keeps_its_names(tmp_path, encoding):
    text = (
        "Maximize\r\n p: 3 x + 2 y\r\nSubject To\r\n a: x + y <= 4\r\n b: x - y >= -9\r\nBounds\r\n x <= 3\r\nEnd\r\n"
    )
    (path := tmp_path / "m.lp").write_bytes(text.encode(encoding))
    found = po.solve(path).to_dict()
    assert (found["variables"], found["duals"], found["slack"]) == (
        {"x": 3, "y": 1},
        {"a": 2, "b": 0},
        {"a": 0, "b": 11},
    )


def test_an_mps_file_with_a_quadratic_objective(tmp_path):
    lines = ["NAME Q", "ROWS", " N c", " G r", "COLUMNS", " x r 1", " y r 1", "RHS", " b r 2", "QUADOBJ"]
    (path := tmp_path / "q.mps").write_text("\n".join([*lines, " x x 2", " x y 1", " y y 2", "ENDATA"]))
    assert po.solve(path).objective == pytest.approx(3)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.mps", "hello"),
        ("m.lp", "hello"),
        ("m.lp", "Minimize\n c: x\nSubject To\n a: x >= 1\n"),
        ("m.mps", "NAME M\nROWS\n N c\n G r\nCOLUMNS\n x c 1 typo 1\nRHS\n b r 2\nENDATA"),
    ],
)
def test_a_damaged_model_file_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(po.ModelError, match="is no whole"):
        po.load(tmp_path / name)


def test_a_column_of_an_mps_file_is_saved_by_its_name(tmp_path, capsys):
    po.parse("var apples, pears >= 0; maximize apples + 2pears; apples + pears <= 4").export(file := tmp_path / "a.mps")
    assert main([str(file), "--out", f"pears={tmp_path / 'pears.csv'}"]) == 0
    assert np.loadtxt(tmp_path / "pears.csv") == 4
    assert main([str(file), "--out", f"peers={tmp_path / 'pears.csv'}"]) == 1
    assert "Did you mean `pears`?" in capsys.readouterr().err


@pytest.mark.parametrize("name", [None, "v", "w"])
def test_a_csv_file_is_written_without_a_call_for_each_value(tmp_path, name):
    text = "set P = 1..100; var a; minimize a^2; let u[p in P, q in P] = p / q; show v = range(10000) / 3; show w = u"
    result = po.parse(text).solve()
    result.save(tmp_path / "all.csv", name)
    (profile := cProfile.Profile()).runcall(result.save, tmp_path / "all.csv", name)
    assert sum(entry.callcount for entry in profile.getstats()) < 2000


def test_an_expression_names_what_is_saved(tmp_path):
    m = po.Model()
    m.minimize(po.sum_squares((x := m.var("x", 2)) - np.array([1, 2])))
    m.solve().save(tmp_path / "x.npy", x)
    assert np.load(tmp_path / "x.npy") == pytest.approx([1, 2])
