"""Indices and comprehensions that Python can run too, and so judge."""

import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plainopt as po

BLOCK = np.arange(60.0).reshape(3, 4, 5)
ENDS = st.sampled_from(["", "0", "1", "2", "-1", "-2", "9"])
ITEMS = st.one_of(
    st.sampled_from(["0", "2", "-1", ":", "None", "[0, 2]", "[-1, 1]", "[1]", "[[0], [1]]"]),
    st.builds("{}:{}:{}".format, ENDS, ENDS, st.sampled_from(["1", "2", "-1"])),
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(ITEMS, min_size=1, max_size=4))
def test_indices_are_numpys(shown, items):
    text = f"B[{', '.join(items)}]"
    try:
        expected = eval(text, {"B": BLOCK})
    except IndexError:
        with pytest.raises(po.ModelError):
            shown(f"param B\nshow v = {text}", {"B": BLOCK})
    else:
        assert shown(f"param B\nshow v = {text}", {"B": BLOCK}) == expected.tolist()


DATA = {
    "a": np.array([3.0, 1.0, 4.0, 1.5, 9.0]),
    "A": np.arange(25.0).reshape(5, 5) % 7,
    "k": np.array([4, 0, 2, 2, 1]),
}
PYTHON = {"prod": math.prod, "mean": lambda terms: np.mean(list(terms), axis=0), "abs": abs, **DATA}
OUTER = ["range(4)", "range(5) if i > 0 and i < 4", "range(5) if not (i == 4 or a[i + 1] > 5)", "range(4) if i > 9"]
INNER = [
    "range(4)",
    "range(i)",
    "range(i, 4)",
    "range(4) if j != i",
    "range(5) if j < 4 and A[i, j + 1] > 2",
    "k[:4] if j < 4",
]
TERMS = [
    "1", "a[i]", "a[j + 1] * i", "A[i + 1, j]", "A[k[j], k[i]]", "A[i, :] @ A[:, j]", "sum(A[i, :j])",
    "sum(a[j:j + 2])",
    "sum(A[i, k] * a)", "(A @ A[j, :])[i]", "sum(A[j, m] for m in range(i + 1) if m != j)", "abs(a[i] - a[j])",
]  # fmt: skip
CASES = random.Random(0).sample(list(itertools.product(["sum", "prod", "max", "mean"], TERMS, INNER, OUTER)), 250)


@pytest.mark.parametrize(("combine", "term", "inner", "outer"), CASES)
def test_comprehensions_are_pythons(combine, term, inner, outer):
    text = f"sum((i + 1) * {combine}({term} for j in {inner}) for i in {outer})"
    model = po.parse(f"param a; param A; param k\nvar x\nminimize x\ns.t. x >= 0\nshow v = {text}")
    counts = eval(f"[len([1 for j in {inner}]) for i in {outer}]", dict(PYTHON))
    if combine in ("max", "mean") and 0 in counts:
        with pytest.raises(po.ModelError, match="of nothing"):
            model.solve(DATA)
    else:
        assert model.solve(DATA)["v"] == pytest.approx(eval(text, dict(PYTHON)))


def test_a_filter_keeps_its_rows_out_of_the_constraint():
    text = "var x[4]\nminimize x[3]\ns.t. x[0] == 1\nstep: x[t] >= 2x[t-1] for t in range(4) if t > 0"
    result = po.parse(text).solve().to_dict()
    assert result["objective"] == pytest.approx(8)
    assert result["duals"]["step"] == pytest.approx({"1": 4, "2": 2, "3": 1})


def test_a_filter_keeps_its_rows_out_of_a_domain():
    result = po.parse(
        "param c = [0, 2]\nvar x[2]\nminimize sum((x[i] - 1 / c[i])^2 for i in range(2) if c[i] > 0)"
    ).solve()
    assert result["x"][1] == pytest.approx(0.5)
