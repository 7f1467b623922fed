"""What a run has come to, and which of several is the best."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from plainopt.backends.driver.check import SOLVED, Verdict
from plainopt.backends.driver.choice import Choice
from plainopt.backends.numerics.certificate import share_above_zero
from plainopt.backends.numerics.job import Candidate, Job, Status

RANKS = [
    Status.OPTIMAL,
    Status.INFEASIBLE,
    Status.UNBOUNDED,
    Status.LOCALLY_OPTIMAL,
    Status.FEASIBLE,
    Status.LIMIT,
    Status.FAILED,
]


class Outcome(NamedTuple):
    backend: str
    candidate: Candidate
    verdict: Verdict
    trace: Sequence[tuple[float, float]]
    passed_over: str | None = None  # A backend that was tried first.
    minima: tuple[tuple[float, int], ...] = ()
    choice: Choice | None = None


def is_final(outcome: Outcome) -> bool:
    return (
        RANKS.index(outcome.verdict.status) < RANKS.index(Status.FEASIBLE)
        or outcome.candidate.status is Status.LIMIT
        or outcome.candidate.stopped
        or (outcome.candidate.heuristic and outcome.verdict.status is Status.FEASIBLE)
    )


def cut_short(outcome: Outcome) -> Outcome:
    """The best so far, where more would have been tried."""
    verdict = outcome.verdict._replace(status=Status.LIMIT, warnings=())
    return outcome._replace(candidate=replace(outcome.candidate, stopped=True), verdict=verdict)


def _cost(job: Job, verdict: Verdict) -> float:
    if (
        verdict.objective is None
        or not (verdict.violation or 0) <= job.options.tolerance
        or math.isnan(verdict.objective)
    ):
        return math.inf
    return -verdict.objective if job.structure.problem.maximize else verdict.objective


def rank(job: Job, outcome: Outcome) -> tuple[int, float, float]:
    verdict = outcome.verdict
    return (
        RANKS.index(verdict.status),
        _cost(job, verdict),
        math.inf if verdict.violation is None else verdict.violation,
    )


def best_of_starts(job: Job, found: Sequence[Outcome], *, is_whole: bool) -> Outcome:
    """With the minima that they have met. `is_whole` is whether every start had its turn."""
    is_cut = not job.seconds_left and (not is_whole or any(o.verdict.status is Status.LIMIT for o in found))
    minima: list[list[Outcome]] = []
    for outcome in sorted(filter(_has_arrived, found), key=lambda o: _cost(job, o.verdict)):
        if minima and _same_level(job, minima[-1][0].verdict, outcome.verdict):
            minima[-1].append(outcome)
        else:
            minima.append([outcome])
    best = min(found, key=lambda o: (_cost(job, o.verdict), rank(job, o)))
    if minima and (_has_arrived(best) or _same_level(job, best.verdict, minima[0][0].verdict)):
        best = min(
            minima[0],
            key=lambda outcome: (
                RANKS.index(outcome.verdict.status) * len(found) + [o is outcome for o in found].index(True)
            ),
        )
    if is_cut and RANKS.index(best.verdict.status) >= RANKS.index(Status.LOCALLY_OPTIMAL):
        best = cut_short(best)
    return best._replace(minima=tuple((group[0].verdict.objective or 0.0, len(group)) for group in minima))


def _has_arrived(outcome: Outcome) -> bool:
    return outcome.verdict.status in ((Status.FEASIBLE,) if outcome.candidate.heuristic else SOLVED)


def _same_level(job: Job, a: Verdict, b: Verdict) -> bool:
    """Minima are told apart by their objective, so those that differ by a symmetry count as one."""
    first, second = _cost(job, a), _cost(job, b)
    if abs(first - second) <= job.options.tolerance * max(abs(first), abs(second)):
        return True
    assert a.x is not None and b.x is not None
    form, values = job.structure.form, job.values
    return (
        job.structure.bounded_below
        and max(share_above_zero(form, form.layout.at(values, v), v) for v in (a.x, b.x)) <= job.options.tolerance
    )
