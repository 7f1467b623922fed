"""A plane through a cloud in which half of the points are outliers."""

import numpy as np

from benchmarks.harness import Contender, Row, ours, scaled

PLANE = """
param X[m, 2]; param z[m]; param tol
var slope[2], level
maximize inliers(X @ slope + level - z, tol)
"""
POINTS = 100_000
CHANCES = (0.1, 0.01, 1e-3, 1e-4, 1e-6)  # Of drawing no sample that is all inliers, which the peers stop by.


def make_cloud(rng, scale):
    (m,) = scaled(scale, POINTS, least=60)
    X = rng.uniform(-1, 1, (m, 2))
    z = X @ rng.uniform(-1, 1, 2) + rng.uniform(-1, 1) + rng.normal(0, 0.01, m)
    return {"X": X, "z": np.where(rng.random(m) < 0.5, z, rng.uniform(-3, 3, m)), "tol": 0.03}


def truncated_squares(data, answer):
    residual = data["X"] @ answer[:2] + answer[2] - data["z"]
    return np.minimum(residual**2, data["tol"] ** 2).sum()


class Plane:
    """scikit-image has no plane of its own, and takes any class like this."""

    def __init__(self, coefficients):
        self.coefficients = coefficients

    @classmethod
    def from_estimate(cls, X, z):
        A = np.column_stack([X, np.ones(len(X))])
        return cls(np.linalg.lstsq(A.T @ A, A.T @ z)[0])

    def residuals(self, X, z):
        return X @ self.coefficients[:2] + self.coefficients[2] - z


def skimage_plane(data, chance):
    from skimage.measure import ransac

    points = data["X"], data["z"]
    return ransac(points, Plane, 3, data["tol"], max_trials=1000, stop_probability=1 - chance, rng=0)[0].coefficients


def sklearn_plane(data, chance):
    from sklearn.linear_model import RANSACRegressor

    settings = {"residual_threshold": data["tol"], "max_trials": 1000, "stop_probability": 1 - chance}
    plane = RANSACRegressor(random_state=0, **settings).fit(data["X"], data["z"]).estimator_
    return np.append(plane.coef_, plane.intercept_)


ROWS = {
    "ransac": Row(
        make_cloud,
        truncated_squares,
        ours(PLANE),
        [Contender("scikit-image", skimage_plane, 2, CHANCES), Contender("scikit-learn", sklearn_plane, None, CHANCES)],
        accuracy=2e-2,
        megabytes=3 * (3 * 8 * POINTS) / 1e6,
    )
}
