"""Gathering like terms never changes a value."""

import numpy as np
import pytest

import plainopt as po
from plainopt.dsl.core.values import Values

AFFINE = [
    "x[#]", "x[2 - #]", "X[#, 1]", "X.T[#, #]", "(A[#, :] @ x)", "(#.5 x[0] - x[#])", "(A @ x)[#]", "sum(X[:, #])",
    "(X[#, :] @ A[:, #])", "x[0]", "(# * y)", "A[#, 0]", "roll(x, #)[0]", "(X @ A[:, #])[1]", "(A[#, :] @ X)[#]",
]  # fmt: skip
CURVED = [
    "abs({})", "({} - {})^2", "sin({}) * {}", "max({}, {}, {})", "max(abs({}), abs({}))", "norm2(X[#, :] - {})",
    "logsumexp({} * x)", "huber({}, 1.#)", "where(A[#, 1] > 0, {}, {})^3", "sum_squares(X @ X[:, #] - {})",
    "sum(A[#, :] * (X[#, :] @ X)^2)", "norm_nuc(X + {})", "max(max(X[#, :]), {})", "cos(x * {})[#]",
]  # fmt: skip


def term(rng, depth):
    if not depth:
        return rng.choice(AFFINE)
    return f"({rng.choice(CURVED).format(*[term(rng, rng.integers(depth)) for _ in range(3)])})"


@pytest.mark.parametrize("seed", range(25))
def test_the_normal_form_has_the_value_that_was_written(seed):
    rng = np.random.default_rng(seed)
    kinds = [term(rng, rng.integers(1, 4)) for _ in range(3)]
    terms = [f"{rng.choice([1, -1, 2.5])} * {kind.replace('#', str(i))}" for i in range(3) for kind in kinds]
    total = " + ".join(rng.permutation(terms))
    model = po.parse(f"param A = randn(3, 3); var x[3], X[3, 3], y; minimize {total}; subject to {total} <= 7")
    structure = model.planned(values := Values(model.inputs(None)), {})[0].structure
    form = structure.form
    at = form.layout.at(values, rng.normal(size=form.layout.size))
    assert at(form.conditions[0].argument) == pytest.approx(at(structure.problem.objective) - 7)
    other = form.layout.at(values, rng.normal(size=form.layout.size))  # The objective has lost its constant.
    change = at(structure.problem.objective) - other(structure.problem.objective)
    assert at(form.objective) - other(form.objective) == pytest.approx(change)
