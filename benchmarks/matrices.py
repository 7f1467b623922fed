"""Convex models whose unknown is a matrix or a picture. First-order methods solve them, so the accuracy is modest."""

import math
from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks.harness import Contender, Row, at_scale, by_cvxpy, down_to, on_one_thread, ours, scaled

GRAPHICAL_LASSO = """
param S[n, n]; param mu
var X[n, n] psd
maximize logdet(X) - trace(X @ S) - mu * norm1(X)
"""
ROBUST_PCA = """
param M[m, n]; param mu
var W[m, n], E[m, n]
minimize norm_nuc(W) + mu * norm1(E)
subject to W + E == M
"""
ROF = """
param B[m, n]; param mu
var U[m, n]
minimize sum_squares(U - B) + mu * tv(U)
"""
DEBLUR = """
param B[m, n]; param kernel; param mu
var U[m, n]
minimize sum_squares(conv(U, kernel, edge="reflect") - B) + mu * tv(U)
"""
PHASELIFT = """
param A[m, n]; param b[m]
var X[n, n] complex psd
minimize real(trace(X))
subject to real(diag(A @ X @ A')) == b^2
"""
ACCURACY = 1e-4
SHORT = down_to(1e-6)
COUNTS = (100, 200, 400, 600, 800, 1000, 1200, 1400, 1600, 1800, 2000, 2500, 3000, 4000, 6000)


def make_graph(rng, scale):
    """The covariance of 4n samples from a Gaussian in which each variable has about four neighbours."""
    (n,) = scaled(scale, 150)
    links = np.triu((rng.random((n, n)) < 4 / n) * rng.choice([-1, 1], (n, n)) * rng.uniform(0.5, 1, (n, n)), 1)
    links = links + links.T
    precision = links + (0.5 - np.linalg.eigvalsh(links)[0]) * np.eye(n)
    samples = np.linalg.solve(np.linalg.cholesky(precision).T, rng.normal(size=(n, 4 * n)))
    return {"S": np.corrcoef(samples), "mu": 0.1}


def graph_objective(data, answer):
    X = answer.reshape(data["S"].shape)
    X = (X + X.T) / 2
    spectrum = np.linalg.eigvalsh(X)
    if spectrum[0] <= 0:
        return math.inf
    return np.sum(X * data["S"]) - np.log(spectrum).sum() + data["mu"] * np.abs(X).sum()


def sklearn_graph(data, tolerance):
    """It does not penalise the diagonal, which is positive, so that part of the penalty goes into S."""
    from sklearn.covariance import graphical_lasso

    S, mu = data["S"], data["mu"]
    return graphical_lasso(S + mu * np.eye(len(S)), mu, tol=tolerance, enet_tol=min(1e-4, tolerance / 100))[1]


def cvxpy_graph(cp, S, mu):
    X = cp.Variable(S.shape, symmetric=True)
    return [X], cp.sum(cp.multiply(X, S)) - cp.log_det(X) + mu * cp.sum(cp.abs(X))


def separation(M):
    return {"M": M, "mu": 1 / np.sqrt(max(M.shape))}


def make_spikes(rng, scale):
    m, n = scaled(scale, 240, 160)
    rank = max(1, n // 20)
    low = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, n)) / np.sqrt(rank)
    return separation(low + (rng.random((m, n)) < 0.1) * rng.uniform(-10, 10, (m, n)))


def make_video(rng, scale):
    """A frame is a column: a still scene under light that swells and shifts, with three discs passing and noise."""
    height, width, count = scaled(scale, 120, 160, 100, least=4)
    scene, (y, x), t = picture(rng, height, width), grid(height, width), np.linspace(0, 1, count)[:, None, None]
    frames = scene * (0.8 + 0.15 * np.sin(2 * np.pi * t) + 0.2 * (t - 0.5) * (x - 0.5))
    for (first, last), shade in zip(rng.uniform(0.1, 0.9, (3, 2)), (0, 0.5, 1)):
        across = (t + rng.random()) % 1
        frames[np.hypot(x - across, y - first - (last - first) * across) < 0.07] = shade
    return separation(np.ascontiguousarray(rng.normal(frames, 0.01).reshape(count, -1).T))


def separation_objective(data, answer):
    """E is taken as M − W, so that missing the constraint gains nothing."""
    M = data["M"]
    W = answer.ravel()[: M.size].reshape(M.shape)
    return np.linalg.norm(W, "nuc") + data["mu"] * np.abs(M - W).sum()


def pyrpca_separation(data, tolerance):
    from pyrpca import rpca_pcp_ialm

    return rpca_pcp_ialm(data["M"], data["mu"], tol=tolerance, verbose=False)[0]


def cvxpy_separation(cp, M, mu):
    W = cp.Variable(M.shape)
    return [W], cp.normNuc(W) + mu * cp.sum(cp.abs(M - W))


