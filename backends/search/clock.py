"""The record of one start's way."""

from __future__ import annotations

import math
from collections.abc import Callable

from plainopt.backends.numerics.budget import Budget, OutOfTime
from plainopt.backends.numerics.job import Iterate

STOPS = OutOfTime, KeyboardInterrupt  # Either ends a method, with its best point.


class Clock(Budget):
    def record(self, cost: float | None, iterate: Callable[[], Iterate] | None = None) -> None:
        """With no cost there is no progress to show. The iterate is made only if it is kept."""
        job = self.job
        if kept := iterate() if iterate and (job.options.history or job.options.verbose) else None:
            self.history.append(kept)
        if cost is not None:
            job.trace.append((cost, math.nan))
            if job.watch:
                job.watch(self.iterations, cost, kept)

    def tick(self, cost: float | None, iterate: Callable[[], Iterate] | None = None) -> None:
        """Before each iteration."""
        self.record(cost, iterate)
        self.count()
