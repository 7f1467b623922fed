"""Models on spheres, frames and rotations that are in no example, and what is claimed of them."""

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.spatial.transform import Rotation

import plainopt as po
from benchmarks.recovery.manifolds import CASES
from plainopt.backends.numerics.job import Candidate, Status
from plainopt.backends.search import manifolds
from plainopt.backends.search.manifolds.eigen import leading

RANDOM = np.random.default_rng(0)
SKEWED = RANDOM.normal(size=(6, 6))
C = (SKEWED + SKEWED.T) / 2
SPECTRUM = np.linalg.eigvalsh(C)
P, Q = RANDOM.normal(size=(2, 20, 3))
QUARTIC = "var x[5]; minimize sum(x^4); subject to ball: sum_squares(x) == 4"


def solve(text, data=None, **options):
    return po.parse(text).solve(data, **options)


def near(truth, tolerance=1e-6):
    return pytest.approx(truth, rel=tolerance, abs=tolerance)


def claim(result):
    return result.status, result.to_dict()["method"]


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("var x[6]; minimize x' @ C @ x; subject to x' @ x == 9", 9 * SPECTRUM[0]),
        ("var x[6]; maximize 3 - 2 * sum(x * (C @ x)); subject to 0 == 1 - norm2(2 * x)", 3 - SPECTRUM[0] / 2),
        ("var x[6]; maximize x' @ C @ x + sum_squares(x); subject to sqrt(sum(x^2)) == 1", SPECTRUM[-1] + 1),
        ("var x[6]; minimize 1e-12 * x' @ C @ x; subject to norm2(x) == 1e6", SPECTRUM[0]),
        ("var X[2, 6]; minimize trace(X @ C @ X'); subject to eye(2) == X @ X'", SPECTRUM[:2].sum()),
        ("var x[6] complex; minimize real(x' @ C @ x); subject to norm2(x) == 1", SPECTRUM[0]),
    ],
)
def test_spellings_of_an_eigenproblem(text, truth):
    result = solve(f"param C[6, 6]; {text}", {"C": SKEWED if "complex" not in text else C})
    assert claim(result) == ("optimal", "eigenvectors")
    assert result.objective == near(truth)


@pytest.mark.parametrize("method", [None, "riemannian_trust_region"])
def test_duals_are_those_of_the_constraint_as_written(method):
    text = "param C[6, 6]; var x[6]; minimize x' @ C @ x; subject to c: norm2(x) == 3"
    assert solve(text, {"C": C}, method=method).duals["c"] == near(6 * SPECTRUM[0])
    text = "param C[6, 6]; var X[6, 2]; maximize trace(X' @ C @ X); subject to c: 2 * X' @ X == 8 * eye(2)"
    result = solve(text, {"C": C}, method=method)
    assert result.duals["c"] == near(result["X"].T @ C @ result["X"] / 8)


@pytest.mark.parametrize("top", [[900, 800, 700], [3, 2.5, 2], [5, 5, 5], [3, 2, 1]])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_large_eigenproblems_with_wide_narrow_and_no_gaps(top, stored):
    S = np.diag([*np.linspace(0, 1, 297), *top])
    text = "param S[p, p]; var X[p, 3]; maximize trace(X' @ S @ X); subject to X' @ X == eye(3)"
    result = solve(text, {"S": stored(S)})
    assert (result.status, result.objective) == ("optimal", near(sum(top)))


def test_an_eigenvector_that_the_start_misses_is_not_proven_away():
    spectrum = np.array([*np.linspace(0, 1, 298), 50, 60])
    found = leading(np.diag(spectrum), 1, 1, 0, 1e-6, lambda: None, 1.0 * (spectrum < 60))
    assert found.values == near([60])


@pytest.mark.parametrize("cost", ["sum_squares(X @ X' @ A - A)", "norm_fro(A - X @ (X' @ A))^2"])
def test_components_of_tall_data(cost):
    A = np.random.default_rng(1).normal(size=(20_000, 6))
    result = solve(f"param A[p, n]; var X[p, 2]; minimize {cost}; subject to X' @ X == eye(2)", {"A": A})
    assert (result.status, result.objective) == ("optimal", near(np.sum(linalg.svdvals(A)[2:] ** 2)))


@pytest.mark.parametrize("cost", ["sum_squares", "norm_fro"])
def test_procrustes_and_kabsch(cost):
    data = {"P": P, "Q": P * [1, 1, -1] + 0.1 * Q}
    text = f"param P[m, 3]; param Q[m, 3]; var R[3, 3] ATTRIBUTE; minimize {cost}(P @ R - Q)"
    free = solve(text.replace("ATTRIBUTE", "") + "; subject to R' @ R == eye(3)", data)
    proper = solve(text.replace("ATTRIBUTE", "rotation"), data)
    assert claim(free) == claim(proper) == ("optimal", "procrustes")
    assert free["R"] == near(linalg.orthogonal_procrustes(P, data["Q"])[0])
    assert proper["R"] == near(Rotation.align_vectors(P, data["Q"])[0].as_matrix())
    assert not proper.to_dict().get("stderr")


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_a_rotation_beside_a_free_shift(unit):
    text = "param P[m, 3]; param Q[m, 3]; var R[3, 3] rotation; var t[3]; minimize sum_squares(P @ R + t[None, :] - Q)"
    result = solve(text, {"P": unit * P, "Q": unit * (Q + 5)})
    assert claim(result) == ("locally_optimal", "riemannian_trust_region")
    assert result["R"] == near(Rotation.align_vectors(P - P.mean(0), Q - Q.mean(0))[0].as_matrix())


