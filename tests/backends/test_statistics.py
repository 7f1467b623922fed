import numpy as np
import pytest
from scipy import optimize, sparse, stats

import plainopt as po

T = np.linspace(0, 6, 50)
SIGMA = 0.02 + 0.01 * T
Y = 2.5 * np.exp(-0.7 * T) + SIGMA * np.random.default_rng(0).normal(size=50)
HEAD = "param t; param y; param s; var a start 1; var k start 0.1; let r = a * exp(-k * t) - y\n"


def fitted(text, y=Y, **options):
    return po.parse(HEAD + text).solve({"t": T, "y": y, "s": SIGMA}, **options)


def by_scipy(**options):
    return optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), T, Y, [1, 1], xtol=1e-14, ftol=1e-14, **options)


@pytest.mark.parametrize("objective", ["sum_squares(r)", "0.5 r' @ r + 7", "mean(r^2)"])
def test_a_fit_has_curve_fits_errors_and_the_textbook_statistics(objective):
    (a, k), covariance = by_scipy()
    result, errors = fitted(f"minimize {objective}; show half = log(2) / k"), np.sqrt(covariance.diagonal())
    squares = ((a * np.exp(-k * T) - Y) ** 2).sum()
    assert result.covariance == pytest.approx(covariance, rel=1e-5)
    assert result.correlation == pytest.approx(covariance / np.outer(errors, errors), rel=1e-5)
    assert result.stderr == pytest.approx(
        {"a": errors[0], "k": errors[1], "half": np.log(2) / k**2 * errors[1]}, rel=1e-5
    )
    found = result.statistics
    assert found.pop("intervals")["k"] == pytest.approx(stats.t.interval(0.95, 48, k, errors[1]), rel=1e-6)
    deviance = 50 * np.log(squares / 50)
    expected = {"dof": 48, "sigma": (squares / 48) ** 0.5, "r2": 1 - squares / (50 * Y.var())}
    assert found == pytest.approx(expected | {"aic": deviance + 4, "bic": deviance + 2 * np.log(50)})


@pytest.mark.parametrize("objective", ["sum_squares(r / s)", "sum(r^2 / s^2)", "0.5 sum_squares(r / s)"])
@pytest.mark.parametrize("errors", ["scaled", "absolute"])
def test_weights_and_known_noise(objective, errors):
    _, covariance = by_scipy(sigma=SIGMA, absolute_sigma=errors == "absolute")
    assert fitted(f"minimize {objective}", errors=errors).covariance == pytest.approx(covariance, rel=1e-5)


def test_a_robust_fits_errors_match_the_scatter_of_its_answers():
    random = np.random.default_rng(1)
    model = po.parse(HEAD + "minimize sum(cauchy(r, 0.1))")
    noises = 0.04 * random.normal(size=(300, 50)) + (random.random((300, 50)) < 0.1) * random.normal(size=(300, 50))
    results = [model.solve({"t": T, "y": 2.5 * np.exp(-0.7 * T) + noise, "s": 1}) for noise in noises]
    scatter = stats.median_abs_deviation([result["k"] for result in results], scale="normal")
    assert np.median([result.stderr["k"] for result in results]) == pytest.approx(scatter, rel=0.2)


def test_a_likelihood_has_the_inverse_of_its_information():
    text = "param y[m]; var mu; var sd >= 1e-6 start 1; maximize sum(-log(sd) - (y - mu)^2 / (2sd^2))"
    result = po.parse(text).solve({"y": Y})
    assert result.stderr == pytest.approx({"mu": Y.std() / 50**0.5, "sd": Y.std() / 100**0.5})
    assert result.statistics["aic"] == pytest.approx(4 - 2 * result.objective)


def test_a_model_that_is_no_fit_has_no_error_bars():
    result = po.parse("var x; minimize exp(x) - 2x").solve()
    assert (result.stderr, result.statistics, "stderr" in result.to_dict()) == ({}, None, False)


def test_what_the_data_do_not_determine_is_named_and_has_no_error_bar():
    text = "param t; param y; var a, b, c, idle start 1; minimize sum_squares(a * b * t + c - y); show slope = a * b"
    result, line = po.parse(text).solve({"t": T, "y": Y}), stats.linregress(T, Y)
    expected = {"a": None, "b": None, "c": line.intercept_stderr, "idle": None, "slope": line.stderr}
    assert result.to_dict()["stderr"] == pytest.approx(expected)
    assert "`a`, `b`, `idle`" in result.warnings[0]


def test_an_unknown_on_its_bound_has_no_error_bar():
    result = fitted("minimize sum_squares(r); subject to k <= 0.5")
    column = np.exp(-0.5 * T)
    assert np.isnan(result.stderr["k"])
    assert result.stderr["a"] == pytest.approx((result.objective / 49 / (column @ column)) ** 0.5)
    assert "`k`" in result.warnings[0]


@pytest.mark.parametrize("n", [3, 250])
def test_a_result_never_reads_the_callers_data_again(n):
    random = np.random.default_rng(2)
    A, b = random.normal(size=(3 * n, n)), random.normal(size=3 * n)
    variance = np.linalg.lstsq(A, b)[1][0] / (2 * n) * np.linalg.inv(A.T @ A)
    first = A[0].copy()
    text = "param A[m, n]; param b; var x[n]; minimize sum_squares(A @ x - b); show fit = A @ x"
    result = po.parse(text).solve({"A": A, "b": b})
    A[:], b[:] = 0, 0
    assert result.stderr["x"] == pytest.approx(np.sqrt(variance.diagonal()))
    assert result.stderr["fit"][0] == pytest.approx(np.sqrt(first @ variance @ first))


