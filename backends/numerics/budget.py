"""The count of a method's iterations, and the limits on them and on time."""

from __future__ import annotations

from plainopt.backends.numerics.job import Iterate, Job


class OutOfTime(Exception):
    """Or of iterations."""


class Budget:
    def __init__(self, job: Job) -> None:
        self.job, self.iterations = job, 0
        self.history: list[Iterate] = []

    def count(self) -> None:
        """Raises unless the limits allow another iteration."""
        most = self.job.options.max_iterations
        if self.is_late() or (most is not None and self.iterations >= most):
            raise OutOfTime
        self.iterations += 1

    def is_late(self) -> bool:
        return not self.job.seconds_left
