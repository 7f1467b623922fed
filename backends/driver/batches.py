"""Jobs of one plan that an engine can take together, ahead of their turn. Each is still checked alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plainopt.backends.driver import Outcome
from plainopt.backends.driver.starts import VAST, first_guess
from plainopt.backends.newton.batch import arrivals, batch_size
from plainopt.backends.numerics.job import Job


def wanted_together(job: Job, outcome: Outcome) -> int:
    """How many of the jobs that follow this one."""
    return batch_size(job) if outcome.backend == "newton" and not outcome.passed_over else 0


def prepare(jobs: Sequence[Job]) -> None:
    for k, arrival in arrivals(jobs, np.array([first_guess(job) for job in jobs]), VAST).items():
        jobs[k].arrival = arrival