def test_errors_are_left_out_of_a_very_large_fit():
    result = po.parse("var x[2001]; minimize sum_squares(x - 1) + sum_squares(diff(x))").solve()
    assert result.stderr == {}
    assert "above 2,000 unknowns" in result.warnings[0]


@pytest.mark.parametrize(
    "objective", ["log(sum_squares(r))", "sum((log(a) - k * t - y)^4)", "sum(log(1 + r^2)) / 50", "sum(log10(1 + r^2))"]
)
def test_a_logarithm_alone_makes_no_likelihood(objective):
    result = fitted(f"minimize {objective}")
    assert (result.status, result.stderr) == ("locally_optimal", {})


@pytest.mark.parametrize("objective", ["sum(log(v) + r^2 / v)", "50log(v) + r' @ r / v", "50log(v) + norm2(r)^2 / v"])
def test_twice_a_likelihood_gets_no_errors_and_half_of_that_gets_the_right_ones(objective):
    twice, once = (fitted(f"var v >= 1e-6 start 1; minimize {form}") for form in (objective, f"({objective}) / 2"))
    assert twice.stderr == {}
    assert once.stderr["v"] == pytest.approx(once["v"] * np.sqrt(2 / 50))


def test_a_residual_that_is_masked_out_is_no_observation():
    masked, cut = fitted("minimize sum_squares(where(t < 3, 1, 0) * r)"), fitted("minimize sum_squares(r[:25])")
    assert (masked.statistics["dof"], masked.stderr) == (23, pytest.approx(cut.stderr))


@pytest.mark.parametrize("objective", ["0.5 sum(r^2 / s^2)", "sum(r^2 / (2s^2))", "sum_squares(r / s) / 2"])
def test_half_of_chi_squared_is_known_however_it_is_weighted(objective):
    covariance = by_scipy(sigma=SIGMA, absolute_sigma=True)[1]
    assert fitted(f"minimize {objective}", errors="absolute").covariance == pytest.approx(covariance, rel=1e-5)


@pytest.mark.parametrize(
    "term", ["y * log(mu) - mu", "y * log(exp(log(mu))) - mu", "-log(mu) - y / mu", "log(mu) - mu * y"]
)
def test_the_sum_of_a_log_density_is_a_likelihood_and_its_mean_is_not(term):
    whole, mean = (
        po.parse(f"param y; var mu >= 0 start 1; maximize {how}({term})").solve({"y": 1 + T}) for how in ("sum", "mean")
    )
    variance = whole["mu"] ** (1 if term.startswith("y") else 2) / 50
    assert (whole.stderr["mu"], mean.stderr) == (pytest.approx(variance**0.5), {})


NORMAL = """param y; var mu start 0; var s >= 0.01 start 3
let p = exp(-(y - mu)^2 / (2s^2)) / (s * sqrt(2pi))
maximize """


@pytest.mark.parametrize("count", [40, 5000])
@pytest.mark.parametrize("density", ["p^2", "p * p", "sqrt(p)", "p^2 + 1e-300", "exp(-(y - mu)^2 / s^2) / s^2"])
def test_a_power_of_a_density_gets_no_errors(density, count):
    y = np.random.default_rng(3).normal(1, 2, count)
    power, plain = (po.parse(NORMAL + f"sum(log({inside}))").solve({"y": y}) for inside in (density, "p"))
    assert plain.stderr == pytest.approx({"mu": y.std() / count**0.5, "s": y.std() / (2 * count) ** 0.5})
    assert (power.to_dict()["stderr"], power.statistics["aic"]) == ({"mu": None, "s": None}, None)
    assert "no standard errors" in power.warnings[0]


def poisson(objective, count, unit=1, storage=np.array, **options):
    """The result, and the inverse Hessian at it."""
    random = np.random.default_rng(4)
    A = np.c_[np.ones(count), random.normal(size=(count, 2))]
    data = {"A": storage(A), "y": unit * random.poisson(np.exp(A @ [1, 0.3, -0.2]))}
    result = po.parse(f"param A[m, n]; param y; var x[n]; minimize {objective}").solve(data, **options)
    return result, np.linalg.inv(A.T * np.exp(A @ result["x"]) @ A)


@pytest.mark.parametrize(("count", "storage"), [(60, np.array), (5000, np.array), (5000, sparse.csr_array)])
@pytest.mark.parametrize(
    "objective",
    ["sum(exp(A @ x) - y * (A @ x))", "sum(exp(A @ x) - y * log(exp(A @ x)))", "sum(exp(A @ x)) - y @ (A @ x)"],
)
def test_a_poisson_regression_needs_no_logarithm(objective, count, storage):
    result, covariance = poisson(objective, count, storage=storage)
    assert result.covariance == pytest.approx(covariance, rel=1e-5)


def test_overdispersed_counts_get_errors_only_when_they_are_asked_for():
    objective = "sum(exp(A @ x) - y * (A @ x))"
    assert np.isnan(poisson(objective, 200, unit=3)[0].stderr["x"]).all()
    declared, covariance = poisson(objective, 200, unit=3, errors="likelihood")
    assert declared.covariance == pytest.approx(covariance, rel=1e-5)


@pytest.mark.parametrize("how", ["mean", "2sum", "0.5sum"])
def test_a_multiple_of_a_poisson_likelihood_gets_no_errors(how):
    result, _ = poisson(f"{how}(exp(A @ x) - y * (A @ x))", 200)
    assert np.isnan(result.stderr.get("x", np.nan)).all()


def test_a_rare_event_among_the_sampled_rows_refutes_nothing():
    y = np.zeros(20_000)
    y[np.random.default_rng(0).choice(20_000, 2000, replace=False)[0]] = 1
    result = po.parse("param y; var x; minimize sum(exp(x) - y * x)").solve({"y": y})
    assert result.stderr["x"] == pytest.approx(1)
