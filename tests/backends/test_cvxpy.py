"""The general convex backend: every atom at every scale, duals, and the statuses that need proof."""

import cvxpy as cp
import numpy as np
import pytest

import plainopt as po

OPENING = "param A; param b; param s; var x[4]; let r = A @ x - b; let M = reshape(r, 3, 3); let P = M + M'\n"


def matrix(r):
    return cp.reshape(r, (3, 3), order="C")


# A function of the residual r, whose size is s; its degree in s; and CVXPY's own spelling for s = 1.
ATOMS = [
    ("sum_squares(r)", 2, cp.sum_squares),
    ("norm1(r)", 1, cp.norm1),
    ("norm2(r)", 1, cp.norm2),
    ("norm_inf(r)", 1, cp.norm_inf),
    ("sum(max(r, 0)) + 0.1 * sum(max(-r, 0))", 1, lambda r: cp.sum(cp.pos(r) + 0.1 * cp.neg(r))),
    ("sum(norm2(M, axis=0))", 1, lambda r: cp.sum(cp.norm(matrix(r), axis=0))),
    ("sum(huber(r, 0.3 * s))", 2, lambda r: cp.sum(cp.huber(r, 0.3)) / 2),
    ("sum(r^4)", 4, lambda r: cp.sum(r**4)),
    ("sum(abs(r)^1.5)", 1.5, lambda r: cp.sum(cp.abs(r) ** 1.5)),
    ("sum(abs(r)^3)", 3, lambda r: cp.sum(cp.abs(r) ** 3)),
    ("norm_nuc(M)", 1, lambda r: cp.normNuc(matrix(r))),
    ("norm_spectral(M)", 1, lambda r: cp.sigma_max(matrix(r))),
    ("norm_nuc(1j * M)", 1, lambda r: cp.normNuc(matrix(r))),
    ("lambda_max(P) - lambda_min(P)", 1, lambda r: cp.lambda_max(P := matrix(r) + matrix(r).T) - cp.lambda_min(P)),
    ("r' @ (eye(9) + 1) @ r", 2, lambda r: cp.quad_form(r, np.eye(9) + 1)),
    ("sqrt(r' @ (eye(9) + 1) @ r)", 1, lambda r: cp.norm2(cp.hstack([r, cp.sum(r)]))),
    ("sum(exp(r / s) - r / s - 1)", 0, lambda r: cp.sum(cp.exp(r) - r - 1)),
    ("sum(cosh(r / s))", 0, lambda r: cp.sum(cp.exp(r) + cp.exp(-r)) / 2),
    ("sum(softplus(r / s) - r / s / 2)", 0, lambda r: cp.sum(cp.logistic(r) - r / 2)),
    ("logsumexp(hstack(r, -r) / s)", 0, lambda r: cp.log_sum_exp(cp.hstack([r, -r]))),
    ("sum(r / s - log1p(r / s))", 0, lambda r: cp.sum(r - cp.log1p(r))),
    ("sum(r / s - log(r + s) + log(s))", 0, lambda r: cp.sum(r - cp.log1p(r))),
    ("sum((r + s) * log(r + s) - (r + s) * log(s) - r)", 1, lambda r: cp.sum(-cp.entr(r + 1) - r)),
    ("sum(r / sqrt(s) - 2 * sqrt(r + s))", 0.5, lambda r: cp.sum(r - 2 * cp.sqrt(r + 1))),
    (
        "sum(r / s^2 + max(r + s, 0)^2 / s^3) + sum((r + s)^-0.5) / sqrt(s)",
        -1,
        lambda r: cp.sum(r + cp.pos(r + 1) ** 2 + (r + 1) ** -0.5),
    ),
    (
        "trace(P) / s - logdet(P + s * eye(3)) + 3 * log(s)",
        0,
        lambda r: cp.trace(P := matrix(r) + matrix(r).T) - cp.log_det(P + np.eye(3)),
    ),
]
SCALES = [(1, 1), (1e-6, 1), (1e6, 1), (1e-6, 1e-6), (1e6, 1e6)]  # Of the residual, and of the unknowns.
each_atom = pytest.mark.parametrize(("f", "degree", "spelling"), ATOMS, ids=[row[0] for row in ATOMS])


def solved(text, degree, spelling, noise, scales):
    """The statuses, once each objective has been compared with CVXPY's for the same problem at scale 1."""
    rng = np.random.default_rng(0)
    A = rng.normal(size=(9, 4))
    b = A @ rng.normal(size=4) + noise * rng.normal(size=9)
    x = cp.Variable(4, value=np.linalg.lstsq(A, b)[0])
    at_zero = not noise and degree >= 0  # These are least at r = 0, where CVXPY itself is inaccurate.
    least = spelling(A @ x - b).value if at_zero else cp.Problem(cp.Minimize(spelling(A @ x - b))).solve("CLARABEL")
    model = po.parse(OPENING + text)
    for s, unit in scales:
        result = model.solve({"A": A * s / unit, "b": b * s, "s": s}, backend="cvxpy")
        assert result.objective / s**degree == pytest.approx(least, rel=1e-5, abs=1e-6), (s, unit)
        yield result.status


@each_atom
def test_each_atom_at_each_scale(f, degree, spelling):
    assert set(solved(f"minimize {f}", degree, spelling, 0.3, SCALES)) == {"optimal"}


