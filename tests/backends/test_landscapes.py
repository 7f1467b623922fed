"""What `newton` makes of saddles, plateaus, asymptotes and underflow."""

import numpy as np
import pytest
from decays import DECAY, decay, solved

import plainopt as po


@pytest.mark.parametrize("objective", ["sum_squares(a * exp(-(t - m)^2) - y)", "sum(tukey(a + m * y - t, 1))"])
def test_a_fit_that_is_out_of_reach_of_its_data_is_no_optimum(objective):
    t = np.linspace(1548, 1552, 50)
    model = po.parse(f"param t; param y; var a, m start 1; minimize {objective}")
    result = model.solve({"t": t, "y": 2 * np.exp(-((t - 1550) ** 2))})
    assert result.status == "feasible"
    assert "is flat here" in result.warnings[0]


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


def test_many_starts_report_the_distinct_minima():
    result = solved("var x >= -3 <= 3; minimize x^4 - 3x^2 + x", starts=20)
    roots = np.sort(np.roots([4, 0, -6, 1]))[::2]
    assert result.status == "locally_optimal"
    assert [found["objective"] for found in result.minima] == pytest.approx(roots**4 - 3 * roots**2 + roots)
    assert sum(found["count"] for found in result.minima) == 20
    assert result["x"] == pytest.approx(roots[0])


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
