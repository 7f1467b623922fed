"""Where a local method begins."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from plainopt.backends.numerics.functions import Function
from plainopt.backends.numerics.job import Job
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node

MOST_DRAWS = 60
NUDGE = 1e-3
VAST, TAME = 1e30, 1e10  # A draw that costs so much gives way to the first within this factor of the cheapest.
SPREADS = (1.0, 3.0, 1.0, 0.3, 10.0)  # Further starts take turns at these, so that near and far basins are both met.


class BadStart(Exception):
    """The objective or a constraint is not finite at these values of the variables."""

    def __init__(self, variables: dict[Node, Array]) -> None:
        super().__init__()
        self.variables = variables


def _guesses(job: Job, number: int) -> Iterator[Array]:
    """The first start keeps what the model gives. The others are seeded, and as large as what it gives."""
    form, box = job.structure.form, job.box
    written = {c.node: c.of(job.values(c.variable.start)) for c in form.coordinates if c.variable.start is not None}
    given = form.layout.pack(written, math.nan)
    absent = np.isnan(given)
    x = np.minimum(np.maximum(given, box.lower), box.upper)
    if not (number or np.count_nonzero(absent)):
        yield x
        return
    for draw in range(MOST_DRAWS):
        plain = not (number or draw or job.structure.nonconvex)
        drawn = np.clip(0.0, box.lower, box.upper) if plain else _drawn(job, given, number, draw)
        yield drawn if number else np.where(absent, drawn, x)


def first_guess(job: Job) -> Array:
    """It is the first start, unless its cost is `VAST` or not finite."""
    form = job.structure.form
    return job.values.finding((first_guess, form), form.limits, lambda: next(_guesses(job, 0)))


def start(job: Job, number: int, function: Function | None) -> Array:
    found: list[tuple[float, Array]] = []
    guesses = _guesses(job, number)
    for x in guesses if number else chain([first_guess(job).copy()], islice(guesses, 1, None)):
        if (cost := _cost(job, x, function)) < math.inf:
            found.append((cost, x))
        if found and found[0][0] < VAST:
            return found[0][1]
    if found:
        least = min(cost for cost, _ in found)
        return next(x for cost, x in found if cost <= TAME * max(least, 1))
    raise BadStart(job.structure.form.variables(x, job.values))


def _drawn(job: Job, given: Array, number: int, draw: int) -> Array:
    lower, upper, layout = job.box.lower, job.box.upper, job.structure.form.layout
    random = np.random.default_rng([job.options.seed, number, draw])
    size = np.where(np.isnan(given) | (given == 0), 1, given)
    if number == 0 and draw % 3 < 2:
        # A few named parameters are most often positive. Many alike, such as weights, must differ in sign.
        many = layout.pack({node: node.size > 8 and not draw for node in layout.variables}) == 1
        x = np.where(many, 0.5 * random.standard_normal(len(size)), random.uniform(0.5, 1.5, len(size)))
        x *= 10.0 ** ((draw // 3 + 1) // 2 * (1 if draw // 3 % 2 == 0 else -1))
    elif number % 2 == 0 and number and not np.isnan(given).all():
        x = size * np.exp(random.standard_normal(len(size)))
    else:
        x = size * random.standard_normal(len(size)) * SPREADS[(number + draw) % len(SPREADS)]
    share, width = random.uniform(0.05, 0.95, len(x)), upper - lower
    # Between bounds that are not far apart, anywhere is as good a guess as any other.
    narrow = width <= 100 * np.maximum(np.abs(size), np.minimum(np.abs(lower), np.abs(upper)))
    reach = np.minimum(share * width, np.abs(x) * np.maximum(1, 0.1 * np.abs(np.where(x <= lower, lower, upper))))
    mended = np.where(x <= lower, lower + reach, np.where(x >= upper, upper - reach, x))
    return np.where(narrow & np.isfinite(width) & ((number > 0) | (mended != x)), lower + share * width, mended)


def nudged(job: Job, x: Array) -> Array:
    """At 0, `sqrt(x)` and `x * log(x)` have a value but no slope. A point just inside the bounds has both."""
    lower, upper = job.box.lower, job.box.upper
    step = NUDGE * np.maximum(np.abs(x), np.minimum(upper - lower, 1))
    return np.asarray(np.clip(np.where(x >= upper, x - step, x + step), lower, upper))


def _cost(job: Job, x: Array, function: Function | None) -> float:
    """Infinite where the objective or a constraint is not finite."""
    form = job.structure.form
    if function is not None:
        return function.rough_cost(x)
    at = form.layout.at(job.values, x)
    finite = all(np.isfinite(at(node)).all() for node in (form.objective, *(c.argument for c in form.conditions)))
    return float(at(form.objective)) if finite else math.inf
