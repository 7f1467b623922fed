"""A model of two unknowns, seen from above: a linear one's feasible region, any other's contours and iterates."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from plainopt.backends import driver
from plainopt.backends.driver import conditioning
from plainopt.backends.driver.choice import BY_NAME
from plainopt.backends.driver.starts import BadStart
from plainopt.backends.driver.views.keeping import Kept
from plainopt.backends.driver.views.residuals import rests_on
from plainopt.backends.numerics.job import Job, Options
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import walk
from plainopt.dsl.structure.form import Cone

MOST_LINES = 200
MOST_STEPS, SECONDS = 1000, 1.0  # Of a path.
FINEST, COARSEST, MOST_WORK = 130, 24, 6e7  # Points on a side of the grid; and entries computed for all of them.
MARGIN = 0.18


class Region(NamedTuple):
    """Each line is a·x <= b, of a constraint's id and entry. `window` has a row `[low, high]` for each unknown."""

    lines: list[tuple[Array, float, int, int]]
    corners: Array
    excluded: list[Array]  # If there is no region: what each constraint and bound rules out.
    window: Array
    costs: Array
    sides: tuple[Array, Array]

    def holds(self, points: Array) -> Array:
        return _inside(points, *self.sides)


def _inside(points: Array, A: Array, b: Array) -> Array:
    return np.asarray((points @ A.T - b <= 1e-9 * (np.abs(points) @ np.abs(A.T) + np.abs(b))).all(axis=1))


class Path(NamedTuple):
    method: str
    points: Array
    is_whole: bool


class Landscape(NamedTuple):
    """`excess` is positive where an inequality fails; each of `equations` is 0 along a constraint."""

    xs: Array
    ys: Array
    cost: Array
    excess: Array
    equations: list[Array]
    paths: list[Path]


def is_plane(kept: Kept) -> bool:
    form = kept.structure.form
    if form.layout.size != 2 or kept.structure.semidefinite:
        return False
    limits = [side for c in form.coordinates for side in (c.variable.lower, c.variable.upper, c.variable.start) if side]
    plain = all(c.node is c.variable.node for c in form.coordinates)
    return plain and rests_on([form.objective, *(c.argument for c in form.conditions), *limits], kept.values)


def region(kept: Kept) -> Region | None:
    form = kept.structure.form
    if kept.structure.atoms or sum(c.argument.size for c in form.conditions) > MOST_LINES:
        return None
    (costs, _), *maps = Jacobians(form.layout, kept.values).affine(
        [form.objective, *(c.argument for c in form.conditions)]
    )
    lines, sides = [], []
    for condition, (matrix, offset) in zip(form.conditions, maps):
        for entry, (a, b) in enumerate(zip(matrix.dense(), -offset)):
            lines += [(a, float(b), condition.id, entry)] if a.any() else []
            sides += [(a, b), (-a, -b)] if condition.cone is Cone.ZERO else [(a, b)]
    for unit, low, high in zip(np.eye(2), *form.bounds(kept.values)):
        sides += [(a, b) for a, b in ((-unit, -low), (unit, high)) if math.isfinite(b)]
    A, b = np.array([a for a, _ in sides]).reshape(-1, 2), np.array([b for _, b in sides])
    crossings = _crossings(A, b)
    inside = _inside(crossings, A, b)
    marks = [*(crossings[inside] if len(np.unique(crossings[inside], axis=0)) > 1 else crossings)]
    window = _around(np.array(marks + ([] if kept.x is None else [kept.x]) or [[0.0, 0.0]]))
    corners = frame = window[[0, 1], [[0, 0], [1, 0], [1, 1], [0, 1]]]
    for side in sides:
        corners = _clipped(corners, *side)
    excluded = [] if len(corners) else [_clipped(frame, -a, -b) for a, b in sides]
    return Region(lines, corners, excluded, window, costs.dense()[0], (A, b))


def _crossings(A: Array, b: Array) -> Array:
    """By Cramer's rule, which unlike elimination leaves a corner on an axis at exactly 0, and so inside its bound."""
    (p, q, e), (r, s, f) = (np.c_[A, b][rows].T for rows in np.triu_indices(len(b), 1))
    meet = np.abs(determinants := p * s - q * r) > 1e-12 * (np.abs(p * s) + np.abs(q * r))
    return np.asarray(np.c_[e * s - q * f, p * f - e * r][meet] / determinants[meet, None])


