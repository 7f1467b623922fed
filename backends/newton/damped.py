"""Levenberg and Marquardt's method. On a fit the model is Gauss-Newton's; with the true Hessian it is damped Newton.

Each step minimises the local model with μD added to its matrix, where D holds the largest diagonal seen so far, so
that units do not matter (Moré, 1978). μ follows the ratio ρ of the actual to the promised gain (Nielsen, 1999).
"""

from __future__ import annotations

import math

import numpy as np

from plainopt.backends.newton.progress import Progress
from plainopt.backends.numerics.fits import FitFunction
from plainopt.backends.numerics.functions import Function, Point
from plainopt.backends.numerics.optimality import ROUNDING, Bounds, newton_step, spread
from plainopt.dsl.core.matrix import Array

INITIAL_DAMPING = 1e-3
LEAST_DAMPING = 1e-30
FASTEST_SHRINK = 0.1  # One good step cuts the damping to no less than this share.
FIRST_GROWTH = 2.0  # Doubled after each rejection in a row.
NEAR = 0.05  # A robust fit whose step gains less than this share of its cost can trust its losses' curvature.
MOST_ROUNDS = 8  # Of holding unknowns at the bounds that a step would cross.
MOST_POLISH = 60


def levenberg_marquardt(function: Function, start: Array, progress: Progress, mu: float = INITIAL_DAMPING) -> Point:
    bounds = progress.bounds
    robust = function if isinstance(function, FitFunction) and function.fit.robust else None
    here = progress.begin(function.at(start))
    scale, nu = _scale(here), FIRST_GROWTH
    while math.isfinite(here.gradient.sum()):
        trial = bounded_step(here, bounds, mu * scale)
        promised = -math.inf if trial is None else here.model.gain(trial - here.x)
        unseen = abs(promised) <= ROUNDING * here.size
        if (promised >= 0 and progress.may_be_done(here, promised)) or unseen:
            if (sharper := function.sharpen(here)) is not here:
                here = sharper
                continue
            if progress.is_done(here):
                break
            if unseen:
                if nu > FIRST_GROWTH or mu <= LEAST_DAMPING or progress.figure(here) <= 100 * ROUNDING:
                    return polish(here, progress)
                mu /= 1000  # It is the damping alone that keeps the step so short.
                continue
        progress.allow(here)
        rho = (here.cost - function.cost(trial)) / promised if trial is not None and promised > 0 else -1
        if robust:
            robust.trust_curvature(near=rho > 0.5 and promised < NEAR * here.size)
        if rho > 1e-4 and trial is not None and math.isfinite((there := function.at(trial)).gradient.sum()):
            here = progress.advance(here, there, promised)
            scale = np.maximum(scale, np.abs(here.model.diagonal))
            mu, nu = max(mu * max(FASTEST_SHRINK, 1 - (2 * min(rho, 1) - 1) ** 3), LEAST_DAMPING), FIRST_GROWTH
        elif mu > 1e30:
            return polish(function.sharpen(here), progress)
        else:
            mu, nu = max(mu * nu, _shortening(here, trial, scale) if promised > 0 else 1e-12), 2 * nu
    return here


def _scale(point: Point) -> Array:
    """Where the model has no curvature yet, the gradient or the cost over a unit step stands in."""
    diagonal, unit = np.abs(point.model.diagonal), np.maximum(np.abs(point.x), 1)
    if diagonal.all():
        return np.asarray(diagonal)
    return np.where(
        diagonal > 0,
        diagonal,
        np.where(point.gradient == 0, 1e-6 * (point.size or 1) / unit, np.abs(point.gradient)) / unit,
    )


def _shortening(point: Point, trial: Array | None, scale: Array) -> float:
    """A damping that begins to tell on this step. Any less would only repeat it."""
    assert trial is not None
    step = trial - point.x
    return float(-0.1 * (point.gradient @ step) / (step @ (scale * step)))


def bounded_step(point: Point, bounds: Bounds, damping: Array) -> Array | None:
    """The point that the damped step leads to. Unknowns that would cross a bound stop on it, and the rest adapt."""
    x, model = point.x, point.model
    if not bounds.any:
        return None if (step := model.step(damping)) is None else x + step
    free, base = bounds.free(point), x
    best, most = None, -math.inf
    for _ in range(MOST_ROUNDS):
        if free is not None and not free.any():
            return base if best is None else best
        step = model.step(damping) if free is None else model.restricted(free, base - x).step(damping[free])
        if step is None:
            break
        aim = base + spread(step, free)
        trial = bounds.clip(aim)
        if not (crossed := trial != aim).any() and best is None:
            return trial
        if (gain := model.gain(trial - x)) > most:
            best, most = trial, gain
        if not crossed.any():
            break
        free, base = ~crossed if free is None else free & ~crossed, np.where(crossed, trial, base)
    return best


def polish(here: Point, progress: Progress) -> Point:
    """Undamped steps, once the cost can no longer tell better from worse but the gradient still can."""
    function, bounds = here.function, progress.bounds
    for _ in range(MOST_POLISH if function.cheap else 3):
        step, decrement = newton_step(here, bounds)
        if (
            progress.is_done(here)
            or not function.cost(trial := bounds.clip(here.x + step)) <= here.cost + 1e-9 * here.size
        ):
            break
        there = function.at(trial)
        if not (math.isfinite(there.gradient.sum()) and newton_step(there, bounds).decrement < decrement):
            break
        here = there
    return here
