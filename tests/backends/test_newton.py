from itertools import pairwise

import numpy as np
import pytest
from scipy import optimize, sparse

import plainopt as po

DECAY = "param t; param y; var a start 1; var k start 0.1; minimize sum_squares(a * exp(-k * t) - y)"
ROSENBROCK = "var x start -1.2; var y start 1; minimize 100(y - x^2)^2 + (1 - x)^2"
LOGISTIC = "param A[m, n]; param b; var x[n]; minimize mean(softplus(-b * (A @ x))) + 0.01 sum_squares(x)"


def solved(text, data=None, **options):
    return po.parse(text).solve(data, **options)


def decay(count, noise=0.05):
    t = np.linspace(0, 6, count)
    return {"t": t, "y": 2.5 * np.exp(-0.7 * t) + noise * np.random.default_rng(0).normal(size=count)}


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


@pytest.mark.parametrize("objective", ["sum_squares(a * exp(-(t - m)^2) - y)", "sum(tukey(a + m * y - t, 1))"])
def test_a_fit_that_is_out_of_reach_of_its_data_is_no_optimum(objective):
    t = np.linspace(1548, 1552, 50)
    model = po.parse(f"param t; param y; var a, m start 1; minimize {objective}")
    result = model.solve({"t": t, "y": 2 * np.exp(-((t - 1550) ** 2))})
    assert result.status == "feasible"
    assert "is flat here" in result.warnings[0]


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


@pytest.mark.parametrize(
    ("text", "objective"),
    [
        ("var x, y start 0; minimize x^4 + y^4 - 4 * x * y", -2),
        ("var x start 0; minimize cos(x)", -1),
        ("var x >= -2 start 0; minimize x^3", -8),
        ("var x start 0; minimize (x^2 - 1)^2 + 0.1x^2", 0.0975),
        ("var a, b start 0; minimize (a * b - 3)^2", 0),
        ("var x start 0; minimize (abs(x) - 1)^2", 0),
        ("var x, y >= 0 <= 1 start 0; minimize -x * y", -1),
        ("var x start 0; var y start 1; minimize y; subject to x^2 + y^2 == 1", -1),
        ("var x[300] start 0; minimize sum((x^2 - 1)^2)", 0),
    ],
)
def test_a_start_on_a_saddle_is_left(text, objective):
    result = solved(text, backend="newton")
    assert result.status == "locally_optimal"
    assert result.objective == pytest.approx(objective, abs=1e-8)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("var x start 1; minimize x^4", 0),
        ("var x start 3; minimize (x - 1)^4", 1),
        ("var x start 10; minimize x - log(x)", 1),
        ("var x >= 0; minimize x * log(x)", np.exp(-1)),
        ("var x >= 0 start 0; minimize x - sqrt(x)", 0.25),
        ("var x start 0; minimize exp(x) - 1e-12x", np.log(1e-12)),
        ("var x start 0; minimize 1e-30 (x - 2)^2 + 1e9", 2),
        ("var x start 5; minimize log(cosh(x - 1))", 1),
    ],
)
def test_awkward_minima(text, x):
    result = solved(text)
    assert result.status in ("optimal", "locally_optimal")
    assert result["x"] == pytest.approx(x, abs=1e-5)


@pytest.mark.parametrize("backend", ["auto", "newton"])
@pytest.mark.parametrize(
    "text",
    [
        "var x; minimize exp(x)",
        "var x >= 1; minimize 1 / x",
        "var x; minimize -x^2",
        "var x, y; minimize exp(-x) + (y - 1)^2 + cosh(y)",
        "param x = [-2, 0, 0, 1]; param y = [-1, -1, 1, 1]; var w, b; minimize sum(softplus(-y * (w * x + b)))",
    ],
)
def test_an_infimum_that_is_only_approached_is_no_optimum(text, backend):
    result = solved(text, backend=backend)
    assert result.status == "failed"
    assert "infimum" in result.warnings[0]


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


def test_many_starts_report_the_distinct_minima():
    result = solved("var x >= -3 <= 3; minimize x^4 - 3x^2 + x", starts=20)
    roots = np.sort(np.roots([4, 0, -6, 1]))[::2]
    assert result.status == "locally_optimal"
    assert [found["objective"] for found in result.minima] == pytest.approx(roots**4 - 3 * roots**2 + roots)
    assert sum(found["count"] for found in result.minima) == 20
    assert result["x"] == pytest.approx(roots[0])


