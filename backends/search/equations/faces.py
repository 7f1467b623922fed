"""A smooth objective over simplices. Projected gradient steps find the face, and Newton's steps the point within it.

The vertex that the gradient points to is tried first: for a policy that is a step of policy iteration. An objective
with no value or no slope on the boundary, such as an entropy, takes mirror steps instead, and stays inside.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.fits import objective_function
from plainopt.backends.numerics.functions import Point
from plainopt.backends.numerics.job import Candidate, Iterate, Job, Start, Status
from plainopt.backends.numerics.optimality import ROUNDING
from plainopt.backends.numerics.quadratics import TINY, conjugate_gradients, lanczos
from plainopt.backends.search.clock import STOPS, Clock
from plainopt.backends.search.equations.simplices import Simplices, normalised, projected, tangent, tilted
from plainopt.dsl.core.matrix import Array

MOST_STEPS, MOST_CUTS, MOST_PRODUCTS = 5000, 40, 200
VERTEX_SHARE = 0.25  # Of the gain that the slope promises, which a leap to a vertex must have.
STRIDES = (1.0, 0.3, 0.1, 1e-2, 1e-3, 1e-4)  # Away from what may be a saddle.
PROBES = 4


class Place(NamedTuple):
    """`excess` is the gradient above the least of its row, and `gap` what the best vertex promises to gain."""

    shares: Array
    point: Point
    excess: Array
    gap: float
    size: float


class ProjectedNewton:
    name, suits = "projected_newton", True

    def __init__(self, job: Job, simplices: Simplices) -> None:
        self.job, self.simplices = job, simplices

    def solve(self, start: Start) -> Iterator[Candidate]:
        job, simplices, x = self.job, self.simplices, start()
        candidate = Candidate(Status.LOCALLY_OPTIMAL, self.name, x)
        descent = _Descent(job, simplices, start.random())
        shares = simplices.shares(x, filled=bool(start.given()))
        here = descent.place(shares) or descent.place(0.999 * shares + 0.001 * normalised(1.0 * simplices.used))
        if here is None:
            candidate.status = Status.FAILED
            yield candidate
            return
        clock = Clock(job)
        try:
            while True:
                clock.record(
                    here.point.cost, partial(Iterate, here.point.x, here.point.cost, here.gap / here.size, None)
                )
                if not (there := descent.step(here) or descent.off_a_saddle(here)):
                    break
                if clock.iterations >= MOST_STEPS and job.options.max_iterations is None:
                    candidate.status = Status.FEASIBLE
                    break
                clock.count()
                here = there
        except STOPS:
            candidate.status, candidate.stopped = Status.LIMIT, True
        candidate.iterations, candidate.history = clock.iterations, clock.history
        candidate.x = here.point.x
        candidate.multipliers = simplices.multipliers(candidate.x, here.point.gradient)
        yield candidate


class _Descent:
    def __init__(self, job: Job, simplices: Simplices, random: np.random.Generator) -> None:
        self.job, self.simplices, self.random = job, simplices, random
        self.function = job.shared(objective_function).smooth
        self.inside = False  # Whether the boundary has proved to be outside the domain.
        self.length = 0.0  # Of the next gradient step.
        self.damping = 0.1  # Of Newton's steps, in units of the gradient's own size.

    def place(self, shares: Array, highest: float = math.inf) -> Place | None:
        """None if the cost there is higher, or is not finite."""
        simplices = self.simplices
        x = simplices.point(shares)
        if self.function.cost(x) > highest or not (point := self.function.at(x)).is_finite:
            return None
        gradient = simplices.pulled(point.gradient)
        excess = (gradient - simplices.least(gradient)) * simplices.used
        size = point.size + float(np.vdot(shares, np.abs(gradient))) + TINY
        return Place(shares, point, excess, float(np.vdot(shares, excess)), size)

    def step(self, here: Place) -> Place | None:
        if here.gap <= 4 * ROUNDING * here.size:
            return None
        if vertex := self._to_a_vertex(here):
            return vertex
        there = self._down_the_gradient(here)
        if there and np.count_nonzero((there.shares > 0) & (here.shares == 0)) > 0.1 * np.count_nonzero(here.shares):
            return there
        best = self._within_the_face(there or here) or there
        gains = best and (best.point.cost < here.point.cost - ROUNDING * here.size or best.gap < 0.9 * here.gap)
        return best if gains else None

    def _to_a_vertex(self, here: Place) -> Place | None:
        """A row that is indifferent stays as it is."""
        if self.inside:
            return None
        cheapest = np.where(self.simplices.used, here.excess, np.inf).argmin(axis=1, keepdims=True)
        gains = (here.shares * here.excess).any(axis=1, keepdims=True)
        vertex = np.where(gains, np.arange(here.shares.shape[1]) == cheapest, here.shares)
        return self.place(vertex, here.point.cost - VERTEX_SHARE * here.gap)

    def _along(self, here: Place, path: Callable[[float], Array]) -> tuple[Place | None, float]:
        """The first of ever shorter steps that gains; or, where rounding hides the gain, that narrows the gap."""
        t, noise = 1.0, ROUNDING * here.size
        for _ in range(MOST_CUTS):
            shares = path(t)
            promised = float(np.vdot(here.excess, here.shares - shares))
            if abs(promised) <= noise:
                there = self.place(shares, here.point.cost + noise)
                return (there if there and there.gap < here.gap else None), t
            if promised > 0 and (there := self.place(shares, here.point.cost - 1e-4 * promised)):
                return there, t
            t /= 3
        return None, t

    def _down_the_gradient(self, here: Place) -> Place | None:
        """Its length is Barzilai and Borwein's."""
        used, shares = self.simplices.used, here.shares
        length = self.length or shares.max() / here.excess.max()

        def path(t: float) -> Array:
            if self.inside:
                return tilted(shares, -t * length * here.excess)
            return projected(shares - t * length * here.excess, used)

        if not self.inside and shares[used].all() and not self.place(path(1)):
            self.inside, length = True, 1 / here.excess.max()
        there, t = self._along(here, path)
        if there:
            change = there.shares - shares
            image = np.log(np.where(used, there.shares / shares, 1)) if self.inside else change
            bend = float(np.vdot(change, there.excess - here.excess))
            self.length = float(np.vdot(change, image)) / bend if bend > 0 else 10 * t * length
        else:
            self.length = 0.0
        return there

    def _hessian(self, here: Place) -> Callable[[Array], Array]:
        simplices, model = self.simplices, self.function.by_products(here.point)

        def times(change: Array) -> Array:
            return simplices.pulled(np.nan_to_num(model.times(simplices.moved(change)), posinf=0, neginf=0))

        return times

    def _within_the_face(self, here: Place) -> Place | None:
        shares, face, hessian = here.shares, here.shares > 0, self._hessian(here)
        weights = shares if self.inside else 1.0 * face
        inverse = np.where(face, 1 / weights, 0)
        gradient = tangent(here.excess, weights) * inverse
        if not (steepness := float(np.abs(gradient * weights).max() / shares.max())):
            return None
        damping = self.damping * steepness * inverse

        def times(vector: Array) -> Array:
            change = vector.reshape(shares.shape)
            return np.ravel(tangent(hessian(change) + damping * change, weights) * inverse)

        accuracy = min(max(here.gap / here.size, 1e-8) ** 0.5, 0.03)
        solution, _ = conjugate_gradients(times, -gradient.ravel(), weights.ravel().__mul__, accuracy, MOST_PRODUCTS)
        there, t = None, 0.0
        if solution is not None:
            step = solution.reshape(shares.shape)
            there, t = self._along(
                here,
                lambda t: tilted(shares, t * step * inverse) if self.inside else projected(shares + t * step, face),
            )
        self.damping = min(max(self.damping * (0.25 if there and t == 1 else 4), 1e-6), 1e3)
        return there

    def off_a_saddle(self, here: Place) -> Place | None:
        """A lower place, along negative curvature or at random, among the shares that no multiplier holds at 0."""
        shares, used = here.shares, self.simplices.used
        face = used & ((shares > 0) | (here.excess <= 1e-12 * here.size + 1e-8 * here.excess.max()))
        if np.count_nonzero(face) == len(face):
            return None
        weights, hessian = shares if self.inside else 1.0 * face, self._hessian(here)
        root = np.sqrt(weights)
        inverse = np.where(face, 1 / root, 0)

        def change(vector: Array) -> Array:
            return tangent(vector.reshape(shares.shape) * inverse, weights)

        def times(vector: Array) -> Array:
            return np.ravel(tangent(hessian(change(vector)), weights) * inverse)

        ways = [change(vector) for vector in lanczos(times, np.ones(shares.size), 50)]
        # Into the face, since a product of shares that are 0 needs them all to move.
        ways += [normalised(face * self.random.exponential(size=face.shape)) - shares for _ in range(PROBES)]
        lower = here.point.cost - 4 * (ROUNDING * here.size + here.gap)
        for way in ways:
            for stride in STRIDES if (longest := np.abs(way).max()) else ():
                for sign in (1, -1):
                    if there := self.place(projected(shares + sign * stride / longest * way, face), lower):
                        return there
        return None
