"""The methods of `newton`, on each way of storing a model's derivatives."""

from itertools import pairwise

import numpy as np
import pytest
from decays import DECAY, decay, solved
from scipy import optimize, sparse

import plainopt as po

ROSENBROCK = "var x start -1.2; var y start 1; minimize 100(y - x^2)^2 + (1 - x)^2"


LOGISTIC = "param A[m, n]; param b; var x[n]; minimize mean(softplus(-b * (A @ x))) + 0.01 sum_squares(x)"


def by_scipy(residual, start, **options):
    return optimize.least_squares(residual, start, xtol=1e-15, ftol=1e-15, gtol=1e-15, **options)


def classes(m, n):
    random = np.random.default_rng(1)
    A = random.normal(size=(m, n))
    return {"A": A, "b": np.sign(A @ random.normal(size=n) + 2 * random.normal(size=m))}


@pytest.mark.parametrize("method", [None, "lm", "gauss_newton", "newton", "lbfgs", "gradient"])
def test_every_method_finds_the_same_fit_and_falls_at_each_step(method):
    data = decay(40)
    truth = by_scipy(lambda p: p[0] * np.exp(-p[1] * data["t"]) - data["y"], [1, 0.1]).x
    result = solved(DECAY, data, method=method, history=True)
    assert (result.status, result.method) == ("locally_optimal", method or "lm")
    assert [result["a"], result["k"]] == pytest.approx(truth, rel=1e-5)
    assert all(later["objective"] < earlier["objective"] for earlier, later in pairwise(result.history))


@pytest.mark.parametrize("count", [20_000, 150_001])
@pytest.mark.parametrize("loss", ["linear", "cauchy", "huber"])
def test_tall_fits_in_blocks_agree_with_scipy(count, loss):
    data = decay(count)
    data["y"][::10] += 3 * (loss != "linear")
    text = DECAY if loss == "linear" else DECAY.replace("sum_squares(", f"sum({loss}(").replace("- y)", "- y, 0.1))")
    truth = by_scipy(lambda p: p[0] * np.exp(-p[1] * data["t"]) - data["y"], [2, 1], loss=loss, f_scale=0.1).x
    result = solved(text, data)
    assert result.status == "locally_optimal"
    assert [result["a"], result["k"]] == pytest.approx(truth, rel=1e-6)


def test_a_feature_that_a_sample_of_the_rows_misses_is_still_fitted():
    t = np.arange(200_000.0)
    y = 1 + 5 * np.exp(-(((t - 123_456.3) / 2) ** 2))
    text = "param t; param y; var b start 0; var h start 3; var c start 123456; var w start 3\n"
    result = solved(text + "minimize sum_squares(b + h * exp(-((t - c) / w)^2) - y)", {"t": t, "y": y})
    assert [result[name] for name in "bhcw"] == pytest.approx([1, 5, 123_456.3, 2], rel=1e-9)


def test_a_fixed_step_is_taken_as_given_and_may_diverge():
    text = "var x start 10; var y start 1; minimize 0.5 (x^2 + 10y^2)"
    history = solved(text, method="gradient", step=0.05, history=True).history
    assert history[3]["variables"] == pytest.approx({"x": 10 * 0.95**3, "y": 0.5**3})
    diverged = solved(text, method="gradient", step=1.0)
    assert diverged.status == "failed"
    assert "shorter" in diverged.warnings[0]


@pytest.mark.parametrize("method", ["sgd", "adam"])
def test_minibatch_methods_come_near_and_repeat_with_their_seed(method):
    data = classes(400, 5)
    runs = [solved(LOGISTIC, data, method=method, seed=seed) for seed in (1, 1, 2)]
    assert runs[0].objective == pytest.approx(solved(LOGISTIC, data, backend="cvxpy").objective, rel=1e-4)
    assert runs[0].status in ("optimal", "feasible")
    assert np.array_equal(runs[0]["x"], runs[1]["x"])
    assert not np.array_equal(runs[0]["x"], runs[2]["x"])


