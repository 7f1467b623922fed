"""The loop that every alternation runs in: its limits, its progress, and the best point so far."""

from __future__ import annotations

import math
from collections.abc import Iterator

from plainopt.backends.numerics.job import Candidate, Job, Start, Status
from plainopt.backends.search.clock import STOPS, Clock
from plainopt.backends.search.rays import unless_endless
from plainopt.dsl.core.matrix import Array


class Sweeping:
    """A method whose `sweeps` give a feasible point and its cost, after each of their steps."""

    name, suits = "alternation", True
    job: Job

    def sweeps(self, start: Start) -> Iterator[tuple[Array, float]]:
        raise NotImplementedError

    def solve(self, start: Start) -> Iterator[Candidate]:
        job, least, clock = self.job, math.inf, Clock(self.job)
        best = Candidate(Status.FEASIBLE, self.name, heuristic=True)
        try:
            clock.iterations = 1  # The first sweep is always made, so that there is a point.
            for x, cost in self.sweeps(start):
                if best.x is None or cost <= least:
                    best.x, least = x, cost
                best.iterations = clock.iterations
                clock.tick(least)
        except STOPS:
            best.status, best.stopped = Status.LIMIT, True
        yield best if job.structure.bounded_below or self.name == "lloyd" else unless_endless(job, best)
