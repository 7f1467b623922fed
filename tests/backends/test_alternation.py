"""Block alternation and clustering, beyond the examples."""

import tracemalloc

import numpy as np
import pytest
from sklearn.cluster import KMeans

import plainopt as po
from benchmarks.recovery.alternation import CASES

RANDOM = np.random.default_rng(0)
A = np.vstack([RANDOM.normal(size=(20, 2)) + centre for centre in ([0, 0], [9, 0], [0, 9])])
INERTIA = KMeans(3, n_init=5, random_state=0).fit(A).inertia_
DISTANCES = "param A[n, p]; var C[3, p]; let d = sum_squares(A[:, None, :] - C[None, :, :], axis=2)\n"
KMEANS = DISTANCES + "minimize sum(min(d, axis=1))\n"
PICKS = "param A[n, p]; var Z[n, 3] binary; var H[3, p]; subject to sum(Z, axis=1) == 1\n"
M = np.vstack([np.eye(3), RANDOM.random((9, 3))]) @ np.hstack([np.eye(3), RANDOM.random((3, 7))])
FACTORS = "param M[m, n]; var W[m, 3], H[3, n] >= 0\n"
NMF = FACTORS + "minimize sum_squares(W @ H - M)"


def solve(text, data, **options):
    return po.parse(text).solve(data, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DISTANCES + "maximize 5 - 2 mean(min(d, axis=1))", 5 - INERTIA / 30),
        (PICKS + "sum(Z, axis=0) >= 1; minimize sum_squares(A - Z @ H)", INERTIA),
        (PICKS.replace("3", "1") + "minimize sum_squares(A - Z @ H)", len(A) * A.var(axis=0).sum()),
        (DISTANCES + "minimize sum(min(d' / 2, axis=0))", INERTIA / 2),
        (DISTANCES + "minimize sum(min(d[:, 0], d[:, 1], d[:, 2]))", INERTIA),
        (DISTANCES + "var Z[n, 3] binary; minimize sum(Z * d); subject to 1 == Z @ ones(3)", INERTIA),
        (
            "param A[n, p]; var C[p, 3]\n"
            "minimize sum(min(norm2(C[:, j] - A[i, :])^2 for j in range(3)) for i in range(n))",
            INERTIA,
        ),
        (
            "param A[n, p]; var Z[3, n] binary; var H[p, 3]\n"
            "minimize norm_fro(H @ Z - A')^2; subject to sum(Z, axis=0) - 1 == 0",
            INERTIA,
        ),
    ],
)
def test_other_spellings_take_lloyds_steps(text, expected):
    result = solve(text, {"A": A}, starts=3)
    assert (result.method, result.objective) == ("lloyd", pytest.approx(expected))


def test_weights_and_bounds_are_honoured():
    w = np.random.default_rng(1).uniform(0.5, 2, len(A))
    text = "param w[n]\n" + DISTANCES + "minimize sum(w * min(d, axis=1))"
    peer = KMeans(3, n_init=5, random_state=0).fit(A, sample_weight=w)
    assert solve(text, {"A": A, "w": w}).objective == pytest.approx(peer.inertia_)
    boxed = solve(text + "; subject to C <= 7", {"A": A, "w": w})["C"]
    assert np.sort(boxed, axis=0) == pytest.approx(np.sort(np.minimum(peer.cluster_centers_, 7), axis=0))


@pytest.mark.parametrize(("scale", "shift"), [(1e-20, 0), (1e20, 0), (1, 1e8)])
@pytest.mark.parametrize("text", [KMEANS, PICKS + "minimize sum_squares(A - Z @ H)"])
def test_units_do_not_matter(text, scale, shift):
    result = solve(text, {"A": scale * A + shift}, starts=3)
    assert (result.method, result.objective / scale**2) == ("lloyd", pytest.approx(INERTIA))


def test_clusters_that_single_precision_cannot_tell_apart():
    far = A + np.repeat([0, 1e6, 0], 20)[:, None]
    assert solve(KMEANS, {"A": far}, starts=3).objective == pytest.approx(INERTIA)


def test_empty_clusters_are_filled_and_too_few_points_are_no_fault():
    assert solve(KMEANS.replace("C[3, p]", "C[3, p] start 100"), {"A": A}).objective == pytest.approx(INERTIA)
    assert solve(KMEANS, {"A": np.ones((5, 2))}).objective == pytest.approx(0)
    assert solve(KMEANS, {"A": A[:2]}).objective == pytest.approx(0)


def test_a_given_start_leads_where_it_leads_scikit_learn():
    points = np.random.default_rng(2).random((300, 2))
    result = solve(KMEANS.replace("C[3, p]", "C[3, p] start A[:3, :]"), {"A": points})
    assert result["C"] == pytest.approx(KMeans(3, init=points[:3], n_init=1, tol=0).fit(points).cluster_centers_)


