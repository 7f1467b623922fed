"""Spheres, orthonormal frames and rotations: exactly where there is a formula, and else by a trust region."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from plainopt.backends.numerics.certificate import share_above_zero
from plainopt.backends.numerics.functions import SmoothFunction
from plainopt.backends.numerics.job import Candidate, Job, Start, Status
from plainopt.backends.search.clock import STOPS, Clock
from plainopt.backends.search.manifolds.eigen import leading
from plainopt.backends.search.manifolds.forms import Forms, Polynomial, Trace
from plainopt.backends.search.manifolds.geometry import Manifold, manifold_of, polar
from plainopt.backends.search.manifolds.region import Region
from plainopt.backends.search.manifolds.starts import spectral_starts
from plainopt.backends.search.method import Method
from plainopt.backends.search.rays import unless_endless
from plainopt.dsl.calculus.derivatives import gradient
from plainopt.dsl.calculus.smooth import Smooth
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Rewriter
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.normalise import reassociated

EIGENVECTORS, PROCRUSTES, TRUST_REGION = ("eigenvectors", "procrustes", "riemannian_trust_region")


def recognised(job: Job) -> Method | None:
    structure, asked = job.structure, job.options.method
    if not structure.constrained or not all(node.op.differentiable for _, node in structure.atoms):
        return None
    if not (manifold := manifold_of(job)):
        return None
    if asked != TRUST_REGION and not manifold.free.any():
        forms = Forms(job, manifold)
        if not (trace := forms.written_trace()) and (slope := forms.linear()) is not None:
            return Procrustes(job, manifold, slope)
        if trace := trace or forms.trace():
            return Eigenvectors(job, manifold, trace)
    # A minimum on a kink is newton's to find, but newton takes no rotations.
    if structure.kinks and not structure.built(Polynomial).is_root and not any(f.proper for f in manifold.frames):
        return None
    return TrustRegion(job, manifold)


def _smooth(structure: Structure) -> Smooth:
    return Smooth(structure.built(Polynomial).node, structure.form.layout)


def _gradient(structure: Structure) -> Node:
    return gradient(Rewriter(reassociated)(structure.form.objective), structure.form.layout.variables)


class TrustRegion:
    name, suits = TRUST_REGION, True

    def __init__(self, job: Job, manifold: Manifold) -> None:
        self.job, self.manifold = job, manifold

    @cached_property
    def function(self) -> SmoothFunction:
        return SmoothFunction(self.job.structure.built(_smooth), self.job.values)

    def solve(self, start: Start) -> Iterator[Candidate]:
        yield self._descent(self._first(start), start)

    def _first(self, start: Start) -> Array:
        """Frames that are not given are drawn evenly, until the cost is finite."""
        manifold, random, given = self.manifold, start.random(), start.given()
        kept = manifold.free | (self.job.structure.form.layout.pack(dict.fromkeys(given, 1.0)) == 1)
        y = start() / manifold.unit
        for _ in range(20):
            drawn = manifold.nearest(np.where(kept, y, random.standard_normal(len(y))))
            if self.function.is_finite(drawn * manifold.unit):
                return drawn
        return manifold.nearest(y)

    def _descent(self, y: Array, start: Start) -> Candidate:
        job, manifold, function = self.job, self.manifold, self.function
        region, stopped, gap = Region(job, manifold, function, y), False, math.inf
        try:
            if not (start.number or start.given()):
                starts = [y, *spectral_starts(job, manifold, function, y)]
                region.y = min(starts, key=lambda y: function.cost(y * manifold.unit))
            status = Status.LOCALLY_OPTIMAL if region.run(start.random()) else Status.FEASIBLE
            gap = region.gap() if status is Status.LOCALLY_OPTIMAL else gap
        except STOPS:
            status, stopped = Status.LIMIT, True
            function.forget()
        x, form = region.outer(region.y), job.structure.form
        found = self._candidate(status, x)
        found.stopped, found.iterations, found.history = stopped, region.clock.iterations, region.clock.history
        if job.structure.bounded_below and not stopped and not gap <= job.options.tolerance:
            # Only a cost that is all rounding is at its bound: one that is merely small may be a local minimum.
            above = share_above_zero(form, form.layout.at(job.values, x), x)
            gap = above if above <= 1e-6 and not region.hides_a_misfit(start.random()) else gap
        if gap <= job.options.tolerance:
            found.status, found.proven, found.gap = Status.OPTIMAL, True, gap
        return unless_endless(job, found, manifold.free)

    def _candidate(self, status: Status, x: Array, pressures: list[Array] | None = None) -> Candidate:
        job, manifold = self.job, self.manifold
        if pressures is None:
            slope = job.structure.form.layout.at(job.values, x)(job.structure.built(_gradient))
            pressures = manifold.pressures(x / manifold.unit, slope * manifold.unit)
        return Candidate(status, self.name, x, manifold.multipliers(job, pressures))


class Procrustes(TrustRegion):
    """The frame nearest to minus the slope is the least of a linear function."""

    name = PROCRUSTES

    def __init__(self, job: Job, manifold: Manifold, slope: Array) -> None:
        super().__init__(job, manifold)
        self.slope = slope

    def solve(self, start: Start) -> Iterator[Candidate]:
        y = self.manifold.nearest(-self.slope) if self.job.structure.terms else self._first(start)
        found = self._candidate(Status.OPTIMAL, y * self.manifold.unit)
        found.proven, found.gap, found.iterations = True, 0.0, 1
        yield found


class Eigenvectors(TrustRegion):
    name = EIGENVECTORS

    def __init__(self, job: Job, manifold: Manifold, trace: Trace) -> None:
        super().__init__(job, manifold)
        self.trace = trace

    def solve(self, start: Start) -> Iterator[Candidate]:
        (matrix, fit, factor, everywhere), manifold = self.trace, self.manifold
        index, tolerance, sign = manifold.frames[0].places, self.job.options.tolerance, -math.copysign(1, fit.weight)
        first, clock = start.random().standard_normal(matrix.shape[0]), Clock(self.job)
        try:
            values, vectors, gap = leading(
                matrix,
                sign,
                index.shape[2],
                -fit.constant / abs(fit.weight),
                tolerance,
                lambda: clock.tick(math.nan),
                first,
            )
        except STOPS:
            x = self._first(start) * manifold.unit
            yield Candidate(Status.LIMIT, self.name, x, stopped=True, iterations=clock.iterations)
            return
        y = np.empty(index.size)
        y[index] = vectors if factor is None else polar((factor @ vectors / np.sqrt(np.abs(values) + 1e-300))[None])
        y[index] *= np.where(y[index][0, np.abs(y[index][0]).argmax(axis=0), range(len(values))] < 0, -1, 1)
        gap += 0 if everywhere else fit.doubt(sign * values.sum())
        if gap > tolerance:
            yield self._descent(y, start)
            return
        pressures = [np.diag(2 * fit.weight * sign * values)[None]] if everywhere else None
        found = self._candidate(Status.OPTIMAL, y * manifold.unit, pressures)
        found.proven, found.gap, found.iterations = True, gap, clock.iterations
        yield found
