"""`norm0`, `rank` and losses that level off, in models that are no examples."""

from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import minimize, nnls

import plainopt as po
from benchmarks.recovery.counting import CASES, sparse_vector

random = np.random.default_rng(0)
A, X0 = random.standard_normal((30, 60)), sparse_vector(random, 60, 8)
LOW = random.standard_normal((20, 2)) @ random.standard_normal((2, 16))
SEEN = 1.0 * (random.random(LOW.shape) < 0.6)
SPARSE, WIDE = "param A[m, n]; param b[m]; var x[n]; ", {"A": A, "b": A @ X0}
MATRIX, PARTIAL = "param M[m, n]; param P[m, n]; var X[m, n]; ", {"M": LOW * SEEN, "P": SEEN}


def solve(text, data, **options):
    return po.parse(text).solve(data, **options)


@pytest.mark.parametrize("name", CASES)
def test_recovery(name):
    assert CASES[name].recovers(name, 0)


@pytest.mark.parametrize(
    "text",
    [
        "minimize norm0(x); subject to A @ x == b",
        "minimize sum_squares(A @ x - b); subject to 8 >= norm0(x)",
        "maximize 3 - norm0(x) / 2 - 5 norm2(b - A @ x)^2",
        "minimize norm0(x); subject to norm2(A @ x - b) <= 1e-4",
        "minimize norm1(A @ x - b) + 0.5 norm0(x)",
        "subject to A @ x == b; norm0(x) <= 8",
    ],
)
def test_sparse_spellings(text):
    x = solve(SPARSE + text, WIDE)["x"]
    assert np.array_equal(x != 0, X0 != 0)
    assert x == pytest.approx(X0, abs=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "minimize sum_squares(P * X - M); subject to rank(X) <= 2",
        "minimize sum_squares(P * (X - M)) + 0.1 rank(X')",
        "minimize rank(X); subject to P * X == M",
        "minimize rank(X); subject to sum_squares(P * X - M) <= 1e-8",
    ],
)
def test_completion(text):
    result = solve(MATRIX + text, PARTIAL)
    assert (result.status, np.linalg.matrix_rank(result["X"])) == ("feasible", 2)
    assert result["X"] == pytest.approx(LOW, abs=1e-5)


def test_semidefinite_rank():
    x, rows = X0[X0 != 0][:5], A[:, :5]
    text = "param A[m, n]; param b[m]; var X[n, n] psd; minimize rank(X); subject to diag(A @ X @ A') == b"
    result = solve(text, {"A": rows[:12], "b": (rows[:12] @ x) ** 2})
    assert result.objective == 1
    assert result["X"] == pytest.approx(np.outer(x, x), abs=1e-6)


def test_logistic_subset_with_intercept():
    random = np.random.default_rng(1)
    F = random.standard_normal((150, 7))
    y = np.sign(F[:, 1] - F[:, 3] + 0.5 + random.logistic(size=150))
    text = "var c; minimize sum(log(1 + exp(-b * (A @ x + c)))); subject to norm0(x) <= 2"
    result = solve(SPARSE + text, {"A": F, "b": y})
    costs = [
        minimize(lambda w, s=s: np.logaddexp(0, -y * (F[:, s] @ w[:2] + w[2])).sum(), np.zeros(3)).fun
        for s in combinations(range(7), 2)
    ]
    assert (result.status, result.objective) == ("optimal", pytest.approx(min(costs)))


def test_bounds_are_kept():
    F, y = A[:, :8], A[:, 9]
    result = solve(SPARSE + "minimize sum_squares(A @ x - b); subject to x >= 0; norm0(x) <= 2", {"A": F, "b": y})
    assert result.objective == pytest.approx(min(nnls(F[:, s], y)[1] ** 2 for s in combinations(range(8), 2)))


def test_portfolio_of_few_assets():
    S = np.cov(A[:8])
    text = "param S[n, n]; var w[n] >= 0; minimize w' @ S @ w; subject to sum(w) == 1; norm0(w) <= 3"
    shares = [np.linalg.solve(S[np.ix_(s, s)], np.ones(3)) for s in combinations(range(8), 3)]
    assert solve(text, {"S": S}).objective == pytest.approx(min(1 / w.sum() for w in shares if w.min() > 0), 1e-5)


@pytest.mark.parametrize(
    "text",
    ["minimize sum_squares(x - b); subject to norm0(x[:-1] - x[1:]) <= 2", "minimize norm1(x - b) + 2 norm0(diff(x))"],
)
def test_jumps(text):
    x = solve("param b[n]; var x[n]; " + text, {"b": np.repeat([0, 3, 1], 20) + 0.1 * A[0]})["x"]
    assert np.flatnonzero(np.diff(x)).tolist() == [19, 39]


@pytest.mark.parametrize("loss", ["cauchy(A @ x - b, 1)", "tukey(A @ x - b, 3)"])
def test_robust_loss_with_groups(loss):
    groups = np.arange(30) // 3
    x = 2.0 * np.isin(groups, [1, 6])
    data = {"A": A.T, "b": A.T @ x + 40 * (np.arange(60) % 9 == 0), "g": groups}
    result = solve(f"{SPARSE}param g[n]; minimize sum({loss}) + 2 group_norm(x, g)", data)
    assert result.status == "locally_optimal"
    assert np.array_equal(result["x"] != 0, x != 0)


def test_same_seed_and_limits():
    text, data = SPARSE + "minimize sum_squares(A @ x - b) + norm0(x)", {"A": A[:, 1:], "b": A[:, 0]}
    assert np.array_equal(solve(text, data, seed=3)["x"], solve(text, data, seed=3)["x"])
    result = solve(text, data, max_iterations=3)
    assert (result.status, result.iterations) == ("limit", 3)


@pytest.mark.parametrize("text", ["minimize norm0(A @ x - b)", "minimize sum_squares(A @ x - b) - norm0(x)"])
def test_refusals(text):
    with pytest.raises(po.ModelError, match="norm0"):
        solve(SPARSE + text, WIDE)


@pytest.mark.parametrize("seed", range(6))
def test_weighted_segments_are_exact(seed):
    random = np.random.default_rng(seed)
    y, w = np.cumsum(random.standard_normal(90)) * 0.2 + random.standard_normal(90), random.uniform(0.1, 2, 90)
    mu, least = seed**2 / 2, [-(seed**2) / 2]
    for end in range(1, 91):
        spreads = [w[k:end] @ (y[k:end] - np.average(y[k:end], weights=w[k:end])) ** 2 for k in range(end)]
        least.append(min(np.add(least, spreads)) + mu)
    text = "param y[n]; param w[n]; param mu; var x[n]; minimize w' @ (y - x)^2 + mu * norm0(diff(x))"
    assert solve(text, {"y": y, "w": w, "mu": mu}).objective == pytest.approx(least[-1], abs=1e-9)


def test_rank_within_bounds():
    M = np.abs(A[:6, :5]) ** 3
    result = solve("param M[m, n]; var X[m, n] >= 0; minimize sum_squares(X - M); subject to rank(X) <= 2", {"M": M})
    squares = np.linalg.svdvals(M) ** 2
    assert (result.status, np.linalg.matrix_rank(result["X"])) == ("feasible", 2)
    assert result["X"].min() >= 0
    assert squares[2:].sum() <= result.objective <= 1.3 * squares[2:].sum()
