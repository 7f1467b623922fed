"""Jobs of one plan that an engine can take together, ahead of their turn. Each is still checked alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plainopt.backends.driver.choice import BY_NAME, choose
from plainopt.backends.driver.outcomes import Outcome
from plainopt.backends.driver.starts import VAST, first_guess
from plainopt.backends.numerics.job import Job


def wanted_together(job: Job, outcome: Outcome) -> int:
    """How many of the jobs that follow this one."""
    return 0 if outcome.passed_over else BY_NAME[outcome.backend].batch_size(job)


def prepare(jobs: Sequence[Job]) -> None:
    for backend in choose(jobs[0]).backends:
        for k, arrival in backend.arrivals(jobs, np.array([first_guess(job) for job in jobs]), VAST).items():
            jobs[k].arrival = arrival
