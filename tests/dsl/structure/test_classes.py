"""The usual spellings get their class and their answer, and what is not convex is never called so."""

import math

import numpy as np
import pytest

import plainopt as po

DATA = """
param A = [[1, 0], [0, 2], [0, 0]]; param b = [1, 4, 3]; param c = [1, 4]; param S = [[2, 1], [1, 2]]
param H = [[2, 1j], [-1j, 2]]; param two = 2
"""
W = "var w[2]; let r = A @ w - b"
SIMPLEX = "var w[2] >= 0; sum(w) == 1"

# The declarations and constraints, a function, its class when minimised, and its least value.
SPELLINGS = [
    (W, "norm2(r)^2", "least_squares", 9),
    (W, "r' @ r", "least_squares", 9),
    (W, "(A @ w - b)' @ (A @ w - b)", "least_squares", 9),
    (W, "sum(r^2)", "least_squares", 9),
    (W, "sum(r^two)", "least_squares", 9),
    (W, "sum(abs(r)^2)", "least_squares", 9),
    (W, "mean(r * r)", "least_squares", 3),
    (W, "sum((A[i, :] @ w - b[i])^2 for i in range(3))", "least_squares", 9),
    (W, "norm_fro(outer(r, c))^2", "least_squares", 153),
    ("var z[2] complex", "norm2(A @ z - 1j * b)^2", "least_squares", 9),
    ("var z[2] complex; let r = A @ z - 1j * b", "r' @ r", "least_squares", 9),
    (W, "sqrt(sum_squares(r))", "convex", 3),
    (W, "sqrt(r' @ r + 16)", "convex", 5),
    (W, "sqrt(mean(r^2))", "convex", 3**0.5),
    (W, "sqrt(sum(exp(w)^2 + exp(-w)^2 + 1))", "convex", 6**0.5),
    (W, "sum(sqrt(1 + r^2))", "convex", 2 + 10**0.5),
    (W, "sum(sqrt(1 + r[i]^2) for i in range(3))", "convex", 2 + 10**0.5),
    (W, "b' @ abs(r)", "lp", 9),
    (W, "sum(b[i] * abs(r[i]) for i in range(3))", "lp", 9),
    (W, "max(abs(r))", "lp", 3),
    ("var x", "log(1 + exp(x)) - x / 2", "convex", math.log(2)),
    ("var x", "log(exp(x) + 1) + log1p(exp(-x))", "convex", math.log(4)),
    ("var x", "log(exp(x) + 4exp(-x))", "convex", math.log(4)),
    ("var x", "2^x + 2^(-x)", "convex", 2),
    ("var x", "x * log(x)", "convex", -1 / math.e),
    (SIMPLEX, "sum(w * log(w / c))", "convex", -math.log(5)),
    (SIMPLEX, "w' @ log(w)", "convex", -math.log(2)),
    (SIMPLEX, "sum(w[i] * log(w[i]) for i in range(2))", "convex", -math.log(2)),
    (SIMPLEX, "sum(c[i] * w[i] * log(w[i]) / c[i] for i in range(2))", "convex", -math.log(2)),
    (SIMPLEX, "sum(c / w)", "convex", 9),
    (SIMPLEX, "sum(c[i] / w[i] for i in range(2))", "convex", 9),
    (SIMPLEX, "w' @ S @ w", "convex", 1.5),
    (SIMPLEX, "sum(S[i, j] * w[i] * w[j] for i in range(2), j in range(2))", "convex", 1.5),
    (SIMPLEX, "sqrt(w' @ S @ w)", "convex", 1.5**0.5),
    (SIMPLEX, "sqrt(w' @ outer(c / 3, c / 3) @ w)", "convex", 1 / 3),
    (SIMPLEX, "w' @ S @ w + norm1(w)", "convex", 2.5),
    (SIMPLEX, "-sum(sqrt(w))", "convex", -(2**0.5)),
    ("var x, y", "x^2 + x*y + y^2 - 3x", "convex", -3),
    ("var x, y", "x^2 + x*y + y^2 - 3x + abs(x - 2)", "convex", -3),
    ("var x, y", "2(x^2 + x*y + abs(x - 2)) + 2y^2 - 6x", "convex", -6),
    ("var x[300], y[300]", "sum(x^2 + x*y + y^2 - 3x)", "convex", -900),
    ("var x[300], y[300]", "sum(x^2 + x*y + y^2 - 3x + abs(x - 2))", "convex", -900),
    ("var x, y", "max(x - 1, 1 - x, y, 0.5)^2 + y^2", "least_squares", 0.25),
    ("var x >= 0", "x^3 - 3x", "convex", -2),
    ("var x; x >= 0", "x^3 + x + 1", "convex", 1),
    ("var x <= 0", "-x^3 + 3x", "convex", -2),
    ("var x <= 0", "-1 / x - x", "convex", 2),
    ("var x >= 0", "1 / x^2 + 2x", "convex", 3),
    ("var x >= 0", "4 / (x + 1) + x", "convex", 3),
    ("var x", "x^1.5 - 1.5x", "convex", -0.5),
    ("var w[3] >= 0", "sum(w^[4, 2, 4] - [4, 2, 4] * w)", "convex", -7),
    ("var w[2]", "-c' @ log(softmax(w))", "convex", math.log(5) + 4 * math.log(1.25)),
    ("var none[0], x", "norm2(none) + sum(exp(none)) + cosh(x)", "convex", 1),
    ("var x", "x^4 - 4x", "convex", -3),
    ("var w[2]; log(w)[0] >= 0", "w[0] + (w[1] + 1)^2", "convex", 1),
    ("var X[2, 2] hermitian psd; trace(X) == 1", "trace(H @ X)", "convex", 1),
    ("var X[2, 2] hermitian psd; trace(X) == 1", "trace(H @ X) + norm_nuc(X)", "convex", 2),
    ("var z[2] complex", "z' @ H @ z - 2real(z[0])", "convex", -2 / 3),
]
ROLES = {
    "minimised": ("minimize {f}", lambda least: least),
    "scaled": ("minimize 3 * ({f}) / two + 1", lambda least: 1.5 * least + 1),
    "maximised": ("maximize 1 - 2 * ({f})", lambda least: 1 - 2 * least),
    "constrained": ("var top\nminimize top\ntop >= {f}", lambda least: least),
}


