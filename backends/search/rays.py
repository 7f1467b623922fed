"""Whether a search's best point is only a place on a ray along which the objective improves for ever."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from plainopt.backends.numerics.certificate import NEIGHBOURS
from plainopt.backends.numerics.job import Candidate, Job, Status
from plainopt.backends.numerics.optimality import NO_MINIMUM, ROUNDING
from plainopt.dsl.calculus.derivatives import gradient, magnitude
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.form import Condition, Cone, sum_of

NEAR, FAR = (0.25, 0.5), (2, 10, 1e3, 1e6, 1e12, 1e24)  # In lengths of the way.
LARGEST = 1e60  # Unknowns beyond this are drawn back, so that the ray has room before overflow.
MOST_VARIABLES = 8  # That are each tried alone.


def holds(job: Job, conditions: Sequence[Condition], x: Array) -> bool:
    """With room to spare for the check."""
    at = job.structure.form.layout.at(job.values, x)
    for _, argument, cone, _, _ in conditions:
        excess, size = at(argument), at(magnitude(argument, deep=True))
        if cone is Cone.NEGATIVE_SEMIDEFINITE:
            excess, size = np.linalg.eigvalsh(excess), size.max()
        allowed = 0.1 * job.options.tolerance * np.maximum(size, NEIGHBOURS * size.max())
        if not ((np.abs(excess) if cone is Cone.ZERO else excess) <= allowed).all():
            return False
    return True


def unless_endless(job: Job, found: Candidate, movable: Array | bool = True) -> Candidate:
    """The candidate, or a failure that names the cause."""
    if found.x is None or found.proven or found.stopped or not np.any(movable):
        return found
    sizes = np.abs(found.x)
    x = np.where(sizes > LARGEST, found.x / sizes.max() * LARGEST, found.x)
    if any(_is_endless(job, x, way) for way in _ways(job, x, movable)):
        return replace(found, status=Status.FAILED, heuristic=True, warnings=[NO_MINIMUM])
    return found


def _ways(job: Job, x: Array, movable: Array | bool) -> Iterator[Array]:
    """What has run away is large; what has not begun to has a slope. Nothing moves towards a bound."""
    layout, ways = job.structure.form.layout, [x, -x]
    if linear := [term for term in job.structure.terms if term.node.degree == 1]:
        ways.append(-layout.at(job.values, x)(gradient(sum_of(linear), layout.variables)))
    parts = [layout.pack({node: 1.0}) for node in layout.variables[:MOST_VARIABLES]]
    seen = set()
    for whole in ways:
        whole = whole * (movable & np.isinf(np.where(whole > 0, job.box.upper, job.box.lower)))
        for part in (True, np.abs(whole) > 1e-3 * np.abs(whole).max(), *parts):
            if (way := whole * part + 0.0).any() and (key := way.tobytes()) not in seen:
                seen.add(key)
                yield way


def _trend(job: Job, before: Values, after: Values) -> int:
    """The sign of the objective's change, taken entry by entry, so that what stays does not hide a faint fall."""
    change = size = 0.0
    for weight, node in job.structure.terms:
        old, new = (job.values(weight) * at(node) for at in (before, after))
        change, size = change + float(np.sum(new - old)), size + float(np.sum(np.abs(old) * (new != old)))
    return -1 if change < -ROUNDING * size else 0 if change <= ROUNDING * size else 1


def _is_endless(job: Job, x: Array, way: Array) -> bool:
    """The objective falls at first and never rises. It may seem to level off, unless a kink can make it truly level."""
    structure, layout = job.structure, job.structure.form.layout
    conditions = structure.form.general
    has_kink = any(node.op.kink and node.op.differentiable for _, node in structure.atoms)
    before = layout.at(job.values, x)
    for distance in (*NEAR, *FAR):
        point = x + distance * way
        trend = _trend(job, before, after := layout.at(job.values, point))
        if trend > (-1 if has_kink or distance in NEAR else 0) or not holds(job, conditions, point):
            return False
        if (before := after)(structure.form.objective) == -math.inf:
            break
    return True
