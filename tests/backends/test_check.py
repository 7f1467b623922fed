"""The check is handed wrong candidates, and must refuse each."""

import numpy as np
import pytest

import plainopt as po
from plainopt.backends.driver.check import check
from plainopt.backends.numerics.job import Candidate, Job, Status
from plainopt.dsl.core.values import Values

LP = "var x[2] >= 0; maximize 3x[0] + 2x[1]; subject to sum(x) <= 4"
LASSO = "var x; minimize (x - 3)^2 + 2 * abs(x)"
BIG_M = "var make >= 0; var used binary; minimize make + 100used; subject to make >= 8; make <= 1e7 * used"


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
    ],
)
def test_the_status_is_granted_by_the_evidence(text, evidence, status):
    assert verdict(text, **evidence).status == status
