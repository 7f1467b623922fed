"""Least squares in many unknowns."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import least_squares, minimize
from scipy.spatial import KDTree

from benchmarks.harness import Contender, Row, on_one_thread, ours, tolerances

SENSORS = """
param a[m]; param b[m]; param distance[m]; param anchors[k, 2]; param guess[n, 2]
var X[n, 2] start guess
minimize sum_squares(norm2(X[a, :] - X[b, :], axis=1) - distance) + sum_squares(X[:k, :] - anchors)
"""
ROSENBROCK = """
param guess[n]
var x[n] start guess
minimize 100 sum_squares(x[1:] - x[:-1]^2) + sum_squares(1 - x[:-1])
"""
PHASE = """
param A[m, n]; param y[m]; param guess[n]
var x[n] start guess
minimize sum_squares((A @ x)^2 - y)
"""


def squares(residual, data, x):
    return np.sum(residual(x, data) ** 2)


def trust_region(residual, data, tolerance, *, jac="2-point", pattern=None):
    start = data["guess"].ravel()
    sparsity = pattern(start, data) != 0 if pattern else None
    return least_squares(residual, start, jac, jac_sparsity=sparsity, args=(data,), **tolerances(tolerance)).x


def lbfgs(value_and_gradient, data, tolerance):
    options = {"ftol": tolerance, "gtol": 0, "maxiter": 10**5, "maxfun": 10**5}
    return minimize(value_and_gradient, data["guess"], (data,), "L-BFGS-B", jac=True, options=options).x


def make_sensors(rng, scale):
    """About one point in each unit square, and the distances of the nearest pairs."""
    n = max(50, int(5000 * scale))
    X = rng.uniform(0, np.sqrt(n), (n, 2))
    pairs = KDTree(X).query_pairs(3, output_type="ndarray")
    lengths = np.linalg.norm(X[pairs[:, 0]] - X[pairs[:, 1]], axis=1)
    nearest = np.sort(np.argsort(lengths)[: 8 * n])
    a, b = pairs[nearest].T
    distance = lengths[nearest] * rng.normal(1, 0.01, len(a))
    return {"a": a, "b": b, "distance": distance, "anchors": X[: max(3, n // 20)], "guess": rng.normal(X, 0.05)}


def separations(x, data):
    X = x.reshape(-1, 2)
    gaps = X.take(data["a"], axis=0) - X.take(data["b"], axis=0)
    return gaps, np.sqrt(gaps[:, 0] ** 2 + gaps[:, 1] ** 2)


def sensors_residual(x, data):
    anchors = data["anchors"].ravel()
    return np.concatenate([separations(x, data)[1] - data["distance"], x[: len(anchors)] - anchors])


def sensors_jacobian(x, data):
    gaps, lengths = separations(x, data)
    directions, a, b = gaps / lengths[:, None], 2 * data["a"], 2 * data["b"]
    entries = np.c_[directions, -directions].ravel(), np.c_[a, a + 1, b, b + 1].ravel(), 4 * np.arange(len(a) + 1)
    return sparse.vstack(
        [sparse.csr_array(entries, (len(a), len(x))), sparse.eye_array(data["anchors"].size, len(x), format="csr")]
    )


def make_rosenbrock(rng, scale):
    return {"guess": np.resize([-1.2, 1], max(2, int(1000 * scale)))}


def rosenbrock_residual(x, data):
    return np.concatenate([10 * (x[1:] - x[:-1] ** 2), 1 - x[:-1]])


def rosenbrock_pattern(x, data):
    here, following = (sparse.eye_array(len(x) - 1, len(x), k=k) for k in (0, 1))
    return sparse.vstack([here + following, here])


def rosenbrock_gradient(x, data):
    valley, away = x[1:] - x[:-1] ** 2, 1 - x[:-1]
    gradient = np.zeros_like(x)
    gradient[1:] = 200 * valley
    gradient[:-1] -= 400 * x[:-1] * valley + 2 * away
    return 100 * (valley @ valley) + away @ away, gradient


def make_phase(rng, scale):
    n = max(10, int(300 * scale))
    A = rng.normal(size=(8 * n, n))
    y = (A @ rng.normal(size=n) / np.sqrt(n)) ** 2 + rng.normal(0, 0.05, len(A))
    weights = 1 - 1 / np.maximum(y / y.mean(), 0.2)  # Bounded, so that a few large intensities cannot rule the start.
    return {"A": A, "y": y, "guess": np.sqrt(y.mean()) * np.linalg.eigh(A.T * weights @ A)[1][:, -1]}


def phase_residual(x, data):
    return (data["A"] @ x) ** 2 - data["y"]


def phase_gradient(x, data):
    z = data["A"] @ x
    r = z * z - data["y"]
    return r @ r, (4 * r * z) @ data["A"]


ROWS = {
    "sensors": Row(
        make_sensors,
        partial(squares, sensors_residual),
        ours(SENSORS),
        [
            Contender(
                "least_squares with a Jacobian",
                partial(trust_region, sensors_residual, jac=sensors_jacobian),
                2,
            ),
            Contender(
                "least_squares with a pattern", partial(trust_region, sensors_residual, pattern=sensors_jacobian)
            ),
        ],
    ),
    "rosenbrock": Row(
        make_rosenbrock,
        partial(squares, rosenbrock_residual),
        ours(ROSENBROCK),
        [
            Contender("L-BFGS-B with a gradient", partial(lbfgs, rosenbrock_gradient), 5),
            Contender(
                "least_squares with a pattern", partial(trust_region, rosenbrock_residual, pattern=rosenbrock_pattern)
            ),
        ],
        best=0,  # The local minimum near x₀ = −1 does not count.
    ),
    "phase": Row(
        make_phase,
        partial(squares, phase_residual),
        ours(PHASE),
        [
            Contender("L-BFGS-B with a gradient", partial(lbfgs, phase_gradient)),
            Contender("the same on one thread", partial(on_one_thread, partial(lbfgs, phase_gradient)), 0.7),
            Contender("least_squares", partial(trust_region, phase_residual)),
        ],
    ),
}