@pytest.mark.parametrize("start", ["", "start [2, 0, 0, 0, 0]", "start [1, 1, 0, 0, 0]", "start 0"])
def test_a_quartic_on_a_sphere_even_from_a_maximum_or_a_saddle(start):
    result = solve(QUARTIC.replace("x[5]", f"x[5] {start}"))
    assert claim(result) == ("locally_optimal", "riemannian_trust_region")
    assert (result.objective, result.duals["ball"]) == near((16 / 5, 8 / 5))


def test_a_sphere_for_each_row():
    text = "param P[m, 3]; param r[m]; var X[m, 3]; minimize sum_squares(X - P); subject to norm2(X, axis=1) == r"
    r = np.linspace(1, 2, len(P))
    assert solve(text, {"P": P, "r": r})["X"] == near(P * (r / np.linalg.norm(P, axis=1))[:, None])


def test_four_charges_make_a_tetrahedron():
    energy = "sum(1 / norm2(X[:, i] - X[:, j]) for i in range(4), j in range(4) if i < j)"
    result = solve(f"var X[3, 4]; minimize {energy}; subject to sum_squares(X[:, i]) == 1 for i in range(4)")
    assert claim(result) == ("locally_optimal", "riemannian_trust_region")
    assert result.objective == near(6 / np.sqrt(8 / 3))


def test_weighted_columns_are_no_plain_eigenproblem():
    text = "param C[6, 6]; var X[6, 2]; minimize trace(X' @ C @ X @ diag([2, 1])); subject to X' @ X == eye(2)"
    result = solve(text, {"C": C})
    assert (result.status, result.objective) == ("locally_optimal", near(SPECTRUM[:2] @ [2, 1]))


@pytest.mark.parametrize("unit", [1, 1e-14])
def test_a_quadratic_with_a_linear_term_is_proven_by_its_multiplier(unit):
    text = "param C[6, 6]; param b[6]; var x[6]; minimize x' @ C @ x + b' @ x; subject to c: x' @ x == 1"
    result = solve(text, {"C": unit * C, "b": unit * P[:6, 0]}, starts=5)
    assert claim(result) == ("optimal", "riemannian_trust_region")
    shift = result.duals["c"] / unit
    assert shift < SPECTRUM[0]
    assert result["x"] == near(np.linalg.solve(C - shift * np.eye(6), -P[:6, 0] / 2))


def test_a_faint_term_beside_a_steep_penalty_is_not_lost():
    text = "param A[2, 6]; param C[6, 6]; var x[6]; minimize 1e13 * sum_squares(A @ x) + x' @ C @ x"
    result = solve(f"{text}; subject to norm2(x) == 1", {"A": SKEWED[:2], "C": C})
    free = linalg.null_space(SKEWED[:2])
    assert result.objective == near(np.linalg.eigvalsh(free.T @ C @ free)[0], 1e-3)


def test_the_python_interface():
    model = po.Model()
    x = model.var("x", 6)
    model.minimize(x @ (C @ x))
    model.subject_to(po.sum_squares(x) == 1)
    assert model.solve().objective == near(SPECTRUM[0])


def test_the_same_seed_and_limits():
    assert np.array_equal(solve(QUARTIC, seed=3)["x"], solve(QUARTIC, seed=3)["x"])
    for limit in ({"max_iterations": 1}, {"time_limit": 1e-9}):
        result = solve(QUARTIC, **limit)
        assert (result.status, result["x"] @ result["x"]) == ("limit", near(4))


@pytest.mark.parametrize("rest", ["x' @ x == 1; x >= 0", "x' @ x == 1; sum(x) == 0", "sum([1, 2, 3] * x^2) == 1"])
def test_other_constraints_are_not_dropped(rest):
    with pytest.raises(po.ModelError, match="cannot take"):
        solve(f"var x[3]; minimize x[0]; subject to {rest}", method="riemannian_trust_region")


@pytest.mark.parametrize(
    ("R", "status"), [(np.diag([1.0, -1]), "failed"), (2 * np.eye(2), "failed"), ([[0.0, 1], [-1, 0]], "feasible")]
)
def test_the_check_sees_a_false_rotation_and_a_false_minimum(monkeypatch, R, status):
    claimed = Candidate(Status.LOCALLY_OPTIMAL, "procrustes", np.ravel(R), iterations=1)
    monkeypatch.setattr(manifolds.Procrustes, "solve", lambda *_: iter([claimed]))
    assert solve("var R[2, 2] rotation; minimize trace(R)").status == status


@pytest.mark.parametrize("name", ["sphere", "pca", "pca_reconstruction", "cryo_em", "cryo_em_inner"])
def test_recovery(name):
    assert CASES[name].recovers(name, 0)
