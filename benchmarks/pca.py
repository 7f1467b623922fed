"""The leading components of a covariance matrix."""

import numpy as np

from benchmarks.harness import Contender, Row, ours, scaled

PCA = """
param S[p, p]; param d
var X[p, d]
maximize trace(X' @ S @ X)
subject to X' @ X == eye(d)
"""
ORDER = 1000


def make_covariance(rng, scale):
    """Of 2p samples: ten factors with Gaussian loadings and strengths from 1 down to 0.3, and unit noise."""
    (p,) = scaled(scale, ORDER, least=30)
    factors = rng.normal(size=(2 * p, 10)) * np.linspace(1, 0.3, 10)
    samples = factors @ rng.normal(size=(10, p)) + rng.normal(size=(2 * p, p))
    return {"S": np.cov(samples.T), "d": 10}


def unexplained(data, answer):
    """Minus the variance in the span of the answer, so that columns that are too long gain nothing."""
    X = np.linalg.qr(answer.reshape(-1, data["d"]))[0]
    return -np.vdot(X, data["S"] @ X)


def by_eigsh(data, tolerance):
    from scipy.sparse.linalg import eigsh

    start = np.random.default_rng(0).normal(size=len(data["S"]))
    return eigsh(data["S"], data["d"], which="LA", tol=tolerance, v0=start)[1]


def by_pymanopt(data, tolerance):
    import pymanopt

    S, d = data["S"], data["d"]
    manifold = pymanopt.manifolds.Grassmann(len(S), d)
    on = pymanopt.function.numpy(manifold)
    problem = pymanopt.Problem(
        manifold,
        on(lambda X: -np.vdot(X, S @ X)),
        euclidean_gradient=on(lambda X: -2 * (S @ X)),
        euclidean_hessian=on(lambda X, V: -2 * (S @ V)),
    )
    start = np.linalg.qr(np.random.default_rng(0).normal(size=(len(S), d)))[0]
    method = pymanopt.optimizers.TrustRegions(verbosity=0, min_gradient_norm=tolerance * np.trace(S))
    return method.run(problem, initial_point=start).point


ROWS = {
    "pca": Row(
        make_covariance,
        unexplained,
        ours(PCA),
        [Contender("eigsh", by_eigsh, 0.8), Contender("pymanopt", by_pymanopt)],
        megabytes=3 * 8 * ORDER**2 / 1e6,
    )
}
