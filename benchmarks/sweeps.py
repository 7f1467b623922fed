"""Many solves of one model. A row's objective is the geometric mean over its points."""

from functools import partial

import numpy as np
from scipy.optimize import curve_fit

import plainopt as po
from benchmarks.fits import PEAKS, make_peaks, peaks_residual
from benchmarks.harness import DEFAULT, SOLVED, Contender, Row, down_to, on_one_thread, tolerances
from benchmarks.regression import LASSO, make_lasso

POINTS, TIMED = 100, (10, 50, 90)  # Of the path; and those on which CVXPY is timed.


def swept(text, name, answer, data, tolerance, workers=None):
    shared = {key: value for key, value in data.items() if key != name}
    sweep = po.parse(text).sweep({name: data[name]}, shared, tolerance=tolerance, workers=workers)
    if any(result.status not in SOLVED for result in sweep):
        raise RuntimeError(f"plainopt ended with {sweep!r}")
    return sweep[answer]


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def make_path(rng, scale):
    data = make_lasso(rng, scale)
    return data | {"mu": np.abs(data["b"] @ data["A"]).max() * np.geomspace(1, 0.01, POINTS)}


def path_objective(data, X):
    return geometric_mean(((X @ data["A"].T - data["b"]) ** 2).sum(axis=1) / 2 + data["mu"] * np.abs(X).sum(axis=1))


def sklearn_path(data, tolerance):
    from sklearn.linear_model import lasso_path

    settings = {"tol": tolerance, "max_iter": 10**5, "copy_X": False, "check_input": False, "precompute": False}
    return lasso_path(data["A"], data["b"], alphas=data["mu"] / len(data["b"]), **settings)[1].T


def celer_path(data, tolerance):
    from celer import celer_path

    return celer_path(data["A"], data["b"], "lasso", alphas=data["mu"] / len(data["b"]), tol=tolerance, prune=1)[1].T


def cvxpy_path(data, tolerance):
    import cvxpy as cp

    x, mu = cp.Variable(data["A"].shape[1]), cp.Parameter(nonneg=True)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(data["A"] @ x - data["b"]) / 2 + mu * cp.norm1(x)))
    for k in TIMED:
        mu.value = data["mu"][k]
        problem.solve(warm_start=True)


def make_fits(rng, scale, points=250):
    """Each curve has its own truth and noise. All start from the same guess."""
    curves = [make_peaks(rng, 1, points=points) for _ in range(max(int(10_000 * scale), 4))]
    guess = np.mean([curve["guess"] for curve in curves], axis=0)
    return {"t": curves[0]["t"], "y": np.array([curve["y"] for curve in curves]), "guess": guess}


def fits_objective(data, P):
    return geometric_mean((peaks_residual(P.T[..., None], data) ** 2).sum(axis=1))


def two_peaks(t, a, k, h1, c1, w1, h2, c2, w2):
    return a * np.exp(-k * t) + h1 * np.exp(-(((t - c1) / w1) ** 2)) + h2 * np.exp(-(((t - c2) / w2) ** 2))


def curve_fit_loop(data, tolerance):
    settings = tolerances(tolerance) if tolerance else {}
    return np.array([curve_fit(two_peaks, data["t"], y, data["guess"], **settings)[0] for y in data["y"]])


def curve_fit_halves(data, tolerance):
    """What two processes can gain on this machine at best."""
    from loky import get_reusable_executor

    halves = [data | {"y": half} for half in np.array_split(data["y"], 2)]
    return np.vstack(list(get_reusable_executor(2).map(curve_fit_loop, halves, [tolerance] * 2)))


FITS = partial(swept, PEAKS, "y", "p")
ROWS = {
    "lasso_path": Row(
        make_path,
        path_objective,
        Contender("plainopt", partial(swept, LASSO, "mu", "x")),
        [
            Contender("scikit-learn", sklearn_path, 2, down_to(1e-8)),
            Contender("celer", celer_path, 2, down_to(1e-8)),
            Contender("CVXPY", cvxpy_path, 50, DEFAULT, single=True, share=len(TIMED) / POINTS),
        ],
    ),
    "many_fits": Row(
        make_fits,
        fits_objective,
        Contender("plainopt", partial(on_one_thread, FITS), ladder=down_to(1e-6)),
        [
            Contender("curve_fit", partial(on_one_thread, curve_fit_loop), 2, down_to(1e-8)),
            Contender("curve_fit, by default", partial(on_one_thread, curve_fit_loop), ladder=DEFAULT),
            Contender("curve_fit, two workers", curve_fit_halves, ladder=down_to(1e-8)),
            Contender("plainopt, two workers", partial(FITS, workers=2), ladder=down_to(1e-6)),
        ],
    ),
}
