"""The check is handed wrong candidates, and must refuse each."""

import numpy as np
import pytest

import plainopt as po
from plainopt.backends.driver.check import SADDLE, check
from plainopt.backends.numerics.job import Candidate, Job, Status
from plainopt.dsl.core.values import Values

LP = "var x[2] >= 0; maximize 3x[0] + 2x[1]; subject to sum(x) <= 4"
LASSO = "var x; minimize (x - 3)^2 + 2 * abs(x)"
BIG_M = "var make >= 0; var used binary; minimize make + 100used; subject to make >= 8; make <= 1e7 * used"
REPEATED = "var x, y; minimize x; subject to x + y >= 1; x + y <= 1; y <= 5"
CIRCLE = "var x, y; minimize y; subject to x^2 + y^2 == 1"
SPHERE = "var x[3]; minimize sum([1, 2, 3] * x^2); subject to sum_squares(x) == 1"


def verdict(text, x, multipliers=(), slope=None, claim=Status.OPTIMAL, gap=None):
    model = po.parse(text)
    plan, options = model.planned(values := Values(model.inputs(None)), {})
    slopes = {} if slope is None else dict.fromkeys(plan.structure.kinks, np.array(slope, float))
    found = {k: np.array(y, float) for k, y in enumerate(multipliers)}
    with np.errstate(all="ignore"):
        return check(Job(plan.structure, values, options), Candidate(claim, "", np.array(x, float), found, slopes, gap))


@pytest.mark.parametrize(
    ("text", "evidence", "status"),
    [
        (LP, {"x": [4, 0], "multipliers": [3]}, "optimal"),
        (LP, {"x": [4, 0], "multipliers": [3], "claim": Status.LIMIT}, "limit"),
        (LP, {"x": [4.01, 0], "multipliers": [3]}, "failed"),
        (LP, {"x": [5, -1], "multipliers": [3]}, "failed"),
        (LP, {"x": [0, 4], "multipliers": [2]}, "feasible"),
        (LP, {"x": [3, 0], "multipliers": [3]}, "feasible"),
        (LP, {"x": [4, 0], "multipliers": [-3]}, "feasible"),
        (LP.replace("maximize", "maximize 1e-12 * (").replace("; subject", "); subject"), {"x": [0, 0]}, "feasible"),
        (LASSO, {"x": [2], "slope": 2}, "optimal"),
        (LASSO, {"x": [0], "slope": 6}, "feasible"),
        (LASSO, {"x": [1e-40], "slope": 2}, "feasible"),
        (LASSO, {"x": [2.5], "slope": 1}, "feasible"),
        (LASSO, {"x": [2.5], "slope": 1, "gap": 0.0}, "feasible"),
        ("var x; minimize (x - 3)^2 + (x - 5)^2", {"x": [4.1]}, "feasible"),
        ("var x; minimize (x^2 - 1)^2", {"x": [1]}, "locally_optimal"),
        ("var x; minimize (x^2 - 1)^2", {"x": [0]}, "feasible"),
        ("var x, y; minimize x^2 - y^2 + y^4", {"x": [0, 0]}, "feasible"),
        ("var x; minimize exp(-x)", {"x": [50]}, "failed"),
        ("var x; minimize x - log(x)", {"x": [-1]}, "failed"),
        ("var X[2, 2] psd; minimize trace(X); subject to X[0, 1] == 1", {"x": [0, 2**0.5, 0]}, "failed"),
        (BIG_M, {"x": [8, 1], "gap": 0.0}, "optimal"),
        (BIG_M, {"x": [8, 8e-7], "gap": 0.0}, "failed"),
        (BIG_M, {"x": [8, 1], "gap": 0.1}, "feasible"),
        ("var x integer; maximize x; subject to 2x <= 7", {"x": [3.5], "gap": 0.0}, "failed"),
        ("var x integer; maximize x; subject to x <= 7", {"x": [3.4], "gap": 0.0}, "feasible"),
        (REPEATED, {"x": [-4, 5], "multipliers": [1, 0, 1]}, "optimal"),
        (REPEATED, {"x": [0, 1], "multipliers": [1e9 + 1, 1e9, 0]}, "feasible"),
        ("var R[2, 2] rotation; minimize sum_squares(R - diag([1, -1]))", {"x": [1, 0, 0, -1]}, "failed"),
        ("var R[2, 2] rotation; maximize trace(R)", {"x": [-1, 0, 0, -1]}, "feasible"),
        ("var x; minimize 1e12 + (x - 3)^2", {"x": [5]}, "feasible"),
        ("var x, y; minimize (x - 1e8)^2 + (y - x - 1)^2", {"x": [1e8, 1e8]}, "feasible"),
        (CIRCLE, {"x": [0, -1], "multipliers": [0.5]}, "locally_optimal"),
        (CIRCLE, {"x": [0, -1], "multipliers": [-0.5]}, "feasible"),
        (SPHERE, {"x": [1, 0, 0], "multipliers": [-1]}, "locally_optimal"),
        ("var w, b; minimize softplus(-w) + b^2; subject to w + b >= 1", {"x": [20, 0]}, "failed"),
    ],
)
def test_the_status_is_granted_by_the_evidence(text, evidence, status):
    assert verdict(text, **evidence).status == status


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("var x[2] >= 0; minimize sum(x); subject to x >= [0.5, 1e9]", [0, 1e9]),
        ("var x, y; minimize x; subject to x - y >= 1; y >= 1e7", [1e7, 1e7]),
        ("var x; minimize x; subject to x + 1e9 >= 1e9 + 5", [0]),
        ("var x >= 1.7e9; minimize x", [1.7e9 - 100]),
        ("var x[2] >= 0; var u binary; minimize u; subject to x[0] <= 1e7 * u", [8, 1e10, 0]),
        ("var x >= 0; var u[2] binary; minimize sum(u); subject to x <= 1e12 * u[0]", [8, 0, 1]),
        ("var s, t; var u binary; minimize s + t; subject to s + 5 <= t + 1e7 * (1 - u)", [0, 0, 1]),
        ("var u[2] binary; maximize sum(u); subject to [50000001, 50000000] @ u <= 1e8", [1, 1]),
        ("var u[5000]; subject to 5000^2 * diff(diff(u)) == -1", np.ones(5000)),
    ],
)
def test_a_violation_cannot_hide_behind_what_is_large(text, x):
    assert verdict(text, x, gap=0.0).violation > 1e-6


