"""What holds across the search engine: no runaway point, no false proof, and no regard for units."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import plainopt as po


def solve(text, **data):
    return po.parse("".join(f"param {name}; " for name in data) + text).solve(data=data)


@pytest.mark.parametrize(
    "text",
    [
        "var x[4]; minimize -sum(x); subject to norm0(x) <= 2",
        "var x[4] >= 0; minimize norm0(x) - sum(log(1 + x))",
        "var x[4], y; minimize sum_squares(x - 1) + y + norm0(x)",
        "var x[2]; minimize sum(softplus(-[[1, 0.2], [1, -0.3], [2, -1]] @ x)) + 0.1 norm0(x)",
        "var x[3]; minimize sum(student_t(x - 1, 4)) + norm1(x) - 2 sum(x)",
        "var X[3, 3]; minimize -sum(X); subject to rank(X) <= 1",
        "var R[3, 3] rotation; var t; minimize trace(R) + t",
        "var R[3, 3] rotation; var t; minimize trace(R) + exp(t)",
        "var x[3], t; minimize x[0] - t^2; subject to norm2(x) == 1",
        "var W[3, 2], H[2, 3] >= 0; minimize -sum(W @ H)",
    ],
)
def test_a_model_with_no_minimum_is_not_solved(text):
    result = solve(text)
    assert result.status == "failed"
    assert any("keeps improving" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("text", "least"),
    [
        ("var x[3]; minimize 1e-12 sum_squares(x) - sum(x); subject to norm0(x) <= 2", -5e11),
        ("var x[3]; minimize -sum(x); subject to norm0(x) <= 2; sum(x) <= 1e9", -1e9),
        ("var x[2]; minimize (x[0] - x[1])^2 - sum(x); subject to norm0(x) <= 1", -0.25),
        ("var x[2]; minimize sum(max(0, 1 - [[1, 0.2], [1, -0.3], [2, -1]] @ x)) + 0.1 norm0(x)", 0.1),
    ],
)
def test_a_far_or_level_minimum_is_no_runaway(text, least):
    result = solve(text)
    assert (result.status, result.objective) == ("feasible", pytest.approx(least))


@pytest.mark.parametrize(
    ("text", "best"),
    [
        ("var x[4] binary; minimize ([1e9, 1e9, 1, 2] @ x - 1e9 - 1)^2", 0),
        ("var x[3] binary; maximize sum(x)^2; subject to 1e10 x[0] + x[1] + x[2] <= 1", 1),
        ("var x[3] binary; maximize sum(x)^2; subject to [0.1, 0.2, 0.7] @ x == 0.3", 4),
    ],
)
def test_enumeration_bears_big_coefficients(text, best):
    result = solve(text)
    assert (result.status, result.objective) == ("optimal", best)


@pytest.mark.parametrize("seed", range(8))
def test_best_subset_with_a_date_beside_an_intercept(seed):
    random = np.random.default_rng(seed)
    A = np.column_stack([np.ones(9), random.integers(-9, 9, (9, 3))])
    b, dated = A @ [1, 0, 2, 3] + random.normal(size=9), A + np.array([0, 0, 0, 1.7e9])

    def cost(used):
        columns = (A if 0 in used else dated / np.linalg.norm(dated, axis=0))[:, list(used)]
        return np.sum((columns @ np.linalg.lstsq(columns, b)[0] - b) ** 2) + len(used)

    least = min(cost(used) for k in range(1, 5) for used in itertools.combinations(range(4), k))
    result = solve("var x[4]; minimize sum_squares(A @ x - b) + norm0(x)", A=dated, b=b)
    assert (result.status, result.objective) == ("optimal", pytest.approx(least, rel=1e-5))


@pytest.mark.parametrize("unit", [1, 1e-8, 1e8])
def test_a_truncated_svd_is_optimal(unit):
    M = unit * np.random.default_rng(0).normal(size=(5, 5))
    squares, positive = np.linalg.svdvals(M) ** 2, np.linalg.eigvalsh(M + M.T)[-1] / 2
    for text, least in [
        ("; minimize sum_squares(X - M); subject to rank(X) <= 2", squares[2:].sum()),
        ("; minimize norm_fro(X - M); subject to rank(X) <= 2", squares[2:].sum() ** 0.5),
        ("; minimize sum_squares(X - M) + unit^2 * rank(X)", np.minimum(squares, unit**2).sum()),
        ("; minimize rank(X); subject to norm_fro(X - M) <= 2 unit", np.sum(squares[::-1].cumsum() > 4 * unit**2)),
        (" psd; minimize sum_squares(X - M); subject to rank(X) <= 1", squares.sum() - positive**2),
    ]:
        result = solve("var X[5, 5]" + text, M=M, unit=unit)
        assert (result.status, result.objective) == ("optimal", pytest.approx(least, rel=1e-9, abs=0))


def test_uneven_weights_leave_a_low_rank_fit_unproven():
    M, K = np.random.default_rng(0).uniform(1, 2, (2, 4, 4))
    text = "var X[4, 4]; minimize sum_squares(K * (X - M)); subject to rank(X) <= 1"
    assert solve(text, M=M, K=K).status == "feasible"


@pytest.mark.parametrize(
    "text",
    [
        "var W[8, 8], E[8, 8]; minimize rank(W) + 0.05 norm0(E); subject to W + E == M",
        "var W[8, 8]; minimize rank(W) + 0.05 norm0(M - W)",
        "var E[8, 8]; minimize rank(M - E) + 0.05 norm0(E)",
    ],
)
@pytest.mark.parametrize("seed", [3, 4, 5])
def test_a_small_separation_in_each_spelling(text, seed):
    random = np.random.default_rng(seed)
    E = (random.random((8, 8)) < 0.05) * random.normal(size=(8, 8)) * 5
    result = solve(text, M=np.outer(*random.normal(size=(2, 8))) + E)
    assert result.objective <= 1 + 0.05 * np.count_nonzero(E) + 1e-9


def test_a_separation_of_noise_ends_soon():
    text = "var W[10, 10], E[10, 10]; minimize rank(W) + 0.05 norm0(E); subject to W + E == M"
    result = solve(text, M=np.random.default_rng(0).normal(size=(10, 10)))
    assert result.status == "feasible"
    assert result.objective <= 5 and result.iterations < 4000


@pytest.mark.parametrize("shift", [1e4, 1.7e9])
def test_a_rigid_motion_far_from_the_origin(shift):
    random = np.random.default_rng(3)
    P = random.normal(size=(30, 3))
    Q = P @ Rotation.from_rotvec([1, 2, 0.5]).as_matrix() + 0.01 * random.normal(size=(30, 3))
    turn, _ = Rotation.align_vectors(P - P.mean(0), Q - Q.mean(0))
    text = "var R[3, 3] rotation; var t[3]; minimize sum_squares(P @ R + t[None, :] - Q)"
    result = solve(text, P=P + shift, Q=Q + shift)
    assert result["R"] == pytest.approx(turn.as_matrix(), abs=1e-5)
    assert result.status in ("locally_optimal", "feasible")


def test_a_masked_factorisation_of_tiny_data():
    random = np.random.default_rng(3)
    M, K = 1e-8 * random.random((6, 1)) @ random.random((1, 5)), 1.0 * (random.random((6, 5)) < 0.8)
    result = solve("var W[6, 2], H[2, 5] >= 0; minimize sum_squares(K * (W @ H - M))", M=M, K=K)
    assert result.objective < 1e-6 * np.sum(M**2)


def test_a_root_in_tiny_units():
    result = solve("var x; subject to exp(x / 1e-8) == 5")
    assert (result.status, 1e8 * result["x"]) == ("optimal", pytest.approx(np.log(5)))
