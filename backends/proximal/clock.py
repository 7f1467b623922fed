"""The count of iterations, the limits on them and on time, and the record of the way."""

from __future__ import annotations

import time
from collections.abc import Callable

from plainopt.backends.numerics.job import Iterate
from plainopt.backends.proximal.composite import Answer, Composite


class OutOfTime(Exception):
    """Or of iterations."""


class Clock:
    """`latest` makes the answer to give if the method is stopped now."""

    def __init__(self, model: Composite) -> None:
        self.model, self.job, options = model, model.job, model.job.options
        self.tolerance, self.recording = options.tolerance, options.history or options.verbose
        self.iterations = 0
        self.history: list[Iterate] = []
        self.latest: Callable[[], Answer] | None = None

    def tick(self, latest: Callable[[], Answer], figure: float) -> None:
        """Before each iteration."""
        self.latest, most, iterate = latest, self.job.options.max_iterations, None
        if self.recording:
            x = latest().x
            self.history.append(iterate := Iterate(self.model.whole(x), self.model.value(x), figure, None))
        if self.job.watch:
            self.job.watch(self.iterations, iterate.cost if iterate else 0.0, iterate, figure=figure)
        if self.is_late() or (most is not None and self.iterations >= most):
            raise OutOfTime
        self.iterations += 1

    def is_late(self) -> bool:
        return time.perf_counter() > self.job.deadline