@each_atom
def test_each_atom_in_a_constraint_at_each_scale(f, degree, spelling):
    assert set(solved(f"var top; minimize top; {f} <= top", degree, spelling, 0.3, SCALES)) == {"optimal"}


@each_atom
def test_each_atom_where_the_residual_vanishes(f, degree, spelling):
    # In these two, all that cancels is too deep for the check to measure a zero against.
    unproven = {"feasible"} if f in ("sum(abs(r)^3)", "lambda_max(P) - lambda_min(P)") else set()
    assert set(solved(f"minimize {f}", degree, spelling, 0, SCALES[:3])) <= {"optimal", *unproven}


def test_an_answer_is_put_on_its_bounds():
    text = "var x >= -2\nvar p >= 0\nvar n <= 0\nminimize n^2 + n * p + p^2 + 0.3x + 0.2p - 0.1n"
    result = po.parse(text).solve(backend="cvxpy")
    assert (result.status, result.objective) == ("optimal", pytest.approx(-0.6))


@pytest.mark.parametrize("sense", ["minimize", "maximize -"])
@pytest.mark.parametrize(
    ("variables", "f", "constraint", "direction"),
    [
        ("x[2]", "sum_squares(x - 3)", "x <= [1, 2] + d", [1, 0.5]),
        ("x[2]", "sum_squares(x - 3)", "sum(x) >= 8 + d", 1),
        ("x[2]", "norm2(x - [3, 1]) + x[0]^2", "x[0] - 2x[1] == 4 + d", 1),
        ("x[2]", "x[0] + 2x[1]", "norm2(x) <= 1 + d", 1),
        ("x[2]", "x[0] + 2x[1]", "sum(log(x)) >= 1 + d", 1),
        ("x[2]", "x[0] + 2x[1]", "1 >= x[0]^2 + x[0] * x[1] + x[1]^2 + d", 1),
        ("X[2, 2] symmetric", "sum_squares(X)", "X >> [[1, 2], [2, 1]] + d", [[1, 0.5], [0.5, 2]]),
        ("X[2, 2] symmetric", "sum_squares(X)", "X << [[1, 2], [2, 1]] + d", [[1, 0.5], [0.5, -2]]),
        ("X[2, 2] hermitian", "sum_squares(X)", "X >> [[1, 2j], [-2j, 1]] + d", [[1, 0.5 + 1j], [0.5 - 1j, -2]]),
        ("z[2] complex", "norm1(z)", "z[0] + 2j * z[1] == 1 - 3j + d", 1 + 2j),
        ("X[2, 2] hermitian psd", "trace(X)", "X[0, 1] == 1 - 3j + d", 1 + 2j),
    ],
)
def test_duals_are_the_slopes_of_the_optimum(variables, f, constraint, direction, sense):
    model, step = po.parse(f"param d\nvar {variables}\n{sense} ({f})\nc: {constraint}"), 1e-3 * np.array(direction)
    below, at, above = (model.solve({"d": k * step}, backend="cvxpy") for k in (-1, 0, 1))
    assert below.status == at.status == above.status == "optimal"
    assert np.vdot(at.duals["c"], step).real == pytest.approx((above.objective - below.objective) / 2, rel=1e-3)


def test_a_bound_that_makes_a_cube_convex_keeps_its_dual():
    result = po.parse("var x; minimize x^3 + 2x + 1; c: x >= 0").solve(backend="cvxpy")
    assert result.duals["c"] == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize("backend", ["auto", "cvxpy"])
@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("var x[2]; minimize sum(x); norm2(x) <= 1; x[0] + x[1] >= 2", "infeasible"),
        ("var x[2]; minimize sum(x); norm2(x) <= 1e-6; x[0] + x[1] >= 2e-6", "infeasible"),
        ("var x; exp(x) <= -1", "infeasible"),
        ("var x <= -1; maximize log(x)", "infeasible"),
        ("var X[2, 2] psd; trace(X) == -1", "infeasible"),
        ("var x, y; minimize y; x^2 <= -1", "infeasible"),
        ("var x, y; minimize x^2 + y", "unbounded"),
        ("var x[2]; minimize norm2(x) - 2x[0]", "unbounded"),
        ("var x[2]; minimize 1e-6 * (norm2(x) - 2x[0])", "unbounded"),
        ("var X[2, 2] psd; maximize X[0, 1]", "unbounded"),
    ],
)
def test_statuses_that_need_proof(text, status, backend):
    assert po.parse(text).solve(backend=backend).status == status


@pytest.mark.parametrize("method", ["clarabel", "scs"])
def test_complex_semidefinite_program_finds_the_least_eigenvector(method):
    rng = np.random.default_rng(0)
    G = rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4))
    values, vectors = np.linalg.eigh(G + G.conj().T)
    text = "param G; var X[4, 4] complex psd; minimize trace((G + G') @ X); one: trace(X) == 1"
    result = po.parse(text).solve({"G": G}, method=method)
    assert result.status == "optimal"
    assert [result.objective, result.duals["one"]] == pytest.approx([values[0]] * 2, rel=1e-5)
    assert result["X"] == pytest.approx(np.outer(vectors[:, 0], vectors[:, 0].conj()), abs=1e-4)