@pytest.mark.parametrize(("m", "n"), [(900, 300), (60, 2500)])
def test_many_unknowns_in_a_dense_smooth_model(m, n):
    data = classes(m, n)
    A, b = data["A"], data["b"]

    def loss(x):
        z = -b * (A @ x)
        return np.logaddexp(0, z).mean() + 0.01 * x @ x, A.T @ (-b / (1 + np.exp(-z))) / m + 0.02 * x

    truth = optimize.minimize(loss, np.zeros(n), jac=True, method="L-BFGS-B", tol=1e-15)
    result = solved(LOGISTIC, data)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(truth.fun, rel=1e-9)


@pytest.mark.parametrize(("m", "n"), [(30, 8), (400, 150), (50, 2100)])
def test_ridge_is_its_closed_form(m, n):
    A, b = np.random.default_rng(2).normal(size=(m, n)), np.arange(m) / m
    result = solved(
        "param A[m, n]; param b; var x[n]; minimize sum_squares(A @ x - b) + 3 sum_squares(x)", {"A": A, "b": b}
    )
    assert result.status == "optimal"
    assert result["x"] == pytest.approx(A.T @ np.linalg.solve(A @ A.T + 3 * np.eye(m), b), abs=1e-8)


@pytest.mark.parametrize(("m", "n", "rank"), [(20, 5, 3), (4, 9, 4), (200, 130, 100)])
def test_a_rank_deficient_problem_gives_the_shortest_answer_and_says_so(m, n, rank):
    random = np.random.default_rng(3)
    A, b = random.normal(size=(m, rank)) @ random.normal(size=(rank, n)) * np.arange(1, n + 1), random.normal(size=m)
    result = solved("param A[m, n]; param b; var x[n]; minimize sum_squares(A @ x - b)", {"A": A, "b": b})
    assert result.status == "optimal"
    assert result["x"] == pytest.approx(np.linalg.pinv(A, rcond=1e-11) @ b, abs=1e-9)
    assert f"rank-deficient by {n - rank}" in result.warnings[0]


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n", [12, 160])
def test_nonnegative_least_squares_with_duals(n, storage):
    random = np.random.default_rng(4)
    A = np.vstack([np.eye(n), random.normal(size=(2 * n, n)) * (random.random((2 * n, n)) < 3 / n)])
    b = random.normal(size=3 * n)
    text = "param A[m, n]; param b; var x[n]; minimize sum_squares(A @ x - b); subject to sign: x >= 0"
    result, truth = solved(text, {"A": storage(A), "b": b}), optimize.nnls(A, b)[0]
    assert (result.status, result.kind, result.backend) == ("optimal", "least_squares", "newton")
    assert result["x"] == pytest.approx(truth, abs=1e-7)
    assert result.duals["sign"] == pytest.approx(2 * A.T @ (A @ truth - b), abs=1e-6)


def test_a_banded_fit():
    text = "param x0[n]; var x[n] start x0; minimize 100 sum_squares(x[1:] - x[:-1]^2) + sum_squares(1 - x[:-1])"
    result = solved(text, {"x0": np.tile([-1.2, 1], 150)})
    assert result.status == "locally_optimal"
    assert result["x"] == pytest.approx(np.ones(300), abs=1e-9)


def test_a_sparse_smooth_model_that_is_no_fit():
    text = "param n = 3000; var u[n]; minimize sum_squares(diff(u)) + sum(exp(u) - 2u)"
    result = solved(text)
    assert result.status == "optimal"
    assert result["u"] == pytest.approx(np.full(3000, np.log(2)))


def test_points_from_their_distances():
    random = np.random.default_rng(5)
    truth = random.random((300, 2))
    a = np.repeat(np.arange(300), 8)
    b = np.argsort(((truth[:, None] - truth) ** 2).sum(axis=2))[:, 1:9].ravel()
    data = {"a": a, "b": b, "d": np.linalg.norm(truth[a] - truth[b], axis=1), "known": truth[:20]}
    text = """param a; param b; param d; param known; param guess[n, 2]; var X[n, 2] start guess
    minimize sum_squares(norm2(X[a] - X[b], axis=1) - d) + sum_squares(X[:20] - known)"""
    result = solved(text, data | {"guess": truth + 0.003 * random.normal(size=truth.shape)})
    assert result.status == "locally_optimal"
    assert result["X"] == pytest.approx(truth, abs=1e-8)


