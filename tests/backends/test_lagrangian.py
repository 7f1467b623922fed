"""`newton` under general constraints and kinks."""

import numpy as np
import pytest
from decays import DECAY, decay, solved
from scipy import optimize

import plainopt as po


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


def test_linear_constraints_that_conflict_prove_a_nonconvex_model_infeasible():
    result = solved("var x, y; minimize x * y; subject to A: x + y <= 1; B: x + y >= 2; C: sin(x) <= 0.5")
    assert (result.status, set(result.conflict)) == ("infeasible", {"A", "B"})


@pytest.mark.parametrize(("rate", "status"), [(3, "optimal"), (4, "failed")])
def test_a_fine_grid_hides_no_lack_of_a_solution(rate, status):
    """Bratu's equation has one up to a rate of 3.51."""
    text = "var u[3000] start 0; subject to (shift(u, 1, fill=0) - 2u + shift(u, -1, fill=0)) * 3001^2 =="
    assert po.parse(f"{text} -{rate} * exp(u)").solve(backend="newton").status == status


def test_a_root_of_a_zero_datum_has_no_slope_under_constraints():
    text = "param t = {}; var a, b start 1; minimize sum_squares(sqrt(a * t) - t) + (b - 1)^2; subject to a + b <= 2"
    whole, cut = (po.parse(text.format(t)).solve() for t in ([0, 1, 2, 3], [1, 2, 3]))
    assert (whole.status, whole["a"]) == (cut.status, pytest.approx(cut["a"]))
