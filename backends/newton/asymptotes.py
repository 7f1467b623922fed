"""Whether a fit has drifted so far that rounding hides some of its unknowns, as when a peak widens to a constant.

There the Jacobian has lost rank. An analytic model that has too many unknowns lacks that rank everywhere, and at a true
singular minimum, such as two equal rates, any small move restores it. Only on an asymptote is the rank missing all
around the point, and present elsewhere.
"""

from __future__ import annotations

import numpy as np

from plainopt.backends.numerics.fits import FitFunction, objective_function
from plainopt.backends.numerics.functions import Point
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.optimality import Bounds, rounding
from plainopt.backends.numerics.quadratics import FLAT, Dense
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.model.problem import OBJECTIVE, Reason

NUDGES = (1e-2, 1e-4)
POWERS = (0, 1 / 64, 1 / 16, 1 / 4)  # Each brings every unknown's size nearer to 1.
SHRINKS = (1e-2, 1e-4)  # Of the start, which may itself saturate a sigmoid.
LEVELS_OFF = Reason(
    OBJECTIVE,
    "has levelled off on an asymptote, where some variables no longer change the fit, so this is no proven minimum."
    " Give starts nearer to the data, or bounds",
)


def on_asymptote(job: Job, point: Point, start: Array, bounds: Bounds) -> bool:
    function, x = job.shared(objective_function), point.x
    if not (job.structure.nonconvex and isinstance(function, FitFunction) and point.is_finite):
        return False
    point = function.sharpen(function.at(x))
    if not (isinstance(point.model, Dense) and point.is_finite and point.model.flat_directions()):
        return False
    if point.cost <= rounding(point) or any(node.op.kink for _, node in job.structure.atoms):
        return False

    def rank(x: Array, least: float) -> int:
        if not job.seconds_left:
            return 0
        there, function.last = function.at(bounds.clip(x)), point
        if not (there.is_finite and isinstance(there.model, Dense) and np.isfinite(there.model.diagonal).all()):
            return 0
        spectrum = there.model.spectrum()
        return int(np.count_nonzero(spectrum.eigenvalues > max(least, spectrum.noise)))

    if not 0 < (here := rank(x, 0)) < len(x):  # The check has its own words for a fit that nothing changes.
        return False
    unit, shares = np.where(x == 0, 1, x), np.random.default_rng(0).uniform(0.2, 1, len(x))
    way = np.where(x >= bounds.upper, -1, 1) * shares * np.abs(unit)
    around = max(here, *(rank(x + nudge * way, 0) for nudge in NUDGES))
    if not function.cheap:  # Each rank costs as much as several steps.
        return around < len(x) and rank(start, FLAT) > around
    elsewhere = [start, *(np.sign(unit) * np.abs(unit) ** power * (1 + shares) for power in POWERS)]
    elsewhere += [share * (1 + shares) * start for share in SHRINKS]
    return around < len(x) and any(rank(other, FLAT) > around for other in elsewhere)
