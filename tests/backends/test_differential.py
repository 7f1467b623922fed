"""Random models through every engine that takes them, against each other, enumeration and finite differences.

Set PLAINOPT_EXAMPLES for a longer run.
"""

import itertools
import os
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plainopt as po

seeded = settings(
    max_examples=int(os.environ.get("PLAINOPT_EXAMPLES", "3")), derandomize=True, deadline=None, database=None
)
SEEDS = st.integers(0, 2**32)
BACKENDS = ("auto", "highs", "newton", "proximal", "cvxpy")
HEAD = "param A[m, n]; param b[m]; param c[n]; param G[2, n]; param h[2]; param e[n]; param d[3]; var x[n] >= -3 <= 3"

# Each is at most 0, or for the last exactly 0, on a set that has the origin inside.
LINEAR = [("G[0, :] @ x", "<=", "h[0]"), ("G[1, :] @ x", "<=", "h[1]"), ("e' @ x", "==", "0.1")]
BOUNDS = [("x[0]", "<=", "h[0] / 4"), ("-2x[1]", "<=", "h[1] / 4")]
FAMILIES = {
    "lp": ("c' @ x", LINEAR),
    "pieces": ("norm1(A @ x - b) + max(x)", [("norm_inf(x)", "<=", "h[0]"), *LINEAR[1:]]),
    "qp": ("sum_squares(A @ x) + c' @ x", LINEAR),
    "quadratic form": ("x' @ (A' @ A) @ x + c' @ x", [("x[0]^2 + x[0] * x[1] + x[1]^2", "<=", "h[0] / 9"), LINEAR[2]]),
    "bounded fit": ("sum_squares(A @ x - b)", BOUNDS),
    "lasso": ("sum_squares(A @ x - b) + norm1(x)", [("abs(G[0, :] @ x)", "<=", "h[0] / 4"), BOUNDS[1]]),
    "cone": ("c' @ x + norm2(A @ x - b)", [("norm2(x)", "<=", "h[0]"), *LINEAR[1:]]),
    "ball": ("sum(huber(A @ x - b, 1))", [("sum_squares(x)", "<=", "h[0] / 4")]),
    "smooth": ("logsumexp(A @ x - b) + sum(exp(x)) + c' @ x", [("sum(softplus(x))", "<=", "n"), *LINEAR[1:]]),
    "logistic": ("sum(log(1 + exp(b * (A @ x)))) + x' @ x / 10", BOUNDS),
}


class Way(NamedTuple):
    """Of writing a constraint. `more` is added to its right side."""

    text: str

    def of(self, left, relation, right, more):
        turned = {"<=": ">=", "==": "=="}[relation]
        return self.text.format(l=left, r=right, to=relation, turned=turned) + f" + {more}"


WAYS = [
    Way("{l} {to} {r}"),
    Way("{r} {turned} {l}"),
    Way("{l} - {r} {to} 0"),
    Way("0 {to} {r} - ({l})"),
    Way("-({l}) {turned} -({r})"),
    Way("3 * ({l}) {to} 3 * ({r})"),
]


def random_data(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 6)
    m = n + rng.integers(1, 8)
    data = {"A": rng.normal(size=(m, n)), "b": 2 * rng.normal(size=m), "c": rng.normal(size=n), "d": np.zeros(3)}
    return data | {"G": rng.normal(size=(2, n)), "h": rng.uniform(0.5, 1.5, 2), "e": rng.uniform(1, 2, n)}


def answers(model, data, **options):
    found = {}
    for backend in BACKENDS:
        try:
            found[backend] = model.solve(data, backend=backend, **options)
        except po.ModelError as error:
            if "cannot take this model" not in str(error):
                raise
    return found


@pytest.mark.parametrize("family", FAMILIES)
@seeded
@given(SEEDS, st.booleans(), st.lists(st.sampled_from(WAYS), min_size=3, max_size=3))
def test_engines_agree_and_duals_are_slopes(family, seed, maximize, ways):
    cost, limits = FAMILIES[family]
    rows = [f"c{k}: {way.of(*limit, f'd[{k}]')}" for k, (way, limit) in enumerate(zip(ways, limits))]
    goal = f"maximize -({cost})" if maximize else f"minimize {cost}"
    model, data = po.parse("\n".join([HEAD, goal, "subject to", *rows])), random_data(seed)
    found = answers(model, data)
    assert len(found) >= 3
    best, step = found["auto"].objective, 1e-3
    for backend, result in found.items():
        assert (result.status, result.objective) == ("optimal", pytest.approx(best, rel=5e-6, abs=5e-6)), backend
    for k in range(len(rows)):
        # The optimum is convex or concave in a limit, so a dual lies between the slopes on its two sides.
        moved = {h: model.solve(data | {"d": h * np.eye(3)[k]}).objective for h in (-step, step)}
        low, high = sorted((value - best) / h for h, value in moved.items())
        margin = 5e-3 * (1 + abs(best) + abs(low))
        for backend, result in found.items():
            assert low - margin <= result.duals[f"c{k}"] <= high + margin, (backend, k)


@settings(seeded, max_examples=5 * seeded.max_examples)
@given(SEEDS, st.booleans(), st.sampled_from(WAYS))
def test_integer_optima_against_enumeration(seed, maximize, way):
    rng = np.random.default_rng(seed)
    G, h, c = rng.integers(-4, 5, (3, 4)), rng.integers(-6, 6, 3) + rng.choice([0, 0.5]), rng.normal(size=4)
    text = f"""
        param G[3, 4]; param h[3]; param c[4]; var x[4] integer >= -2 <= 2
        {"maximize c' @ x - abs(x[0] - 0.3)" if maximize else "minimize abs(x[0] - 0.3) - c' @ x"}
        subject to {way.of("G @ x", "<=", "h", 0)}; 2x[1] + 3x[2] == {(level := rng.integers(-9, 10))}
    """
    points = np.array(list(itertools.product(range(-2, 3), repeat=4)))
    points = points[(points @ G.T <= h).all(axis=1) & (points @ [0, 2, 3, 0] == level)]
    result = po.parse(text).solve({"G": G, "h": h, "c": c})
    assert result.status == ("optimal" if len(points) else "infeasible")
    if len(points):
        least = (abs(points[:, 0] - 0.3) - points @ c).min()
        assert result.objective == pytest.approx(-least if maximize else least, abs=1e-6)


@settings(seeded, max_examples=5 * seeded.max_examples)
@given(SEEDS)
def test_degenerate_linear_programs_have_one_status(seed):
    """Small whole numbers make ties, and models that are infeasible or unbounded."""
    rng = np.random.default_rng(seed)
    data = {"G": rng.integers(-2, 3, (5, 3)), "h": rng.integers(-2, 3, 5), "c": rng.integers(-2, 3, 3)}
    model = po.parse("param G[5, 3]; param h[5]; param c[3]; var x[3]; minimize c' @ x; subject to G @ x <= h")
    truth = model.solve(data, backend="highs")
    for backend, result in answers(model, data, max_iterations=None if truth.status == "optimal" else 50).items():
        unsure = truth.status != "optimal" and backend in ("newton", "proximal")  # They have no proofs of that.
        assert result.status in (truth.status, *["failed", "limit", "feasible"] * unsure), backend
        if truth.status == "optimal":
            assert result.objective == pytest.approx(truth.objective, abs=1e-5), backend
