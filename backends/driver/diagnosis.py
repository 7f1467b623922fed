"""For a problem without an answer: which of its limits conflict, or along which direction it runs away."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from plainopt.backends import driver
from plainopt.backends.driver import conditioning
from plainopt.backends.numerics.job import Job, Status
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node

MOST_SECONDS = 10.0


class Limit(NamedTuple):
    """One entry, by its flat position, of a constraint or of a variable's bound; None stands for all."""

    id: int
    entry: int | None
    relation: str = ""  # For a variable: >=, <= or psd.
    value: float | None = None


class Conflict(NamedTuple):
    """`loosening` is what to add to the right side of a constraint, or to a bound.

    With no limits, either the objective's domain is at fault or, if it is not `irreducible`, the search found nothing.
    """

    limits: list[Limit]
    loosening: dict[Limit, float]
    irreducible: bool = True


def _clock(job: Job) -> Callable[[], float]:
    end = time.perf_counter() + MOST_SECONDS
    return lambda: min(job.seconds_left, max(end - time.perf_counter(), 0))


def _feasibility(job: Job, limits: list[Limit], seconds: float) -> Job:
    """The problem of meeting just these."""
    problem, kept = job.structure.problem, {(limit.id, limit.relation) for limit in limits}
    variables = [
        variable._replace(
            lower=variable.lower if (variable.id, ">=") in kept else None,
            upper=variable.upper if (variable.id, "<=") in kept else None,
            semidefinite=(variable.id, "psd") in kept,
        )
        for variable in problem.variables
    ]
    return driver.feasibility(job, variables, [c for c in problem.constraints if (c.id, "") in kept], seconds)


def conflict(job: Job) -> Conflict:
    """Entry by entry where the conflict is linear. Otherwise whole constraints are named."""
    from plainopt.backends.highs import diagnosis
    from plainopt.backends.highs.program import linear_program

    problem, clock, sure = job.structure.problem, _clock(job), True
    if not clock():
        return Conflict([], {}, False)
    limits = [
        Limit(variable.id, None, relation)
        for variable in problem.variables
        for relation, given in ((">=", variable.lower), ("<=", variable.upper), ("psd", variable.semidefinite))
        if given
    ] + [Limit(constraint.id, None) for constraint in problem.constraints]

    def conflicts(some: list[Limit]) -> bool:
        nonlocal sure
        part = _feasibility(job, some, clock())
        choice = driver.choose(part)
        status = conditioning.solve(part, choice).verdict.status if choice.backends and clock() else Status.LIMIT
        sure &= status not in (Status.LIMIT, Status.FAILED)
        return status is Status.INFEASIBLE

    part = whole = _feasibility(job, limits, clock())
    if whole.structure.kind != "lp":
        if not conflicts(limits):
            return Conflict([], {}, sure)
        limits = diagnosis.irreducible(limits, conflicts, clock, chunk=max(len(limits) // 2, 1))
        if (part := _feasibility(job, limits, clock())).structure.kind != "lp":
            return Conflict(limits, {}, sure and clock() > 0)
    program, form = linear_program(part), part.structure.form
    edges = np.cumsum([0, *(condition.argument.size for condition in form.conditions)])
    m, n = len(program.most), len(program.costs)

    def named(k: int) -> tuple[Limit, complex]:
        """The limit, and what a unit more of it is in the terms in which it was written."""
        if k < m:
            condition = form.conditions[at := int(np.searchsorted(edges, k, "right")) - 1]
            return Limit(condition.id, k - int(edges[at])), -condition.factor
        upper, j = divmod(k - m, n)
        c = next(c for c in form.coordinates if j < form.layout.stretch(c.node).stop)
        id, entry, weight = c.variable.id, j - form.layout.offsets[c.node], 1.0
        if c.index is not None:
            entry = int(np.argmax(c.index == entry))
            weight = float(c.weights.flat[entry])
        return Limit(
            id, entry, "<=" if upper else ">=", float((program.upper if upper else program.lower)[j] * weight)
        ), weight

    found, sure = diagnosis.conflict(program, int(edges[-1]), clock)
    if not found and sure:  # Only a tighter tolerance than this search's has shown it.
        return Conflict(limits, {}, False)
    changes = (
        diagnosis.loosening(program, int(edges[-1]), _clock(job))
        if part is whole and found and job.seconds_left
        else {}
    )
    loosening = {limit: (change * factor).real for k, change in changes.items() for limit, factor in [named(k)]}
    return Conflict([named(k)[0] for k in found], loosening, sure)


def ray(job: Job) -> dict[Node, Array] | None:
    """By variable, scaled so that its largest entry is 1."""
    from plainopt.backends.highs import diagnosis
    from plainopt.backends.highs.program import linear_program

    form = job.structure.form
    if job.structure.kind != "lp" or (direction := diagnosis.ray(job.shared(linear_program), _clock(job))) is None:
        return None
    direction = direction[: form.layout.size]
    return form.variables(direction / np.abs(direction).max(), job.values)
