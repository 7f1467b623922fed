"""The runs of the methods that can take a job, one after another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plainopt.backends.numerics.budget import OutOfTime
from plainopt.backends.numerics.job import Candidate, Job, Status
from plainopt.backends.numerics.optimality import NO_MINIMUM
from plainopt.backends.proximal.clock import Clock
from plainopt.backends.proximal.composite import Answer
from plainopt.backends.proximal.descent import Descent
from plainopt.backends.proximal.interior import Interior
from plainopt.backends.proximal.pivots import pivots_for
from plainopt.backends.proximal.reading import Reading
from plainopt.dsl.model.problem import OBJECTIVE, Reason

SMALL_SPLIT, FEW_SWEEPS, MOST_SWEEPS = 1000, 1500, 100_000  # With so few unknowns, cvxpy is soon the faster way.
NOT_FOUND = Reason(OBJECTIVE, "has no minimum that proximal could find; cvxpy can show whether there is one")


def _answers(reading: Reading, method: str, clock: Clock) -> Iterator[Answer]:
    if method == "working_set" and reading.losses:
        return Descent(reading.model, reading.penalty, reading.losses, clock).answers()
    if method == "mehrotra":
        return Interior(reading.model, clock).answers()
    from plainopt.backends.proximal.splitting import Splitting

    options = clock.job.options
    has_successor = options.backend == "auto" and options.method is None
    has_successor &= reading.model.n <= SMALL_SPLIT or clock.job.structure.kind == "lp" or reading.is_thin
    return Splitting(reading.model, reading.penalty, clock, FEW_SWEEPS if has_successor else MOST_SWEEPS).answers()


def candidates(job: Job) -> Iterator[Candidate]:
    reading = job.shared(Reading)
    model, clock = reading.model, Clock(reading.model)
    if job.box.contradicts:
        yield Candidate(Status.INFEASIBLE, reading.methods[0])
        return

    def claimed(method: str, answer: Answer | Status, legacy: object = None) -> Candidate:
        candidate = Candidate(answer, method) if isinstance(answer, Status) else model.candidate(method, answer)
        candidate.legacy = legacy
        candidate.iterations, candidate.history = clock.iterations, list(clock.history)
        return candidate

    near = job.neighbour if job.neighbour and job.neighbour.method == reading.methods[0] == "working_set" else None
    for method in reading.methods:
        try:
            if near and near.legacy is not False and near.x is not None and method == near.method:
                pivots = pivots_for(model, reading.penalty, reading.losses or [], near.legacy)
                descent = Descent(model, reading.penalty, reading.losses or [], clock)
                if warm := descent.answer_near(model.kept(near.x), pivots):
                    yield claimed(method, warm, pivots)
            for answer in _answers(reading, method, clock):
                if (candidate := claimed(method, answer, False if near else None)).status is Status.FAILED:
                    yield replace(candidate, warnings=[NO_MINIMUM])
                    return
                yield candidate
        except np.linalg.LinAlgError:
            continue
        except (OutOfTime, KeyboardInterrupt):
            yield claimed(method, clock.latest()._replace(status=Status.LIMIT) if clock.latest else Status.LIMIT)
            return
    yield replace(claimed(reading.methods[-1], Status.FAILED), warnings=[NOT_FOUND])
