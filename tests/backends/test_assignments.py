"""Assignments under any objective: partitions, permutations, cuts and clusters."""

import itertools

import numpy as np
import pytest
from scipy import sparse

import plainopt as po
from benchmarks.recovery.assignments import CASES, clusters, same_partition

PARTITION = """param L[n, n]; param k; var Y[n, k] binary; minimize trace(Y' @ L @ Y) / 2
subject to sum(Y, axis=1) == 1; sum(Y, axis=0) == n / k"""
PLACES = """param F[n, n]; param D[n, n]; var X[n, n] binary; minimize trace(F' @ X @ D @ X')
subject to sum(X, axis=1) == 1; sum(X, axis=0) == 1"""
CUT = "param W[n, n]; var x[n] binary; maximize x' @ W @ (1 - x)"


def solve(text, data=None, **options):
    return po.parse(text).solve(data=data, **options)


def communities(n, k, inside=0.5, across=0.05):
    random = np.random.default_rng(0)
    labels = random.permutation(n) % k
    edges = np.triu(random.random((n, n)) < np.where(labels[:, None] == labels, inside, across), 1) * 1.0
    return edges + edges.T, labels


def laplacian(edges):
    return np.diag(edges.sum(axis=1)) - edges


def binaries(n):
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1) * 1.0


@pytest.mark.parametrize("name", CASES)
def test_recovery(name):
    assert CASES[name].recovers(name, 0)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_a_balanced_partition_finds_planted_communities(stored):
    edges, labels = communities(120, 4)
    result = solve(PARTITION, {"L": stored(laplacian(edges)), "k": 4})
    assert (result.status, result.method) == ("feasible", "reassignment")
    assert same_partition(result["Y"].argmax(axis=1), labels)


def test_a_small_quadratic_assignment_is_enumerated():
    F, D = np.random.default_rng(0).random((2, 7, 7))
    result = solve(PLACES, {"F": F, "D": D})
    assert result.status == "optimal"
    assert result.objective == pytest.approx(min((F * D[np.ix_(p, p)]).sum() for p in itertools.permutations(range(7))))


def test_a_quadratic_assignment_matches_a_shuffled_matrix():
    random = np.random.default_rng(0)
    D, order = random.standard_normal((14, 14)), random.permutation(14)
    result = solve(PLACES, {"F": -D[np.ix_(order, order)], "D": D}, starts=3)
    assert result["X"].argmax(axis=1).tolist() == order.tolist()


@pytest.mark.parametrize(("n", "status"), [(12, "optimal"), (18, "feasible")])
def test_the_largest_cut(n, status):
    (W, _), x = communities(n, 1), binaries(n)
    result = solve(CUT, {"W": W})
    assert (result.status, result.objective) == (status, ((x @ W) * (1 - x)).sum(axis=1).max())


@pytest.mark.parametrize(
    ("limit", "holds"),
    [
        ("w' @ x <= 40", lambda x, w: x @ w <= 40),
        ("w' @ x == 41", lambda x, w: x @ w == 41),
        ("x[1:] + x[:-1] <= 1", lambda x, w: (x[:, 1:] + x[:, :-1] <= 1).all(axis=1)),
        ("(w' @ x)^2 <= 900", lambda x, w: x @ w <= 30),
        ("x[0] == 1; x[1] <= 0.5", lambda x, w: x[:, 0] > x[:, 1]),
    ],
)
def test_further_constraints_hold(limit, holds):
    (W, _), x, w = communities(19, 1), binaries(19), np.arange(19) % 7 + 2
    x = x[holds(x, w)]
    result = solve(f"{CUT}; param w[n]; subject to {limit}", {"W": W, "w": w}, starts=3)
    assert result.objective == ((x @ W) * (1 - x)).sum(axis=1).max()