def _clipped(corners: Array, a: Array, b: float) -> Array:
    """Sutherland and Hodgman: the part of a convex polygon where a·x <= b."""
    excess, found = corners @ a - b, []
    excess[np.abs(excess) <= 1e-12 * (np.abs(corners) @ np.abs(a) + abs(b))] = 0
    for p, q, here, there in zip(corners, np.roll(corners, -1, 0), excess, np.roll(excess, -1)):
        found += [p] * bool(here <= 0)
        found += [p + (q - p) * here / (here - there)] if here * there < 0 else []
    return np.reshape(found, (-1, 2))


def _around(points: Array, *, square: bool = False) -> Array:
    low, high = points.min(axis=0), points.max(axis=0)
    size = np.maximum(np.abs(low), np.abs(high))
    span = np.where(high - low > 1e-6 * size, high - low, 5 * np.where(size > 1e-6, size, 1))
    # Unknowns of like size get like spans, so that the picture has its true shape.
    wanted = np.maximum(span, 0.7 * span.max()) if square and size.max() <= 4 * size.min() else span
    margin = MARGIN * wanted + (wanted - span) / 2
    return np.stack([low - margin, high + margin], 1)


def landscape(kept: Kept, backend: str) -> Landscape | None:
    form = kept.structure.form
    roots = [form.objective, *(c.argument for c in form.conditions)]
    work = sum(node.size + 150 for node in walk(roots) if node.degree)
    side = min(int(math.sqrt(MOST_WORK / max(work, 1))), FINEST)
    if kept.x is None or side < COARSEST or not all(node.op.differentiable for _, node in kept.structure.atoms):
        return None
    paths = _paths(kept, backend)
    window = _around(np.vstack([kept.x, *(_near(path.points, kept.x) for path in paths)]), square=True)
    if not np.isfinite(np.diff(window)).all():
        return None
    xs, ys = np.linspace(window[:, 0], window[:, 1], side).T
    workspace = form.layout.compile(roots).bind(kept.values)
    samples = []
    for point in np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2):
        workspace.x[:] = point
        samples.append(np.concatenate([output.ravel() for output in workspace.run()]))
    cost, *entries = np.transpose(samples).reshape(-1, side, side)
    is_equation = [c.cone is Cone.ZERO for c in form.conditions for _ in range(c.argument.size)]
    outside = [grid for grid, equation in zip(entries, is_equation) if not equation]
    for axis, low, high in zip(np.meshgrid(xs, ys), *form.bounds(kept.values)):
        outside += [low - axis, axis - high]
    # Each in units of its own range, or the contour at 0 of their maximum would be jagged where two meet.
    shares = [g / (np.ptp(g[np.isfinite(g)]) or 1) for g in outside if np.isfinite(g).any()]
    excess = np.nan_to_num(np.max([-np.ones_like(cost), *shares], axis=0), nan=1.0, posinf=1.0)
    return Landscape(xs, ys, cost, excess, [grid for grid, equation in zip(entries, is_equation) if equation], paths)


def _near(points: Array, end: Array) -> Array:
    """Without a step that leapt so far that it would shrink the rest of the picture to a dot."""
    distances = np.linalg.norm(points - end, axis=1)
    return np.asarray(points[distances <= 5 * distances[0]])


def _paths(kept: Kept, backend: str) -> list[Path]:
    """The solve is repeated with its history; and beside it from the same start, steepest descent or else Newton."""
    structure, own = kept.structure, kept.options._replace(verbose=False)
    if (path := _path(kept, own._replace(backend=backend))) is None:
        return []
    if "gradient" not in BY_NAME[backend].methods or structure.constrained or structure.kinks:
        return [path]
    other = _path(kept, Options(method="newton" if path.method == "gradient" else "gradient", seed=own.seed))
    return [path, other] if other and np.array_equal(other.points[0], path.points[0]) else [path]


def _path(kept: Kept, options: Options) -> Path | None:
    most = MOST_STEPS if options.max_iterations is None else min(options.max_iterations, MOST_STEPS)
    job = Job(kept.structure, kept.values, options._replace(history=True, time_limit=SECONDS, max_iterations=most))
    try:
        candidate = conditioning.solve(job, choice).candidate if (choice := driver.choose(job)).backends else None
    except BadStart:
        return None
    if candidate is None or len(candidate.history) < 2:
        return None
    points = np.array([iterate.x[:2] for iterate in candidate.history])
    return Path(candidate.method, points, candidate.status != "limit" and not candidate.stopped)
