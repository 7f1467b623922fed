"""Common models on data of the shapes that call for another method. Each is held to another solver or a closed form."""

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression

import plainopt as po


def solved(text, data, **options):
    return po.parse("".join(f"param {name}; " for name in data) + text).solve(data, **options)


def market(rank):
    rng = np.random.default_rng(rank)
    F = rng.normal(size=(40, rank)) * rng.uniform(0.3, 3, (40, 1))
    return {"S": F @ F.T / rank, "r": rng.random(40)}


@pytest.mark.parametrize("rank", [5, 100])
@pytest.mark.parametrize(
    ("text", "method"),
    [
        ("var x[40] >= 0; minimize x' @ S @ x - r' @ x; budget: sum(x) == 1", "working_set"),
        ("var x[40] >= -1 <= 1; maximize 3 + r' @ x - 2 (x - r)' @ S @ (x - 1); budget: sum(x) <= 1", "working_set"),
        ("var x[40] >= 0; minimize x' @ S @ x + sum_squares(x); budget: sum(x) == 1; r' @ x >= 0.8", "mehrotra"),
        ("var u[10], v[30]; let x = hstack(u, v); minimize x' @ S @ x + norm1(v - 1); budget: u[0] >= 9", None),
        ("var x[40] >= 0; maximize r' @ x; sum(x) == 1; budget: 2 x' @ S @ x + 0.1 <= 0.3", "admm"),
    ],
)
def test_a_quadratic_with_a_full_hessian_is_a_sum_of_squares(text, method, rank):
    ours, theirs = (solved(text, market(rank), backend=name) for name in ("proximal", "cvxpy"))
    assert (ours.status, ours.check["source"], ours.method) == ("optimal", "model", method or ours.method)
    assert ours.objective == pytest.approx(theirs.objective, rel=2e-6)
    assert ours.duals["budget"] == pytest.approx(theirs.duals["budget"], rel=1e-2, abs=1e-5)


@pytest.mark.parametrize("risk", ["x' @ S @ x", "sum_squares(S @ x)", "sum(softplus(S @ x))"])
@pytest.mark.parametrize(
    "rest", ["", "; sum(x) == 1", "; sum(x) == 1; x[0] + x[1] <= 3", "+ 1e-3 norm1(x)", "; x[0] >= 0"]
)
def test_a_return_without_risk_is_unbounded_however_much_cancels_far_out(risk, rest):
    assert solved(f"var x[40]; minimize {risk} - r' @ x {rest}", market(5)).status == "unbounded"


@pytest.mark.parametrize(
    "model",
    [
        "minimize sum_squares(S @ x - 1) + 1000 sum_squares(S @ x + 1) - 1e-3 r' @ x",
        "minimize x' @ S @ x - log(r' @ x + 1)",
        "maximize r' @ x; x' @ S @ x <= 1",
    ],
)
def test_no_point_is_optimal_where_a_faint_gain_goes_on_for_ever(model):
    assert solved(f"var x[40]; {model}; sum(x) == 1", market(5), max_iterations=60).status != "optimal"


def test_a_portfolio_without_risk_is_optimal_although_all_its_terms_are_0():
    found = solved("var x[40]; minimize x' @ S @ x; sum(x) == 1", market(5))
    assert (found.status, found.objective) == ("optimal", pytest.approx(0, abs=1e-12))


def test_a_covariance_that_was_rounded_gives_the_portfolio_of_the_exact_one():
    text, exact = "var x[40] >= 0; minimize x' @ S @ x - r' @ x; sum(x) == 1", market(5)
    found = solved(text, exact | {"S": exact["S"].round(10)})
    assert (found.status, found.objective) == ("optimal", pytest.approx(solved(text, exact, backend="cvxpy").objective))


@pytest.mark.parametrize("repeats", [0, 150])
def test_the_geometric_median_is_found_off_the_points_and_on_one(repeats):
    P = np.vstack([np.random.default_rng(0).normal(size=(200, 3)), np.tile([0.3, 0.2, 0.1], (repeats, 1))])
    found = solved("var x[3]; minimize sum(norm2(P - x[None, :], axis=1))", {"P": P})
    best = optimize.minimize(lambda x: np.linalg.norm(P - x, axis=1).sum(), P[-1], method="Nelder-Mead", tol=1e-10)
    assert (found.status, found.objective) == ("optimal", pytest.approx(best.fun, rel=1e-6))
    assert repeats or found.method == "working_set"


def test_many_right_hand_sides_need_no_jacobian():
    rng = np.random.default_rng(0)
    data = {"A": rng.normal(size=(150, 50)) * np.geomspace(0.1, 10, 50), "B": rng.normal(size=(150, 45))}
    found = solved("var X[50, 45]; minimize sum_squares(A @ X - B)", data)
    X, squares, *_ = np.linalg.lstsq(data["A"], data["B"])
    assert (found.status, found.method) == ("optimal", "damped_newton")
    assert (found.objective, found["X"]) == (pytest.approx(squares.sum(), rel=1e-9), pytest.approx(X, abs=1e-4))


