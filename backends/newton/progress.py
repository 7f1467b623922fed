"""When to stop, and the record of the way there. Every method of this engine shares it."""

from __future__ import annotations

import time

import numpy as np

from plainopt.backends.numerics.functions import Function, Point
from plainopt.backends.numerics.job import Iterate, Job
from plainopt.backends.numerics.optimality import NO_MINIMUM, Bounds, optimality, runs_away
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.model.problem import Reason

FAST = 0.1  # While each step promises less than this share of the last, more digits are worth another.
PATIENCE = 300  # Steps that a cheap problem may crawl on for, once it is within the tolerance.
VANISHED = 1e-24  # A cost that has shrunk by this much may be on its way to a minimum at exactly 0.
BOTTOMLESS = -1e300  # A cost that falls without end along a curve, which no ray shows, ends up below this.
WINDOW = 8  # If this many steps lead outwards, about as far as the ones before, see whether the cost ever rises again.


class Stop(Exception):
    """The method cannot go on: for this reason or, with none, because it has no time or iterations left."""

    def __init__(self, point: Point, reason: Reason | None = None) -> None:
        super().__init__(reason)
        self.point, self.reason = point, reason


class Progress:
    def __init__(self, job: Job, function: Function, bounds: Bounds, most: int) -> None:
        options = job.options
        self.function, self.bounds, self.deadline, self.watch = function, bounds, job.deadline, job.watch
        self.most = most if options.max_iterations is None else options.max_iterations
        self.tolerance = options.tolerance
        # The figure is a share of the cost, so the unknowns have half its digits.
        self.goal = options.tolerance ** (4 if function.cheap else 2)
        self.recording = options.history or options.verbose
        self.history: list[Iterate] = []
        self.trace, self.iterations = job.trace, 0
        self.best: Point | None = None
        self.restart()

    def restart(self) -> None:
        self._first: Point | None = None
        self._anchor: Array | None = None
        self._promised, self._crawled, self._length = np.inf, 0, 0.0
        self.best = None

    def figure(self, point: Point) -> float:
        return optimality(point if point.function is self.function else self.function.at(point.x), self.bounds)

    def begin(self, point: Point) -> Point:
        self._first, self.best = self._first or point, point
        self.trace.append((point.cost, np.nan))
        if not self.history:
            self._record(point, None)
        return point

    def _record(self, point: Point, step: float | None) -> None:
        if self.recording:
            self.history.append(Iterate(point.x, point.cost, self.figure(point), step))
        if self.watch:
            self.watch(self.iterations, point.cost, self.history[-1] if self.recording else None)

    def may_be_done(self, point: Point, promised: float) -> bool:
        """From what a step promises, which is never more than the Newton step's gain, and costs nothing to know."""
        slow = self._crawled > (PATIENCE if self.function.cheap else 0)
        return promised <= (self.tolerance if slow else self.goal) * point.size

    def has_arrived(self, point: Point) -> bool:
        """A guess: near a minimum, each step promises about the square of the share that the last one did."""
        return self.function.cheap and self._promised * self._promised <= self.goal * point.size * point.size

    def is_done(self, point: Point) -> bool:
        return self.may_be_done(point, self.figure(point) * point.size)

    def allow(self, point: Point) -> None:
        """Raises `Stop` unless there is time for another step."""
        if self.iterations >= self.most or time.perf_counter() > self.deadline:
            raise Stop(self.best or point)

    def advance(self, old: Point, new: Point, promised: float, step: float | None = None) -> Point:
        """Counts a step. `step` is the multiple of the direction, where the method has one; else the length is kept."""
        self.iterations += 1
        self.trace.append((new.cost, np.nan))
        crawling = FAST * self._promised < promised <= self.tolerance * new.size
        self._crawled, self._promised = self._crawled + 1 if crawling else 0, promised
        if self.best is None or new.cost <= self.best.cost:
            self.best = new
        if self.recording or self.watch:
            self._record(new, float(np.linalg.norm(new.x - old.x)) if step is None else step)
        if new.cost < BOTTOMLESS:
            raise Stop(new, NO_MINIMUM)
        if self.iterations % WINDOW == 0 and not self.function.may_recede:
            self._look_outwards(old.x, new)
        return self._snapped(new) if self._first and new.size <= VANISHED * self._first.size else new

    def _look_outwards(self, old: Array, new: Point) -> None:
        moved = new.x - (new.x if self._anchor is None else self._anchor)
        length, before = float(moved @ moved), self._length
        self._anchor, self._length = new.x, length
        if length >= 0.5 * before and moved @ new.x > 0 and runs_away(new, self.bounds, new.x - old):
            raise Stop(new, NO_MINIMUM)

    def _snapped(self, point: Point) -> Point:
        """No relative test can pass on the way to 0, only at it."""
        assert self._first
        start = np.abs(self._first.x)
        tiny = (np.abs(point.x) <= 1e-3 * np.where(start == 0, start.max(), start)) & (point.x != 0)
        if tiny.any() and point.function.cost(trial := self.bounds.clip(np.where(tiny, 0, point.x))) <= point.cost:
            return point.function.at(trial)
        return point
