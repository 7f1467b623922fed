"""Equations by semismooth Newton, and smooth objectives over simplices."""

import numpy as np
import pytest
from scipy import optimize, sparse, special

import plainopt as po
from benchmarks.harness import EXAMPLES
from benchmarks.recovery.equations import CASES, policy, values

BRATU = """param n; param lambda; var u[n]
subject to (shift(u, 1, fill=0) - 2u + shift(u, -1, fill=0)) * (n + 1)^2 + lambda * exp(u) == 0"""
COMPLEMENTARITY = "param M[n, n]; param q[n]; var x[n]; subject to min(x, M @ x + q) == 0"
QUADRATIC = "param Q[n, n]; var x[n] >= 0; minimize x' @ Q @ x; subject to total: sum(x) == 1"


def solve(text, data=None, **options):
    return po.parse(text).solve(data, **options)


def indefinite(n):
    Q = np.random.default_rng(n).standard_normal((n, n))
    return Q + Q.T + 3 * np.eye(n)


@pytest.mark.parametrize("name", CASES)
def test_recovery(name):
    assert CASES[name].recovers(name, 0)


@pytest.mark.parametrize("skew", [0, 1])
def test_complementarity(skew):
    """With a large skew part, whole steps go round in circles."""
    random = np.random.default_rng(1)
    B, x = random.standard_normal((50, 50)), np.maximum(random.standard_normal(50), 0)
    M = B @ B.T / 50 + 0.01 * np.eye(50) + skew * (B - B.T)
    result = solve(COMPLEMENTARITY, {"M": M, "q": (x == 0) * random.uniform(0.1, 1, 50) - M @ x})
    assert (result.status, result.method) == ("optimal", "semismooth_newton")
    assert result["x"] == pytest.approx(x, abs=1e-9)
    assert np.array_equal(result["x"] == 0, x == 0)


def test_an_obstacle_with_a_sparse_matrix():
    n = 200
    M = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()
    q = np.cos(np.linspace(0, 9, n))
    x = solve(COMPLEMENTARITY, {"M": M, "q": q})["x"]
    assert np.abs(np.minimum(x, M @ x + q)).max() < 1e-9


def test_bratu_on_thousands_of_points():
    result = solve(BRATU, {"n": 4999, "lambda": 3})
    theta = optimize.brentq(lambda theta: theta - 6**0.5 * np.cosh(theta / 4), 0, 4.7)
    assert (result.status, result.method) == ("optimal", "semismooth_newton")
    assert result["u"].max() == pytest.approx(2 * np.log(np.cosh(theta / 4)), abs=1e-6)


@pytest.mark.parametrize("n", [30, 1000])
def test_bratu_past_its_fold_is_never_optimal(n):
    result = solve(BRATU, {"n": n, "lambda": 4}, method="semismooth_newton")
    assert result.status == "failed"
    assert any("no exact solution" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("text", "root"),
    [
        ("var x; subject to atan(x - 5) == 0", 5),
        ("var x start -1; subject to x^2 == 2", -(2**0.5)),
        ("var x; subject to x^2 == 4; x <= 0", -2),
        ("var x; subject to x^2 == 4; x^3 == -8; option starts = 5", -2),
        ("var x >= 0; subject to x^2 == 1e20", 1e10),
        ("var x; subject to x^2 == 0", 0),
        ("var x complex start 1 + 1j; subject to x * x == 2j * 4", 2 + 2j),
    ],
)
def test_roots(text, root):
    result = solve(text)
    assert (result.status, result.method) == ("optimal", "semismooth_newton")
    assert result["x"] == pytest.approx(root, rel=1e-10, abs=0)


def test_fewer_equations_than_unknowns():
    result = solve("var x[3] >= 0; subject to sum(x^3) == 5; prod(x) == 1")
    assert result.status == "optimal"
    assert [np.sum(result["x"] ** 3), np.prod(result["x"])] == pytest.approx([5, 1], rel=1e-12)


def test_any_feasible_point_is_optimal_without_an_objective():
    result = solve("var x, y; subject to x * y == 2; x^2 + y^2 >= 9")
    assert (result.status, result.backend) == ("optimal", "newton")
    assert result["x"] * result["y"] == pytest.approx(2)


