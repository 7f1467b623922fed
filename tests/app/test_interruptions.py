"""Ctrl-C, time limits, full disks, closed pipes and threads."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plainopt as po
from plainopt.backends import driver
from plainopt.backends.driver import diagnosis, interrupts, statistics
from plainopt.command import main

random = np.random.default_rng(0)
A, SPLIT = random.normal(size=(120, 40)), random.integers(100, size=(6, 50))
DATA = {"A": A, "b": random.normal(size=120)}
LINEAR = "param A[m, n]; param b; var x[n]; "
FIT = "var a, k start 1; minimize sum_squares(a * exp(-k * [0, 1, 2, 3, 4, 5]) - [5, 3, 2, 1, 0.7, 0.4])"
WAVES = "var x start 1; minimize sin(5x) + x^2 / 10"
MARKET = "param A; param b; var x[50] binary; minimize norm1(A @ x - b)"
ENGINES = {
    "simplex": (f"{LINEAR}minimize norm1(A @ x - b)", lambda x, r: abs(r).sum()),
    "interior_point": (f"{LINEAR}minimize norm1(A @ x - b)", lambda x, r: abs(r).sum()),
    "lbfgs": (f"{LINEAR}minimize sum((A @ x - b)^4)", lambda x, r: (r**4).sum()),
    "working_set": (f"{LINEAR}minimize sum_squares(A @ x - b) + norm1(x)", lambda x, r: r @ r + abs(x).sum()),
    "mehrotra": (f"{LINEAR}minimize norm1(A @ x - b)", lambda x, r: abs(r).sum()),
    "admm": (f"{LINEAR}minimize norm1(A @ x - b)", lambda x, r: abs(r).sum()),
    "clarabel": (f"{LINEAR}minimize norm1(A @ x - b)", lambda x, r: abs(r).sum()),
    "scs": (f"{LINEAR}minimize sum_squares(A @ x - b)", lambda x, r: r @ r),
    None: (
        f"{LINEAR}minimize sum_squares(A @ x - b) + norm0(x)",
        lambda x, r: r @ r + np.count_nonzero(x),
    ),
}


def press_before(monkeypatch, owner, name, call=1):
    """A real SIGINT, as that call of the function begins."""
    usual, calls = getattr(owner, name), []

    def pressed(*arguments, **keywords):
        calls.append(1)
        if len(calls) == call:
            signal.raise_signal(signal.SIGINT)
        return usual(*arguments, **keywords)

    monkeypatch.setattr(owner, name, pressed)


def command(*arguments, prelude="", **settings):
    code = f"import sys; from plainopt.command import main\n{prelude}\nsys.exit(main())"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | settings
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], text=True, **streams)


@pytest.mark.parametrize("method", ENGINES)
def test_no_engine_runs_on_once_the_time_is_up(method):
    result = po.parse(ENGINES[method][0]).solve(DATA, method=method, time_limit=0)
    assert result.status == "limit"
    assert not any("tried first" in warning for warning in result.warnings)


@pytest.mark.parametrize("method", [method for method in ENGINES if method != "scs"])
def test_ctrl_c_in_an_engine_gives_its_point(method, monkeypatch):
    from plainopt.backends.newton.progress import Progress
    from plainopt.backends.numerics.job import Job
    from plainopt.backends.proximal.clock import Clock
    from plainopt.backends.search.counting.counts import Hunt

    text, objective = ENGINES[method]
    if method in ("simplex", "interior_point", "clarabel"):
        press_before(
            monkeypatch,
            asked := type("Asked", (), {"left": Job.seconds_left.fget}),
            "left",
            8 if method == "clarabel" else 2,
        )
        monkeypatch.setattr(Job, "seconds_left", property(asked.left))
    else:
        press_before(
            monkeypatch, *{"lbfgs": (Progress, "allow"), None: (Hunt, "tick")}.get(method, (Clock, "is_late")), 2
        )
    result = po.parse(text).solve(DATA, method=method)
    assert result.status == "limit"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if "x" in result or method not in ("simplex", "interior_point"):
        assert result.objective == pytest.approx(objective(result["x"], A @ result["x"] - DATA["b"]))


def test_ctrl_c_through_the_command_saves_the_incumbent(tmp_path):
    (tmp_path / "m.opt").write_text(MARKET)
    np.savez(tmp_path / "d.npz", A=SPLIT, b=SPLIT.sum(axis=1) // 2)
    arguments = ["m.opt", "--data", "d.npz", "--json", "--verbose", "--time-limit", "100", "--out", "x=x.npy"]
    process = command(*arguments, cwd=tmp_path)
    while "no plan" in process.stderr.readline():
        pass
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=60)
    found = json.loads(out)
    assert (process.returncode, found["status"], "Traceback" in err) == (5, "limit", False)
    assert found["objective"] == abs(SPLIT @ np.load(tmp_path / "x.npy") - SPLIT.sum(axis=1) // 2).sum()


def test_a_highs_that_does_not_stop_is_left_behind_and_its_incumbent_kept(monkeypatch):
    import highspy

    usual, released = highspy.Highs.run, threading.Event()
    monkeypatch.setattr(
        highspy.Highs, "run", lambda h: (usual(h), signal.raise_signal(signal.SIGINT), released.wait(60))
    )
    monkeypatch.setattr("plainopt.backends.highs.program.LARGE", 0)
    try:
        result = po.parse("var x[3] binary; maximize [5, 4, 3]' @ x; subject to [4, 3, 2]' @ x <= 5").solve()
    finally:
        released.set()
    assert (result.status, result["x"].tolist(), result.seconds < 60) == ("limit", [0, 1, 1], True)


def test_ctrl_c_during_the_check_keeps_the_answer(monkeypatch):
    expected = po.parse(FIT).solve()
    press_before(monkeypatch, driver, "check")
    result = po.parse(FIT).solve()
    assert (result.status, result.variables) == (expected.status, expected.variables)


def test_a_second_ctrl_c_abandons_the_solve(monkeypatch):
    monkeypatch.setattr(interrupts, "ECHO", 0)
    press_before(monkeypatch, driver, "check")
    press_before(monkeypatch, driver, "check")
    with pytest.raises(KeyboardInterrupt):
        po.parse(FIT).solve()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("stage", ["start", "check"])
def test_ctrl_c_during_a_further_start_keeps_the_best_of_the_earlier_ones(stage, monkeypatch):
    expected = po.parse(WAVES).solve(starts=3, backend="newton")
    press_before(monkeypatch, driver, stage, 4)
    result = po.parse(WAVES).solve(starts=1000, backend="newton")
    assert result.status == "limit"
    assert result.objective <= expected.objective + 1e-12
    assert sum(minimum["count"] for minimum in result.minima) <= 4


@pytest.mark.parametrize("constraint", ["x + y <= 1", "x^2 + y^2 <= 1"])
def test_ctrl_c_during_the_search_for_a_conflict_claims_no_cause(constraint, monkeypatch):
    press_before(monkeypatch, diagnosis, "_feasibility")
    result = po.parse(f"var x, y >= 1; minimize x^2 + y; subject to {constraint}").solve()
    assert (result.status, result.conflict) == ("infeasible", [])
    assert result.warnings[-1] == "The search for the conflict was cut short before it found one."


def test_ctrl_c_during_the_error_bars_keeps_the_answer(tmp_path, monkeypatch, capsys):
    (tmp_path / "m.opt").write_text(FIT)
    press_before(monkeypatch, statistics.Uncertainty, "of_variables")
    assert main([str(tmp_path / "m.opt"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["variables"], "stderr" in found) == (po.parse(FIT).solve().variables, False)


def test_a_programs_own_handler_is_left_alone(monkeypatch):
    heard = []
    usual = signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    try:
        press_before(monkeypatch, driver, "start")
        assert (po.parse(FIT).solve().status, heard) == ("locally_optimal", [1])
    finally:
        signal.signal(signal.SIGINT, usual)


def test_a_conflict_names_the_link_of_a_chain():
    result = po.parse("var x[2]; minimize sum(x); subject to\nbox: 0 <= x <= 1\nhigh: x[1] >= 3").solve()
    assert set(result.conflict) == {"box[1] (link 2)", "high"}
    assert set(result.loosening) <= set(result.conflict)


@pytest.mark.parametrize("sense", [">=", "=="])
def test_the_conflict_of_a_wide_model_is_the_region_that_is_short(sense):
    """Plants 0 to 9 alone reach shops 0 to 39, and have 5 too little for them."""
    reach = np.ones((30, 120))
    reach[10:, :40] = 0
    text = f"""param reach[m, n]; param s; var x[m, n] >= 0; minimize sum(x); subject to
    supply: sum(x, axis=1) <= s; need: sum(reach * x, axis=0) {sense} 1"""
    result = po.parse(text).solve({"reach": reach, "s": np.r_[np.full(10, 3.5), np.full(20, 50)]})
    rows = [f"supply[{i}]" for i in range(10)] + [f"need[{j}]" for j in range(40)]
    bounds = [f"x[{i}, {j}] >= 0" for i in range(10) for j in range(40, 120)]
    assert (set(result.conflict), result.warnings) == ({*rows, *bounds}, [])
    assert sum(map(abs, result.loosening.values())) == pytest.approx(5)


def test_the_conflict_of_a_tall_model_is_a_simplex_of_rows():
    random = np.random.default_rng(1)
    X = random.normal(size=(300, 35))
    text = "param X[m, n]; var w[n]; minimize sum_squares(w); subject to margin: X @ w >= 1"
    result = po.parse(text).solve({"X": X}, backend="cvxpy")
    rows = X[[int(name[7:-1]) for name in result.conflict]]
    weights = np.linalg.svd(rows.T)[2][-1]  # The one way in which they cancel.
    assert (rows.shape, abs(np.sign(weights).sum())) == ((36, 35), 36)


def test_a_full_disk_leaves_earlier_files_whole(tmp_path):
    (tmp_path / "m.opt").write_text("var x[3000] >= 1 / 3; minimize sum(x)")
    names = ["a.json", "a.csv", "a.xlsx", "a.npz", "a.npy", "a.mps"]
    for name in names:
        (tmp_path / name).write_text("earlier")
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (2000, 2000))"
    settings = {"cwd": tmp_path, "prelude": limit, "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}}
    saving = command(
        "m.opt", "--json", *(f"--out={'x=' * name.endswith('npy')}{name}" for name in names[:-1]), **settings
    )
    exporting = command("m.opt", "--export", "a.mps", **settings)
    out, err = saving.communicate(timeout=60)
    found = json.loads(out)
    assert (saving.returncode, err, found["objective"]) == (1, "", pytest.approx(1000))
    assert [warning.split(" cannot be written: ")[0] for warning in found["warnings"]] == names[:-1]
    assert (exporting.communicate(timeout=60)[1].startswith("m.opt: a.mps cannot be"), exporting.returncode) == (
        True,
        1,
    )
    assert {file.name: file.read_text() for file in tmp_path.iterdir() if file.name != "m.opt"} == dict.fromkeys(
        names, "earlier"
    )


def test_closed_pipes_do_not_cost_the_saved_answer(tmp_path):
    (tmp_path / "m.opt").write_text(FIT)
    reader, writer = os.pipe()
    os.close(reader)
    process = command("m.opt", "--verbose", "--out", "a.json", cwd=tmp_path, stdout=writer, stderr=writer)
    os.close(writer)
    assert process.wait(60) == 1
    assert json.loads((tmp_path / "a.json").read_text())["variables"] == pytest.approx(po.parse(FIT).solve().variables)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_a_report_that_does_not_fit_says_so(tmp_path, monkeypatch, capsys):
    (tmp_path / "m.opt").write_text(FIT)
    with open("/dev/full", "w") as full:
        monkeypatch.setattr(sys, "stdout", full)
        assert main([str(tmp_path / "m.opt")]) == 1
    assert capsys.readouterr().err.startswith("The report could not be written: No space left")


def test_a_fault_of_the_system_is_not_blamed_on_the_report(tmp_path, monkeypatch, capsys):
    def full(*_):
        raise OSError(28, "No space left on device", "scratch")

    (tmp_path / "m.lp").write_text("min\n x\nend")
    monkeypatch.setattr("tempfile.TemporaryDirectory", full)
    assert main([str(tmp_path / "m.lp"), "--json"]) == 1
    assert "No space left on device (scratch)" in json.loads(capsys.readouterr().out)["message"]


@pytest.mark.parametrize("method", [*ENGINES, "branch_and_bound", "lm"])
def test_threads_get_the_answers_that_they_would_get_alone(method):
    more = {
        "branch_and_bound": "param A[m, n]; param b; var x[n] integer; minimize norm1(A @ x - 5b)",
        "lm": f"{LINEAR}minimize sum_squares(tanh(A @ x) - b / 4)",
    }
    text = more.get(method) or ENGINES[method][0]
    cases = [{"A": A[k : k + 12 + k % 2, :2], "b": DATA["b"][k : k + 12 + k % 2]} for k in range(8)]
    alone = [po.parse(text).solve(data, method=method, max_iterations=200) for data in cases]
    model, together, usual = po.parse(text), threading.Barrier(4), sys.getswitchinterval()

    def solved(k):
        together.wait(60)
        return (po.parse(text) if k % 4 == 3 else model).solve(cases[k], method=method, max_iterations=200)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(solved, range(8)))
    finally:
        sys.setswitchinterval(usual)
    for result, expected in zip(results, alone):
        assert result.status == expected.status
        assert result["x"] == pytest.approx(expected["x"], abs=1e-9)
        assert result.stderr.get("x") == pytest.approx(expected.stderr.get("x"))
