import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from nbclient import NotebookClient
from traitlets.config import Config

import plainopt as po

NOTEBOOK = Path(__file__).parents[2] / "examples" / "notebook.ipynb"
NEAREST = "param mu = 1\nvar x\nminimize (x - mu)^2"


@pytest.fixture(scope="module")
def ipython(tmp_path_factory):
    main, config = sys.modules["__main__"], Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path_factory.mktemp("ipython")))
    shell.display_formatter.active_types = shell.display_formatter.format_types  # As in a notebook.
    shell.run_line_magic("load_ext", "plainopt")
    yield shell
    InteractiveShell.clear_instance()
    sys.modules["__main__"] = main


@pytest.fixture
def opt(ipython):
    """Runs a cell among the given variables only."""
    before = set(ipython.user_ns)

    def run(line, cell, **variables):
        ipython.user_ns.update(variables)
        return ipython.run_cell_magic("opt", line, cell)

    yield run
    for name in set(ipython.user_ns) - before:
        del ipython.user_ns[name]


def test_the_shipped_notebook_runs_in_a_kernel(tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    broken = nbformat.v4.new_code_cell("%%opt\nvar x\nminimize sum_sqares(x)", id="broken")
    broken.metadata.tags = ["raises-exception"]
    notebook.cells.append(broken)
    # An empty home for Jupyter, so that the kernel is this Python's and not one that the user has installed.
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = {cell.id: cell.outputs for cell in notebook.cells if cell.get("outputs")}
    (error,) = outputs.pop("broken")
    assert error.traceback[0].startswith("cell:3:10: ")
    assert "sum_squares" in error.traceback[0]
    assert len(error.traceback) == 1
    assert {name: len(found) for name, found in outputs.items() if len(found) > 1} == {}
    shown = {name: output.data for name, (output,) in outputs.items()}
    assert all(word in shown["plan"]["text/html"] for word in ("<table", "利润", "1700"))
    assert eval(shown["duals"]["text/plain"]) == (pytest.approx(1700), pytest.approx({"A": 5, "B": 10}))
    assert "half_life" in shown["fit"]["text/html"]
    assert "image/png" in shown["plot"]
    assert "descent" not in shown
    assert eval(shown["iterates"]["text/plain"])[:2] == [(10, 1), (8.182, -0.818)]
    assert "LASSO" in shown["explain"]["text/plain"]
    assert r"\mu" in shown["model"]["text/latex"]
    assert eval(shown["path"]["text/plain"])[100] == []


def test_the_package_loads_neither_ipython_nor_the_magic():
    probe = "import sys, plainopt; print({'IPython', 'plainopt.magic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


def test_params_come_from_the_notebook_and_the_result_goes_there(opt, ipython, capsys):
    result = opt("答案", "param y[n]\nvar c\nminimize sum_squares(y - c)", y=[1, 2, 6], n=99)
    assert result["c"] == pytest.approx(3)
    assert ipython.user_ns["答案"] is result
    assert "c" not in ipython.user_ns
    assert capsys.readouterr() == ("", "")


def test_a_variable_of_the_notebook_is_no_start(opt):
    assert opt("", "var x start 2\nminimize (x^2 - 1)^2", x=-2.0)["x"] == pytest.approx(1)
    assert opt("", "param x0\nvar x start x0\nminimize (x^2 - 1)^2", x0=-2.0)["x"] == pytest.approx(-1)


def test_a_value_in_the_cell_is_replaced_with_a_notice(opt, capsys):
    assert opt("", NEAREST, mu=5)["x"] == pytest.approx(5)
    notice = "The notebook's `mu = 5` replaces the value on line 2. To keep the cell's, add `--ignore mu`.\n"
    assert capsys.readouterr().err == notice
    assert opt("--ignore mu", NEAREST)["x"] == pytest.approx(1)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("value", [np, np.exp, float, None])
def test_what_is_not_data_is_passed_over(opt, value):
    assert opt("", NEAREST, mu=value)["x"] == pytest.approx(1)


def test_ipythons_own_names_are_passed_over(opt, capsys):
    assert opt("", "set In = 1..2; set Out = 1..3\nvar x[In, Out] >= 1\nminimize sum(x)").objective == 6
    assert capsys.readouterr().err == ""


def test_a_name_is_found_as_python_spells_it(opt, ipython):
    ipython.ex("\N{MICRO SIGN} = 4")
    assert opt("", "param \N{MICRO SIGN}\nvar x >= \N{MICRO SIGN}\nminimize x").objective == 4


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Index, pd.Series])
def test_a_set_comes_from_the_notebook(opt, kind, capsys):
    cell = 'set P = {"a"}\nparam c[P]\nvar x[P] <= 1\nmaximize sum(c * x)'
    assert opt("", cell, P=kind(["甲", "乙"]), c=pd.Series({"乙": 2, "甲": 3})).objective == 5
    assert "`P` replaces" in capsys.readouterr().err


def test_a_data_frame_is_a_table(opt):
    obs = pd.DataFrame({"t": [1, 2], "y": [3, 6]})
    assert opt("", "param obs\nvar k\nminimize sum_squares(k * obs.t - obs.y)", obs=obs)["k"] == pytest.approx(3)


def test_options_override_the_cell(opt, ipython):
    result = opt("--method gradient r --max-iterations=50 --history  # Slowly.", f"option method = newton\n{NEAREST}")
    assert (result.method, result.history is not None) == ("gradient", True)
    assert opt("r --explain --backend cvxpy --quiet", NEAREST) is None
    assert ipython.user_ns["r"].backend == "cvxpy"


def test_a_terminal_gets_the_report_as_text(opt, ipython, monkeypatch, capsys):
    monkeypatch.setattr(ipython.display_formatter, "active_types", ["text/plain"])
    opt("", NEAREST)
    assert "Status" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "cell", "words"),
    [
        ("", "var x\nminimize x +* 2", "cell:3:"),
        ("", "var x\nparam A[m]", "cell:3:7: `A` has no data: the notebook has none"),
        ("", "param f", "the notebook's is a ufunc"),
        ("", "var x[n]", "To use the notebook's `n`, add `param n`"),
        ("--tolerance 2", NEAREST, "a number from 1e-15 to below 1"),
        ("--tolerance", NEAREST, "expected one argument"),
        ("--tolerence 1e-9", NEAREST, "Did you mean `--tolerance`?"),
        ("--method lm --backend highs", NEAREST, "belongs to newton"),
        ("--set mu=2", NEAREST, "a variable of the notebook"),
        ("--ignore mux", NEAREST, "Did you mean `mu`?"),
        ("--method 'lm", NEAREST, "not closed"),
        ("a b", NEAREST, "does not know `b`"),
        ("lambda", NEAREST, "cannot name the result"),
        ("mu", NEAREST, "would overwrite the data"),
    ],
)
def test_an_error_is_a_message_without_a_traceback(opt, line, cell, words):
    with pytest.raises(po.ModelError) as raised:
        opt(line, cell, n=3, f=np.exp)
    (shown,) = raised.value._render_traceback_()
    assert words in shown