def test_small_independent_blocks_are_eliminated_exactly():
    random = np.random.default_rng(6)
    group, t = np.repeat(np.arange(150), 6), np.tile(np.linspace(0, 3, 6), 150)
    y = (1 + group / 100) * np.exp(-0.8 * t) + group / 300 + 0.01 * random.normal(size=900)
    text = (
        "param g; param t; param y; var a[150], c[150], k start 1; minimize sum_squares(a[g] * exp(-k * t) + c[g] - y)"
    )
    result = solved(text, {"g": group, "t": t, "y": y})

    def profile(k):
        return np.linalg.lstsq(np.c_[np.exp(-k * t[:6]), np.ones(6)], y.reshape(150, 6).T)[1].sum()

    truth = optimize.minimize_scalar(profile, (0.5, 1), tol=1e-12)
    assert (result["k"], result.objective) == pytest.approx((truth.x, truth.fun), rel=1e-6)


def test_complex_residuals_and_variables():
    w = np.logspace(-1, 2, 30)
    z = 2 - 1j + 5 / (1 + 0.3j * w)
    text = """param w; param z; var c complex; var r start 4; var tau start 0.5
    minimize sum_squares(c + r / (1 + 1j * w * tau) - z)"""
    result = solved(text, {"w": w, "z": z})
    assert [result["c"], result["r"], result["tau"]] == pytest.approx([2 - 1j, 5, 0.3])


@pytest.mark.parametrize("limit", [{"max_iterations": 3}, {"time_limit": 0}])
def test_a_limit_carries_the_best_point(limit):
    result = solved(ROSENBROCK, **limit)
    x, y = result["x"], result["y"]
    assert result.status == "limit"
    assert result.objective == pytest.approx(100 * (y - x * x) ** 2 + (1 - x) ** 2)
    assert result.objective <= 24.2


@pytest.mark.parametrize("count", [10, 100_000])
def test_a_start_outside_the_domain_names_the_subexpression_and_the_row(count):
    t = np.full(count, 9.0)
    t[7] = 1
    with pytest.raises(po.ModelError, match=r"`log\(t - c\)` gives nan in row 7") as error:
        solved("param t\nvar c start 2\nminimize sum_squares(3 * log(t - c) - 1)", {"t": t})
    assert (error.value.line, error.value.column) == (3, 26)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("var x; minimize exp(x) - x", {"method": "gauss_newton"}, "no sum of squares"),
        ("var x; minimize abs(x) + x^2", {"backend": "newton"}, "not smooth"),
        ("var x; minimize x^3", {"backend": "cvxpy"}, "not provably convex"),
        ("var x; minimize x^2", {"backend": "highs"}, "not linear"),
        ("var x integer; minimize x^3", {}, "`x` is integer"),
        ("var x; minimize x^2", {"method": "sgd"}, "no sum over rows"),
    ],
)
def test_a_named_engine_runs_or_refuses(text, options, words):
    with pytest.raises(po.ModelError, match=words):
        solved(text, **options)


def test_a_sparse_hessian_that_would_fill_in_is_not_factorised():
    A = sparse.random_array((8000, 4000), density=0.002, random_state=0, format="csr")
    b = np.sign(np.random.default_rng(0).normal(size=8000))
    result = solved(LOGISTIC, {"A": A, "b": b})
    slope = A.T @ (-b / (1 + np.exp(b * (A @ result["x"])))) / 8000
    assert result.status == "optimal"
    assert result["x"] == pytest.approx(-slope / 0.02, abs=1e-6)


def test_a_fit_through_a_large_transform_needs_no_matrix():
    image = np.random.default_rng(0).random((96, 96))
    result = solved("param B; var U[96, 96]; minimize sum_squares(fft(U) - B)", {"B": np.fft.fft2(image, norm="ortho")})
    assert result["U"] == pytest.approx(image)