def scattered():
    rng = np.random.default_rng(0)
    A = sparse.random_array((1500, 520), density=0.027, random_state=rng, format="csr")
    return {"A": A, "s": np.sign(A @ rng.normal(size=520) + rng.normal(size=1500))}


@pytest.mark.parametrize(("backend", "method"), [("auto", "working_set"), ("newton", "damped_newton")])
def test_logistic_regression_on_sparse_data_without_structure(backend, method):
    data, text = scattered(), "var x[520], c; minimize sum(softplus(-s * (A @ x + c))) + 0.5 sum_squares(x)"
    found, truth = solved(text, data, backend=backend), LogisticRegression(tol=1e-12, max_iter=1000).fit(*data.values())
    assert (found.status, found.method) == ("optimal", method)
    assert found["x"] == pytest.approx(truth.coef_[0], abs=1e-4)


def test_a_linear_program_on_such_data_gets_an_interior_point():
    data, text = scattered(), "var x[520]; minimize sum(max(1 - s * (A @ x), 0)) + 2 norm1(x)"
    found = solved(text, data)
    assert (found.status, found.method) == ("optimal", "mehrotra")
    assert found.objective == pytest.approx(solved(text, data, method="interior_point").objective, rel=1e-7)


@pytest.mark.parametrize("limit", ["x >= 0", "norm2(x) <= 1"])
def test_an_exact_fit_ends_once_its_cost_has_vanished(limit):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(80, 2600)), rng.normal(size=80)
    found = solved(f"var x[2600]; minimize sum_squares(A @ x - b); {limit}", {"A": A, "b": b})
    assert (found.status, found.method, found.iterations < 15) == ("optimal", "working_set", True)
    assert A @ found["x"] == pytest.approx(b, abs=1e-10)


def test_a_long_series_under_constraints_is_factorised():
    y = np.random.default_rng(0).normal(np.linspace(0, 5, 2500))
    found = solved("var x[2500]; minimize sum_squares(x - y); diff(x) >= 0", {"y": y})
    assert (found.status, found.backend) == ("optimal", "cvxpy")
    assert found["x"] == pytest.approx(optimize.isotonic_regression(y).x, abs=2e-3)


def test_a_large_dense_program_with_few_equations_keeps_its_duals():
    rng = np.random.default_rng(0)
    data = {"A": rng.normal(size=(300, 150)), "b": rng.normal(size=300)}
    text = "var x[150]; minimize norm1(A @ x - b); fixed: A[:2, :] @ x == 3"
    ours, theirs = (solved(text, data, method=method) for method in ("mehrotra", "simplex"))
    assert (ours.status, ours.objective) == ("optimal", pytest.approx(theirs.objective, rel=1e-8))
    assert ours.duals["fixed"] == pytest.approx(theirs.duals["fixed"], rel=1e-5)


def test_a_curvature_that_rounds_below_zero_does_no_harm():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        data = {"A": rng.normal(size=(4, 6)), "r": rng.random(6)}
        found = solved("var x[6]; minimize logsumexp(A @ x) - 0.01 r' @ x; sum(x) == 1", data, max_iterations=200)
        assert found.status in ("unbounded", "limit")


@pytest.mark.parametrize("seed", range(4))
def test_a_conic_solvers_gap_counts_against_the_objective_however_small_that_is(seed):
    """The fit is exact and the limit idle, so it is basis pursuit."""
    rng = np.random.default_rng(seed)
    A, b = 30 * rng.normal(size=(12, 25)), rng.normal(size=12)
    text = "var x[25]; minimize norm2(A @ x - b) + 0.1 norm1(x); x' @ S @ x <= 4"
    found = solved(text, {"A": A, "b": b, "S": A.T @ A / 12}, backend="cvxpy")
    truth = optimize.linprog(np.full(50, 0.1), A_eq=np.c_[A, -A], b_eq=b).fun
    assert (found.status, found.objective) == ("optimal", pytest.approx(truth, rel=3e-6))


def test_a_pendulum_is_swung_up_on_any_grid():
    """Euler's rule errs in proportion to the step, so two coarse grids foretell the fine ones."""
    text = """
    var x[n + 1], v[n + 1], u[n] start 0; let h = 5 / n; minimize h * sum_squares(u)
    diff(x) == h * v[:-1]; diff(v) == h * (u - sin(x[:-1])); x[0] == 0; v[0] == 0; x[n] == 3; v[n] == 0
    """
    coarse, medium, *fine = (solved(text, {"n": n}) for n in (50, 100, 200, 400))
    for found, steps in zip(fine, (0.5, 0.75)):
        foretold = medium.objective + steps * (medium.objective - coarse.objective)
        assert (found.status, found.objective) == ("locally_optimal", pytest.approx(foretold, rel=1e-3))
