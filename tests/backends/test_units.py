"""Units do not matter: a factor on the objective, a constraint or a variable changes neither status nor answer."""

from functools import cache

import numpy as np
import pytest

import plainopt as po

# The unknowns are x[3] and y. O multiplies the objective, and P and Q the two sides of a constraint each.
MODELS = {
    "lp": "maximize O * (4x[0] + 4.5x[1] + 2x[2] - 30y); s.t. x >= 0; Q * y >= Q; P * (M @ x - y) <= P * [10, 12]",
    "lad": "minimize O * norm1(A @ x + y - b); s.t. P * sum(x) <= P * 1",
    "least squares": "minimize O * sum_squares(A @ x + y - b)",
    "bounded squares": "minimize O * sum_squares(A @ x + y - b); s.t. P * x >= P * 0.1; Q * y <= Q * 0.5",
    "qp": "minimize O * (sum_squares(x - [1, 2, 3]) + y^2); s.t. P * (sum(x) + y) == P * 1; Q * (x[2] - x[0]) <= Q * 1",
    "quadratic form": "minimize O * (x' @ A' @ A @ x + x[0] * y + y^2 - y); s.t. P * sum(x) == P * 1",
    "lasso": "minimize O * (sum_squares(A @ x + y - b) + 8 norm1(x))",
    "logistic": "minimize O * (sum(log(1 + exp(-s * (A @ x + y)))) + 0.5 sum_squares(x))",
    "svm": "minimize O * (sum(max(1 - s * (A @ x + y), 0)) + 0.5 sum_squares(x))",
    "ball": "minimize O * (x[0] + 2x[1] - x[2] + (y - 1)^2); s.t. P * norm2(x - 1) <= P * 2; Q * (x[0] + y) >= Q * 1.5",
    "cone": "minimize O * (norm2(A @ x + y - b) + norm2(x)); s.t. P * x[0] <= P * 0.3",
    "entropy": "minimize O * (sum(x * log(x)) - log(y) + y); s.t. x >= 0; y >= 0; P * sum(x) == P; Q * x[0] >= Q / 2",
    "sdp": "minimize O * (y + sum_squares(x)); s.t. P * [[y, 1 + x[0]], [1 + x[0], 1 + x[1] + x[2]]] >> 0",
    "decay": "minimize O * sum_squares(x[0] * exp(-y * t) + x[1] + x[2] * t - 3 exp(-0.7t) - 0.02b)",
    "valley": "minimize O * (100 sum_squares(x[1:] - x[:-1]^2) + sum_squares(1 - x) + (y - x[0])^4 + y^2)",
    "can": "minimize O * (2pi * y * (y + x[0]) + sum_squares(x[1:] - 1)); s.t. y >= 0; P * pi * y^2 * x[0] >= P * 1",
    "sphere": "minimize O * (sum(x * [1, 2, 3]) + (y - x[0])^2 + y^4); s.t. P * sum_squares(x) == P * 1",
    "infeasible": "minimize O * (sum_squares(x) + y); s.t. P * (sum(x) + y) >= P * 1.001; Q * (sum(x) + y) <= Q * 1",
    "unbounded": "minimize O * (sum_squares(x) - y); s.t. P * (sum(x) + y) >= P * 1",
}  # fmt: skip
HEAD = """
param A; param b; param s; param t; param M = [[2, 3, 1], [3, 3, 2]]; param O; param P; param Q; param U[3]; param V
var u[3] START_U
var v START_V
let x = u * U; let y = v * V
"""
rng = np.random.default_rng(0)
A = rng.normal(size=(20, 3))
b = A @ [1, 0, -2] + 1 + rng.normal(size=20)
DATA = {"A": A, "b": b, "s": np.sign(b - 1 + rng.normal(size=20)), "t": np.linspace(0, 6, 20)}
PLAIN = {"O": 1.0, "P": 1.0, "Q": 1.0, "U": np.ones(3), "V": 1.0}
CHANGES = {f"{key} {size:g}": {key: size * PLAIN[key]} for key in "OPUV" for size in (1e-8, 1e8)}
CHANGES |= {"mixed": {"O": 1e6, "P": 1e-7, "Q": 1e8, "U": np.array([1e-8, 1, 1e8]), "V": 1e5}}
STARTED = ("decay", "valley")


def solved(name, backend, change):
    starts = ("start 0.5 / U", "start 0.5 / V") if name in STARTED else ("", "")
    text = HEAD.replace("START_U", starts[0]).replace("START_V", starts[1]) + MODELS[name]
    return po.parse(text + "\nshow answer = hstack(x, [y])").solve(DATA | PLAIN | change, backend=backend)