def grid(height, width):
    return np.meshgrid(np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")


def picture(rng, height, width):
    """Piecewise smooth, from 0 to 1: shaded discs and squares on a gentle wave."""
    y, x = grid(height, width)
    U = 0.4 + 0.2 * x + 0.1 * np.sin(2 * np.pi * y)
    for order in (2, np.inf) * 4:
        offsets = np.stack([y, x], axis=-1) - rng.uniform(0.1, 0.9, 2)
        inside = np.linalg.norm(offsets, order, axis=-1) < rng.uniform(0.05, 0.2)
        U[inside] = rng.uniform(0.1, 0.9) + offsets[inside] @ rng.uniform(-0.25, 0.25, 2)
    return U


def make_noisy(rng, scale):
    return {"B": rng.normal(picture(rng, *scaled(scale, 256, 256)), 0.1), "mu": 0.2}


def make_blurred(rng, scale):
    bell = np.exp(-((np.arange(-4, 5) / 2) ** 2) / 2)
    kernel = np.outer(bell, bell) / bell.sum() ** 2
    blurred = ndimage.convolve(picture(rng, *scaled(scale, 512, 512, least=12)), kernel, mode="reflect")
    return {"B": rng.normal(blurred, 0.01), "kernel": kernel, "mu": 0.01}


def picture_objective(data, answer):
    U = answer.reshape(data["B"].shape).astype(float)
    seen = ndimage.convolve(U, data["kernel"], mode="reflect") if "kernel" in data else U
    variation = np.hypot(np.diff(U, axis=0, append=U[-1:]), np.diff(U, axis=1, append=U[:, -1:])).sum()
    return np.sum((seen - data["B"]) ** 2) + data["mu"] * variation


def chambolle(data, count):
    """Its total variation is ours, but it halves the squares. Single precision is faster, and enough.

    It is given a count of iterations: its own test, on the change in a cost that does not fall steadily, stops it
    by accident and short of the accuracy.
    """
    from skimage.restoration import denoise_tv_chambolle

    return denoise_tv_chambolle(data["B"].astype(np.float32), data["mu"] / 2, eps=0, max_num_iter=count)


def cvxpy_rof(cp, B, mu):
    """Its tv leaves out the differences along the last row and the last column."""
    U = cp.Variable(B.shape)
    return [U], cp.sum_squares(U - B) + mu * (cp.tv(U) + cp.tv(U[-1, :]) + cp.tv(U[:, -1]))


def make_magnitudes(rng, scale, n=48):
    """Six for each entry of a signal of length 1, which makes its lift the optimum, with a trace of 1."""
    (n,) = scaled(scale, n)
    A, x = (rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2) for shape in ((6 * n, n), (n,)))
    return {"A": A, "b": np.abs(A @ x) / np.linalg.norm(x)}


def lift_error(data, answer):
    """The worst of three relative misses: of the planted trace, of the measurements, and of the cone."""
    A, intensities = data["A"], data["b"] ** 2
    X = answer.reshape(A.shape[1], -1)
    spectrum = np.linalg.eigvalsh((X + X.conj().T) / 2)
    misfit = np.linalg.norm(np.sum(A @ X * A.conj(), axis=1) - intensities) / np.linalg.norm(intensities)
    return max(abs(spectrum.sum() - 1), misfit, -spectrum[spectrum < 0].sum())


def cvxpy_lift(cp, A, b):
    X = cp.Variable((A.shape[1],) * 2, hermitian=True)
    return [X], cp.real(cp.trace(X)), X >> 0, cp.real(cp.sum(cp.multiply(A @ X, A.conj()), axis=1)) == b**2


def race_row(make, objective, text, *peers, best=None):
    return Row(make, objective, ours(text, ladder=SHORT), peers, ACCURACY, best)


ROWS = {
    "graphical_lasso": race_row(
        make_graph,
        graph_objective,
        GRAPHICAL_LASSO,
        # Its tolerance is on the gap itself, not relative to the objective.
        Contender("scikit-learn, one thread", partial(on_one_thread, sklearn_graph), 1.2, (10, 3, 1, 0.3, *SHORT)),
        by_cvxpy(cvxpy_graph),
    ),
    "robust_pca": race_row(
        make_spikes,
        separation_objective,
        ROBUST_PCA,
        Contender("pyrpca, one thread", partial(on_one_thread, pyrpca_separation), 3, down_to(1e-7)),
        by_cvxpy(cvxpy_separation),
    ),
    "rof": race_row(
        make_noisy,
        picture_objective,
        ROF,
        Contender("scikit-image", chambolle, 4, COUNTS),
        by_cvxpy(cvxpy_rof),
    ),
    "phaselift": race_row(make_magnitudes, lift_error, PHASELIFT, by_cvxpy(cvxpy_lift, goal=10), best=0),
    "deblur": at_scale(make_blurred, picture_objective, DEBLUR, 1e-3),
    "video": at_scale(make_video, separation_objective, ROBUST_PCA, 1e-4),
    # The tolerance bounds the violation and the gap. The distance from the planted trace may be a few times those.
    "phaselift_128": at_scale(partial(make_magnitudes, n=128), lift_error, PHASELIFT, 1e-4, accuracy=1e-3, best=0),
}
