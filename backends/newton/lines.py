"""Methods that choose a direction, and then how far to go along it: the textbook ones, and L-BFGS."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from plainopt.backends.newton.damped import polish
from plainopt.backends.newton.progress import Progress, Stop
from plainopt.backends.numerics.functions import Function, Point
from plainopt.backends.numerics.optimality import ROUNDING, Bounds, newton_step, spread, within
from plainopt.backends.numerics.secants import Secants
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.model.problem import OBJECTIVE, Reason

Direction = Callable[[Point, Bounds], Array]
StepRule = Callable[[Point, Array, Bounds], float]

ARMIJO_SHARE, BACKTRACK = 0.25, 0.5  # A step must gain this share of what the slope promises, or it is cut to that.
WOLFE_GAIN, WOLFE_SLOPE = 1e-4, 0.9
DIVERGES = Reason(OBJECTIVE, "is no longer finite after a step of the given length; try a shorter `step`")


def descend(function: Function, start: Array, progress: Progress, direction: Direction, rule: StepRule) -> Point:
    bounds = progress.bounds
    here, gained = progress.begin(function.at(start)), math.inf
    second_order = direction in (newton_direction, gauss_newton_direction)
    while here.is_finite:
        if second_order or progress.may_be_done(here, gained):
            here = function.sharpen(here)
            if progress.is_done(here):
                break
        progress.allow(here)
        d = direction(here, bounds)
        t = rule(here, d, bounds)
        trial = bounds.clip(here.x + t * d)
        if not t or np.array_equal(trial, here.x):
            return polish(here, progress) if second_order else here
        if function.cost(trial) == math.inf:
            raise Stop(progress.best or here, DIVERGES)
        gained = abs(here.cost - (there := function.at(trial)).cost)
        here = progress.advance(here, there, gained, t)
    return here


def steepest(point: Point, bounds: Bounds) -> Array:
    free = bounds.free(point)
    return -point.gradient if free is None else -point.gradient * free


def gauss_newton_direction(point: Point, bounds: Bounds) -> Array:
    """−(JᵀJ)⁻¹Jᵀr."""
    return _downhill(newton_step(point, bounds).step, point, bounds)


def newton_direction(point: Point, bounds: Bounds) -> Array:
    """−H⁻¹g, with the least multiple of the diagonal added that makes H positive definite."""
    model = within(point.model, free := bounds.free(point))
    diagonal = np.abs(model.diagonal)
    diagonal = np.where(diagonal > 0, diagonal, diagonal.max(initial=0) or np.abs(model.gradient).max(initial=0) or 1)
    for shift in (0, *10.0 ** np.arange(-8, 20)):
        if (step := model.step(shift * diagonal)) is not None:
            return _downhill(spread(step, free), point, bounds)
    return steepest(point, bounds)


def _downhill(direction: Array, point: Point, bounds: Bounds) -> Array:
    """Without the parts that point out through a bound; the steepest way, if what is left leads nowhere."""
    if bounds.any:
        x = point.x
        direction = np.where(
            ((x <= bounds.lower) & (direction < 0)) | ((x >= bounds.upper) & (direction > 0)), 0, direction
        )
    return direction if direction @ point.gradient < 0 else steepest(point, bounds)


def armijo(point: Point, direction: Array, bounds: Bounds) -> float:
    t = 1.0
    while -t * (point.gradient @ direction) > ROUNDING * point.size and t > 1e-300:
        trial = bounds.clip(point.x + t * direction)
        slope = point.gradient @ (trial - point.x)
        if slope < 0 and point.function.cost(trial) <= point.cost + ARMIJO_SHARE * slope:
            return t
        t *= BACKTRACK
    return 0.0


def exact(point: Point, direction: Array, bounds: Bounds) -> float:
    """The first minimum along the line: where its slope is 0, which has more digits than where it is least."""
    from scipy.optimize import brentq

    def slope(t: float) -> float:
        there = point.function.at(bounds.clip(aim := point.x + t * direction))
        found = float(there.gradient @ (direction * (there.x == aim)))
        return (
            found
            if there.cost <= point.cost + ROUNDING * point.size and math.isfinite(found)
            else max(abs(first), found)
        )

    first = float(point.gradient @ direction)
    low, high = 0.0, armijo(point, direction, bounds)
    while high and slope(high) < 0:
        if high > 1e100:
            return high
        low, high = high, 2 * high
    return float(brentq(slope, low, high, xtol=1e-300, maxiter=200, disp=False)) if high else 0.0


def wolfe(point: Point, direction: Array, bounds: Bounds) -> float:
    """A step that gains enough, and after which the slope has flattened, so that L-BFGS learns a curvature."""
    function, slope = point.function, float(point.gradient @ direction)
    low, high, t = 0.0, math.inf, 1.0
    while -t * slope > ROUNDING * point.size and t < 1e100:
        trial = bounds.clip(aim := point.x + t * direction)
        gain = point.cost - function.cost(trial)
        if gain <= 0 or gain < -WOLFE_GAIN * (point.gradient @ (trial - point.x)):
            if low:
                break
            high, t = t, max(0.1 * t, 0.5 * slope * t * t / (gain + slope * t))  # The least of the parabola.
        elif high < math.inf or (trial != aim).any() or function.at(trial).gradient @ direction >= WOLFE_SLOPE * slope:
            return t
        else:
            low, t = t, 4 * t
    return low


class LimitedMemory(Secants):
    def __call__(self, point: Point, bounds: Bounds) -> Array:
        way = self.next(point.x, point.gradient, bounds.free(point))
        if self.pairs:
            return _downhill(way, point, bounds)
        length = float(np.linalg.norm(way)) or 1
        return way * (min(0.1 * (float(np.linalg.norm(point.x)) or 1), (point.size or math.inf) / length) / length)