def test_an_objective_with_no_structure():
    A, x = np.random.default_rng(0).standard_normal((40, 25)), np.arange(25) % 3 == 0
    result = solve(
        "param A[m, n]; param b[m]; var x[n] binary; minimize sum(cauchy(A @ x - b, 2))", {"A": A, "b": A @ x}
    )
    assert result["x"].tolist() == x.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "var Y[k, n] binary; maximize 3 - sum(sum((Y @ D) * Y, axis=1) / sum(Y, axis=1)); s.t. 2 == 2 sum(Y, axis=0)",
        "var Y[k, n]; minimize sum((Y @ D) * Y); s.t. Y >= 0; eye(k) == Y @ Y'; Y' @ sum(Y, axis=1) - 1 == 0",
        "var Y[k, n] >= 0; maximize sum_squares(Y @ A); s.t. Y @ Y' == eye(k); Y' @ Y @ ones(n) == 1",
    ],
)
def test_other_spellings_of_clusters(text):
    data, labels = clusters(np.random.default_rng(1))
    centred = np.eye(len(labels)) - 1 / len(labels)
    values, vectors = np.linalg.eigh(-centred @ data["D"] @ centred / 2)
    data["A"] = vectors[:, -8:] * np.sqrt(values[-8:])
    result = solve(f"param D[n, n]; param A; param k; {text}", data, starts=3)
    assert result.method == "reassignment"
    assert same_partition(result["Y"].argmax(axis=0), labels)


def test_the_seed_the_start_and_the_limits():
    data = {"W": communities(60, 1)[0]}
    assert solve(CUT, data, seed=3)["x"].tolist() == solve(CUT, data, seed=3)["x"].tolist()
    held = solve(CUT.replace("binary", "binary start range(n) % 2"), data, max_iterations=0)
    assert (held.status, held["x"].tolist()) == ("limit", [0, 1] * 30)
    assert solve(CUT, data, time_limit=1e-9).status == "limit"


@pytest.mark.parametrize("n", [7, 41])
def test_sizes_that_cannot_be_equal_are_infeasible(n):
    assert solve(PARTITION, {"L": laplacian(communities(n, 2)[0]), "k": 2}).status == "infeasible"


@pytest.mark.parametrize(
    "text", ["var x integer; minimize (x - 0.4)^2", "var x binary; var y; minimize sin(x + y) + exp(y)"]
)
def test_other_integers_are_refused(text):
    with pytest.raises(po.ModelError, match=r"No engine takes this model.*integer") as refusal:
        solve(text)
    assert "--relax" in str(refusal.value)


def test_linear_assignments_stay_with_highs():
    text = "var X[4, 4] binary; minimize sum(randn(4, 4, seed=1) * X); s.t. sum(X, axis=0) == 1; sum(X, axis=1) == 1"
    assert solve(text).backend == "highs"


@pytest.mark.parametrize(("least", "kind"), [(0, "convex"), (-1e-5, "nonlinear"), (-1, "nonlinear")])
def test_the_class_of_a_large_quadratic(least, kind):
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((210, 210)))[0]
    data = {"L": basis * np.append(least, np.linspace(0, 1, 209)) @ basis.T, "k": 2}
    assert solve(PARTITION, data, max_iterations=1).to_dict()["class"] == kind


def test_an_interruption_keeps_the_best_point(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("plainopt.backends.search.assignments.tabu.Tabu._next", interrupt)
    result = solve(PARTITION, {"L": laplacian(communities(40, 2)[0]), "k": 2}, starts=5)
    assert (result.status, result["Y"].sum(axis=0).tolist()) == ("limit", [20, 20])


def test_rows_of_unequal_length_beside_a_plain_binary():
    text = """set P = {"a", "b"}; var x[P], y[3], z binary
    minimize (x["a"] + 2 y[2] + 4 z - 6)^2 + y[0] * z; subject to sum(x) == 1; sum(y) == 1"""
    result = solve(text)
    assert (result.status, result.objective) == ("optimal", 0)
    assert (result["x"].tolist(), result["y"].tolist(), result["z"]) == ([0, 1], [0, 0, 1], 1)
