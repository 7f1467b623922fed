"""Generators that several families share. Each takes a random generator and k, and makes k² times the file's data."""

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation


def design(rng, k):
    """A tall matrix, and weights of which half are zero."""
    m, n = (80, 4) if k == 1 else (2000, 16)
    return rng.normal(size=(m, n)), np.resize([4, -3, 0, 0], n) / np.sqrt(n)


def regression(respond):
    def make(rng, k):
        A, x = design(rng, k)
        return {"A": A, "b": respond(rng, A @ x)}

    return make


tall = regression(lambda rng, z: rng.normal(z, 0.1))
outliers = regression(lambda rng, z: rng.normal(z, 0.1) + (rng.random(len(z)) < 0.2) * rng.uniform(5, 15, len(z)))
classes = regression(lambda rng, z: np.sign(rng.normal(z, 1.5)))
separable = regression(lambda rng, z: np.sign(z + 0.5))


def extended(make, **more):
    """Each of `more` is a function of the data so far."""

    def both(rng, k):
        data = make(rng, k)
        return data | {name: derive(**data) for name, derive in more.items()}

    return both


def sparse_vector(rng, n, count):
    return np.bincount(rng.choice(n, count, replace=False), rng.choice([-1, 1], count) * rng.uniform(1, 2, count), n)


def wide(rng, k):
    A = rng.normal(size=(20 * k, 40 * k))
    return {"A": A, "b": A @ sparse_vector(rng, 40 * k, 3 * k)}


def symmetric(rng, k):
    C = rng.normal(size=(4 * k, 4 * k))
    return {"C": C + C.T}


def complex_normal(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def magnitudes(m, n):
    def make(rng, k):
        A = complex_normal(rng, m * k, n * k)
        return {"A": A, "b": abs(A @ complex_normal(rng, n * k))}

    return make


def rank_five(rng, m, n):
    return rng.normal(size=(m, 5)) @ rng.normal(size=(5, n))


def decisions(rng, k):
    return {"P": rng.dirichlet(np.full(6 * k, 0.5), (3, 6 * k)), "r": rng.random((3, 6 * k))}


def common_lines(rng, k):
    """Entry (i, j) is the line that view i shares with view j, in the coordinates of view i."""
    K = 6 * k
    R = Rotation.from_quat(rng.normal(size=(K, 4))).as_matrix()
    lines = np.cross(R[:, None, :, 2], R[None, :, :, 2]) * np.where(np.tri(K), -1, 1)[:, :, None]
    lines /= np.linalg.norm(lines, axis=2, keepdims=True) + np.eye(K)[:, :, None]
    return {"c": np.einsum("ijk,ikl->ijl", lines, R) * [1, 1, 0]}


def incidence(rows, count):
    """The matrix that adds up the entries of a vector by their `rows`."""
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (count, len(rows)))
