"""Curve fits: few parameters, and many points or few."""

from functools import partial

import numpy as np
from scipy.optimize import least_squares, leastsq

import plainopt as po
from benchmarks.harness import Contender, Row, ours, solved, tolerances

PEAKS = """
param t[m]; param y[m]; param guess[8]
var p[8] start guess
let peak(height, centre, width) = height * exp(-((t - centre) / width)^2)
minimize sum_squares(p[0] * exp(-p[1] * t) + peak(p[2], p[3], p[4]) + peak(p[5], p[6], p[7]) - y)
"""
ROBUST = """
param t[m]; param y[m]; param guess[5]; param c
var p[5] start guess
minimize sum(cauchy(p[0] * exp(-p[1] * t) * sin(p[2] * t + p[3]) + p[4] - y, c))
"""
LOADED = po.parse(PEAKS)


def make_peaks(rng, scale, points=1_000_000):
    t = np.linspace(1, 250, max(50, int(points * scale)))
    truth = np.array([100, 0.01, 100, 70, 23, 72, 180, 18]) * rng.uniform(0.95, 1.05, 8)
    y = peaks_residual(truth, {"t": t, "y": 0}) + rng.normal(0, 2.5, len(t))
    return {"t": t, "y": y, "guess": truth * rng.uniform(0.95, 1.05, 8)}


def peaks_residual(p, data):
    t = data["t"]
    first, second = (height * np.exp(-(((t - centre) / width) ** 2)) for height, centre, width in (p[2:5], p[5:]))
    return p[0] * np.exp(-p[1] * t) + first + second - data["y"]


def peaks_jacobian(p, data):
    """Transposed, so that each derivative is contiguous."""
    t = data["t"]
    J = np.empty((8, len(t)))
    np.exp(-p[1] * t, out=J[0])
    np.multiply(J[0], -p[0] * t, out=J[1])
    for k in (2, 5):
        z = (t - p[k + 1]) / p[k + 2]
        np.exp(-z * z, out=J[k])
        np.multiply(J[k], z * (2 * p[k] / p[k + 2]), out=J[k + 1])
        np.multiply(J[k + 1], z, out=J[k + 2])
    return J


def peaks_objective(data, p):
    return np.sum(peaks_residual(p, data) ** 2)


def gauss_newton(data, tolerance):
    """Undamped, which the start is near enough to allow."""
    p = data["guess"]
    for _ in range(50):
        J = peaks_jacobian(p, data)
        r = p[0] * J[0] + p[2] * J[2] + p[5] * J[5] - data["y"]  # The exponentials are in J already.
        gradient = J @ r
        step = np.linalg.solve(J @ J.T, gradient)
        p = p - step
        if step @ gradient <= tolerance * (r @ r):
            break
    return p


def usual_peaks(data, tolerance):
    return least_squares(peaks_residual, data["guess"], args=(data,), **tolerances(tolerance)).x


def minpack(residual, jacobian, data, tolerance):
    return leastsq(residual, data["guess"], (data,), jacobian, col_deriv=True, **tolerances(tolerance))[0]


def solve_again(data, tolerance):
    return solved(LOADED, data, tolerance)["p"]


def make_robust(rng, scale):
    t = np.linspace(0, 10, max(50, int(200_000 * scale)))
    truth = np.array([2, 0.3, 3, 0.5, 0.4]) * rng.uniform(0.9, 1.1, 5)
    y = wave_residual(truth, {"t": t, "y": 0}) + rng.normal(0, np.where(rng.random(len(t)) < 0.1, 3, 0.05))
    return {"t": t, "y": y, "guess": truth * rng.uniform(0.9, 1.1, 5), "c": 0.1}


def wave_residual(p, data):
    return p[0] * np.exp(-p[1] * data["t"]) * np.sin(p[2] * data["t"] + p[3]) + p[4] - data["y"]


def cauchy_root(r, c):
    """Half its square is Cauchy's loss, which lets a plain least-squares solver minimise that."""
    return np.copysign(c * np.sqrt(np.log1p((r / c) ** 2)), r)


def robust_residual(p, data):
    return cauchy_root(wave_residual(p, data), data["c"])


def robust_jacobian(p, data):
    t, c = data["t"], data["c"]
    envelope, angle = np.exp(-p[1] * t), p[2] * t + p[3]
    sine, cosine = envelope * np.sin(angle), p[0] * envelope * np.cos(angle)
    r = p[0] * sine + p[4] - data["y"]
    slope = np.divide(r, cauchy_root(r, c) * (1 + (r / c) ** 2), out=np.ones_like(r), where=r != 0)
    sine *= slope
    cosine *= slope
    return np.array([sine, -p[0] * t * sine, t * cosine, cosine, slope])


def robust_objective(data, p):
    return np.sum(robust_residual(p, data) ** 2) / 2


def usual_robust(data, tolerance):
    settings = {"loss": "cauchy", "f_scale": data["c"], **tolerances(tolerance)}
    return least_squares(wave_residual, data["guess"], args=(data,), **settings).x


ROWS = {
    "peaks": Row(
        make_peaks,
        peaks_objective,
        ours(PEAKS),
        [Contender("hand-written Gauss-Newton", gauss_newton, 4), Contender("least_squares", usual_peaks, 20)],
    ),
    "peaks_small": Row(
        partial(make_peaks, points=250),
        peaks_objective,
        Contender("plainopt, loaded", solve_again),
        [
            Contender("leastsq with a Jacobian", partial(minpack, peaks_residual, peaks_jacobian)),
            Contender("least_squares", usual_peaks, 4),
        ],
    ),
    "robust": Row(
        make_robust,
        robust_objective,
        ours(ROBUST),
        [
            Contender("leastsq with a Jacobian", partial(minpack, robust_residual, robust_jacobian), 4),
            Contender("least_squares", usual_robust),
        ],
    ),
}