def test_no_array_of_all_distances_is_built():
    points = np.random.default_rng(3).normal(size=(40_000, 16))
    text = KMEANS.replace("C[3, p]", "C[60, p] start A[:60, :]") + "show cluster = argmin(d, axis=1)"
    solve(text, {"A": points[:100]})
    tracemalloc.start()
    result = solve(text, {"A": points}, tolerance=1e-2)
    labels, peak = result["cluster"], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.sum((points - result["C"][labels.astype(int)]) ** 2) == pytest.approx(result.objective)
    assert peak < 3 * points.nbytes


@pytest.mark.parametrize(
    "objective",
    [
        "minimize sum(min((X @ B - y[:, None])^2, axis=1))",
        "minimize sum(min((X @ B[:, 0] - y)^2, (X @ B[:, 1] - y)^2, (X @ B[:, 2] - y)^2))",
        "var Z[n, 3] binary; minimize sum_squares(sum(Z * (X @ B), axis=1) - y); subject to sum(Z, axis=1) == 1",
        "minimize sum(min(abs(X @ B - y[:, None]), axis=1))",
    ],
)
def test_a_mixture_of_regressions(objective):
    random = np.random.default_rng(0)
    X, B = random.normal(size=(150, 2)), np.array([[-3.0, 0, 3], [1, -2, 2]])
    y = (X @ B)[np.arange(150), random.integers(3, size=150)] + 0.01 * random.normal(size=150)
    result = solve("param X[n, p]; param y[n]; var B[p, 3]\n" + objective, {"X": X, "y": y}, starts=3)
    assert (result.status, result.method) == ("feasible", "alternation")
    assert result["B"][:, result["B"][0].argsort()] == pytest.approx(B, abs=0.02)


def test_k_medians_by_assignment():
    result = solve(PICKS + "minimize norm1(A - Z @ H)", {"A": A}, starts=3)
    groups = A.reshape(3, 20, 2)
    assert result.objective == pytest.approx(np.abs(groups - np.median(groups, axis=1, keepdims=True)).sum(), 1e-5)


@pytest.mark.parametrize(
    "text",
    [
        NMF,
        "param M[m, n]; var W[m, 3], V[n, 3]; maximize -norm_fro(M - W @ V')^2 / 2; subject to W >= 0; V >= 0",
        NMF + "; subject to sum(H, axis=1) == 1",
        NMF + "; subject to sum_squares(W, axis=0) <= 1",
        FACTORS + "minimize sum((1 + M) * (W @ H - M)^2)",
    ],
)
def test_nonnegative_factors(text):
    result = solve(text, {"M": M})
    assert (result.status, result.method) == ("feasible", "alternation")
    assert abs(result.objective) < 1e-6 * np.sum(M**2)
    assert min(factor.min() for factor in result.variables.values()) >= 0


def test_a_block_with_no_prox_is_given_to_an_engine():
    text = "param M[m, n]; var W[m, 1], H[1, n] >= 0; minimize norm1(W @ H - M)"
    clean = np.outer(np.linspace(1, 2, 8), np.linspace(1, 2, 7))
    result = solve(text, {"M": clean + 5 * np.eye(8, 7) * (np.arange(7) == 2)})
    assert (result.method, result.objective) == ("alternation", pytest.approx(5, rel=1e-2))


def test_small_smooth_products_stay_with_newton_unless_asked():
    text = "param x[n]; param y[n]; var a, b >= 0; minimize sum_squares(a * b * x + b - y)"
    data = {"x": np.linspace(-1, 1, 9), "y": 6 * np.linspace(-1, 1, 9) + 2}
    assert solve(text, data).backend == "newton"
    assert solve(text, data, method="alternation")["a"] == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        PICKS + "minimize sum_squares(A - Z @ H); subject to sum(Z, axis=0) <= 20",
        PICKS + "minimize sum_squares(A - Z @ H); subject to Z[0, 0] == 1",
        PICKS + "minimize sum_squares(A - Z @ H) + sum_squares(diff(Z, axis=0))",
        "param A[n, p]; var W[n, 2], H[2, p] >= 0; minimize sum_squares(sin(W) @ H - A)",
    ],
)
def test_what_cannot_be_honoured_is_refused(text):
    with pytest.raises(po.ModelError, match="alternation cannot take"):
        solve(text, {"A": A}, method="alternation")


@pytest.mark.parametrize(("text", "data"), [(KMEANS, {"A": RANDOM.random((200, 2))}), (NMF, {"M": M})])
def test_seeds_and_limits(text, data):
    first, again = (solve(text, data, seed=5, max_iterations=2) for _ in range(2))
    assert (first.status, first.iterations) == ("limit", 2)
    assert first.to_dict()["variables"] == again.to_dict()["variables"]
    late = solve(text, data, time_limit=1e-9)
    assert (late.status, late.iterations) == ("limit", 1)


@pytest.mark.parametrize("name", ["dictionary", "kmeans", "kmeans_assignment"])
def test_recovery(name):
    assert CASES[name].recovers(name, 0)
