"""What `explain` teaches is true."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import plainopt as po

DECLARED = """param S = [[2, 1], [1, 2]]
var x, y, v[2], M[2, 2]; var Z[2, 2] symmetric
var p, q >= 0
"""

# A statement, the subexpression to blame, a word of the advice, and the statement as the advice would have it.
LESSONS = """
minimize sum_squares(v - 1) + 2 norm0(v) | norm0(v) | norm1 | minimize sum_squares(v - 1) + 2 norm1(v)
minimize rank(M) + x^2 | rank(M) | norm_nuc | minimize norm_nuc(M) + x^2
norm2(v) == 1 | | `<=` | norm2(v) <= 1
1 == sum_squares(v) | | `>=` | 1 >= sum_squares(v)
M' @ M == eye(2) | | norm_spectral(X) <= 1 | norm_spectral(M) <= 1
Z >> M @ M' | | vstack(hstack(X, Y), hstack(Y', eye(k))) | vstack(hstack(Z, M), hstack(M', eye(2))) >> 0
maximize p * q | p * q | log(a) + log(b) | maximize log(p) + log(q)
sqrt(p * q) >= 2 | p * q | log(a) + log(b) | log(p) + log(q) >= log(4)
minimize p * q + x^2 | p * q | exp(u + v) | minimize exp(x + y) + x^2
minimize sum_squares(M @ v - 1) | M @ v | alternation | minimize sum_squares(M @ [1, 2] - 1)
minimize exp(x) * exp(y) | exp(x) * exp(y) | exp(a + b) | minimize exp(x + y)
minimize sum(cauchy(v - 1, 2)) | cauchy(v - 1, 2) | huber | minimize sum(huber(v - 1, 2))
minimize sum(tukey(v - 1, 2)) | tukey(v - 1, 2) | huber | minimize sum(huber(v - 1, 2))
maximize inliers(v - 1, 2) | inliers(v - 1, 2) | huber | minimize sum(huber(v - 1, 2))
maximize norm2(v) + x | norm2(v) | `minimize` | minimize norm2(v) + x
minimize log(p) | log(p) | `maximize` | maximize log(p)
minimize x^3 | x^3 | >= 0 | minimize p^3
minimize x + 1 / x | 1 / x | >= 0 | minimize p + 1 / p
x / p <= 2 | x / p | a <= c * b | x <= 2 * p
minimize sum(sqrt(abs(v))) | sqrt(abs(v)) | norm1 | minimize norm1(v)
minimize sum_squares(sigmoid(v) - 1) | sigmoid(v) | softplus | minimize sum(softplus(-[1, -1] * v))
minimize v' @ S @ v + sin(x) | sin(x) | |
minimize x^2 + x*y + y^2 + p * log(p) + cos(x) | cos(x) | |
minimize sqrt(1 + x^2) - y^2 | y^2 | |
minimize exp(-x^2) | exp(-x^2) | |
minimize min(x, y) + x^2 | min(x, y) | |
minimize [1, -1] @ exp(v) | [1, -1] @ exp(v) | |
minimize prod(v) | prod(v) | |
norm2(v) >= 1 | norm2(v) | |
v' @ S @ v <= 1; minimize tanh(x) | tanh(x) | |
"""


@pytest.mark.parametrize("line", LESSONS.strip().splitlines())
def test_the_culprit_is_named_and_the_advice_is_convex(line):
    statement, blamed, word, mended = map(str.strip, line.split("|"))
    obstacle = po.parse(DECLARED + statement).explain().obstacle
    assert (obstacle.expression or "", obstacle.line) == (blamed, 4)
    assert f"`{blamed or statement}`" in obstacle.sentence
    if word:
        assert word in obstacle.advice
        explanation = po.parse(DECLARED + mended).explain()
        assert explanation.convex
        assert explanation.obstacle is None


def test_a_weighted_sum_of_exponentials_is_convex_or_is_given_its_spelling():
    explanation = po.parse("var v[2]; minimize log(sum([1, 2] * exp(v)))").explain()
    assert explanation.convex or "logsumexp(z + log(w))" in explanation.obstacle.advice
    assert po.parse("var v[2]; minimize logsumexp(v + log([1, 2]))").explain().convex


def test_relaxing_is_promised_to_help_only_where_it_does():
    assert "then convex" in po.parse("var v[2]; minimize norm0(v)").explain().obstacle.advice
    model = po.parse("var v[2]; minimize norm0(v) + sum(sin(v))")
    assert "then convex" not in model.explain().obstacle.advice
    assert model.explain(relax=True).obstacle.expression == "sin(v)"


def test_a_constraint_that_is_convex_in_another_spelling_is_not_the_reason():
    assert po.parse("var x, y; x^2 + x*y + y^2 <= 1; minimize sin(x)").explain().because.startswith("the objective")


def test_a_minimum_is_called_concave_although_it_is_built_from_a_maximum():
    sentence = po.parse("var x, y; minimize min(x^2, y) + x").explain().obstacle.sentence
    assert "`min(x^2, y)` on line 1 applies a concave function, where the model needs a convex one" in sentence


def test_a_rotation():
    assert "norm_spectral" in po.parse("var R[3, 3] rotation; maximize trace(R)").explain().obstacle.advice


def test_the_line_is_that_of_the_let():
    obstacle = po.parse("var x, y\nlet area = x * y\nminimize x^2\nlimit: area <= 1").explain().obstacle
    assert (obstacle.statement, obstacle.expression, obstacle.line) == ("constraint `limit`", "x * y", 2)


def test_a_model_from_python_is_quoted_too():
    m = po.Model()
    x = m.var("x", 40)
    m.minimize(po.sum_squares(x))
    m.subject_to([x[k] >= k for k in range(40)])
    m.subject_to(1 + po.cos(2 * x[3]) <= 1, name="last")
    obstacle = m.explain().obstacle
    assert (obstacle.statement, obstacle.expression, obstacle.line) == ("constraint `last`", "cos(2 * x[3])", None)


def test_the_normal_form_is_the_same_model():
    model = po.parse("var x, y >= 0; maximize 3x + 2y - 1; A: 1 <= x + y <= 4; B: 2 >= x; C: x, y >= -1; y == 2x - 2")
    normal = model.explain().normal_form
    assert "B: x - 2 <= 0" in normal
    assert all(line.endswith(("<= 0", "== 0")) for line in normal.split("subject to\n")[1].splitlines())
    assert po.parse(normal).solve().objective == pytest.approx(-9)


def test_a_model_that_no_engine_takes_is_explained_but_a_named_one_refuses():
    model = po.parse("var x, y integer; minimize sin(x) * y")
    explanation = model.explain()
    assert (explanation.backend, explanation.method) == (None, None)
    assert all(why.startswith("declines: ") for why in explanation.engines.values())
    assert "--relax" in str(explanation)
    assert json.loads(json.dumps(explanation.to_dict()))["obstacle"]["expression"] == "sin(x) * y"
    with pytest.raises(po.ModelError, match="highs cannot take"):
        model.explain(backend="highs")


NUMPY = {name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "log1p", "sum")}


@pytest.mark.parametrize(
    ("objective", "truth"),
    [
        ("100(y - v[0]^2)^2 + (1 - v[1])^2", "100 * (y - v[0]**2)**2 + (1 - v[1])**2"),
        ("v' @ [[2, 1], [0, 3]] @ v / y", "v @ [[2, 1], [0, 3]] @ v / y"),
        ("sum_squares(y * exp(-v[0] * [1, 2.5]) - v[1])", "sum((y * exp(-v[0] * np.array([1, 2.5])) - v[1])**2)"),
        ("log(sum(exp(v))) + y * log(y)", "log(sum(exp(v))) + y * log(y)"),
        ("sum(softplus(v)) + sigmoid(y)", "sum(log1p(exp(v))) + 1 / (1 + exp(-y))"),
        ("norm2(v)^2 * y^1.7 + sin(y)", "v @ v * y**1.7 + sin(y)"),
        ("sum(cauchy(v - y, 2))", "sum(2 * log1p((v - y)**2 / 4))"),
        ("y^v[0] + tanh(prod(v))", "y**v[0] + tanh(v[0] * v[1])"),
    ],
)
def test_derivatives_agree_with_finite_differences(objective, truth):
    explanation = po.parse(f"var v[2]; var y >= 0; maximize {objective}").explain()
    found, point, steps = explanation.to_dict()["derivatives"], np.array([0.3, 0.8, 1.4]), 1e-4 * np.eye(3)

    def at(code, z):
        return eval(code.replace("^", "**"), NUMPY | {"np": np, "v": z[:2], "y": z[2]})

    def slopes(f, z):
        return np.array([(f(z + h) - f(z - h)) / 2e-4 for h in steps])

    def gradient(z):
        return slopes(lambda z: at(truth, z), z)

    assert found["unknowns"] == ["v[0]", "v[1]", "y"]
    assert [at(entry, point) for entry in found["gradient"]] == pytest.approx(gradient(point), abs=1e-4)
    hessian = np.array([[at(entry, point) for entry in row] for row in found["hessian"]])
    assert hessian == pytest.approx(slopes(gradient, point), abs=1e-4)
    assert "Hessian" in "".join(ElementTree.fromstring(explanation._repr_html_()).itertext())


@pytest.mark.parametrize(
    "text",
    [
        "var x; minimize abs(x) + x^2",
        "var x[7]; minimize sum_squares(x)",
        "var x; minimize sum_squares(exp(x * range(5000)))",
        "var x; minimize " + "sin(" * 40 + "x" + ")" * 40,
        "var z complex; minimize sum_squares(z)",
        "var x; minimize huber(x, 1)",
    ],
)
def test_no_derivatives_where_they_are_long_or_not_there(text):
    assert po.parse(text).explain().derivatives is None


def test_a_solve_imports_none_of_it():
    code = """import sys, plainopt as po
m = po.Model(); m.minimize((m.var("x") - 1) ** 2); m.solve()
print([name for name in sys.modules if any(word in name for word in ("sympy", ".notation", ".explain", ".teaching"))])
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
