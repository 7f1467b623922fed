"""The loop that every alternation runs in: its limits, its progress, and the best point so far."""

from __future__ import annotations

import math
from collections.abc import Iterator

from plainopt.backends.numerics.job import Candidate, Job, Start, Status
from plainopt.dsl.core.matrix import Array


class Sweeping:
    """A method whose `sweeps` give a feasible point and its cost, after each of their steps."""

    name, suits = "alternation", True
    job: Job

    def sweeps(self, start: Start) -> Iterator[tuple[Array, float]]:
        raise NotImplementedError

    def solve(self, start: Start) -> Iterator[Candidate]:
        job, least = self.job, math.inf
        best = Candidate(Status.FEASIBLE, self.name, heuristic=True)
        try:
            for x, cost in self.sweeps(start):
                best.iterations += 1
                if best.x is None or cost <= least:
                    best.x, least = x, cost
                if job.watch:
                    job.watch(best.iterations, least, None)
                if not job.seconds_left or best.iterations >= (job.options.max_iterations or math.inf):
                    best.status, best.stopped = Status.LIMIT, True
                    break
        except KeyboardInterrupt:
            best.status, best.stopped = Status.LIMIT, True
        yield best
