"""Levenberg and Marquardt's method. On a fit the model is Gauss-Newton's; with the true Hessian it is damped Newton.

Each step minimises the local model with μD added to its matrix, where D holds the largest diagonal seen so far, so
that units do not matter (Moré, 1978). μ follows the ratio ρ of the actual to the promised gain (Nielsen, 1999).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plainopt.backends.newton.progress import Progress
from plainopt.backends.numerics.fits import FitFunction
from plainopt.backends.numerics.functions import Function, Point
from plainopt.backends.numerics.optimality import ROUNDING, Bounds, newton_step, spread
from plainopt.backends.numerics.quadratics import TINY
from plainopt.dsl.core.matrix import Array

INITIAL_DAMPING = 1e-3
LEAST_DAMPING = 1e-30
FAINT = 1e-3  # An unknown has almost no effect if doubling it changes the cost by less than this share.
WELL_POSED = 1e-9  # Under more damping than this, it is not rounding that spoils a step.
FASTEST_SHRINK = 0.1  # One good step cuts the damping to no less than this share.
FIRST_GROWTH = 2.0  # Doubled after each rejection in a row.
NEAR = 0.05  # A robust fit whose step gains less than this share of its cost can trust its losses' curvature.
# A fit crawls if so many steps in a row each gain less than that share of its cost. A batch takes no more in all.
PATIENCE, SLOW = 30, 0.01
FITTED = 0.03  # Of the first cost. Above that it may be crossing a plateau, where Newton's steps would lead astray.
MOST_ROUNDS = 8  # Of holding unknowns at the bounds that a step would cross.
MOST_POLISH = 60
GOOD_ENOUGH = 0.7  # A step that gains less than this share of its promise is corrected,
HOPELESS = 1e3  # unless it raises the cost by this factor.
MOST_CORRECTIONS = 3
FORGETTING = 0.5  # Of D at each step, or a start on a steep slope would hold an unknown back for ever.
# A step after which the residuals have all but lost sight of an unknown has leapt onto a plateau, and is rejected,
# unless that keeps happening.
COLLAPSE, MOST_DOUBTS = 1e-3, 10


def levenberg_marquardt(
    function: Function,
    start: Array,
    progress: Progress,
    mu: float = INITIAL_DAMPING,
    *,
    wary: bool = False,
    hybrid: bool = False,
) -> Point:
    """If `wary`, an unknown that has almost no effect is damped by its size, and so cannot leap far away.

    A fit crawls where its residuals' own curvature matters. If `hybrid`, it then goes on with the true Hessian.
    """
    bounds, fit = progress.bounds, function if isinstance(function, FitFunction) else None
    here = progress.begin(function.at(start) if mu else function.sharpen(function.at(start)))
    scale, nu, doubts = _scale(here), FIRST_GROWTH, MOST_DOUBTS if fit else 0
    slow, first = 0, here.cost
    while here.is_finite:
        if hybrid and fit and slow >= PATIENCE and here.cost < FITTED * first:
            return levenberg_marquardt(fit, levenberg_marquardt(fit.smooth, here.x, progress).x, progress, mu)
        if progress.has_arrived(here) and function.sharpen(here) is here and progress.is_done(here):
            break
        if wary:
            scale = np.maximum(scale, FAINT * here.size / np.where(here.x == 0, np.inf, here.x * here.x + TINY))
        damping = mu * scale
        trial = bounded_step(here, bounds, damping)
        promised = -math.inf if trial is None else here.model.gain(trial - here.x)
        unseen = abs(promised) <= ROUNDING * here.size
        if unseen or (promised >= 0 and progress.may_be_done(here, promised)):
            if (sharper := function.sharpen(here)) is not here:
                here = sharper
                continue
            if progress.is_done(here):
                break
            if unseen and (nu > FIRST_GROWTH or mu <= LEAST_DAMPING or progress.figure(here) <= 100 * ROUNDING):
                return polish(here, progress)
            if unseen:  # It is the damping alone that keeps the step so short.
                mu /= 1000
                continue
        progress.allow(here)
        if fit and fit.fit.robust:
            fit.trust_curvature(near=nu == FIRST_GROWTH and promised < NEAR * here.size)
        there = _reached(here, trial, promised, bounds, damping) if trial is not None and promised > 0 else None
        rho = (here.cost - there.cost) / promised if there else 0
        if there and doubts and _collapses(here, there):
            there, doubts = None, doubts - 1
        if there:
            slow = slow + 1 if here.cost - there.cost < SLOW * here.size else 0
            here = progress.advance(here, there, promised)
            scale = remembered(scale, there.model.diagonal if fit else np.abs(there.model.diagonal))
            mu, nu = float(damping_after(mu, rho)), FIRST_GROWTH
            continue
        least = _shortening(here, trial, scale) if trial is not None and promised > 0 else 1e-12
        mu, nu = max(mu * nu, least), 2 * nu
        if mu < WELL_POSED:
            here = function.sharpen(here)
        if mu > 1e30:
            return polish(here, progress)
    return here


def remembered(scale: Array, diagonal: Array) -> Array:
    return np.maximum(FORGETTING * scale, diagonal)


def damping_after(mu: Any, rho: Any) -> Any:
    """Of a step that was accepted."""
    return np.maximum(mu * np.maximum(FASTEST_SHRINK, 1 - (2 * np.minimum(rho, 1) - 1) ** 3), LEAST_DAMPING)


def _reached(here: Point, trial: Array, promised: float, bounds: Bounds, damping: Array) -> Point | None:
    """The point that a step ends at, or None if it is rejected, as a step out of the domain is.

    In a curved valley a long step runs up the side. Further steps from there return to the floor, well ahead.
    """
    function, cost = here.function, here.function.cost(trial)
    for _ in range(int(function.cheap) if function.storage == "sparse" else MOST_CORRECTIONS):
        if not -HOPELESS * here.size < here.cost - cost < GOOD_ENOUGH * promised:
            break
        side = function.at(trial)
        if not side.is_finite or (x := bounded_step(side, bounds, damping)) is None or not function.cost(x) < cost:
            break
        trial, cost = x, function.cost(x)
        if cost - here.cost > 0.1 * (side.cost - here.cost):
            break
    return there if here.cost - cost > 1e-4 * promised and (there := function.at(trial)).is_finite else None


def _collapses(here: Point, there: Point) -> bool:
    least = COLLAPSE * there.cost / here.cost
    return bool(np.count_nonzero(there.model.diagonal < least * here.model.diagonal))


def _scale(point: Point) -> Array:
    """Where the model has no curvature yet, the gradient or the cost over a unit step stands in."""
    diagonal = np.abs(point.model.diagonal)
    if np.count_nonzero(diagonal) == len(diagonal):
        return np.asarray(diagonal)
    unit = np.maximum(np.abs(point.x), 1)
    return np.where(
        diagonal > 0,
        diagonal,
        np.where(point.gradient == 0, 1e-6 * (point.size or 1) / unit, np.abs(point.gradient)) / unit,
    )


def _shortening(point: Point, trial: Array, scale: Array) -> float:
    """A damping that begins to tell on this step. Any less would only repeat it."""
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
        if not (there.is_finite and newton_step(there, bounds).decrement < decrement):
            break
        here = there
    return here
