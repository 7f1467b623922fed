"""Runs the chosen backend from each start, has every candidate checked, and keeps the best."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np

from plainopt.backends.driver.check import SOLVED, Verdict, check
from plainopt.backends.driver.choice import BACKENDS, Choice, choose
from plainopt.backends.driver.interrupts import listening
from plainopt.backends.driver.multipliers import duals
from plainopt.backends.driver.outcomes import Outcome, best_of_starts, cut_short, is_final, rank
from plainopt.backends.driver.starts import BadStart, nudged, start
from plainopt.backends.numerics.fits import objective_function
from plainopt.backends.numerics.job import Backend, Candidate, Job, Options, Start, Status
from plainopt.backends.numerics.optimality import NO_MINIMUM
from plainopt.dsl.core.arithmetic import NOTHING
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.values import Facts
from plainopt.dsl.model.problem import OBJECTIVE, Constraint, Problem, Reason, Variable
from plainopt.dsl.structure.classify import Structure

__all__ = ["BACKENDS", "Choice", "Outcome", "choose", "duals", "feasibility", "solve", "started"]

OUT_OF_RANGE = Reason(OBJECTIVE, "led to numbers beyond the range of floating point. Add bounds or give starts")


def solve(job: Job, choice: Choice) -> Outcome:
    return _with_fallback(job, choice)._replace(choice=choice)


def _with_fallback(job: Job, choice: Choice) -> Outcome:
    first = choice.backends[0]
    try:
        best = _from_all_starts(job, first)
    except BadStart:
        if not (other := choice.fallback(job)):
            raise
        return _from_all_starts(job, other)._replace(passed_over=first.name)
    if best.verdict.status is Status.FAILED and job.structure.nonconvex and job.options.backend == "auto":
        return _linear_part(job) or best
    endless = NO_MINIMUM in (*best.candidate.warnings, *best.verdict.warnings)
    if is_final(best) or (endless and job.structure.bounded_below) or not (other := choice.fallback(job)):
        return best
    if not job.seconds_left:
        return best if endless else cut_short(best)
    try:
        second = _from_all_starts(job, other)._replace(passed_over=first.name)
    except BadStart:
        return best
    if endless:  # Another solver's "optimal" would only be a point far out.
        return second if second.verdict.status is Status.UNBOUNDED else best
    best = min(best, second, key=partial(rank, job))
    return cut_short(best) if second.verdict.status is Status.LIMIT and not job.seconds_left else best


def feasibility(job: Job, variables: Sequence[Variable], constraints: Sequence[Constraint], seconds: float) -> Job:
    """The problem of finding any point that meets these, with the job's data."""
    structure = Structure(Problem(variables, NOTHING, False, constraints), Facts(job.values))
    return Job(structure, job.values, Options(time_limit=seconds))


def _feasibility(job: Job, constraints: Sequence[Constraint]) -> Outcome:
    part = feasibility(job, job.structure.problem.variables, constraints, job.seconds_left)
    return solve(part, choose(part))


def _linear_part(job: Job) -> Outcome | None:
    """A local method cannot prove that there is no feasible point, but the linear constraints alone may."""
    linear = [constraint for constraint in job.structure.problem.constraints if constraint.difference.degree <= 1]
    if not (linear and job.seconds_left and not job.structure.rotations):
        return None
    outcome = _feasibility(job, linear)
    return outcome if outcome.verdict.status is Status.INFEASIBLE else None


def _has_a_point(job: Job) -> bool:
    """Whether the constraints, asked alone, have a point at which the objective is finite."""
    problem = job.structure.problem
    if not job.structure.terms or (verdict := _feasibility(job, problem.constraints).verdict).status not in SOLVED:
        return False
    return bool(np.isfinite(job.values.at(verdict.variables)(problem.objective)))


