"""examples/convex, but for the pictures and the wavelets."""

import numpy as np
import pandas as pd

from benchmarks.examples import data
from benchmarks.examples.data import classes, extended, outliers, separable, tall, wide
from benchmarks.examples.entry import convex


def steps(rng, k):
    A = rng.normal(size=(20 * k, 40 * k))
    return {"A": A, "b": rng.normal(A @ np.repeat(rng.integers(-2, 3, 5 * k), 8), 0.05)}


def grouped(rng, k):
    A, g = rng.normal(size=(20 * k, 40 * k)), np.repeat(np.arange(10 * k), [3, 5] * 5 * k)
    x = data.sparse_vector(rng, 10 * k, 2 * k)[g] * rng.normal(size=len(g))
    return {"A": A, "b": rng.normal(A @ x, 0.05), "g": g}


def holdout(rng, k):
    A = rng.normal(size=(120 * k, 100 * k))
    return {"A": A, "b": rng.normal(A @ data.sparse_vector(rng, 100 * k, 5 * k))}


def covariances(rng, k):
    n = 5 * k
    precision = np.eye(n) - 0.4 * (np.eye(n, k=1) + np.eye(n, k=-1))
    return {"Y": np.linalg.solve(np.linalg.cholesky(precision).T, rng.normal(size=(n, 100 * k))).T}


def rank_two(rng, n):
    left, right = rng.choice([-2.0, -1, 1, 2], (2, n, 2))
    return left @ right.T


def spikes(rng, k):
    n = 40 * k
    return {"M": rank_two(rng, n) + rng.choice([-10, 0, 10], (n, n), p=[0.025, 0.95, 0.025])}


def entries(rng, k):
    row, column = np.nonzero(rng.random((20 * k, 20 * k)) < 0.6)
    return {"seen": pd.DataFrame({"row": row, "column": column, "value": rank_two(rng, 20 * k)[row, column]})}


def weighted_lines(rng, k):
    c, K = data.common_lines(rng, k)["c"][:, :, :2], 6 * k
    w = np.triu(rng.integers(1, 4, (K, K)), 1)
    return {"K": K, "S": np.einsum("ija,jib->iajb", c, c).reshape(2 * K, -1), "W": np.kron(w + w.T, np.ones((2, 2)))}


@convex(weighted_lines)
def cryo_em_sdp(m, K, S, W):
    G = m.var("G", S.shape, psd=True)
    m.maximize(m.trace((W * S) @ G))
    m.subject_to(*(G[i : i + 2, i : i + 2] == np.eye(2) for i in range(0, 2 * K, 2)))


def weights(m, A, **attributes):
    return m.var("x", A.shape[1], **attributes)


@convex(wide)
def elastic_net(m, A, b):
    x = weights(m, A, lower=0)
    m.minimize(0.5 * m.sum_squares(A @ x + m.var("c") - b) + m.norm1(x) + 0.25 * m.sum_squares(x))


@convex(steps)
def fused_lasso(m, A, b):
    x = weights(m, A)
    m.minimize(0.5 * m.sum_squares(A @ x - b) + 0.1 * m.norm1(x) + 0.5 * m.norm1(m.diff(x)))


@convex(covariances)
def graphical_lasso(m, Y):
    S = np.cov(Y.T, ddof=0)
    X = m.var("X", S.shape, psd=True)
    m.maximize(m.logdet(X) - m.trace(X @ S) - 0.1 * m.norm1(X))


@convex(grouped)
def group_lasso(m, A, b, g):
    x = weights(m, A)
    m.minimize(0.5 * m.sum_squares(A @ x - b) + 0.1 * m.group_norm(x, g))


