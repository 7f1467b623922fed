"""Phase retrieval: the unknowns from the magnitudes of a linear map of them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from plainopt.backends.newton import Newton
from plainopt.backends.numerics.certificate import share_above_zero
from plainopt.backends.numerics.functions import Point, SmoothFunction
from plainopt.backends.numerics.job import Candidate, Iterate, Job, Start, Status
from plainopt.backends.search.clock import STOPS, Clock
from plainopt.backends.search.method import Method
from plainopt.backends.search.phases.magnitudes import Measurements, Pattern, measurements, pattern
from plainopt.backends.search.phases.retrieval import Frame, Misfit, Rounded, descended, reflected, spectral
from plainopt.dsl.core.matrix import Array

NAME = "phase_retrieval"

ROUGH, FINE = 1e-2, 1e-12  # The gains at which descent has stalled, in the search and at the end.
MATCHED = 1e-12  # With this share of the energy left over, no other basin can be better by much.
SAME = 1e-5  # Misfits as near as this belong to one minimum.
FEW_REFLECTIONS, MANY_REFLECTIONS = 200, 3000


def recognised(job: Job) -> Method | None:
    if (found := job.structure.built(pattern)) is None or _is_newtons(job, found):
        return None
    return PhaseRetrieval(job, found, seen) if (seen := measurements(job, found)) else None


def _is_newtons(job: Job, found: Pattern) -> bool:
    """A real fit from one given start leaves nothing to search for, and newton descends it faster."""
    structure, options = job.structure, job.options
    is_local = options.starts == 1 and all(variable.start is not None for variable in structure.problem.variables)
    is_asked = options.method or options.backend != "auto"
    return is_local and structure.is_fit and found.has_matrix and not (found.signal.complex or is_asked)


class PhaseRetrieval:
    """Whatever is written, the search fits amplitudes, which have the fewest false minima. The model's own objective
    is minimised from there."""

    name, suits = NAME, True

    def __init__(self, job: Job, found: Pattern, seen: Measurements) -> None:
        self.job, self.found, self.seen = job, found, seen
        self.floors: list[float] = []  # The misfits that reflections have ended at.
        self._minima: list[tuple[float, Array]] = []

    @cached_property
    def white(self) -> Frame:
        return Frame(self.seen, by_matrix=self.found.has_matrix)

    def solve(self, start: Start) -> Iterator[Candidate]:
        job, structure = self.job, self.job.structure
        run = _Run(self, start)
        try:
            point = run.finished()
        except STOPS:
            yield run.candidate(Status.LIMIT, run.best, stopped=True)
            return
        candidate = run.candidate(Status.LOCALLY_OPTIMAL, point.x)
        x, form = candidate.x, structure.form
        assert x is not None
        if run.is_matched(point) or not structure.terms:
            gap = share_above_zero(form, form.layout.at(job.values, x), x)
            if gap <= job.options.tolerance:  # Nothing is below 0. The check still judges the equations.
                yield replace(candidate, status=Status.OPTIMAL, proven=True, gap=gap)
                return
        if isinstance(point.function, Rounded) and point.function.is_on_tip and not self.found.has_losses:
            yield replace(candidate, status=Status.FEASIBLE, heuristic=True)  # The check cannot verify such a kink.
            return
        if not (self.found.has_losses or self.found.supports):
            multipliers = job.box.multipliers(x, point.gradient / run.frame.root) if self.seen.bounds.any else {}
            yield replace(candidate, x=self._first_at(point.cost, x), multipliers=multipliers)
        for polished in Newton().solve(job, start._replace(point=lambda: x)):
            iterations, history = run.clock.iterations + polished.iterations, run.clock.history + polished.history
            yield replace(polished, method=NAME, iterations=iterations, history=history)

    def _first_at(self, cost: float, x: Array) -> Array:
        """Most starts end at one minimum, each with its own phase. Given the same point, the check has its answer."""
        if not self.seen.bounds.any:
            self._minima.append((cost, x))
        return next((known for level, known in self._minima if abs(level - cost) <= 100 * FINE * cost), x)


class _Run:
    """One start. Its points are in the frame's coordinates."""

    def __init__(self, method: PhaseRetrieval, start: Start) -> None:
        self.job, self.found, self.seen, self.start = method.job, method.found, method.seen, start
        self.is_given, self.floors = bool(start.given()), method.floors
        self.frame = Frame(self.seen, by_matrix=False) if self.is_given else method.white
        self.best, self.least = self.frame.bounds.clip(np.zeros(self.seen.map.width)), math.inf
        self.clock, self.is_final = Clock(self.job), False

    def tick(self, y: Array, cost: float) -> None:
        """Only the last descent, of the model's own objective, has a history."""
        before = self.least
        if cost <= before:
            self.best, self.least = y, cost

        def iterate() -> Iterate:
            return Iterate(self.frame.outer(y), cost, min(abs(before - cost) / cost, 1), None)

        self.clock.tick(cost if cost < math.inf else None, iterate if self.is_final else None)

    def candidate(self, status: Status, y: Array, *, stopped: bool = False) -> Candidate:
        frame, bounds = self.frame, self.seen.bounds
        x = np.where(y <= frame.bounds.lower, bounds.lower, bounds.clip(frame.outer(y)))
        x = np.where(y >= frame.bounds.upper, bounds.upper, x)
        return Candidate(status, NAME, x, stopped=stopped, iterations=self.clock.iterations, history=self.clock.history)

    def is_matched(self, point: Point) -> bool:
        assert isinstance(point.function, Misfit)
        return point.cost <= MATCHED * point.function.energy

    def finished(self) -> Point:
        job, seen, frame = self.job, self.seen, self.frame
        y = frame.inner(seen.bounds.clip(self.start())) if self.is_given else None
        if y is None or not (job.structure.terms and y.any()):
            point = self.searched(y if y is not None and y.any() else None)
            if not job.structure.terms:
                return point
            y = point.x
        self.best, self.least, self.is_final = y, math.inf, True
        penalty = SmoothFunction(self.found.penalty, job.values) if self.found.penalty else None
        if seen.power == 1 and seen.targets.min() < 0:
            return Rounded(seen, frame, penalty).settled(y, FINE, self.tick)
        return descended(Misfit(seen, frame, penalty), y, FINE, self.tick)

    def searched(self, y: Array | None) -> Point:
        """Descent from the spectral start, and reflections if that leaves a misfit."""
        seen, frame, random = self.seen, self.frame, self.start.random()
        weights = frame.rows * (seen.weights > 0)
        misfit = Misfit(seen._replace(power=1, weights=weights, targets=seen.amplitudes), frame)
        if y is None and not self.start.number:
            y = spectral(seen, frame, random, self.tick)
        elif y is None:
            y = random.standard_normal(seen.map.width)
            y = frame.bounds.clip(y * math.sqrt(misfit.energy / (y @ y)))
        point = descended(misfit, y, ROUGH, self.tick)
        is_known = any(abs(point.cost - floor) <= SAME * floor for floor in self.floors)
        if self.is_matched(point) or is_known or not frame.is_tight:
            return point
        steps = MANY_REFLECTIONS if frame.bounds.any or not self.job.structure.terms else FEW_REFLECTIONS
        other = descended(misfit, reflected(seen, frame, point.x, steps, self.tick), ROUGH, self.tick)
        self.floors.append(min(point.cost, other.cost))
        return point if point.cost <= other.cost else other
