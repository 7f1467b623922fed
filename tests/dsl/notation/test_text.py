"""`str(model)` of a model built in Python parses to the same model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import plainopt as po
from examples import test_python_models as examples
from plainopt import grammar
from plainopt.dsl.notation.text import Printer, as_text
from tests.dsl.atoms.test_functions import CASES

EXAMPLES = Path(__file__).parents[3] / "examples"


def again(model):
    return po.parse(str(model)).solve(model.large_data())


def trivial():
    m = po.Model()
    m.minimize(m.var("t_", lower=0))
    return m


def shown(value):
    m = trivial()
    m.show("value", value(m))
    return again(m)["value"]


@pytest.mark.parametrize("case", [case for case in CASES if "t" not in case.marks], ids=lambda case: case.call)
def test_every_function_keeps_its_value(case):
    data = case.data("complex" if "c" in case.marks else "real")
    value = shown(lambda m: case.built({name: m.param(name, array) for name, array in data.items()}))
    assert value == pytest.approx(case.expected(data) * 1.0, abs=1e-9)


@pytest.mark.parametrize("name", ["production", "ridge", "lasso", "phaselift", "decay", "rosenbrock"])
def test_the_examples_keep_their_answers(name):
    getattr(examples, name)(model := po.Model())
    found, written = again(model), examples.answer(name)
    assert found.objective == examples.near(written.objective)
    for variable, value in written.variables.items():
        assert found[variable] == examples.near(value)


def test_it_reads_as_it_was_written():
    m = po.Model()
    x, A, b = m.var("x", 2, lower=0, start=1), m.param("A", np.eye(2)), m.param("b", shape=2)
    m.minimize(0.5 * po.sum_squares(A @ x - b) + m.param("mu", 0.1) * po.norm1(x), name="loss")
    m.subject_to(po.sum(x) == 1, name="budget")
    assert str(m) == (
        "param A[2, 2] = [[1, 0], [0, 1]]\nparam b[2]\nparam mu = 0.1\nvar x[2] >= 0 start 1\n"
        "minimize loss: 0.5 * sum_squares(A @ x - b) + mu * norm1(x)\nsubject to\n  budget: sum(x) == 1\n"
    )
    assert repr(m) == "<plainopt model: 1 variable, 1 constraint>"


X = np.arange(12.0).reshape(3, 4) - 2.5
NUMPY_ALIKE = """
X[1]; X[-1, ::-2]; X[..., 1]; X[None, 0, :]; X[np.array([2, -1, 0, 1, 1, 2, -3])]; X[[0, 2], [1, 3]]; X[X > 1]
X[np.array([True, False, True])]; X[np.int64(1), 1:]; X[range(2)]; X[(X > 0) & ~(X >= 5) | (X == -2.5)]
X * np.arange(4.0)[None, :]; np.arange(3.0)[:, None] - X; X + np.ones((1, 1)); X.T @ X; -(-X) - -X; (-X) ** 2
-(X**2); 2**-X; X / (2 * X) / 3; 1 - (X - 1); X - (-2 * X); X + (-X) % 2; 1 - (-X % 2) * 3
-(X % 2); (X**2) ** 0.5; X * 1e-20 + 1e22; X * (1 - 2j); sum(X); sum(row @ row for row in X); np.exp(X) + abs(X)
np.mean(X, axis=0); np.maximum(X, 0); np.max(X, axis=(0, 1)); X @ [1, 2, 3, 4]; X[0] @ X[1]; 0 - X; 0 + X
"""


@pytest.mark.parametrize("code", NUMPY_ALIKE.strip().replace("\n", "; ").split("; "))
def test_operators_and_indices_mean_what_they_do_in_numpy(code):
    assert shown(lambda m: eval(code, {"np": np, "X": m.param("X", X)})) == pytest.approx(eval(code))


@pytest.mark.parametrize(
    ("value", "truth"),
    [
        (lambda x: po.sum(x[k] for k in range(3)), X.sum(0)),
        (lambda x: po.max(x[k] for k in range(3)), X.max(0)),
        (lambda x: po.min(row for row in [x[0]]), X[0]),
        (lambda x: po.mean(x[k] for k in range(3)), X.mean(0)),
        (lambda x: po.prod(x[k] for k in range(3)), X.prod(0)),
        (lambda x: po.hstack([x[0], x[1, :2]]), np.r_[X[0], X[1, :2]]),
        (lambda x: po.max([x[0], x[1]]), X[1].max()),
        (lambda x: po.where(X > 0, x, -np.inf), np.where(X > 0, X, -np.inf)),
        (lambda x: po.where(po.missing([1, np.nan]), x[0, :2], 7), [7, X[0, 1]]),
        (lambda x: sparse.csr_array(X.T) @ x, X.T @ X),
        (lambda x: po.zeros((3, 4)) + x, X),
        (lambda x: -(-(both := x + 1)) + 2 + (0 + both + 3) + both, 3 * X + 8),  # noqa: B002
    ],
)
def test_generators_lists_and_shared_parts(value, truth):
    assert shown(lambda m: value(m.param("X", X))) == pytest.approx(np.array(truth))


def test_labels_sets_and_duals():
    m = po.Model()
    plants, shops = m.set("P", ["西雅图", 'a "b"']), m.set("T", [2024, 2025])
    ship = m.var("ship", (plants, shops), lower=0, upper=pd.DataFrame(9.0, list(plants), [2025, 2024]))
    cost = m.param("cost", pd.DataFrame([[4, 2], [1, 3]], ['a "b"', "西雅图"], [2024, 2025]))
    spare = m.var("spare", m.set("R", [("a", 1), ("b", 2)]), lower={("b", 2): 5, ("a", 1): 1})
    m.minimize(po.sum(cost * ship) + sum(spare) + spare["b", 2])
    m.subject_to({t: po.sum(ship[:, t]) >= need for t, need in zip(shops, (10, 3))}, name="demand")
    m.show("by_plant", po.sum(ship, axis=1) * pd.Series({'a "b"': 10, "西雅图": 1}))
    found = again(m).to_dict()
    assert found["objective"] == pytest.approx(9 * 1 + 1 * 4 + 3 * 2 + 11)
    assert found["duals"]["demand"] == pytest.approx({"2024": 4, "2025": 2})
    assert found["shown"]["by_plant"] == pytest.approx({"西雅图": 9, 'a "b"': 40})


@pytest.mark.parametrize(
    "name", ["my var", "2x", "for", "sum", "inf", "e", "j", "x²", "minimize", "a\nvar b", "start", "Aᵀ", "-", "s", "b"]
)
def test_any_name(name):
    m = po.Model()
    x, y = m.var(name, 7, upper=np.inf, start=0.5), m.var("my_var", lower=1e-7)
    m.set(name, ["a"])
    m.minimize(po.sum((x - np.arange(7)) ** 2) + y + po.real(2j * y), name=name)
    m.subject_to(x <= 5, name=name)
    m.subject_to([-x <= 0, y <= 3], name="my_var")
    assert again(m).objective == pytest.approx(1, abs=1e-5)


def test_what_cannot_be_written_is_refused():
    m = po.Model()
    m.var("x", m.set("P", ["two\nlines"]))
    with pytest.raises(po.ModelError, match="no escapes"):
        str(m)
    m = po.Model()
    m.minimize(po.Model().var("y"))
    with pytest.raises(po.ModelError, match="another model"):
        str(m)


def test_large_arrays_are_declared_and_must_be_supplied():
    A = np.random.default_rng(0).normal(size=(4000, 3))
    m = po.Model()
    m.minimize(po.sum_squares(A @ m.var("x", 3) - A @ [1, 2, 3]))
    assert "param A[4000, 3]\n" in str(m)
    with pytest.raises(po.ModelError, match="`A` has no data"):
        po.parse(str(m)).solve()
    assert again(m)["x"] == pytest.approx([1, 2, 3])


def test_arrays_are_written_as_the_model_has_them():
    m, target, weight = po.Model(), [1.0, 2.0], np.array([1.0, 1.0])
    m.minimize(po.sum(m.param("w", weight) * po.huber(m.var("x", 2, upper=0) - target, 9)))
    target[0], weight[1] = 7, 3  # An array in an expression was copied, and a param's was not.
    assert again(m).objective == pytest.approx(0.5 + 3 * 2)


def test_long_deep_and_doubling_expressions():
    m = po.Model()
    x = m.var("x", 2000, lower=1)
    deep = doubled = x[0]
    for _ in range(150):
        deep, doubled = 0.5 * (1 + deep), (doubled + doubled) / 2
    m.minimize(sum(x[k] for k in range(2000)) + deep + doubled)
    assert len(str(m)) < 40_000
    assert again(m).objective == pytest.approx(2002)


def test_the_text_of_every_example_parses_to_the_same_syntax():
    def shape(s):
        if isinstance(s, (list, dict)):
            return [shape(item) for item in (s.items() if isinstance(s, dict) else s)]
        if isinstance(s, tuple):
            return s[0], shape(s[1])
        if not isinstance(s, grammar.syntax.Syntax):
            return s
        return type(s), [shape(getattr(s, f)) for f in s.__dataclass_fields__ if f not in ("place", "tails")]

    for path in EXAMPLES.rglob("*.opt"):
        statements = grammar.parse(path.read_text("utf-8"), path.name)
        assert shape(grammar.parse(as_text(statements, Printer()), path.name)) == shape(statements), path.name
