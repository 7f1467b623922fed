"""Expressions that are built in Python, with NumPy, SciPy and pandas objects among them."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import plainopt as po

X, Y = np.array([1.0, 2.0, 4.0]), pd.Series({"p": 3.0, "q": 5.0})
FRAME = pd.DataFrame([[1, 2], [3, 4]], ["a", "b"], ["q", "p"])


def value_of(build):
    """At x = X and y = Y."""
    m = po.Model()
    x, y = m.var("x", 3, lower=X), m.var("y", m.set("P", Y.index), lower=Y)
    m.minimize(po.sum(x) + po.sum(y))
    m.show("v", build(m, x, y))
    return m.solve()["v"]


@pytest.mark.parametrize(
    "build",
    [
        lambda x: np.mean(x),
        lambda x: np.max(x[None, :] * X[:, None], axis=0),
        lambda x: np.sum(np.exp(x)) - np.maximum(x, 3),
        lambda x: sparse.eye_array(2, 3, k=1) @ x,
        lambda x: x @ sparse.csr_matrix(np.ones((3, 2))),
        lambda x: sum(x) + x[-1] + x[X > 1],
        lambda x: ((x >= 2) & ~(x > 3)) * x + 7 % x,
        lambda x: x[pd.Series([True, False, True])],
    ],
)
def test_numpy_means_what_it_does_on_numbers(build):
    assert value_of(lambda m, x, y: build(x)) == pytest.approx(build(X))


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda m, x, y: pd.Series({"q": 10, "p": 1}) * y, [3, 50]),
        (lambda m, x, y: y * {"q": 10, "p": 1}, [3, 50]),
        (lambda m, x, y: y[pd.Series({"q": True, "p": False})], [5]),
        (lambda m, x, y: y[pd.Series(["q", "q", "p"])], [5, 5, 3]),
        (lambda m, x, y: m.param("F", FRAME) @ y, [11, 27]),
    ],
)
def test_labels_are_matched_by_label(build, expected):
    assert value_of(build) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda m, x, y: np.dot(X, x), "`@`"),
        (lambda m, x, y: np.linalg.norm(x), "po.norm"),
        (lambda m, x, y: np.hstack([x, x]), "po.hstack"),
        (lambda m, x, y: math.exp(x[0]), "po.exp"),
        (lambda m, x, y: FRAME @ y, "m.param"),
        (lambda m, x, y: Y @ y, "m.param"),
        (lambda m, x, y: 0 <= x <= 1, "chain"),
        (lambda m, x, y: x ^ 2, "x ** 2"),
        (lambda m, x, y: np.ones((3, 1)) - x, "(3, 1)"),
        (lambda m, x, y: m.set("S", 5), "list"),
    ],
)
def test_refusal(build, words):
    with pytest.raises(po.ModelError) as caught:
        value_of(build)
    assert words in caught.value.message