@pytest.mark.parametrize(
    ("text", "evidence"),
    [
        (CIRCLE, {"x": [0, 1], "multipliers": [-0.5]}),
        (SPHERE, {"x": [0, 1, 0], "multipliers": [-2]}),
        ("var x, y; minimize x^2 - y^2; subject to x^2 + y^2 <= 1", {"x": [0, 0]}),
        ("var x, y; minimize x^3 + y^2; subject to x + y >= -1", {"x": [0, 0]}),
        ("var x, y >= 0; maximize x * y; subject to x + y <= 2", {"x": [0, 0]}),
        ("var x; minimize abs(x^2 - 1)", {"x": [0], "slope": -1}),
        ("var x >= -1; var y >= 1; minimize x^5 + y", {"x": [1e-5, 1]}),
        ("var x[400], y[400]; minimize sum((y - x^2) * (y - 2x^2))", {"x": np.zeros(800)}),
        ("var x[3000]; minimize sum_squares(diff(x)) - 1e-4 * sum(x^2) + sum(x^4)", {"x": np.zeros(3000)}),
        ("var x[3000]; minimize sum_squares(diff(x)) + sum(x^3)", {"x": np.zeros(3000)}),
        ("var x[300]; minimize sum_squares(diff(x)) + sum_squares(0.01 * (x^2 - 1))", {"x": np.zeros(300)}),
    ],
)
def test_a_saddle_is_refused_for_being_one(text, evidence):
    found = verdict(text, **evidence)
    assert (found.status, found.warnings) == ("feasible", (SADDLE,))