@pytest.mark.parametrize(
    ("role", "backend"), [*((role, "auto") for role in ROLES), ("scaled", "cvxpy"), ("maximised", "cvxpy")]
)
@pytest.mark.parametrize(("opening", "f", "kind", "least"), SPELLINGS, ids=[row[1] for row in SPELLINGS])
def test_usual_spellings(opening, f, kind, least, role, backend):
    text, optimum = ROLES[role]
    result = po.parse(f"{DATA}{opening}\n{text.format(f=f)}").solve(backend=backend)
    assert result.kind == ("convex" if role == "constrained" and kind == "least_squares" else kind)
    assert result.status == "optimal", result.warnings
    assert result.objective == pytest.approx(optimum(least), rel=1e-5)


@pytest.mark.parametrize("role", ["minimised", "scaled", "maximised"])
def test_rosenbrock_is_least_squares_but_not_convex(role):
    text, optimum = ROLES[role]
    result = po.parse(f"{DATA}var x, y\n" + text.format(f="100(y - x^2)^2 + (1 - x)^2")).solve()
    assert (result.kind, result.status) == ("least_squares", "locally_optimal")
    assert result.objective == pytest.approx(optimum(0), abs=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "var x; minimize x^3",
        "var x >= -1; minimize x^3",
        "var x[2] >= [0, -1]; minimize sum(x^3)",
        "var x[2]; x[0] >= 0; minimize sum(x^3)",
        "var x[2] >= 0; minimize sum(x^[2, 0.5])",
        "var x; -x >= 0; minimize x^3",
        "var x; minimize 1 / x",
        "var x; minimize x^-2",
        "var x; minimize 1 / x^2",
        "var x; minimize 1 / abs(x)",
        "var x; minimize (x^2 - 1)^1.5",
        "var x; minimize sqrt(x^2 - 1)",
        "var x; minimize sqrt(abs(x))",
        "var x; minimize log(exp(x) - 1)",
        "var x; minimize abs(x) * log(abs(x))",
        "var x, y; minimize x^2 + 2.001x*y + y^2",
        "var x, y; minimize 1e12 x^2 - 1e-12 y^2",
        "var x, y; minimize x; x^2 + y^2 == 1",
        "var x, y; minimize x; x^2 + y^2 >= 1",
        "var x, y >= 0; minimize x * y",
        "var w[2]; minimize [1, -1] @ abs(w)",
        "var w[2]; minimize sum(diff(w^2))",
        "var w[2]; minimize sum(solve([[1, 3], [0, 1]], exp(w)))",
        "var w[2]; minimize real(fft(exp(w))[1])",
        "var z complex; minimize real(z^2)",
        "var z complex; minimize real((1j * abs(z))^2)",
        "var x; minimize real(1j * x * conj(-1j * x))",
    ],
)
def test_what_is_not_convex(text):
    with pytest.raises(po.ModelError, match="cvxpy cannot take"):
        po.parse(text).explain(backend="cvxpy")


def test_a_model_is_classified_again_when_a_param_changes_sign():
    model = po.parse("param mu; param lo; var x >= lo <= 2; minimize mu * x^2 + x^3 + x")
    for mu, lo in [(1, 0), (0, 0), (-1, 0), (1, 0), (1, -1), (1, 0)]:
        assert (model.solve({"mu": mu, "lo": lo}).status == "optimal") == (mu >= 0 and lo >= 0)
    model = po.parse("param rho; var x, y >= -1 <= 1; minimize x^2 + 2rho * x * y + y^2")
    for rho in (0.5, 1, 1.5, 0, -1.5):
        assert (model.solve({"rho": rho}).status == "optimal") == (abs(rho) <= 1)