@pytest.mark.parametrize("sense", ["minimize", "maximize -1 *"])
def test_multipliers_of_nonlinear_constraints_are_the_optimums_slopes(sense):
    model = po.parse(f"""param r = [0, 0, 0]; var x, y, z start 1; {sense} (x * y + z^2 - x)
    subject to a: x^2 + y^2 == 2 + r[0]; b: z * x >= 0.5 + r[1]; c: y >= -0.2 + r[2]""")
    duals = model.solve().duals
    for name, step in zip("abc", 1e-5 * np.eye(3)):
        slope = (model.solve({"r": step}).objective - model.solve({"r": -step}).objective) / 2e-5
        assert duals[name] == pytest.approx(slope, rel=1e-4)


def test_constraints_that_no_point_is_found_for_are_a_failure_and_no_proof():
    result = solved("var x, y; minimize x; subject to ring: x^2 + y^2 == -1")
    assert result.status == "failed"
    assert "`ring` is violated" in result.warnings[0]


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


@pytest.mark.parametrize(
    ("objective", "loss"),
    [
        ("norm1(r)", lambda r: np.abs(r).sum()),
        ("norm_inf(r)", lambda r: np.abs(r).max()),
        ("sum(0.9 max(r, 0) + 0.1 max(-r, 0))", lambda r: np.maximum(0.9 * r, -0.1 * r).sum()),
    ],
)
def test_kinked_losses_of_many_nonlinear_residuals(objective, loss):
    data = decay(3000)
    result = solved(DECAY.partition("minimize")[0] + f"let r = a * exp(-k * t) - y; minimize {objective}", data)
    truth = optimize.minimize(
        lambda p: loss(p[0] * np.exp(-p[1] * data["t"]) - data["y"]), [2.5, 0.7], method="Nelder-Mead", tol=1e-12
    )
    assert result.status == "locally_optimal"
    assert result.objective == pytest.approx(truth.fun, rel=1e-7)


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


def test_linear_constraints_that_conflict_prove_a_nonconvex_model_infeasible():
    result = solved("var x, y; minimize x * y; subject to A: x + y <= 1; B: x + y >= 2; C: sin(x) <= 0.5")
    assert (result.status, set(result.conflict)) == ("infeasible", {"A", "B"})


@pytest.mark.parametrize("unit", [1e3, 1e9])
def test_a_rate_that_starts_in_the_wrong_units_leaves_its_plateau(unit):
    data = decay(40)
    result = solved(DECAY, data | {"t": unit * data["t"]})
    assert (result.status, unit * result["k"]) == ("locally_optimal", pytest.approx(solved(DECAY, data)["k"]))


@pytest.mark.parametrize(
    ("text", "objective"),
    [
        ("var x start 0; minimize cos(1e-9x)", -1),
        ("var x, y, z >= 0 start 0; maximize x * y * z; s.t. x + y + z <= 3", 1),
        ("var x, y start 1; minimize y; s.t. y == x^2", 0),
        ("var x, y start 1; minimize y; s.t. y == x^4", 0),
    ],
)
def test_a_start_or_an_answer_at_exactly_zero(text, objective):
    result = solved(text)
    assert (result.status, result.objective) == ("locally_optimal", pytest.approx(objective))


def test_a_residual_may_be_one_unknown_times_data():
    assert solved("param t = [1, 2]; var a; minimize sum_squares(a * t) + (a - 6)^2")["a"] == pytest.approx(1)


@pytest.mark.parametrize("method", [None, "newton"])
@pytest.mark.parametrize("power", ["(k * t)^n", "(t / (1 / k))^n", "sqrt(k * t)^(2n)"])
def test_a_fractional_power_is_fitted_through_a_time_of_zero(power, method):
    t = np.linspace(0, 6, 40)
    text = f"param t; param y; var a, k, n start 1; minimize sum_squares(a * exp(-{power}) - y)"
    result = solved(text, {"t": t, "y": 2 * np.exp(-((0.7 * t) ** 0.6))}, method=method)
    assert (result.status, [result[name] for name in "akn"]) == ("locally_optimal", pytest.approx([2, 0.7, 0.6]))


@pytest.mark.parametrize(
    ("text", "objective"),
    [
        ("minimize (y - x^2) * (y - 2x^2) + x^6", -1 / 432),
        ("minimize (x + y - (x - y)^2) * (x + y - 2(x - y)^2) + (x - y)^6 + 5", 5 - 1 / 432),
        ("var z start 0; minimize (y - x * z) * (y - 2x * z) + x^6 + z^6", -1 / 1728),
        ("minimize (sinh(y) - x^2)^2 - x^10 + x^12", -(5**5) / 6**6),
        ("minimize (y - x^2) * (y - 2x^2); s.t. 0 <= y <= 1", -1 / 8),
        ("var z start 0; minimize (y - x^2) * (z - 2x^2) + x^6; s.t. y == z", -1 / 432),
        ("minimize (y - x^2)^2 + x^6 + 1", 1),
    ],
)
def test_a_way_down_that_only_a_curve_follows_is_taken(text, objective):
    result = solved("var x, y start 0; " + text)
    assert (result.status, result.objective) == ("locally_optimal", pytest.approx(objective))


