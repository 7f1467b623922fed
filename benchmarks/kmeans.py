"""k-means from one start that every contender is given."""

from functools import partial

import numpy as np

from benchmarks.harness import Contender, Row, down_to, ours, scaled

KMEANS = """
param A[n, p]; param first[k, p]
var C[k, p] start first
minimize sum(min(sum_squares(A[:, None, :] - C[None, :, :], axis=2), axis=1))
"""
POINTS, WIDTH, CENTRES = 100_000, 16, 20
COUNTS = (2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 30, 40, 60, 100, 200)


def make_clusters(rng, scale):
    """Gaussian clusters that overlap a little, and some of the points as the first centres."""
    (n,) = scaled(scale, POINTS, least=10 * CENTRES)
    A = 1.5 * rng.normal(size=(CENTRES, WIDTH))[rng.integers(CENTRES, size=n)] + rng.normal(size=(n, WIDTH))
    return {"A": A, "first": A[rng.choice(n, CENTRES, replace=False)]}


def inertia(data, answer):
    A, C = data["A"], answer.reshape(data["first"].shape)
    return np.sum(A**2) + np.sum(np.min(np.sum(C**2, axis=1) - 2 * A @ C.T, axis=1))


def sklearn_kmeans(algorithm, data, tolerance):
    from sklearn.cluster import KMeans

    search = KMeans(len(data["first"]), init=data["first"], n_init=1, tol=tolerance, algorithm=algorithm)
    return search.fit(data["A"]).cluster_centers_


def scipy_kmeans(data, count):
    """It has no tolerance, only a number of iterations."""
    from scipy.cluster.vq import kmeans2

    return kmeans2(data["A"], data["first"].copy(), count, minit="matrix", check_finite=False)[0]


ROWS = {
    "kmeans": Row(
        make_clusters,
        inertia,
        ours(KMEANS, ladder=down_to(1e-8)),
        [
            Contender("scikit-learn", partial(sklearn_kmeans, "lloyd"), 1, down_to(1e-8)),
            Contender("scikit-learn, Elkan", partial(sklearn_kmeans, "elkan"), 1, down_to(1e-8)),
            Contender("scipy.cluster.vq", scipy_kmeans, ladder=COUNTS),
        ],
        accuracy=1e-3,
        megabytes=3 * 8 * POINTS * WIDTH / 1e6,
    )
}