def test_a_singular_covariance_is_semidefinite_though_rounded():
    S = np.cov(np.random.default_rng(0).normal(size=(30, 8))).round(10)
    for risk in ("w' @ S @ w", "sqrt(w' @ S @ w)"):
        assert po.parse(f"param S[n, n]; var w[n]; minimize {risk}").explain({"S": S}).convex


MATRICES = DATA + "var P[2, 2] symmetric\nvar X[2, 2] hermitian\nvar M[2, 2], w[2]\nvar z[2] complex\n"
MATRICES += "param G = [[1, 2], [3, 4]]\n"


@pytest.mark.parametrize(
    ("statement", "mend"),
    [
        ("G' @ P + P @ G << 0", None),
        ("M + M' >> eye(2)", None),
        ("H @ X @ H >> 0", None),
        ("reshape([[1, 0], [2, 3], [2, 3], [0, 1]] @ w, 2, 2) >> 0", None),
        ("[[w[0], z[0]], [conj(z[0]), 1]] >> 0", None),
        ("minimize lambda_max(diag(w) + S)", None),
        ("trace(H @ X) <= 1", None),
        ("minimize z' @ H @ z", None),
        ("X[0, 0] >= 0", None),
        ("M >> 0", "symmetric"),
        ("G @ P >> 0", "symmetric"),
        ("P >> G", "symmetric"),
        ("P + 1e-6 * G * w[0] >> 0", "symmetric"),
        ("reshape([[1, 0], [2, 3], [2, 4], [0, 1]] @ w, 2, 2) >> 0", "symmetric"),
        ("[[w[0], z[0]], [z[0], 1]] >> 0", "symmetric"),
        ("maximize logdet(M)", "symmetric"),
        ("minimize trace(G @ X)", "real"),
        ("X[0, 1] >= 0", "real"),
        ("minimize z.T @ z", "real"),
        ("minimize 1j * norm1(w)", "real"),
        ("minimize trace(H @ X) + 1j", "real"),
    ],
)
def test_realness_and_symmetry_are_proven_or_refused(statement, mend):
    model = po.parse(MATRICES + statement)
    if mend is None:
        assert model.explain().convex
    else:
        with pytest.raises(po.ModelError, match=mend):
            model.explain()


UNARY = "-({}) | 2*({}) | ({})-1 | ({})+1 | 1/({}) | exp({}) | log({}) | log1p({}) | sqrt({}) | abs({}) | cosh({})"
UNARY += " | ({})^2 | ({})^3 | ({})^4 | ({})^1.5 | ({})^-1 | ({})^-2 | ({})^-0.5 | 2^({}) | 0.5^({}) | softplus({})"
UNARY += " | max({},0) | min({},1) | huber({},1) | ({0})*log({0}) | sqrt(1+({})^2) | -({}) | -({}) | 0*({})"
BINARY = "({})+({}) | ({})-({}) | ({})+({}) | ({})*({}) | ({})/({}) | max({},{}) | min({},{}) | norm2([{},{}])"
BINARY += " | logsumexp([{},{}]) | sqrt(({})^2+({})^2) | log(exp({})+exp({})) | ({0})^2+({0})*({1})+({1})^2"


def formula(rng, depth):
    if not depth:
        return rng.choice(["x", "p", "n", "x", "p", "n", "x+p", "2.0"])
    count = rng.choice([1, 1, 2])
    pattern = rng.choice([UNARY, BINARY][count - 1].split(" | "))
    return pattern.format(*[formula(rng, rng.integers(depth) if k else depth - 1) for k in range(count)])


def test_random_formulas_that_are_called_convex_obey_jensen(count=400, seed=0):
    rng, called_convex = np.random.default_rng(seed), 0
    a, b = rng.normal(size=(2, 3, 300)) * rng.choice([0.3, 3], (2, 3, 300))
    points = [{"x": x, "p": abs(p), "n": -abs(n)} for x, p, n in (a, b)]
    points.append({name: (points[0][name] + points[1][name]) / 2 for name in "xpn"})
    names = {name: getattr(np, name) for name in ("exp", "log", "log1p", "sqrt", "abs", "cosh")}
    names |= {"max": np.maximum, "min": np.minimum, "softplus": lambda z: np.logaddexp(0, z)}
    names |= {"norm2": lambda z: np.hypot(*z), "logsumexp": lambda z: np.logaddexp(*z)}
    names["huber"] = lambda r, _: np.where(abs(r) <= 1, r * r / 2, abs(r) - 0.5)
    for _ in range(count):
        text = formula(rng, rng.integers(1, 4))
        try:
            po.parse(f"var x\nvar p >= 0\nvar n <= 0\nminimize {text} + x").explain(backend="cvxpy")
        except po.ModelError:
            continue
        called_convex += 1
        with np.errstate(all="ignore"):
            fa, fb, middle = (eval(text.replace("^", "**"), names | point) for point in points)
            inside = np.isfinite(fa + fb)
            assert np.all(~inside | (middle <= (fa + fb) / 2 + 1e-9 * (1 + abs(fa) + abs(fb)))), text
    assert called_convex > count / 5