@convex(extended(outliers, g=lambda A, b: np.arange(A.shape[1]) // 2))
def huber_group(m, A, b, g):
    x = weights(m, A)
    m.minimize(m.sum(m.huber(A @ x - b, 0.5)) + 5 * m.group_norm(x, g))


@convex(wide)
def lasso(m, A, b, mu=0.1):
    x = weights(m, A)
    m.minimize(0.5 * m.sum_squares(A @ x - b) + mu * m.norm1(x))


@convex(wide)
def lasso_ball(m, A, b):
    x = weights(m, A)
    m.minimize(0.5 * m.sum_squares(A @ x - b))
    m.subject_to(m.norm1(x) <= 1)


@convex(holdout)
def lasso_holdout(m, A, b):
    fitted = np.arange(len(b)) % 3 > 0
    lasso(m, A[fitted], b[fitted], 10)


@convex(wide)
def lasso_noise(m, A, b):
    x = weights(m, A)
    m.minimize(m.norm1(x))
    m.subject_to(m.norm2(A @ x - b) <= 0.5)


@convex(classes)
def logistic_l1(m, A, b):
    x = weights(m, A)
    m.minimize(m.sum(m.softplus(m.multiply(-b, A @ x))) + m.norm1(x))


@convex(entries)
def matrix_completion(m, seen):
    row, column, value = (seen[name].to_numpy() for name in seen)
    X = m.var("X", (int(row.max()) + 1, int(column.max()) + 1))
    m.minimize(m.norm_nuc(X))
    m.subject_to(X[row, column] == value)


@convex(outliers)
def mixed_loss_lasso(m, A, b):
    x = weights(m, A)
    r = A @ x - b
    m.minimize(0.5 * m.norm2(r) + 0.5 * m.norm1(r) + 0.5 * m.norm1(x))


@convex(data.regression(lambda rng, z: rng.gumbel(np.c_[z, -z / 2, np.ones(len(z))]).argmax(axis=1)))
def multinomial(m, A, b):
    X, c = m.var("X", (A.shape[1], 3)), m.var("c", 3)
    Z = A @ X + c[None, :]
    m.minimize(m.sum(m.logsumexp(Z, axis=1)) - m.sum(Z[np.arange(len(b)), b]) + 2 * m.norm1(X))
    m.subject_to(m.sum(c) == 0)


def lifted(m, A, b):
    X = m.var("X", (A.shape[1],) * 2, complex=True, psd=True)
    m.subject_to(m.forms(A, X) == b**2)
    return X


@convex(data.magnitudes(32, 4))
def phaselift(m, A, b):
    m.minimize(m.real(m.trace(lifted(m, A, b))))


@convex(data.magnitudes(32, 4))
def phaselift_rank(m, A, b):
    m.minimize(m.rank(lifted(m, A, b)))


@convex(data.regression(lambda rng, z: rng.poisson(np.exp(1 + z / 4))))
def poisson_l1(m, A, b):
    x = weights(m, A)
    z = A @ x + m.var("c")
    m.minimize(m.sum(m.exp(z) - m.multiply(b, z)) + 25 * m.norm1(x))


@convex(lambda rng, k: {"S": np.cov(covariances(rng, k)["Y"].T, ddof=0)})
def precision_fit(m, S):
    X = m.var("X", S.shape, psd=True)
    m.minimize(m.norm_fro(S @ X - np.eye(len(S))) + 0.1 * m.norm1(X))


@convex(covariances)
def precision_mle(m, Y):
    S = np.cov(Y.T, ddof=0)
    X = m.var("X", S.shape, psd=True)
    m.maximize(m.logdet(X) - m.trace(X @ S))


@convex(tall)
def quantile(m, A, b):
    r = b - A @ weights(m, A) - m.var("c")
    m.minimize(m.sum(m.max(0.75 * r, -0.25 * r)))


@convex(lambda rng, k: {"c": rng.normal(0, 7, 3 * k * k)})
def relax_equality(m, c):
    x = m.var("x", len(c))
    m.minimize(c @ x)
    m.subject_to(1 - m.sum_squares(x) >= 0)


@convex(None)
def relax_lower_bound(m):
    x = m.var("x")
    m.minimize(0.5 * x**2 + x - 3.0625)


def split(m, M, low_rank, few, mu=None):
    W, E = m.var("W", M.shape), m.var("E", M.shape)
    m.minimize(low_rank(W) + (mu or 1 / np.sqrt(max(M.shape))) * few(E))
    m.subject_to(W + E == M)


@convex(spikes)
def relax_rank(m, M):
    split(m, M, m.rank, m.norm0)


@convex(spikes)
def robust_pca(m, M):
    split(m, M, m.norm_nuc, m.norm1)


@convex(tall)
def ridge_ball(m, A, b):
    x = weights(m, A)
    m.minimize(0.5 * m.sum_squares(A @ x - b))
    m.subject_to(m.norm2(x) <= 1)


@convex(lambda rng, k: {"A": rng.normal(size=(40 * k, 20 * k)), "B": data.rank_five(rng, 20 * k, 12 * k)})
def sampled_product(m, A, B):
    w, p = np.linalg.norm(A, axis=0) * np.linalg.norm(B, axis=1), m.var("p", len(B), lower=0)
    m.minimize(m.sum(m.over(w**2, p)))
    m.subject_to(m.sum(p) == 1)


@convex(wide)
def simplex_ls(m, A, b):
    x = weights(m, A, lower=0)
    m.minimize(m.sum_squares(A @ x - b))
    m.subject_to(m.sum(x) == 1)


@convex(grouped)
def sparse_group_lasso(m, A, b, g):
    x = weights(m, A)
    m.minimize(0.5 * m.sum_squares(A @ x - b) + 0.1 * m.group_norm(x, g) + 0.1 * m.norm1(x))


@convex(data.symmetric)
def sphere_sdp(m, C):
    X = m.var("X", C.shape, psd=True)
    m.minimize(m.trace(C @ X))
    m.subject_to(m.trace(X) == 1)


@convex(wide)
def splitting(m, A, b):
    x, z, r = weights(m, A), m.var("z", A.shape[1]), m.var("r", len(b))
    m.minimize(0.5 * m.sum_squares(r) + 0.1 * m.norm1(z))
    m.subject_to(r == A @ x - b, x == z)


@convex(tall)
def sqrt_lasso(m, A, b):
    x = weights(m, A)
    m.minimize(m.norm2(A @ x - b) + 0.5 * m.norm1(x))


def margins(m, A, b):
    x = weights(m, A)
    return x, m.multiply(b, A @ x + m.var("y"))


@convex(separable)
def svm_hard(m, A, b):
    x, margin = margins(m, A, b)
    m.minimize(0.5 * m.sum_squares(x))
    m.subject_to(margin >= 1)


@convex(classes)
def svm_hinge(m, A, b):
    x, margin = margins(m, A, b)
    m.minimize(0.5 * m.sum_squares(x) + m.sum(m.max(1 - margin, 0)))


@convex(classes)
def svm_soft(m, A, b):
    (x, margin), xi = margins(m, A, b), m.var("xi", len(b), lower=0)
    m.minimize(0.5 * m.sum_squares(x) + m.sum(xi))
    m.subject_to(margin >= 1 - xi)


@convex(steps)
def transform_l1(m, A, b):
    x = weights(m, A)
    m.minimize(m.sum_squares(A @ x - b) + m.norm1(m.diff(x)))
