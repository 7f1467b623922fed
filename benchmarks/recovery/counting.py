"""Sparse vectors, jumps and matrices of low rank."""

import numpy as np

from benchmarks.recovery.case import Case


def sparse_vector(random, n, k):
    x = np.zeros(n)
    x[random.choice(n, k, replace=False)] = random.choice([-1, 1], k) * random.uniform(1, 3, k)
    return x


def regression(random):
    A, x = random.standard_normal((80, 200)), sparse_vector(random, 200, 12)
    return {"A": A, "b": A @ x + 0.1 * random.standard_normal(80)}, x


def steps(random):
    jumps = np.zeros(500)
    jumps[10 * random.choice(np.arange(1, 50), 8, replace=False)] = sparse_vector(random, 8, 8)
    return {"b": np.cumsum(jumps) + 0.1 * random.standard_normal(500)}, jumps[1:]


def outliers(random):
    A, x = random.standard_normal((100, 150)), sparse_vector(random, 150, 6)
    return {"A": A, "b": A @ x + 0.05 * random.standard_normal(100) + 20 * sparse_vector(random, 100, 10), "mu": 2}, x


def corrupted(random):
    W = random.standard_normal((50, 4)) @ random.standard_normal((4, 40))
    return {"M": W + 3 * sparse_vector(random, 2000, 160).reshape(50, 40)}, W


CASES = {
    "l0_regression": Case(regression, lambda result, _, x: np.array_equal(result["x"] != 0, x != 0)),
    "transform_l0": Case(steps, lambda result, _, jumps: np.array_equal(np.diff(result["x"]) != 0, jumps != 0)),
    "student_t_lasso": Case(outliers, lambda result, _, x: np.array_equal(np.abs(result["x"]) > 0.3, x != 0)),
    "low_rank_sparse": Case(
        corrupted, lambda result, _, W: np.allclose(result["W"], W) and result.objective <= 4 + 0.05 * 160 + 1e-9
    ),
}
