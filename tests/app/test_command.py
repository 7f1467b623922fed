import json
import re
import subprocess
import sys
from pathlib import Path
from unicodedata import east_asian_width

import numpy as np
import pytest

import plainopt as po
from plainopt.command import main
from plainopt.command.arguments import HELP, _parser

PRODUCTION = Path(__file__).parents[2] / "examples" / "production.opt"
RIDGE = "param A[m, n]\nparam b[m]\nparam mu = 1\nvar x[n]\nminimize sum_squares(A @ x - b) + mu * sum_squares(x)\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(text, *arguments):
        Path("model.opt").write_text(text, "utf-8")
        status = main(["model.opt", *arguments])
        out, err = capsys.readouterr()
        return status, json.loads(out, parse_constant=pytest.fail) if "--json" in arguments else out, err

    return command


def process(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)


def test_the_report_reads_well(run):
    status, out, _ = run(PRODUCTION.read_text("utf-8"))
    rows = [line.split() for line in out.splitlines()]
    assert status == 0
    for row in ("Status optimal", "Objective 利润 = 1700", "甲 20 0 39 to 45", "A 5 0 80 to 120", "B 10 0 100 to 150"):
        assert row.split() in rows
    assert "highs" in out


def test_long_runs_of_zeros_are_folded_and_labels_are_no_markup(run):
    text = 'set S = 1..500; var x[S], y[{"[red]a"}] >= 0; minimize sum(x) + sum(y); subject to x[77] >= 3; y >= 1'
    _, out, _ = run(text)
    assert len(out.splitlines()) < 20
    assert all(words in out for words in ("x[77]", "x[499 others]", "y[[red]a]"))


def test_json_is_one_strict_object_and_needs_no_heavy_imports():
    code = "import sys; from plainopt.command import main; main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    done = process("-c", code, PRODUCTION, "--json")
    found = json.loads(done.stdout, parse_constant=pytest.fail)
    assert found["variables"] == pytest.approx({"甲": 20, "乙": 20, "丙": 0})
    assert (found["format"], found["class"], found["duals"], found["ranges"]["丙"][0]) == (
        1,
        "lp",
        {"A": 5, "B": 10},
        None,
    )
    assert not {"cvxpy", "scipy", "pandas"} & set(done.stderr.split())


def test_the_module_runs_and_knows_its_version():
    assert process("-m", "plainopt", "--version").stdout.split() == ["plainopt", po.__version__]


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("var x; minimize x^2", [], 0),
        ("var x; minimize y", [], 1),
        ("var x >= 1; subject to x <= 0", [], 3),
        ("var x; minimize x", [], 4),
        ("var x; minimize exp(x)", [], 5),
        ("var x start 9; minimize cosh(x)", ["--max-iterations", "1"], 5),
    ],
)
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_exit_statuses(run, text, arguments, expected, form):
    assert run(text, *arguments, *form)[0] == expected


@pytest.mark.parametrize(
    "arguments",
    [["--tolerance", "-1"], ["--backend", "gurobi"], ["--set", "mu"], ["--set", "a=1", "--set", "a=2"], ["--x"]],
)
def test_wrong_usage_is_status_2(run, arguments):
    with pytest.raises(SystemExit, match="2"):
        run(RIDGE, *arguments)


@pytest.mark.parametrize("data", [["--data", "A=A.csv", "--data", "b=b.npy"], ["--data", "both.npz"]])
def test_data_and_settings_come_from_the_command_line(run, data):
    A, b = np.array([[1.0, 2], [3, 4], [5, 7]]), np.array([1.0, 0, 2])
    np.savetxt("A.csv", A, delimiter=",")
    np.save("b.npy", b)
    np.savez("both.npz", A=A, b=b, unused=b)
    _, found, _ = run(RIDGE, *data, "--set", "mu=1/4", "--json")
    assert found["variables"]["x"] == pytest.approx(np.linalg.solve(A.T @ A + np.eye(2) / 4, A.T @ b))


