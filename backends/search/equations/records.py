"""The record of a Newton-like method's way, and the limits on it."""

from __future__ import annotations

from plainopt.backends.numerics.job import Candidate, Iterate, Job


def record(job: Job, candidate: Candidate, iterate: Iterate) -> None:
    if recording := job.options.history or job.options.verbose:
        candidate.history.append(iterate)
    if job.watch:
        job.watch(candidate.iterations, iterate.cost, iterate if recording else None)


def is_spent(job: Job, candidate: Candidate) -> bool:
    return not job.seconds_left or candidate.iterations == job.options.max_iterations
