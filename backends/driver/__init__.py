"""Chooses a backend, runs it from each start, has every candidate checked, and keeps the best."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np

from plainopt.backends.cvxpy import Cvxpy
from plainopt.backends.driver.check import SOLVED, Verdict, check
from plainopt.backends.driver.interrupts import listening
from plainopt.backends.driver.starts import BadStart, nudged, start
from plainopt.backends.highs import Highs
from plainopt.backends.newton import Newton
from plainopt.backends.numerics.certificate import in_dual_cone, share_above_zero
from plainopt.backends.numerics.fits import objective_function
from plainopt.backends.numerics.job import Backend, Candidate, Job, Options, Start, Status
from plainopt.backends.numerics.optimality import NO_MINIMUM
from plainopt.backends.proximal import Proximal
from plainopt.backends.search import Search
from plainopt.dsl.core.arithmetic import NOTHING
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.values import Facts
from plainopt.dsl.model.problem import OBJECTIVE, Constraint, Problem, Reason, Variable
from plainopt.dsl.structure.classify import Structure

BACKENDS: list[Backend] = [Proximal(), Highs(), Search(), Newton(), Cvxpy()]
PUNCTUAL = ("highs", "cvxpy")  # Their compiled code asks the job for the time, and is no place for an exception.
OUT_OF_RANGE = Reason(OBJECTIVE, "led to numbers beyond the range of floating point. Add bounds or give starts")
RANKS = [
    Status.OPTIMAL,
    Status.INFEASIBLE,
    Status.UNBOUNDED,
    Status.LOCALLY_OPTIMAL,
    Status.FEASIBLE,
    Status.LIMIT,
    Status.FAILED,
]


class Choice(NamedTuple):
    """The backends to try, in order, and why each of the others will not be."""

    backends: list[Backend]
    refusals: dict[str, Reason]


class Outcome(NamedTuple):
    backend: str
    candidate: Candidate
    verdict: Verdict
    trace: Sequence[tuple[float, float]]
    passed_over: str | None = None  # A backend that was tried first.
    minima: tuple[tuple[float, int], ...] = ()
    choice: Choice | None = None


@cache
def _keep_freed_memory() -> None:
    """Once it has freed a block this large, the C allocator keeps smaller ones, and need not map new pages for each."""
    np.empty(30 * 2**20, np.uint8)


def choose(job: Job) -> Choice:
    """Those that suit, the most specialised first; then the others, the most general first."""
    _keep_freed_memory()
    options = job.options
    named = [b for b in BACKENDS if options.backend in ("auto", b.name) and options.method in (None, *b.methods)]
    named = [backend for backend in named if options.step is None or backend.name == "newton"]
    reasons = {backend.name: backend.declines(job) for backend in named}
    willing = [backend for backend in named if reasons[backend.name] is None]
    suited = [backend for backend in willing if backend.suits(job)]
    ordered = suited + [backend for backend in willing[::-1] if backend not in suited]
    return Choice(ordered[:2], {name: reason for name, reason in reasons.items() if reason})


def solve(job: Job, choice: Choice) -> Outcome:
    first, *others = choice.backends
    try:
        best = _from_all_starts(job, first)
    except BadStart:
        if not others:
            raise
        return _from_all_starts(job, others[0])._replace(passed_over=first.name)
    if best.verdict.status is Status.FAILED and job.structure.nonconvex and job.options.backend == "auto":
        return _linear_part(job) or best
    endless = NO_MINIMUM in (*best.candidate.warnings, *best.verdict.warnings)
    if not others or is_final(best) or (endless and job.structure.bounded_below):
        return best
    if not job.seconds_left:
        return best if endless else _cut_short(best)
    try:
        second = _from_all_starts(job, others[0])._replace(passed_over=first.name)
    except BadStart:
        return best
    if endless:  # Another solver's "optimal" would only be a point far out.
        return second if second.verdict.status is Status.UNBOUNDED else best
    best = min(best, second, key=partial(rank, job))
    return _cut_short(best) if second.verdict.status is Status.LIMIT and not job.seconds_left else best


def _cut_short(outcome: Outcome) -> Outcome:
    """The best so far, where more would have been tried."""
    verdict = outcome.verdict._replace(status=Status.LIMIT, warnings=())
    return outcome._replace(candidate=replace(outcome.candidate, stopped=True), verdict=verdict)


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
    """A steep objective can make a conic solver claim that there is none, so the constraints are asked alone."""
    problem = job.structure.problem
    if not job.structure.terms or (verdict := _feasibility(job, problem.constraints).verdict).status not in SOLVED:
        return False
    return bool(np.isfinite(job.values.at(verdict.variables)(problem.objective)))


def is_final(outcome: Outcome) -> bool:
    return (
        RANKS.index(outcome.verdict.status) < RANKS.index(Status.FEASIBLE)
        or outcome.candidate.status is Status.LIMIT
        or outcome.candidate.stopped
        or (outcome.candidate.heuristic and outcome.verdict.status is Status.FEASIBLE)
    )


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
        if candidate.status is Status.INFEASIBLE and backend.name == "cvxpy" and job.shared(_has_a_point):
            candidate = Candidate(Status.FAILED, candidate.method)
        outcome = Outcome(backend.name, candidate, check(job, candidate), job.trace[:])
        has_passed = bool(best) and best[0].verdict.status in SOLVED
        best = [min([*best, outcome], key=partial(rank, job))]
        if outcome.verdict.status in SOLVED and not has_passed and _has_cancelled(job, outcome.verdict):
            continue
        if has_passed or (job.structure.integers and outcome.verdict.status is Status.FEASIBLE):
            break
        if candidate.status is Status.LIMIT and not job.seconds_left:
            return _cut_short(min(best[0], outcome, key=lambda o: (o.verdict.x is None, *rank(job, o)[1:])))
        if is_final(outcome):
            break
    return best[0]


def _candidates(job: Job, backend: Backend, begin: Start) -> Iterator[Candidate]:
    """Ctrl-C reaches most engines as an exception, which they answer with their best point if they have begun."""
    candidates = None
    while True:
        with listening(job) as listener:
            try:
                listener.abrupt = backend.name not in PUNCTUAL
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
    count = job.options.starts if job.structure.nonconvex or backend.name == "search" else 1
    starter, job.starter = job.starter, None
    tried = starter(job, backend) if starter and count > 1 else list(started(job, backend, range(count)))
    if not (found := [outcome for outcome in tried if not isinstance(outcome, BadStart)]):
        raise cast(BadStart, tried[-1])
    if job.options.starts == 1:
        return found[0]
    is_cut = not job.seconds_left and (len(tried) < count or any(o.verdict.status is Status.LIMIT for o in found))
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
            key=lambda outcome: RANKS.index(outcome.verdict.status) * count + [o is outcome for o in found].index(True),
        )
    if is_cut and RANKS.index(best.verdict.status) >= RANKS.index(Status.LOCALLY_OPTIMAL):
        best = _cut_short(best)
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


def duals(structure: Structure, multipliers: Mapping[int, Array]) -> dict[int, Array]:
    """By the constraint's id: the change of the objective for each unit that is added to the right side."""
    found: dict[int, Array] = {c.id: np.zeros(c.difference.shape) for c in structure.problem.constraints}
    for k, y in multipliers.items():
        id, _, cone, factor, _ = structure.form.conditions[k]
        if factor:
            found[id] = found[id] + factor * in_dual_cone(y, cone)
    return found
