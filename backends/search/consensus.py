from __future__ import annotations

from plainopt.backends.numerics.job import Job
from plainopt.backends.search.method import Method

METHODS: tuple[str, ...] = ()


def recognised(job: Job) -> Method | None:
    return None