def test_a_residual_may_be_one_unknown_times_data():
    assert solved("param t = [1, 2]; var a; minimize sum_squares(a * t) + (a - 6)^2")["a"] == pytest.approx(1)


@pytest.mark.parametrize("method", [None, "newton"])
@pytest.mark.parametrize("power", ["(k * t)^n", "(t / (1 / k))^n", "sqrt(k * t)^(2n)"])
def test_a_fractional_power_is_fitted_through_a_time_of_zero(power, method):
    t = np.linspace(0, 6, 40)
    text = f"param t; param y; var a, k, n start 1; minimize sum_squares(a * exp(-{power}) - y)"
    result = solved(text, {"t": t, "y": 2 * np.exp(-((0.7 * t) ** 0.6))}, method=method)
    assert (result.status, [result[name] for name in "akn"]) == ("locally_optimal", pytest.approx([2, 0.7, 0.6]))


def test_few_rows_let_no_power_of_a_density_pass_for_a_likelihood():
    density = "exp(-(y - mu)^2 / (2s^2)) / s"
    model = po.parse(f"param y; var mu start 0; var s >= 0.01 start 3; maximize sum(log(sqrt({density})))")
    for seed in range(20):
        assert np.isnan(model.solve({"y": np.random.default_rng(seed).normal(1, 2, 24)}).stderr["mu"])


def test_a_fit_that_crawls_goes_on_with_the_true_hessian():
    """Only the penalty tells this network's spare units apart, and Gauss and Newton miss its curvature."""
    rng = np.random.default_rng(5)
    A, start = rng.normal(size=(80, 4)), rng.normal(size=(5, 4))
    b = np.tanh(A @ rng.normal(0, 0.7, (4, 2))) @ [1.5, -1]
    model = po.parse(
        "param A; param b; param guess; var W[5, 4] start guess\n"
        "minimize mean((tanh(A @ W[:4, :]) @ W[4, :] - b)^2) + 1e-4 sum_squares(W)"
    )
    found, plain = (model.solve({"A": A, "b": b, "guess": start}, method=method) for method in (None, "lm"))

    def cost(w):
        return np.mean((np.tanh(A @ w[:16].reshape(4, 4)) @ w[16:] - b) ** 2) + 1e-4 * w @ w

    assert found.status == "locally_optimal"
    assert found.iterations < plain.iterations / 2
    assert found.objective == pytest.approx(cost(found["W"].ravel()), rel=1e-12)
    assert found.objective == pytest.approx(optimize.minimize(cost, plain["W"].ravel(), tol=1e-12).fun, rel=1e-5)


@pytest.mark.parametrize("rows, units", [(6, 2), (40, 12), (900, 12)])
def test_newtons_step_through_products_of_unknowns_is_that_of_the_differenced_gradient(rows, units):
    rng = np.random.default_rng(rows)
    A, start = rng.normal(size=(rows, 3)), 0.3 * rng.normal(size=(5, units))
    model = po.parse(
        f"param A; param guess; var W[5, {units}] start guess\n"
        "minimize mean(softplus(sum(tanh(A @ W[:3, :]) @ W[3:, :]', axis=1))) + 5 sum_squares(W)"
    )

    def gradient(w):
        W = w.reshape(5, units)
        H, v = np.tanh(A @ W[:3]), W[3:].sum(axis=0)
        pull = 1 / (1 + np.exp(-H @ v)) / rows
        return (np.vstack([A.T @ (np.outer(pull, v) * (1 - H**2)), pull @ H, pull @ H]) + 10 * W).ravel()

    w = start.ravel()
    hessian = np.array([gradient(w + 1e-30j * unit).imag / 1e-30 for unit in np.eye(len(w))])
    result = model.solve({"A": A, "guess": start}, method="newton", step=1.0, history=True)
    assert result.history[1]["variables"]["W"].ravel() == pytest.approx(
        w - np.linalg.solve(hessian, gradient(w)), abs=1e-11
    )
