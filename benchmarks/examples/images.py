"""The pictures and the wavelets of examples/convex."""

import numpy as np
from scipy import ndimage

from benchmarks.examples.convex import steps
from benchmarks.examples.dialects import TAPS
from benchmarks.examples.entry import convex


def picture(spoil):
    def make(rng, k):
        n = 24 * k
        U = np.full((n, n), 0.2)
        for _ in range(k):
            top, left, *centre = rng.integers(n, size=4)
            U[top : top + n // 3, left : left + n // 3] = rng.uniform(0.4, 0.9)
            U[np.hypot(*(np.indices((n, n)).T - centre).T) < n / 5] = rng.uniform(0.4, 0.9)
        return {"B": spoil(rng, U).clip(0, 1)}

    return make


noisy = picture(lambda rng, U: rng.normal(U, 0.06))
blurred = picture(lambda rng, U: rng.normal(ndimage.convolve(U, np.outer(TAPS, TAPS)), 0.005))


def framed(rng, k):
    same = np.eye(40 * k)
    following = np.roll(same, 1, axis=1)
    return steps(rng, k) | {"W": np.r_[same + following, same - following] / 2}


@convex(noisy)
def rof(m, B):
    U = m.var("U", B.shape)
    m.minimize(m.sum_squares(U - B) + 0.2 * m.tv(U))


@convex(blurred)
def rof_deblur(m, B):
    U = m.var("U", B.shape)
    m.minimize(m.sum_squares(m.blur(U) - B) + 0.01 * m.tv(U))


@convex(picture(lambda rng, U: U * (rng.random(U.shape) < 0.6)))
def tv_inpainting(m, B):
    U = m.var("U", B.shape)
    m.minimize(m.tv(U))
    m.subject_to(U[B > 0] == B[B > 0])


@convex(picture(lambda rng, U: np.where(rng.random(U.shape) < 0.05, rng.integers(0, 2, U.shape), U)))
def tv_l1(m, B):
    U = m.var("U", B.shape)
    m.minimize(m.norm1(U - B) + 0.6 * m.tv(U))


@convex(blurred)
def wavelet_deblur(m, B):
    U = m.var("U", B.shape)
    m.minimize(0.002 * m.norm1(m.wavelet(U, "haar", 2, redundant=True)) + 0.5 * m.sum_squares(m.blur(U) - B))


@convex(noisy)
def wavelet_denoise(m, B):
    U = m.var("U", B.shape)
    m.minimize(0.1 * m.norm1(m.wavelet(U, "db4", 2)) + 0.5 * m.sum_squares(U - B))


def penalised_fit(m, A, b, x, coefficients):
    weights = np.repeat([0.05, 1], A.shape[1])
    return m.norm1(m.multiply(weights, coefficients)) + 0.5 * m.sum_squares(A @ x - b)


@convex(framed)
def wavelet_analysis(m, A, b, W):
    x = m.var("x", A.shape[1])
    m.minimize(penalised_fit(m, A, b, x, W @ x))


@convex(framed)
def wavelet_balanced(m, A, b, W):
    alpha = m.var("alpha", len(W))
    x = W.T @ alpha
    m.minimize(penalised_fit(m, A, b, x, alpha) + 0.5 * m.sum_squares(alpha - W @ x))


@convex(framed)
def wavelet_synthesis(m, A, b, W):
    alpha = m.var("alpha", len(W))
    m.minimize(penalised_fit(m, A, b, W.T @ alpha, alpha))
