"""The record of a method's way, and its answer if a limit stops it."""

from __future__ import annotations

import math
from collections.abc import Callable

from plainopt.backends.numerics.budget import Budget
from plainopt.backends.numerics.job import Iterate
from plainopt.backends.proximal.composite import Answer, Composite


class Clock(Budget):
    """`latest` makes the answer to give if the method is stopped now."""

    def __init__(self, model: Composite) -> None:
        super().__init__(model.job)
        self.model, options = model, model.job.options
        self.tolerance, self.recording = options.tolerance, options.history or options.verbose
        self.latest: Callable[[], Answer] | None = None

    def tick(self, latest: Callable[[], Answer], figure: float) -> None:
        """Before each iteration."""
        self.latest, iterate = latest, None
        self.job.trace.append((math.nan, figure))
        if self.recording:
            x = latest().x
            self.history.append(iterate := Iterate(self.model.whole(x), self.model.value(x), figure, None))
        if self.job.watch:
            self.job.watch(self.iterations, iterate.cost if iterate else 0.0, iterate, figure=figure)
        self.count()
