"""Planted clusters and a planted dictionary."""

import numpy as np

from benchmarks.recovery.case import Case


def make_clusters(rng):
    """Of unequal sizes, and far enough apart that each point is nearest to its own."""
    n, p, k = rng.integers(100, 600), rng.integers(2, 10), rng.integers(3, 9)
    centres = rng.normal(size=(k, p))
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(k, 1)]
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 10)))
    labels[:k] = np.arange(k)
    return {"A": 12 / gaps.min() * centres[labels] + rng.normal(size=(n, p)), "k": k}, labels


def same_partition(found, planted):
    return len(set(zip(found, planted))) == len(set(found)) == len(set(planted))


def make_dictionary(rng):
    m, k, n = [(8, 4, 40), (10, 5, 60), (16, 8, 100), (12, 16, 150)][rng.integers(4)]
    D = rng.normal(size=(m, k))
    D /= np.linalg.norm(D, axis=0)
    X = rng.normal(size=(k, n)) * (rng.random((k, n)).argsort(axis=0) < 2)
    A = D @ X + 0.01 * rng.normal(size=(m, n))
    return {"A": A, "k": k, "lambda": rng.choice([0.01, 0.03, 0.1, 0.3]) / n}, D / np.sqrt(k)


def alternated(data, D, sweeps=300):
    """The objective after alternating from D: coordinate descent on X, and projected gradient steps on D."""
    A, weight = data["A"], data["lambda"]
    n, X = A.shape[1], np.zeros((D.shape[1], A.shape[1]))
    for _ in range(sweeps):
        gram, pull = D.T @ D, D.T @ A
        for j in np.tile(np.flatnonzero(gram.diagonal() > 1e-30), 3):
            v = pull[j] - gram[j] @ X + gram[j, j] * X[j]
            X[j] = np.sign(v) * np.maximum(np.abs(v) - n * weight, 0) / gram[j, j]
        gram, pull = X @ X.T, A @ X.T
        step = 1 / (np.linalg.norm(gram, 2) or 1)
        for _ in range(10):
            D = D - step * (D @ gram - pull)
            D /= max(np.linalg.norm(D), 1)
    return np.sum((D @ X - A) ** 2) / (2 * n) + weight * np.abs(X).sum()


def is_as_good(result, data, D):
    on_sphere = abs(np.linalg.norm(result["D"]) - 1) < 1e-6 or not result["X"].any()
    return on_sphere and result.objective <= 1.05 * alternated(data, D)


CASES = {
    "dictionary": Case(make_dictionary, is_as_good),
    "kmeans": Case(make_clusters, lambda result, _, labels: same_partition(result["cluster"], labels)),
    "kmeans_assignment": Case(make_clusters, lambda result, _, labels: same_partition(result["Phi"].argmax(1), labels)),
}
