"""A sweep gives what single solves give, whatever it reuses."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit, linprog
from sklearn.linear_model import lasso_path

import plainopt as po
from plainopt.command import main
from plainopt.dsl.files import read_file
from plainopt.plan import Plan

EXAMPLES = Path(__file__).parents[2] / "examples"
HEAD = "param A[m, n]; param b[m]; param mu; param w = 1; "
LASSO = HEAD + "var x[n]; minimize 0.5 sum_squares(A @ x - b) + mu * norm1(x)"
DECAY = "param obs; var a start 1; var k >= 0 start 0.1; minimize sum_squares(a * exp(-k * obs.t) - obs.y)"
PLAN = "param cap; param price = 45; var x, y >= 0; maximize 40x + price * y; s.t. A: 2x + 3y <= cap; B: x + y <= 40"


def regression(rows=40, columns=90, seed=0):
    rng = np.random.default_rng(seed)
    A = np.asfortranarray(rng.normal(size=(rows, columns)))
    return {"A": A, "b": A[:, :4] @ [3, -2, 1, 2] + rng.normal(size=rows)}


def assert_as_alone(text, name, values, data, close=1e-3, **options):
    sweep = po.parse(text).sweep({name: values}, data, **options)
    for value, result in zip(values, sweep, strict=True):
        alone = po.parse(text).solve(data | {name: value}, **options)
        assert result.status == alone.status
        assert result.objective == pytest.approx(alone.objective, rel=3e-6, abs=1e-9)
        for key, entries in alone.variables.items():
            assert result[key] == pytest.approx(entries, abs=close * (1 + np.abs(entries).max()))
        for key, prices in alone.duals.items():
            assert result.duals[key] == pytest.approx(prices, rel=1e-2, abs=1e-3)
    return sweep


@pytest.fixture
def plans(monkeypatch):
    made, make = [], Plan.__init__
    monkeypatch.setattr(Plan, "__init__", lambda *arguments: made.append(make(*arguments)))
    return made


@pytest.mark.parametrize("shape", [(40, 90), (200, 600)])
def test_the_lasso_path_is_scikit_learns(shape, plans):
    data = regression(*shape)
    mus = np.abs(data["b"] @ data["A"]).max() * np.geomspace(1, 0.01, 25)
    path = po.parse(LASSO).sweep({"mu": mus}, data)
    truth = lasso_path(data["A"], data["b"], alphas=mus / shape[0], tol=1e-13, max_iter=10**6)[1].T
    assert path["x"] == pytest.approx(truth, abs=1e-7)
    assert set(path["status"]) == {"optimal"}
    assert all(result.check["optimality"] <= 1e-6 for result in path)
    assert len(plans) == 1
    assert max(result.iterations for result in path[3:]) <= 3


@pytest.mark.parametrize(
    "model",
    [
        "var x[n], c; minimize sum_squares(A @ x + c - b) + mu * norm1(x)",
        "var x[n] >= 0; minimize sum_squares(A @ x - b) + mu * norm1(x)",
        "var x[n] >= -1 <= 1.5; minimize sum_squares(A @ x - b) + mu * norm1(x - 0.1)",
        "var x[n]; minimize sum_squares(A @ x - b) + mu * (norm1(x) + sum_squares(x))",
        "var x[n]; minimize sum_squares(A @ x - b) / mu + norm1(x)",
        "var x[n]; minimize sum_squares(mu * A @ x - b) + 3 norm1(x)",
        "var x[n]; minimize sum_squares(A @ x - mu * b) + 9 norm1(x)",
        "var x[n]; minimize sum_squares(A @ x - b) + mu * group_norm(x, range(n) % 6)",
        "var x[n]; minimize sum_squares(A @ x - b); subject to ball: norm1(x) <= mu / 3",
        "var x[n]; minimize sum(log(1 + exp(-b * (A @ x)))) + mu * norm1(x)",
        "var x[n]; minimize sum(log(1 + exp(-b * (A @ x)))) + mu * sum_squares(x)",
        "var x[n]; minimize sum(huber(A @ x - b, mu))",
        "var x[n]; minimize sum_squares(A @ x - b) + mu * sum_squares(x)",
        "var x[n]; minimize sum_squares(A @ x - mu * b)",
        "var x[n] <= mu / 5; minimize sum_squares(A @ x - b)",
        "var x[n]; minimize norm1(A @ x - b) + mu * norm1(x)",
    ],
)
def test_each_point_is_the_single_solve(model):
    assert_as_alone(HEAD + model, "mu", [20, 12, 7, 4, 2, 1, 5], regression(30, 12))


@pytest.mark.parametrize("loss", ["sum_squares(A @ x - b)", "sum(huber(A @ x - b, 2))"])
def test_a_neighbour_does_not_choose_among_equal_optima(loss):
    """Two columns are the same, and the first weight of 3 leaves all to one of them."""
    data = regression(30, 8) | {"mu": 5}
    data["A"][:, 7] = data["A"][:, 0]
    text = f"{HEAD} var x[n]; minimize {loss} + mu * norm1(hstack(ones(n - 1), [w]) * x)"
    assert assert_as_alone(text, "w", [3, 1, 0.3, 1], data)[1]["x"][7] > 1


def test_a_linear_program_takes_the_basis_but_not_the_tie():
    sweep = assert_as_alone(PLAN, "cap", [100, 101, 102, 120, 130, 80, 90], {}, 1e-9)
    assert [result.iterations for result in sweep[1:3]] == [0, 0]
    assert sweep[1].ranges["A"] == pytest.approx([80, 120])
    for cap, result in zip(sweep["cap"], sweep):
        assert result.objective == pytest.approx(-linprog([-40, -45], [[2, 3], [1, 1]], [cap, 40]).fun)
    for prices in ([30, 40, 50, 60, 70], [70, 60, 50, 40, 30]):
        assert_as_alone(PLAN, "price", prices, {"cap": 100}, 1e-9)


def test_a_sign_that_changes_changes_the_class(plans):
    sweep = po.parse("param c; var x >= -1 <= 2 start 1; minimize c * x^2 + x").sweep({"c": [2, 1, -1, -2]})
    assert [result.kind for result in sweep] == ["convex"] * 2 + ["nonlinear"] * 2
    assert sweep["x"] == pytest.approx([-0.25, -0.5, 2, 2])
    assert len(plans) == 2


@pytest.mark.parametrize("noise", [0.05, 0.4])
def test_fits_in_batches_end_where_they_would_alone(noise):
    text = """param t[m]; param y[m]; param w[m]; param c; var a start 1; var f >= 0 <= 2.4 start 2; var k start 0.1
    minimize sum(w * (a * exp(-k * t) * sin(f * t) + c - y)^2); show period = 2pi / f"""
    rng, t = np.random.default_rng(1), np.linspace(0, 6, 40)
    truths = rng.uniform([0.5, 1, 0], [2, 3, 0.4], (40, 3))
    curves = [a * np.exp(-k * t) * np.sin(f * t) + noise * rng.normal(size=40) for a, f, k in truths]
    data = {"t": t, "w": rng.uniform(1, 2, 40), "c": 0.1}
    sweep = assert_as_alone(text, "y", curves, data, 1e-6)
    for y, result in zip(curves[::7], sweep[::7]):
        alone = po.parse(text).solve(data | {"y": y})
        assert result.stderr == pytest.approx(alone.stderr, rel=1e-5, nan_ok=True)


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    Path("decay.opt").write_text(DECAY)
    for k in range(1, 13):
        t = np.linspace(0, 5, 20 if k < 11 else 25) + k / 10
        y = k * np.exp(-0.3 * t) + 0.01 * np.sin(9 * t)
        Path(f"runs/r{k}.csv").write_text("t,y\n" + "".join(f"{a},{b}\n" for a, b in zip(t, y)))
    Path("runs/r3.csv").write_text(Path("runs/r3.csv").read_text().replace("\n0.3,", "\n=oops,"))
    Path("runs/r5.csv").write_text("time,y\n1,2\n")


def test_a_broken_file_is_a_row_and_the_others_go_on(runs, capsys, plans):
    assert main(["decay.opt", "--sweep", "obs=runs/*.csv", "--out", "t.csv", "--out", "t.xlsx", "--json"]) == 1
    listed = json.loads(capsys.readouterr().out)
    assert len(plans) <= 4
    rows = list(csv.DictReader(Path("t.csv").read_text("utf-8-sig").splitlines()))
    assert list(rows[0]) == ["obs", "status", "objective", "a", "k", "message"]
    assert [Path(row["obs"]).name for row in rows] == [f"r{k}.csv" for k in range(1, 13)]
    assert [k for k, row in enumerate(rows, 1) if row["status"] == "error"] == [3, 5]
    assert all(words in rows[2]["message"] for words in ("r3.csv", "oops"))
    assert read_file(Path("t.xlsx")).labels("status").tolist() == [row["status"] for row in listed]
    for k in (0, 8, 11):
        t, y = np.loadtxt(listed[k]["obs"], delimiter=",", skiprows=1).T
        best, covariance = curve_fit(lambda t, a, k: a * np.exp(-k * t), t, y)
        assert [float(rows[k][name]) for name in "ak"] == pytest.approx(best)
        assert list(listed[k]["stderr"].values()) == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-4)


def test_every_combination_is_a_row_and_an_infeasible_one_says_why(tmp_path, capsys):
    (model := tmp_path / "plan.opt").write_text(PLAN)
    report = tmp_path / "sweep.html"
    assert main([str(model), "--sweep", "cap=-1,100", "--sweep", "price=45..46", "--report", str(report)]) == 3
    out = capsys.readouterr().out
    rows = [line.split()[:4] for line in out.splitlines()]
    assert ["100", "46", "optimal", "1720"] in rows
    assert "At cap = -1, price = 45 and 1 more: These cannot all hold: A," in out
    assert "The objective and the single numbers" in report.read_text("utf-8")


def test_scenarios_are_rows_matched_by_label(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = 'set P = {"甲", "乙"}; param d[P]; var x[P]; minimize sum(x); subject to x >= d'
    Path("m.opt").write_text(text, "utf-8")
    Path("cases.csv").write_text("case,乙,甲\n=low,1,2\n高,3,4\n", "utf-8")
    assert main(["m.opt", "--sweep", 'd=read("cases.csv", key="case")', "--out", "t.csv"]) == 0
    expected = ["d,status,objective,x[甲],x[乙]", "'=low,optimal,3.0,2.0,1.0", "高,optimal,7.0,4.0,3.0"]
    assert Path("t.csv").read_text("utf-8-sig").splitlines() == expected
    table = po.parse(text).sweep({"d": pd.read_csv("cases.csv", index_col=0)}).to_pandas()
    assert table.to_numpy().tolist() == [["=low", "optimal", 3, 2, 1], ["高", "optimal", 7, 4, 3]]


def test_sizes_may_differ_and_names_may_clash():
    sweep = po.parse("param n; var status[n] >= 1; minimize sum(status); show objective = n").sweep({"n": [1, 2]})
    table = sweep.to_pandas()
    assert list(table) == ["n", "status", "objective", "status[0]", "status[1]", "objective (value)"]
    assert table["status[1]"].tolist() == pytest.approx([np.nan, 1], nan_ok=True)


@pytest.mark.parametrize(
    ("swept", "settings", "words"),
    [
        ({"cpa": [1, 2]}, {}, "Did you mean `cap`"),
        ({"cap": 3}, {}, "needs values in an order"),
        ({"cap": []}, {}, "no values"),
        ({"cap": "none/*.csv"}, {}, "No file matches"),
        ({"price": [1, 2]}, {}, "`cap` has no data"),
        ({("cap", "price"): [1, 2]}, {}, "2 parts"),
        ({}, {}, "nothing to sweep"),
        ({"cap": [1]}, {"workers": 0}, "whole number"),
        ({"cap": [1]}, {"executor": "tcp://x"}, "get_executor"),
        ({"cap": [1]}, {"tolerence": 1}, "Did you mean `tolerance`"),
    ],
)
def test_a_fault_of_the_whole_sweep_is_raised(swept, settings, words):
    with pytest.raises(po.ModelError, match=words):
        po.parse(PLAN).sweep(swept, **settings)


def test_the_path_is_drawn():
    from matplotlib import pyplot

    path = po.load(EXAMPLES / "convex" / "lasso_holdout.opt").sweep({"mu": np.geomspace(100, 1, 6)})
    lines = (figure := path.plot()).axes[0].lines
    pyplot.close(figure)
    assert figure.axes[0].get_xscale() == "log"
    assert np.transpose([line.get_ydata() for line in lines]) == pytest.approx(path["x"][::-1, path["x"].any(axis=0)])
    assert (figure.axes[-1].get_xlabel(), figure.axes[-1].get_ylabel()) == ("used", "held_out")


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
@pytest.mark.parametrize("workers", ["1", "2"])
def test_ctrl_c_writes_the_finished_rows(workers, tmp_path):
    import pty

    (tmp_path / "m.opt").write_text("param c; var x; minimize exp(x) - c * x")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "plainopt", "m.opt", "--sweep", "c=1..100000", "--out", "t.csv"]
    with subprocess.Popen([*command, "--workers", workers], cwd=tmp_path, stdout=subprocess.PIPE, stderr=theirs) as run:
        seen, deadline = b"", time.monotonic() + 60
        while b"of 100,000 points" not in (last := seen.rstrip().rpartition(b"]")[2]) or last.startswith(b" 0 "):
            seen += os.read(ours, 1000)
            assert time.monotonic() < deadline
        run.send_signal(signal.SIGINT)
        out = run.communicate(timeout=60)[0]
    os.close(ours)
    os.close(theirs)
    table = pd.read_csv(tmp_path / "t.csv")
    assert (run.returncode, b"interrupted" in out) == (5, True)
    assert 0 < len(table) < 100_000
    assert table["c"].is_monotonic_increasing
    assert table["x"].to_numpy() == pytest.approx(np.log(table["c"]), abs=1e-6)


def test_a_misspelt_name_to_save_is_found_before_any_solve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Plan, "solve", lambda *_: pytest.fail("A point was solved."))
    Path("fit.opt").write_text(DECAY)
    Path("1.csv").write_text("")
    Path("2.csv").write_text("t,y\n0,1\n1,0.5\n")
    assert main(["fit.opt", "--sweep", "obs=*.csv", "--out", "kk=out.xlsx"]) == 1
    assert "Did you mean `k`?" in capsys.readouterr().err


def test_files_may_be_listed_and_a_folder_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    Path("mean.opt").write_text("param y; var a; minimize sum_squares(y - a)")
    for k in (1, 2):
        Path(f"runs/数据{k}.csv").write_text(f"{k}\n{k + 2}\n")
    assert main(["mean.opt", "--sweep", "y=runs/数据2.csv,runs/数据1.csv", "--out", "a=a.json"]) == 0
    rows = json.loads(Path("a.json").read_text("utf-8"))
    assert [list(row) for row in rows] == [["y", "status", "objective", "a"]] * 2
    assert [row["a"] for row in rows] == pytest.approx([3, 2])
    assert main(["mean.opt", "--sweep", "y=runs"]) == 1
    assert "`runs` is a folder" in capsys.readouterr().err


def test_columns_that_excel_cannot_hold_go_on_further_sheets(tmp_path):
    model = po.parse("param w; var a; minimize (a - w)^2; show z = w * range(17000)")
    model.sweep({"w": [1, 2]}).save(tmp_path / "wide.xlsx", "z")
    first, second = (read_file(tmp_path / "wide.xlsx", sheet=sheet) for sheet in (1, 2))
    assert first.names[3:] + second.names[1:] == tuple(f"z[{k}]" for k in range(17000))
    assert (second.numbers("w").tolist(), second.numbers("z[16999]").tolist()) == ([1, 2], [16999, 33998])


def test_a_sweep_takes_expressions_and_masks_as_keys():
    m = po.Model()
    m.minimize(((x := m.var("x")) - m.param("w", 0)) ** 2)
    sweep = m.sweep({"w": [1, 2, 3]})
    assert sweep[sweep["w"] > 1][x] == pytest.approx([2, 3])
    assert sweep[[2, 0]]["w"].tolist() == [3, 1]
    assert "x" in sweep and "y" not in sweep and sweep[1] in sweep
    with pytest.raises(KeyError, match="did you mean `x`"):
        sweep["X"]


def test_complex_values_label_their_rows_and_missing_text_is_none():
    model = po.parse('param w; var z complex; minimize sum_squares(z - w); show word = "好"')
    sweep = model.sweep({"w": [1 + 2j, np.nan]})
    assert sweep.to_list()[0]["w"] == "1+2j"
    assert sweep["word"].tolist() == ["好", None]


def test_numbers_that_no_axis_can_hold_are_left_out_of_the_pictures(tmp_path):
    model = po.parse("param w; var a; minimize (a - 1)^2; show v = [1e308, -1e308, 0, w]")
    sweep = model.sweep({"w": [1, 10**30]})
    for found in (sweep, sweep[0]):
        found.report(tmp_path / "page.html")
        assert "<svg" in (tmp_path / "page.html").read_text("utf-8")
