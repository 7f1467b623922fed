import os
import re
import select
import struct
import subprocess
import sys
import threading
import time

import pytest

import plainopt as po
from plainopt.plan import Plan
from plainopt.progress import showing_progress

fcntl, termios = pytest.importorskip("fcntl"), pytest.importorskip("termios")

FIT = "var x start 3; minimize cosh(x - 1)"
# Either engine needs far longer for this than its time limit, and neither reports an iteration.
LONG_LP = """
param A = randn(700, 1400, seed=1)
var x[1400] >= 0
minimize sum(abs(randn(1400, seed=2)) * x)
subject to A @ x == A @ abs(randn(1400, seed=3))
"""
LONG_SDP = """
param C = randn(55, 55, seed=1)
var X[55, 55], Y[55, 55] psd
maximize trace(C @ X) + trace(C @ C @ Y)
subject to diag(X + Y) == 1; X >> Y
"""


class Terminal:
    """A pseudo-terminal, and all that was written to it."""

    def __init__(self):
        self.reader, writer = os.openpty()
        self.stream, self.written = open(writer, "w", encoding="utf-8"), ""  # noqa: SIM115
        self.resize(80)

    def resize(self, columns):
        fcntl.ioctl(self.stream, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def read(self, wait=0.05):
        while select.select([self.reader], [], [], wait)[0]:
            self.written += os.read(self.reader, 65536).decode()
            wait = min(wait, 0.01)
        return self.written

    def wait_for(self, pattern):
        deadline = time.monotonic() + 60
        while not re.search(pattern, self.read()):
            assert time.monotonic() < deadline, f"no {pattern!r} in {self.written!r}"

    def screen(self):
        """The rows that remain to be seen."""
        rows = []
        for row in self.read().split("\n"):
            shown = ""
            for part in row.split("\r"):
                shown = part + shown[len(part) :]
            rows.append(shown.rstrip())
        return rows


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    opened.stream.close()
    os.close(opened.reader)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("plainopt.progress.QUIET_FOR", 0.01)


def run(terminal, monkeypatch, text=FIT, **options):
    monkeypatch.setattr(sys, "stderr", terminal.stream)
    with showing_progress() as progress:
        model = po.parse(text)
        return model.solve_with(model.inputs(None), options, progress=progress)


def test_a_short_solve_writes_nothing_and_leaves_no_thread(terminal, monkeypatch):
    monkeypatch.setattr("plainopt.progress.QUIET_FOR", 60)
    assert run(terminal, monkeypatch).status == "optimal"
    assert terminal.read() == ""
    for thread in threading.enumerate():
        if thread.name == "progress":
            thread.join(5)
            assert not thread.is_alive()


def test_each_stage_is_shown_on_one_line_that_is_wiped(terminal, monkeypatch, impatient, capsys):
    solve = Plan.solve

    def silent(plan, job):
        terminal.wait_for(r"\d+ s, solving")
        return solve(plan, job)

    monkeypatch.setattr(Plan, "solve", silent)
    monkeypatch.setattr(sys, "stderr", terminal.stream)
    with showing_progress() as progress:
        terminal.wait_for(r"\d+ s, reading the model")
        model = po.parse(FIT)
        model.solve_with(model.inputs(None), {}, progress=progress)
        terminal.wait_for(r"\d+ s, preparing the report")
    assert terminal.screen() == [""]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("fault", [KeyboardInterrupt, MemoryError])
def test_the_line_is_wiped_after_a_fault_and_never_wraps(terminal, monkeypatch, impatient, fault):
    terminal.resize(12)
    monkeypatch.setattr(sys, "stderr", terminal.stream)
    with pytest.raises(fault), showing_progress():
        terminal.wait_for("s, read")
        raise fault
    assert terminal.screen() == [""]
    assert max(map(len, terminal.written.split("\r"))) == 11


def test_the_table_of_iterations_is_not_mixed_with_the_line(terminal, monkeypatch, impatient):
    monkeypatch.setattr(sys, "stderr", terminal.stream)
    with showing_progress():
        terminal.wait_for("reading")
        result = run(terminal, monkeypatch, verbose=True)
    heading, *rows, last = terminal.screen()
    assert heading.split() == ["iteration", "objective", "optimality", "step"]
    assert [int(row.split()[0]) for row in rows] == list(range(result.iterations + 1))
    assert last == ""


def test_branch_and_bound_shows_its_bound(terminal, monkeypatch):
    monkeypatch.setattr("plainopt.progress.QUIET_FOR", 0)
    monkeypatch.setattr("plainopt.progress.EVERY", 0)
    knapsack = """
    param W = abs(randn(3, 20, seed=1))
    var x[20] binary
    maximize sum(W @ x)
    subject to W @ x <= 5
    """
    reader = threading.Thread(target=terminal.wait_for, args=["done"])  # A terminal that nobody reads blocks.
    reader.start()
    try:
        run(terminal, monkeypatch, knapsack, max_iterations=20)
    finally:
        print("done", file=terminal.stream, flush=True)
        reader.join()
    assert re.search(r"s, \d+ nodes, bound 1[\d.]+, best 1[\d.]+, gap \d", terminal.written)
    assert terminal.screen() == ["done", ""]


def test_nothing_is_written_to_a_file_or_a_pipe(monkeypatch, capsys):
    monkeypatch.setattr("plainopt.progress.QUIET_FOR", 0)
    with showing_progress() as progress:
        time.sleep(0.1)
    assert not progress
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("text", "method"), [(LONG_LP, "simplex"), (LONG_SDP, "clarabel")], ids=["highs", "cvxpy"])
def test_the_command_shows_a_solver_that_never_reports(terminal, tmp_path, text, method):
    (model := tmp_path / "long.opt").write_text(text)
    command = [sys.executable, "-m", "plainopt", model, "--method", method, "--time-limit", "2", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal.stream, text=True) as process:
        reader = threading.Thread(target=lambda: printed.append(process.stdout.read()))
        printed = []
        reader.start()
        while reader.is_alive():
            terminal.read()
    assert re.fullmatch(r'\{"format".*\}\n', printed[0])
    assert len(re.findall(r"\b[1-9]\d* s, solving", terminal.read())) >= 2
    assert terminal.screen() == [""]