@pytest.mark.parametrize(
    ("text", "arguments", "line", "words"),
    [
        ("var speed\nminimize sped^2", [], 2, ["`sped`", "`speed`"]),
        ("var x[3]\nminimize sum(x + [1, 2])", [], 2, ["(3,)", "(2,)"]),
        (RIDGE, [], 1, ["`A`", "--data A="]),
        (RIDGE, ["--data", "A=absent.csv"], 1, ["absent.csv"]),
        (RIDGE, ["--data", "A=nan.csv", "--set", "b=[1, 2]"], 5, ["nan.csv", "row 2"]),
        ("var x\nminimize (x + 1", [], 2, ["("]),
        ("var x\noption tolerence = 1e-3", [], 2, ["`tolerance`"]),
        ("param mu = 1; var x", ["--set", "nu=2"], None, ["`nu`", "`mu`"]),
        ("var x; minimize x^2", ["--out", "y=y.csv"], None, ["`y`"]),
        ("var x; minimize x^2", ["--out", "nowhere/x.csv"], None, ["nowhere"]),
        ("var x; minimize x^2", ["--export", "x.mps"], None, ["linear"]),
    ],
)
def test_bad_input_gives_place_cause_and_mend(run, text, arguments, line, words):
    Path("nan.csv").write_text("1,2\n3,nan\n")
    status, found, err = run(text, *arguments, "--json")
    assert (status, found["status"], found["file"], found["line"], err) == (1, "error", "model.opt", line, "")
    assert all(word in found["message"] for word in words)
    status, out, err = run(text, *arguments)
    assert (status, out, err.startswith(f"model.opt:{line or ''}"), "^" in err) == (1, "", True, line is not None)


def test_explain_does_not_solve_and_says_why(run):
    status, out, _ = run("var x; minimize x^3", "--explain")
    assert status == 0
    assert all(
        words in out for words in ("nonlinear", "newton", "cvxpy     declines: the objective is not provably convex")
    )
    assert run("var x; minimize abs(x)", "--explain", "--json")[1]["backend"] == "highs"


def test_relax_is_reported(run):
    _, found, _ = run("var x integer; maximize x; subject to 2x <= 3", "--relax", "--json")
    assert found["objective"] == 1.5
    assert "relaxed" in found["warnings"][0]


def test_verbose_prints_the_iterations_beside_the_json(run):
    _, found, err = run("var x start 3; maximize 5 - cosh(x)", "--verbose", "--json", "--history")
    table = [line.split() for line in err.splitlines()]
    assert table[0] == ["iteration", "objective", "optimality", "step"]
    assert [float(row[1]) for row in table[1:]] == pytest.approx([row["objective"] for row in found["history"]])
    assert found["history"][0]["objective"] == pytest.approx(5 - np.cosh(3))


def test_a_model_comes_from_standard_input():
    text = PRODUCTION.read_text("utf-8").encode("gb18030")
    done = subprocess.run([sys.executable, "-m", "plainopt", "-", "--json"], input=text, capture_output=True)
    assert json.loads(done.stdout)["variables"] == {"甲": 20, "乙": 20, "丙": 0}
    assert process("-m", "plainopt", "-", input="var x\nminimize y").stderr.startswith("<stdin>:2:10:")


def test_the_help_fits_a_screen_and_has_every_option():
    lines = HELP.splitlines()
    assert len(lines) <= 23
    assert max(map(len, lines)) <= 80
    flags = {flag for action in _parser()._actions for flag in action.option_strings} - {"-h"}
    assert set(re.findall("--[a-z-]+", HELP)) == flags


@pytest.mark.parametrize(
    ("terminal", "setting", "coloured"), [(1, "OTHER", 1), (1, "NO_COLOR", 0), (0, "FORCE_COLOR", 0)]
)
def test_colour_is_for_terminals(terminal, setting, coloured, run, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in ((setting, "1"), ("TERM", "xterm")):
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: bool(terminal))
    assert ("\x1b[" in run("var x >= 1; minimize x")[1]) == coloured


def test_columns_align_with_chinese_names(run):
    _, out, _ = run("var 甲, long_name, 一二三四五六 >= 1; minimize 甲 + long_name + 一二三四五六")
    rows = out.split("\n\n")[1].splitlines()
    assert len(rows) == 4
    assert len({sum(1 + (east_asian_width(c) == "W") for c in row) for row in rows}) == 1