@cache
def plain(name, backend):
    try:
        return solved(name, backend, {})
    except po.ModelError:
        return None


@pytest.mark.parametrize("backend", ["auto", "highs", "newton", "proximal", "cvxpy"])
@pytest.mark.parametrize("name", MODELS)
def test_a_factor_changes_nothing(name, backend):
    if (expected := plain(name, backend)) is None:
        with pytest.raises(po.ModelError, match="cannot take this model"):
            solved(name, backend, CHANGES["mixed"])
        return
    if name in ("infeasible", "unbounded") and backend in ("newton", "proximal"):  # They have no proof of either.
        assert solved(name, backend, CHANGES["mixed"]).status in ("failed", "feasible", "limit")
        return
    assert expected.status == plain(name, "auto").status
    wrong = {}
    for title, change in CHANGES.items():
        result = solved(name, backend, change)
        if result.status != expected.status:
            wrong[title] = result.status
        elif result.status in ("optimal", "locally_optimal"):
            same_value = result.objective / change.get("O", 1) == pytest.approx(expected.objective, rel=3e-6)
            if not (same_value and result["answer"] == pytest.approx(expected["answer"], abs=2e-3)):
                wrong[title] = result.objective / change.get("O", 1) / expected.objective - 1
    assert not wrong, wrong


SHIFTED = {
    "line": "var a, k; minimize sum_squares(a + k * t - y)",
    "held line": "var a, k; minimize sum_squares(a + k * t - y); s.t. a + k * t[0] >= y[0] + 1",
    "lad": "var a, k; minimize norm1(a + k * t - y)",
    "epigraph": "var a, k, e; minimize e; s.t. -e <= a + k * t - y <= e",
    "huber": "var a, k; minimize sum(huber(a + k * t - y, 0.3))",
    "cauchy": "var a, k; minimize sum(cauchy(a + k * t - y, 3))",
    "length": "var a, k; minimize norm2(a + k * t - y)",
    "lasso": "var a, k; minimize sum_squares(a + k * t - y) + 50 abs(k)",
    "matrix": "var p[2]; let k = p[1]; minimize norm1(hstack(ones(20, 1), t[:, None]) @ p - y) + k^2",
    "logistic": "var a, k; minimize sum(log(1 + exp(-s * (a + k * t))))",
    "svm": "var a, k; minimize sum(max(1 - s * (a + k * t), 0)) + k^2",
    "peak": "var a start 1; var m start t[8]; var k start 10; minimize sum_squares(a * exp(-((t - m) / k)^2) - bump)",
    "bare peak": "var a, m, k >= 0; minimize sum_squares(a * exp(-((t - m) / k)^2) - bump); option starts = 5",
    "groups": "var a[2], k; minimize norm1((a[range(20) % 2] + k * t - y) / (2 + s))",
    "schedule": "var u[5] >= t[0]; let k = u[4] - t[0]; minimize sum_squares(diff(u) - 3) + u[4] - t[0]; diff(u) >= 7",
    "isotonic": "var u[20]; let k = u[9] - t[0]; minimize sum_squares(u - (y + t[0])); s.t. diff(u) >= 0",
    "steps": "var u[20]; let k = u[9] - t[0]; minimize sum_squares(u - (y + t[0])) + norm1(diff(u))",
    "median": "var m; let k = m - t[0]; minimize norm1(t[1:] - m)",
    "centre": "var m, z; let k = m - t[0]; minimize sum(sqrt((t - m)^2 + (y - z)^2)); s.t. m <= t[7]",
}
TIMES = 3.0 * np.arange(20)
SERIES = {
    "y": 0.05 * TIMES + b / 4,
    "s": np.sign(TIMES - 30 + 8 * b),
    "bump": np.exp(-(((TIMES - 28) / 12) ** 2)) + b / 99,
}


@pytest.mark.parametrize("backend", ["auto", "highs", "newton", "proximal", "cvxpy"])
@pytest.mark.parametrize("name", SHIFTED)
def test_a_shifted_abscissa_changes_nothing(name, backend):
    model = po.parse(f"param t; param y; param s; param bump\n{SHIFTED[name]}\nshow slope = k")
    try:
        expected = model.solve(SERIES | {"t": TIMES}, backend=backend)
    except po.ModelError:
        assert backend != "auto"
        return
    for shift in (1e5, 1.7e9):
        result = model.solve(SERIES | {"t": TIMES + shift}, backend=backend)
        assert (shift, result.status) == (shift, expected.status)
        assert result.objective == pytest.approx(expected.objective, rel=3e-6), shift
        assert result["slope"] == pytest.approx(expected["slope"], rel=2e-3), shift
