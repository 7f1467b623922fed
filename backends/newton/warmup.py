"""Ways to a point near the answer that are much cheaper than full steps. Nothing rests on them but time."""

from __future__ import annotations

import numpy as np

from plainopt.backends.newton.damped import levenberg_marquardt
from plainopt.backends.newton.lines import LimitedMemory, wolfe
from plainopt.backends.newton.progress import Progress, Stop
from plainopt.backends.numerics.fits import FitFunction
from plainopt.backends.numerics.functions import SmoothFunction
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.optimality import newton_step
from plainopt.dsl.core.matrix import Array

MANY = 200  # With this many unknowns in each row, a Newton step costs as much as dozens of gradients.
MOST_SINGLE_STEPS = 3


def warmed_up(
    job: Job, function: FitFunction | SmoothFunction, start: Array, progress: Progress
) -> tuple[Array, float] | None:
    """The point, and the damping to go on with."""
    if isinstance(function, FitFunction) and function.sample is not None:
        return None if (x := _from_sample(job, function, function.sample, start, progress)) is None else (x, 1e-9)
    if isinstance(function, SmoothFunction) and function.solves:  # Its Hessian costs a gradient for each unknown.
        return _by_gradients(function, start, progress, 10 * function.n), 1e-6
    if function.storage == "products" or (function.widest >= MANY and function.storage == "dense"):
        return _by_gradients(
            function.smooth, start, progress, 50_000 if function.storage == "products" else function.n // 2
        ), 1e-6
    return None


def _from_sample(
    job: Job, function: FitFunction, sample: FitFunction, start: Array, progress: Progress
) -> Array | None:
    """The fit to a sample of the rows; then steps on all of them in single precision."""
    rough, bounds, before = Progress(job, sample, progress.bounds, 0), progress.bounds, sample.cost(start)
    rough.goal, rough.most, rough.watch = 1e-2 / sample.fit.count, 200, None
    try:
        point = levenberg_marquardt(sample, start, rough)
    except Stop:
        return None
    if point.model.ill_conditioned():  # The sample has missed a narrow feature.
        return None
    x, single = point.x, FitFunction(function.fit, function.values, single=True) if not function.fit.listed else None
    for own in filter(None, (function, single)):
        own.trust_curvature(near=True)
    for _ in range(MOST_SINGLE_STEPS if single else 0):
        assert single
        there = single.at(x.astype(np.float32).astype(float))
        # Data with a large offset do not survive single precision, and then the costs disagree.
        if not there.is_finite or not 0.8 < there.cost / (point.cost or np.inf) < 1.25:
            break
        step, gain = newton_step(there, bounds)
        if not gain < 0.05 * there.cost:
            break
        x = bounds.clip(there.x + step)
        if 1e-2 * (gain / there.cost) ** 2 <= progress.goal:
            break
    if function.cost(x) <= 2 * before:
        return x
    function.trust_curvature(near=False)
    return None


def _by_gradients(function: SmoothFunction, start: Array, progress: Progress, most: int) -> Array:
    """L-BFGS steps, for as long as they promise a gain that matters."""
    here, bounds, direction = progress.begin(function.at(start)), progress.bounds, LimitedMemory()
    for _ in range(most):
        d = direction(here, bounds)
        promised = -0.5 * float(here.gradient @ d)
        if not promised > (0.01 * progress.goal * here.size if direction.pairs else 0):
            break
        if not (t := wolfe(here, d, bounds)):
            break
        progress.allow(here)
        here = progress.advance(here, function.at(bounds.clip(here.x + t * d)), np.inf, t)
    return here.x
