"""Each spelling of a model has the same answer, class and engine."""

import numpy as np
import pytest
from scipy.optimize import minimize

import plainopt as po

rng = np.random.default_rng(1)
A, c = rng.normal(size=(36, 3)), np.array([1, -2, 0.5])
b = A @ [2, 0, -1] + 0.1 * rng.normal(size=36)
HEAD = "param A[m, n]; param b[m]; param c[n]; var x[n]; let r = A @ x - b\n"
ROW = "(A[#, :] @ x - b[#])"


def solve(text, head=HEAD):
    return po.parse(head + text).solve({"A": A, "b": b, "c": c} if head is HEAD else None)


def written_out(term, count, between=" + "):
    return "(" + between.join(term.replace("#", str(i)) for i in range(count)) + ")"


def loops(term, count):
    return [f"sum({term.replace('#', 'i')} for i in range({count}))", written_out(term, count)]


def sides(left, right):
    return [
        f"{left} <= {right}",
        f"{right} >= {left}",
        f"0 <= {right} - {left}",
        f"-{left} >= -{right}",
        f"2 * ({left} - {right}) <= 0",
    ]


def minimised(*costs):
    return [f"minimize {cost}" for cost in costs] + [f"maximize -({costs[0]})"]


def limited(cost, *limits):
    return [f"minimize {cost}; subject to {limit}" for limit in limits]


SQUARES = ["sum_squares(r)", "-sum(r * (b - A @ x))", *loops(ROW + "^2", 36), written_out("r[#]^2", 36)]
MODELS = {
    "fit": ("newton", minimised(*SQUARES)),
    "lad": ("highs", minimised("norm1(r)", *loops(f"abs{ROW}", 36))),
    "lasso": ("proximal", minimised(*(f"{cost} + 3 norm1(x)" for cost in SQUARES))),
    "root": ("proximal", minimised("norm2(r) + norm1(x)", *(f"norm1(x) + sqrt({cost})" for cost in SQUARES))),
    "l1 ball": (
        "proximal",
        limited(SQUARES[0], *sides("norm1(x)", 1), "sum(max(x, -x)) <= 1", written_out("abs(x[#])", 3) + " <= 1"),
    ),
    "band": ("proximal", limited("sum_squares(x - c)", *sides("abs(r)", 1), "-1 <= r <= 1")),
    "minimax": ("proximal", minimised("norm_inf(r) + x' @ x", f"x' @ x + max{written_out(f'abs{ROW}', 36, ', ')}")),
    "subset": ("search", limited(SQUARES[0], *sides("norm0(x)", 2), written_out("norm0(x[#])", 3) + " <= 2")),
    "phases": (
        "search",
        minimised("sum_squares(abs(A @ x) - abs(b))", *loops("(abs(b[#]) - abs(A[#, :] @ x))^2", 36)),
    ),
}


def assert_alike(results, engine):
    first = results[0].to_dict()
    for k, result in enumerate(results):
        found = result.to_dict()
        assert (found["status"], found["class"], found["backend"]) == (first["status"], first["class"], engine), k
        assert abs(result.objective) == pytest.approx(abs(first["objective"]), rel=1e-5), k


@pytest.mark.parametrize("name", MODELS)
def test_texts(name):
    engine, texts = MODELS[name]
    assert_alike([solve(text) for text in texts], engine)


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("lasso", lambda x: sum(3 * abs(x[j]) for j in range(3)) + sum((y - a @ x) ** 2 for a, y in zip(A, b))),
        ("lad", lambda x: sum(abs(sum(a[j] * x[j] for j in range(3)) - y) for a, y in zip(A, b))),
        ("phases", lambda x: sum((abs(a @ x) - abs(y)) ** 2 for a, y in zip(A, b))),
    ],
)
def test_python_loops(name, cost):
    model, (engine, texts) = po.Model(), MODELS[name]
    model.minimize(cost(model.var("other", 3)))
    assert_alike([solve(texts[0]), model.solve()], engine)


@pytest.mark.parametrize(
    "cost",
    [
        lambda U, V, M: sum(po.sum_squares(U @ V[:, j] - M[:, j]) for j in range(3)),
        lambda U, V, M: sum(po.sum_squares(M[i, :] - U[i, :] @ V) for i in range(6)),
    ],
)
def test_a_factorisation_by_columns_or_rows(cost):
    model, M = po.Model(), np.abs(A[:6])
    U, V = model.var("U", (6, 2), lower=0), model.var("V", (2, 3), lower=0)
    model.minimize(cost(U, V, M))
    whole = solve(f"var U[6, 2], V[2, 3] >= 0; minimize sum_squares(U @ V - {M.tolist()})", "")
    assert_alike([whole, model.solve()], "search")


def test_gathered_terms_keep_their_weights_and_constant():
    result = solve("var y[3]; maximize sum(y); subject to 2 + y[2]^2 + 4y[0]^2 + 3 * (y[1]^2 - 1) <= 0", "")
    assert result["y"] == pytest.approx(np.array([1 / 4, 1 / 3, 1]) / np.sqrt(19 / 12), abs=1e-4)


LEAST = np.linalg.lstsq(A, b)[1][0]


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("var v >= 0; minimize sum_squares(r) / v + v", 2 * LEAST**0.5),
        ("var v >= 0; maximize -sum_squares(r) * (1 / v) - v", -2 * LEAST**0.5),
        ("var v >= 0; minimize v; subject to sum_squares(r) / (2v) <= 1", LEAST / 2),
        ("var v[n] >= 0; minimize sum(x^2 / v); subject to sum(v) <= 1; x == c", 3.5**2),
        ("minimize c' @ x; subject to sum(abs(x)^1.5)^(1 / 1.5) <= 1", -np.linalg.norm(c, 3)),
        ("minimize c' @ x; subject to (x[0]^4 + x[1]^4 + x[2]^4)^0.25 <= 1", -np.linalg.norm(c, 4 / 3)),
        ("minimize sum(abs(r)^3)^(1 / 3)", minimize(lambda x: np.linalg.norm(A @ x - b, 3), c).fun),
        ("minimize sum_squares(r) + 1000 sum(abs(x)^3)^(1 / 3)", b @ b),
        ("var u[300], v[300]; maximize sum(u + v); subject to u^2 + u * v + v^2 <= 3", 600),
        ("var u[300], v[300]; maximize sum(u + v); subject to (u - 1) * v - (u - 1)^2 - v^2 >= -1", 900),
        (
            "var X[201, n]; maximize sum(X @ c); subject to X[i, :]' @ (A' @ A) @ X[i, :] <= 1 for i in range(201)",
            201 * np.sqrt(c @ np.linalg.solve(A.T @ A, c)),
        ),
    ],
)
def test_convex_spellings(text, truth):
    result = solve(text)
    assert (result.status, result.to_dict()["class"]) == ("optimal", "convex")
    assert result.objective == pytest.approx(truth, rel=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "var u, v start 1; minimize u^2 / v + (v - 2)^2",
        "var u; var v >= 0.1; minimize (u^2 - 1) / v + v",
        "var u[2] start 1; minimize sum(abs(u)^1.5 + 1)^(1 / 3)",
        "var u[201], v[201]; minimize sum(u); subject to u^2 + (1 + 1.01(range(201) == 7)) * u * v + v^2 <= 1",
    ],
)
def test_near_misses_are_not_convex(text):
    assert po.parse(text).solve(max_iterations=1).to_dict()["class"] == "nonlinear"