def test_bellman_in_python_as_costs_along_a_corridor():
    """The news of the far reward travels one state a step, and the residual need not fall meanwhile."""
    n, states = 60, np.arange(60)
    P = np.eye(n)[[np.maximum(states - 1, 0), np.minimum(states + 1, n - 1)]]
    r = np.array([np.full(n, 0.01), 10.0 * (states == n - 1)])
    model = po.Model()
    J = model.var("J", n)
    model.subject_to(2 * po.min(0.99 * P[0] @ J - r[0], 0.99 * P[1] @ J - r[1]) - 2 * J == 0)
    result = model.solve()
    assert (result.status, result.method) == ("optimal", "semismooth_newton")
    assert result["J"] == pytest.approx(-values(P, r, 0.99), rel=1e-9)


def test_an_indefinite_quadratic_ends_on_a_face_where_it_is_convex():
    Q = indefinite(60)
    result = solve(QUADRATIC, {"Q": Q})
    x = result["x"]
    assert (result.status, result.method) == ("locally_optimal", "projected_newton")
    assert 1 < np.count_nonzero(x) < 15
    assert (Q @ x).min() == pytest.approx(result.objective, rel=1e-9)
    assert result.duals["total"] == pytest.approx(2 * result.objective)
    sides = np.diff(np.eye(60)[x > 0], axis=0)
    assert np.linalg.eigvalsh(sides @ Q @ sides.T).min() > 0


@pytest.mark.parametrize(
    ("text", "best"),
    [
        ("var x[4] >= 0 start 0.25; maximize sum(x^2); subject to sum(x) == 1", 1),
        ("var x[3] >= 0 start [1, 0, 0]; maximize prod(x); subject to sum(x) == 1", 1 / 27),
        ("var x[4]; maximize prod(x); subject to [1, 2, 3, 4] @ x <= 8; x >= 0", 2 / 3),
        ("var x[2] >= 1; var y[3] >= 0; maximize prod(x) * prod(y); subject to 6 == sum(x); mean(y) == 2", 9 * 8),
        ("var x[2] >= 0; maximize sum(sin(3x)); subject to sum(x) <= 1.2", 2),
    ],
)
def test_simplices(text, best):
    result = solve(text)
    assert (result.status, result.method) == ("locally_optimal", "projected_newton")
    assert result.objective == pytest.approx(best, rel=1e-10)


def test_mixture_weights_under_a_robust_loss():
    random = np.random.default_rng(0)
    A, weights = random.uniform(size=(200, 8)), np.array([0.5, 0.3, 0.2, 0, 0, 0, 0, 0])
    b = A @ weights + 5 * (np.arange(200) < 20)
    text = "param A; param b; var w[8] >= 0; minimize sum(tukey(A @ w - b, 1)); subject to sum(w) == 1"
    result = solve(text, {"A": A, "b": b})
    assert (result.status, result.method) == ("locally_optimal", "projected_newton")
    assert result["w"] == pytest.approx(weights, abs=1e-7)


def test_a_policy_with_an_entropy_is_the_soft_bellman_equation():
    data, _ = policy(np.random.default_rng(0), 12)
    text = (EXAMPLES / "nonconvex" / "policy.opt").read_text().replace("p * r,", "p * r - 0.1 p * log(p),")
    V = np.zeros(12)
    for _ in range(400):
        V = 0.1 * special.logsumexp((data["r"] + 0.9 * data["P"] @ V) / 0.1, axis=0)
    result = solve(text, data)
    assert (result.status, result.method) == ("locally_optimal", "projected_newton")
    assert result.objective == pytest.approx(data["rho"] @ V, rel=1e-9)


@pytest.mark.parametrize(("text", "data"), [(BRATU, {"n": 50, "lambda": 3}), (QUADRATIC, {"Q": indefinite(60)})])
def test_seeds_limits_and_history(text, data):
    first, second = (solve(text, data, seed=3, history=True).to_dict() for _ in range(2))
    assert first["variables"] == second["variables"]
    assert len(first["history"]) == first["iterations"] + 1
    stopped = solve(text, data, max_iterations=1)
    assert (stopped.status, stopped.iterations) == ("limit", 1)
    assert solve(text, data, time_limit=1e-9).status == "limit"


@pytest.mark.parametrize(
    "limits", ["sum(x) == 1; x <= 0.4", "sum(x) == 1; x[0] + x[1] == 0.5", "x[0] + x[1] - x[2] == 1; x <= 3"]
)
def test_other_polytopes_are_left_to_newton(limits):
    text = f"var x[3] >= 0; maximize sum(x^2); subject to {limits}"
    assert solve(text).backend == "newton"
    with pytest.raises(po.ModelError, match="projected_newton"):
        solve(text, method="projected_newton")