def test_a_curve_that_falls_without_end_is_no_optimum():
    result = solved("var x, y start 0; minimize (y - x^2) * (y - 2x^2)")
    assert result.status == "failed"
    assert "unbounded" in result.warnings[0]


def peak(centre, width, baseline="param c = 0"):
    t = np.linspace(0, 5, 50)
    text = f"""param t; param y; var a start 1; var m start {centre}; var s start {width}; {baseline}
    minimize sum_squares(a * exp(-(t - m)^2 / (2s^2)) + c - y)"""
    return solved(text, {"t": t, "y": 3 * np.exp(-2 * (t - 2.5) ** 2)})


@pytest.mark.parametrize("start", [(12, 0.5), (20, 1)])
def test_a_peak_that_widens_to_a_constant_is_no_optimum(start):
    result = peak(*start)
    assert result.status == "feasible"
    assert "asymptote" in result.warnings[0]


@pytest.mark.parametrize("start", [(10, 0.5), (12, 1), (20, 2), (9, 1, "var c start 0")])
def test_a_peak_is_found_from_far_away(start):
    result = peak(*start)
    assert (result.status, [result["a"], result["m"]]) == ("locally_optimal", pytest.approx([3, 2.5]))


def test_a_spare_unknown_that_grows_large_is_on_no_asymptote():
    data = decay(40)
    text = "param t; param y; var a, b, k start 1; minimize sum_squares(a * b * exp(-k * t) - 1e9y)"
    result = solved(text, data)
    assert (result.status, result["k"]) == ("locally_optimal", pytest.approx(solved(DECAY, data)["k"]))


@pytest.mark.parametrize(("rate", "status"), [(3, "optimal"), (4, "failed")])
def test_a_fine_grid_hides_no_lack_of_a_solution(rate, status):
    """Bratu's equation has one up to a rate of 3.51."""
    text = "var u[3000] start 0; subject to (shift(u, 1, fill=0) - 2u + shift(u, -1, fill=0)) * 3001^2 =="
    assert po.parse(f"{text} -{rate} * exp(u)").solve(backend="newton").status == status


def test_a_root_of_a_zero_datum_has_no_slope_under_constraints():
    text = "param t = {}; var a, b start 1; minimize sum_squares(sqrt(a * t) - t) + (b - 1)^2; subject to a + b <= 2"
    whole, cut = (po.parse(text.format(t)).solve() for t in ([0, 1, 2, 3], [1, 2, 3]))
    assert (whole.status, whole["a"]) == (cut.status, pytest.approx(cut["a"]))


def test_few_rows_let_no_power_of_a_density_pass_for_a_likelihood():
    density = "exp(-(y - mu)^2 / (2s^2)) / s"
    model = po.parse(f"param y; var mu start 0; var s >= 0.01 start 3; maximize sum(log(sqrt({density})))")
    for seed in range(20):
        assert np.isnan(model.solve({"y": np.random.default_rng(seed).normal(1, 2, 24)}).stderr["mu"])


SAMPLE = np.random.default_rng(0).normal(3, 1, 2000)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("var x start 1; maximize prod(exp(-(a - x)^2 / 2) / sqrt(2pi))", [SAMPLE.mean()]),
        ("var x, s >= 0.01 start 1; minimize -prod(exp(-(a - x)^2 / (2s^2)) / s)", [SAMPLE.mean(), SAMPLE.std()]),
        ("var p >= 0 <= 1 start 0.5; maximize prod(where(a > 3.5, p, 1 - p))", [np.mean(SAMPLE > 3.5)]),
        ("var x, y start 0; maximize exp(-(x - 77)^2 - (y - 55)^2); x + y <= 130", [76, 54]),
    ],
)
def test_an_objective_that_underflows_is_solved_in_logarithms(text, truth):
    result = po.parse(f"param a; {text}").solve({"a": SAMPLE})
    assert result.status in ("optimal", "locally_optimal")
    assert list(result.variables.values()) == pytest.approx(truth, rel=1e-4)
    assert list(result.duals.values()) == pytest.approx([2 * np.exp(-2)] * len(result.duals), rel=1e-4)


def test_a_sum_that_underflows_is_no_optimum():
    result = po.parse(
        "var x, y start 0; maximize exp(-(x - 77)^2 - (y - 55)^2) + exp(-(x + 88)^2); x + y <= 130"
    ).solve()
    assert result.status == "feasible"
    assert "underflows" in result.warnings[0]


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
