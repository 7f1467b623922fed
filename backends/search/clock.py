"""One start's count of iterations, the limits on them and on time, and the record of its way."""

from __future__ import annotations

from collections.abc import Callable

from plainopt.backends.numerics.job import Iterate, Job
from plainopt.backends.proximal.clock import OutOfTime

STOPS = OutOfTime, KeyboardInterrupt  # Either ends a method, with its best point.


class Clock:
    def __init__(self, job: Job) -> None:
        self.job, self.iterations = job, 0
        self.history: list[Iterate] = []

    def record(self, cost: float | None, iterate: Callable[[], Iterate] | None = None) -> None:
        """With no cost there is no progress to show. The iterate is made only if it is kept."""
        job = self.job
        if kept := iterate() if iterate and (job.options.history or job.options.verbose) else None:
            self.history.append(kept)
        if job.watch and cost is not None:
            job.watch(self.iterations, cost, kept)

    def count(self) -> None:
        """Raises unless the limits allow another iteration."""
        most = self.job.options.max_iterations
        if not self.job.seconds_left or (most is not None and self.iterations >= most):
            raise OutOfTime
        self.iterations += 1

    def tick(self, cost: float | None, iterate: Callable[[], Iterate] | None = None) -> None:
        """Before each iteration."""
        self.record(cost, iterate)
        self.count()
