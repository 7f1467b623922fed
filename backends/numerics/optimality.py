"""How far a point of a smooth function is from a minimum within bounds. Engines stop on this, and the check uses it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from plainopt.backends.numerics.functions import Point
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.quadratics import EPSILON, FLAT, TINY, Newton, Quadratic
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.model.problem import OBJECTIVE, Reason

ROUNDING = 16 * EPSILON  # Of a cost, against the sizes of its terms.
MOST_PROBES, STRIDES, MOST_CORRECTIONS = 6, 12, 4
RUNGS = 10 ** np.linspace(0.5, 15, 30)
REACH = 1e-6  # The share of the cost that doubling an unknown must gain, if it is to count.
NO_MINIMUM = Reason(
    OBJECTIVE,
    "keeps improving as the variables grow without limit, so no point is optimal: it is unbounded, or only approaches"
    " its infimum, as on separable data. Add a bound or a penalty",
)


class Bounds:
    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower, self.upper = lower, upper
        self.any = bool(np.count_nonzero(lower > -np.inf) or np.count_nonzero(upper < np.inf))

    def clip(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, self.lower), self.upper) if self.any else x

    def free(self, point: Point) -> Array | None:
        """The unknowns that the gradient does not press against a bound; None for all."""
        if not self.any:
            return None
        x, g = point.x, point.gradient
        held = ((x <= self.lower) & (g > 0)) | ((x >= self.upper) & (g < 0)) | (self.lower == self.upper)
        return ~held if held.any() else None


def job_bounds(job: Job) -> Bounds:
    form = job.structure.form
    return job.values.finding((Bounds, form), form.limits, lambda: Bounds(job.box.lower, job.box.upper))


def within(model: Quadratic, free: Array | None) -> Quadratic:
    return model if free is None else model.restricted(free, np.zeros(len(free)))


def spread(vector: Array, free: Array | None) -> Array:
    if free is None:
        return vector
    whole = np.zeros(len(free))
    whole[free] = vector
    return whole


def newton_step(point: Point, bounds: Bounds) -> Newton:
    if "newton" not in point.memo:
        free = bounds.free(point)
        if free is not None and not free.any():
            point.memo["newton"] = Newton(np.zeros(len(free)), 0.0)
        else:
            model = within(point.model, free)
            step, decrement = _within_reach(point, model, free) if point.function.may_recede else model.newton()
            point.memo["newton"] = Newton(spread(step, free), decrement)
    return point.memo["newton"]  # type: ignore[no-any-return]


def _within_reach(point: Point, model: Quadratic, free: Array | None) -> Newton:
    """The step is held to about the unknowns' own size.

    Among many thousands, a few may have their best value at infinity, as the far points of a scene do. The linear model
    promises a gain beyond that, which no step can have.
    """
    x = point.x if free is None else point.x[free]
    damping = np.clip(REACH * point.size / (x * x + TINY), 1e-14 * model.diagonal, REACH * model.diagonal) + 1e-100
    step = model.step(damping)
    return model.newton() if step is None else Newton(step, model.gain(step))


def rounding(point: Point) -> float:
    """The gain that moving every unknown by a few units in its last place would account for."""
    if "rounding" not in point.memo:
        move = EPSILON * float(np.abs(point.x).dot(np.sqrt(np.abs(point.model.diagonal))))
        point.memo["rounding"] = 8 * move * move if move < math.inf else math.nan  # Overflow must excuse nothing.
    return point.memo["rounding"]  # type: ignore[no-any-return]


def optimality(point: Point, bounds: Bounds) -> float:
    """The share of the cost that a Newton step would still remove. No change of units alters it."""
    if "optimality" not in point.memo:
        gain = newton_step(point, bounds).decrement
        gain = 0.0 if gain <= 1e-30 * point.size and rounding(point) >= 0 else gain - rounding(point)
        point.memo["optimality"] = (
            0.0 if gain <= 0 else gain / point.size if gain < math.inf and point.size else math.inf
        )
    return point.memo["optimality"]  # type: ignore[no-any-return]


def way_down(point: Point, bounds: Bounds, job: Job) -> Array | None:
    """A lower point near one where the steps have ended, if that is a saddle, a maximum, an inflection or a plateau."""
    if "way down" not in point.memo:
        found = None
        if walks := _doubtful_walks(point, bounds, job):
            # What a last Newton step would gain anyway is no sign of a saddle.
            owed = newton_step(point, bounds).decrement if optimality(point, bounds) <= job.options.tolerance else 0
            lower = point.cost - 4 * (ROUNDING * point.size + owed) - rounding(point)
            found = next((x for walk in walks if (x := _descent(point, bounds, walk, lower)) is not None), None)
        point.memo["way down"], point.function.last = found, point  # So that the check need not walk again.
    return point.memo["way down"]  # type: ignore[no-any-return]


def _doubtful_walks(point: Point, bounds: Bounds, job: Job) -> list[Iterator[Array]]:
    x, free, structure = point.x, bounds.free(point), job.structure
    at_zero = structure.bounded_below and not structure.constrained and point.cost <= rounding(point)
    if at_zero or (free is not None and not free.any()):
        return []
    curvature = within(point.function.curvature(point), free)
    flat = curvature.flat_directions()
    kinks = any(node.op.kink for _, node in structure.atoms)
    if not (flat or kinks) and optimality(point, bounds) <= job.options.tolerance:
        return _through_zero(point)
    # A third derivative may show along a mixture of flat directions only, and a kink in any direction.
    random = np.random.default_rng(0)
    mixtures = [spread(random.standard_normal(len(flat)) @ np.array(flat), free) for _ in range(3 * (len(flat) > 1))]
    anywhere = [random.standard_normal(len(x)) * np.where(x == 0, 1, x) for _ in range(3 * kinks)]
    lines = [spread(direction, free) for direction in flat[:MOST_PROBES]] + mixtures + anywhere
    ways = [way for line in lines for way in (line, -line)]
    if (inwards := 1.0 * (x <= bounds.lower) - (x >= bounds.upper)).any():  # A product needs all its factors to move.
        ways += [np.where(inwards, inwards * np.abs(mixture), mixture) for mixture in mixtures]
    walks = [_strides(x, way) for way in ways] + _through_zero(point)
    walks += [] if structure.constrained else _off_the_plateau(point)
    if flat and (inverse := curvature.stiff_inverse()):
        walks += [_along_the_floor(point, bounds, inverse, _strides(x, way)) for way in ways]
    return walks


def _strides(x: Array, way: Array) -> Iterator[Array]:
    shortest = 1e-6 / np.abs(way / np.where(x == 0, 1, x)).max()
    longest = 10 / np.abs(way / np.maximum(np.abs(x), 1)).max()
    for length in shortest * (longest / shortest) ** np.linspace(0, 1, STRIDES):
        yield x + length * way


def _along_the_floor(
    point: Point, bounds: Bounds, inverse: Callable[[Array], Array], walk: Iterator[Array]
) -> Iterator[Array]:
    """The walk, with each point brought down by Newton steps in the stiff directions, so that it follows a curve."""
    function, free = point.function, bounds.free(point)
    for x in map(bounds.clip, walk):
        rise = side = function.cost(x) - point.cost
        for _ in range(MOST_CORRECTIONS):
            if not (abs(rise) > ROUNDING * point.size and (there := function.at(x)).is_finite):
                break
            trial = bounds.clip(x - spread(inverse(there.gradient if free is None else there.gradient[free]), free))
            if not (left := function.cost(trial) - point.cost) < rise:
                break
            x, rise, before = trial, left, rise
            if before - rise < 0.1 * abs(before):
                break
        if not 0 <= rise < FLAT * side:  # So little may be what the steps have left, and must not end the walk.
            yield x


def _faint(point: Point) -> tuple[Array, Array]:
    """The unknowns that the cost has lost sight of, and the size of each unknown."""
    if "faint" not in point.memo:
        unit = point.x + (point.x == 0)
        point.memo["faint"] = (np.abs(point.model.diagonal * unit * unit) <= FLAT * point.size).nonzero()[0], unit
    return point.memo["faint"]  # type: ignore[no-any-return]


def on_plateau(point: Point) -> bool:
    """Whether a fit that has residuals left responds to none of its unknowns, so that rounding hides its slope."""
    faint, unit = _faint(point)
    if len(faint) < len(unit) or point.cost <= rounding(point):
        return False
    near = (point.function.cost(point.x + share * unit) for share in (0.1, -0.1))
    return all(abs(cost - point.cost) <= ROUNDING * point.size for cost in near)


def _through_zero(point: Point) -> list[Iterator[Array]]:
    """Steps towards an inflection at 0, as of x⁵, end short of it, where the curvature is faint but positive."""
    x, faint = point.x, _faint(point)[0]
    if not (len(faint) and len(faint := faint[x[faint] != 0])):
        return []
    groups = [*faint[:MOST_PROBES], *[faint] * (len(faint) > 1)]
    return [_strides(x, np.where(np.isin(np.arange(len(x)), group), -np.sign(x), 0)) for group in groups]


def _off_the_plateau(point: Point) -> list[Iterator[Array]]:
    """A faint unknown, like a rate in the wrong units, is tried at other magnitudes."""
    x, (faint, unit) = point.x, _faint(point)

    def ladder(k: int, rungs: Array) -> Iterator[Array]:
        for rung in rungs:
            yield np.where(np.arange(len(x)) == k, rung * unit[k], x)

    return [ladder(k, rungs) for k in faint[:MOST_PROBES] for rungs in (1 / RUNGS if x[k] else -RUNGS, RUNGS)]


def _descent(point: Point, bounds: Bounds, walk: Iterator[Array], lower: float) -> Array | None:
    """Follows the walk until the cost has clearly risen, or has clearly fallen and falls no further."""
    best, least = None, lower
    for trial in map(bounds.clip, walk):
        if (value := point.function.cost(trial)) < least:
            best, least = trial, value
        elif best is not None or value > 2 * point.cost - lower:
            break
    return best


def runs_away(point: Point, bounds: Bounds, step: Array) -> bool:
    """Whether the cost never rises again along the step, however far it is followed."""
    x = point.x
    if not np.count_nonzero(np.abs(step) > 1e-4 * np.abs(x)):
        return False
    length = np.abs(step).max()
    reach = max(np.abs(x[np.abs(step) > 1e-3 * length]).max(initial=0), length)
    if not length > 1e-4 * reach:
        return False
    ray, last = np.where(np.abs(step) > 1e-9 * length, step, 0) * (reach / length), point.cost
    for distance in (1, 10, 1e3, 1e6, *[1e6 / reach] * bool(reach < 1)):
        trial = x + distance * ray
        if not np.array_equal(bounds.clip(trial), trial):
            return False
        if not (value := point.function.value(trial)) <= last + ROUNDING * max(point.size, abs(last)):
            return False
        if (last := value) == -math.inf:
            break
    return True
