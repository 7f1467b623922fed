"""Eigenvectors, principal subspaces, and the rotations of views with common lines."""

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.recovery.case import Case


def make_sphere(rng):
    C = rng.normal(size=(200, 200))
    return {"C": C + C.T}, np.linalg.eigh(C + C.T)[1][:, :1]


def make_points(rng):
    A = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 300)) + rng.normal(size=(200, 300))
    A -= A.mean(axis=1, keepdims=True)
    return {"A": A, "d": 5}, np.linalg.svd(A)[0][:, :5]


def spans(result, data, truth):
    (X,) = (np.reshape(X, truth.shape) for X in result.variables.values())
    return result.status == "optimal" and np.linalg.norm(X @ X.T - truth @ truth.T) < 1e-3


def make_views(rng, count=20):
    R = Rotation.from_quat(rng.normal(size=(count, 4))).as_matrix()
    lines = np.cross(R[:, None, :, 2], R[None, :, :, 2]) * np.where(np.tri(count), -1, 1)[:, :, None]
    lines /= np.linalg.norm(lines, axis=2, keepdims=True) + np.eye(count)[:, :, None]
    w = np.triu(rng.uniform(0.5, 1.5, (count, count)), 1)
    return {"c": np.einsum("ijk,ikl->ijl", lines, R) * [1, 1, 0], "w": w + w.T}, R


def same_views(result, data, truth):
    """The first two columns of each, which the lines see, up to a common rotation or reflection."""
    found, planted = (np.hstack(list(R[:, :, :2])) for R in (result["R"], truth))
    return np.abs(found.T @ found - planted.T @ planted).max() < 1e-4 and (np.linalg.det(result["R"]) > 0).all()


CASES = {
    "sphere": Case(make_sphere, spans),
    "pca": Case(make_points, spans),
    "pca_reconstruction": Case(make_points, spans),
    "cryo_em": Case(make_views, same_views),
    "cryo_em_inner": Case(make_views, same_views),
}
