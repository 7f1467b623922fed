"""Any loss with any penalty, on seeded random data: `proximal` against `cvxpy`."""

import numpy as np
import pytest
from scipy import sparse

import plainopt as po

LOSSES = {
    "squares": "sum(w * (z - b)^2)",
    "huber": "sum(w * huber(z - b, 0.5))",
    "logistic": "sum(w * log(1 + exp(-s * z)))",
    "poisson": "sum(w * (exp(z) - k * z))",
    "squared hinge": "sum(w * max(1 - s * z, 0)^2)",
    "length": "5 norm2(z - b)",
    "hinge": "sum(w * max(1 - s * z, 0))",
    "absolute": "sum(w * abs(z - b))",
    "quantile": "sum(w * max(0.8 (b - z), 0.2 (z - b)))",
    "band": "sum(w * max(abs(z - b) - 0.3, 0))",
    "minimax": "10 norm_inf(z - b)",
}
PENALTIES = {
    "ridge": "mu * sum_squares(x)",
    "l1": "mu * norm1(x)",
    "weighted l1": "mu * sum(v * abs(x))",
    "l1 about a point": "mu * norm1(x - v / 10)",
    "elastic net": "mu * norm1(x) + 0.3 sum_squares(x)",
    "group": "mu * group_norm(x, g)",
    "sparse group": "mu / 2 * group_norm(x, g) + mu / 2 * norm1(x)",
    "fused": "mu / 2 * norm1(x) + mu * norm1(diff(x))",
    "largest": "5mu * norm_inf(x)",
    "nuclear": "2mu * norm_nuc(reshape(x, 4, n / 4))",
}
LIMITS = {
    "free": "",
    "nonnegative": "limit: x >= 0",
    "box": "limit: -0.1 <= x <= 0.2",
    "simplex": "x >= 0; limit: sum(x) == 1",
    "l1 ball": "limit: norm1(x) <= 0.5",
    "l2 ball": "limit: norm2(x) <= 0.2",
    "ball of squares": "limit: sum_squares(x - v / 10) <= 0.05",
    "equations": "limit: C @ x == 0.1",
    "inequalities": "limit: C @ x <= -0.1",
}


def random_model(seed):
    rng = np.random.default_rng(seed)
    loss, penalty = list(LOSSES)[seed % len(LOSSES)], list(PENALTIES)[seed % len(PENALTIES)]
    limit = list(LIMITS)[seed % len(LIMITS)] if rng.random() < 0.7 else "free"
    m, n = [(60, 12), (25, 40), (150, 24)][rng.integers(3)]
    A = rng.normal(size=(m, n)) * (rng.random((m, n)) < (0.25 if (is_sparse := rng.random() < 0.3) else 1))
    b = A @ (rng.normal(size=n) * (rng.random(n) < 0.3)) / 2 + 0.3 * rng.normal(size=m)
    if uneven := rng.random() < 0.3:
        A = (A + 2 * (not is_sparse)) * 10 ** rng.uniform(-2, 2, n)
    data = {"A": sparse.csr_array(A) if is_sparse else A, "b": b, "s": np.where(b > np.median(b), 1, -1)}
    data |= {"k": rng.poisson(np.exp(b / 2)), "w": rng.uniform(0.5, 2, m) if rng.random() < 0.5 else np.ones(m)}
    data |= {"v": rng.uniform(0.2, 2, n), "g": rng.integers(n // 3, size=n), "C": rng.normal(size=(2, n))}
    data["mu"] = 10 ** rng.uniform(-0.7, 0.7)
    intercept = rng.random() < 0.5
    text = f"""
        param A[m, n]; param b[m]; param s[m]; param k[m]; param w[m]; param v[n]; param g[n]; param C[2, n]; param mu
        var x[n]{", c" * intercept}
        let z = A @ x{" + c" * intercept}
        minimize {LOSSES[loss]} + {PENALTIES[penalty]}
        {"subject to " * bool(LIMITS[limit])}{LIMITS[limit]}
    """
    return po.parse(text), data, f"{loss}, {penalty}, {limit}, {m}×{n}{', sparse' * is_sparse}{', uneven' * uneven}"


@pytest.mark.parametrize("seed", range(110))
def test_proximal_agrees_with_cvxpy(seed):
    model, data, title = random_model(seed)
    theirs = model.solve(data, backend="cvxpy")
    # Splitting may not converge on columns of very different sizes. It must then leave the model to cvxpy.
    ours = model.solve(data, backend="auto" if "uneven" in title or theirs.status != "optimal" else "proximal")
    assert ours.status == theirs.status, title
    if ours.status == "optimal":
        assert ours.objective == pytest.approx(theirs.objective, rel=2e-6, abs=1e-6), title