def _from_one_start(job: Job, backend: Backend, number: int) -> Outcome:
    starts: list[Array] = []

    def first_start() -> Array:
        if not starts:
            unconstrained = not (job.structure.constrained or job.structure.kinks)
            starts.append(start(job, number, job.shared(objective_function) if unconstrained else None))
        return starts[0]

    best = _best_candidate(job, backend, Start(job, number, first_start))
    if starts and best.candidate.x is not None and not (best.candidate.iterations or is_final(best)):
        if not math.isfinite(best.verdict.objective or 0):
            raise BadStart(best.verdict.variables)
        return min(
            _best_candidate(job, backend, Start(job, number, lambda: nudged(job, starts[0]))),
            best,
            key=partial(rank, job),
        )
    return best


def _best_candidate(job: Job, backend: Backend, begin: Start) -> Outcome:
    best: list[Outcome] = []
    job.trace = []
    for candidate in _candidates(job, backend, begin):
        if candidate.status is Status.INFEASIBLE and not backend.trusted_on_infeasibility and job.shared(_has_a_point):
            candidate = Candidate(Status.FAILED, candidate.method)
        outcome = Outcome(backend.name, candidate, check(job, candidate), job.trace[:])
        has_passed = bool(best) and best[0].verdict.status in SOLVED
        best = [min([*best, outcome], key=partial(rank, job))]
        if outcome.verdict.status in SOLVED and not has_passed and _has_cancelled(job, outcome.verdict):
            continue
        if has_passed or (job.structure.integers and outcome.verdict.status is Status.FEASIBLE):
            break
        if candidate.status is Status.LIMIT and not job.seconds_left:
            return cut_short(min(best[0], outcome, key=lambda o: (o.verdict.x is None, *rank(job, o)[1:])))
        if is_final(outcome):
            break
    return best[0]


def _candidates(job: Job, backend: Backend, begin: Start) -> Iterator[Candidate]:
    """Ctrl-C reaches most engines as an exception, which they answer with their best point if they have begun."""
    candidates = None
    while True:
        with listening(job) as listener:
            try:
                listener.abrupt = backend.interruptible
                candidates = candidates or backend.solve(job, begin)
                candidate = next(candidates, None)
            except KeyboardInterrupt:
                candidate, job.deadline = Candidate(Status.LIMIT, backend.method(job), stopped=True), -math.inf
            except (ArithmeticError, np.linalg.LinAlgError):
                candidate = Candidate(Status.FAILED, backend.method(job), warnings=[OUT_OF_RANGE])
            finally:
                listener.abrupt = False
        if candidate is None:
            return
        yield candidate
        if OUT_OF_RANGE in candidate.warnings:
            return


def _has_cancelled(job: Job, verdict: Verdict) -> bool:
    """Whether a constant takes most of the objective away, so that an answer with more digits is worth another try."""
    structure, x, figure = job.structure, verdict.x, verdict.optimality
    if (
        structure.bounded_below
        or structure.nonconvex
        or structure.integers
        or x is None
        or not figure
        or figure < 1e-12
    ):
        return False
    terms = abs(float(structure.form.layout.at(job.values, x)(structure.form.objective)))
    return figure * terms > job.options.tolerance * abs(verdict.objective or 0)


def started(job: Job, backend: Backend, numbers: Iterable[int]) -> Iterator[Outcome | BadStart]:
    """Until one is proven optimal, or a limit ends them."""
    for number in numbers:
        try:
            outcome = _from_one_start(job, backend, number)
        except BadStart as bad:
            yield bad
            continue
        yield outcome
        if not job.seconds_left or outcome.candidate.stopped or outcome.verdict.status is Status.OPTIMAL:
            return


def _from_all_starts(job: Job, backend: Backend) -> Outcome:
    count = job.options.starts if job.structure.nonconvex or backend.randomised else 1
    starter, job.starter = job.starter, None
    tried = starter(job, backend) if starter and count > 1 else list(started(job, backend, range(count)))
    if not (found := [outcome for outcome in tried if not isinstance(outcome, BadStart)]):
        raise cast(BadStart, tried[-1])
    if job.options.starts == 1:
        return found[0]
    return best_of_starts(job, found, is_whole=len(tried) >= count)
