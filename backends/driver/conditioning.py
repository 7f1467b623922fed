"""Whether a model is to be solved in other unknowns, centred or scaled. A glance at its data spares most the search."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from plainopt.backends import driver
from plainopt.backends.driver.changes import Change, roots_of
from plainopt.backends.driver.check import UNDERFLOWS
from plainopt.backends.driver.outcomes import is_final, rank
from plainopt.backends.driver.starts import BadStart
from plainopt.backends.numerics.job import Backend, Iterate, Job
from plainopt.dsl.core.arithmetic import MULTIPLY, Bilinear
from plainopt.dsl.core.matrix import is_sparse
from plainopt.dsl.core.tree import Node, varies, walk
from plainopt.dsl.core.values import Facts
from plainopt.dsl.model.problem import Problem
from plainopt.dsl.structure.classify import Structure

Step = Callable[[Job], tuple[Change, Problem] | None]

MOST_NODES = 5000
GLANCE, FEW = 6, 200  # Rows; and entries that are all looked at.
FAR, EXTREME = 100.0, 3000.0  # A mean of so many times the spread; and a size so far from 1.


def _data(structure: Structure) -> list[tuple[Node, bool]]:
    """Those that meet the variables, and whether as a factor. The weight of a whole term is no unit of theirs."""
    nodes = walk(roots_of(structure.problem), enter=varies)
    users = [
        n for n in nodes if n.degree == 1 or (n.degree and (n.shape or n.op is not MULTIPLY or structure.nonconvex))
    ]
    pairs = [(child, isinstance(n.op, Bilinear)) for n in users for child in n.children if not child.degree]
    return list(dict.fromkeys(pairs)) if len(nodes) <= MOST_NODES else []


def _steps(job: Job, backend: Backend) -> list[Step]:
    """Those that the data call for, and that the engine gains from."""
    if not any(gains := backend.conditioning(job)):
        return []
    shear = centre = scale = False
    for node, is_factor in job.structure.built(_data):
        far, extreme = job.values.about(node, GLANCES[is_factor]) if node.size else (False, False)
        shear |= gains.shear and far and is_factor and node.size > 1
        centre |= gains.centre and far
        scale |= gains.scale and (far or extreme)
    for side in [side for v in job.structure.problem.variables for side in (v.lower, v.upper) if side and side.size]:
        far, extreme = job.values.about(side, GLANCES[False])
        centre |= gains.centre and far and not _holds_the_origin(job)  # Or it is only a cap.
        scale |= gains.scale and (far or extreme)
    if not (shear or centre or scale):
        return []
    from plainopt.backends.driver.centring import centred, sheared

    steps: dict[Step, bool] = {sheared: shear, centred: centre, _scaled: scale}
    return [step for step, wanted in steps.items() if wanted]


def _holds_the_origin(job: Job) -> bool:
    return bool((job.box.lower <= 0).all() and (job.box.upper >= 0).all())


def _scaled(job: Job) -> tuple[Change, Problem] | None:
    from plainopt.backends.driver.units import scaled

    return scaled(job)


def _glance(value: Any, *, is_factor: bool) -> tuple[bool, bool]:
    """Whether some column of the data lies far from 0 for its spread, and whether one has an extreme size."""
    if not value.shape and (not (size := abs(value.item())) or 1 / EXTREME < size < EXTREME):
        return False, False
    rows = value.data[:, None] if is_sparse(value) else value.reshape(len(value) if value.shape else 1, -1)
    rows = rows.T if len(rows) == 1 else rows
    sizes = np.abs(rows[:: max(len(rows) // GLANCE, 1)])
    most = sizes.max(axis=0, initial=0)
    spread, large = most - sizes.min(axis=0, initial=np.inf), (most > EXTREME) & (most < np.inf)
    is_far = ((most > FAR * spread) & ((spread > 0) | (large & (not is_factor)))).any()
    is_extreme = large.any() or ((most < 1 / EXTREME) & (most > 0)).any()
    if is_factor and rows.size <= FEW and not is_extreme:  # Each entry may be the unit of an unknown.
        is_extreme = (np.abs(np.log(np.abs(rows[rows != 0]))) > 1.5 * np.log(EXTREME)).any()
    return bool(is_far), bool(is_extreme)


GLANCES = [partial(_glance, is_factor=False), partial(_glance, is_factor=True)]


def solve(job: Job, choice: driver.Choice) -> driver.Outcome:
    outcome = _after(_steps(job, choice.backends[0]), job, choice)
    if UNDERFLOWS not in outcome.verdict.warnings:
        return outcome
    from plainopt.backends.driver.logarithms import retried

    return retried(job, outcome)


def _after(steps: list[Step], job: Job, choice: driver.Choice) -> driver.Outcome:
    """The check too sees the new unknowns, in which its measures mean what they should."""
    if not steps:
        return driver.solve(job, choice)
    if (found := steps[0](job)) is None:
        return _after(steps[1:], job, choice)
    change, problem = found
    inner = Job(Structure(problem, Facts(job.values)), job.values, job.options)
    inner.starter = job.starter
    inner.deadline, watch, form = job.deadline, job.watch, job.structure.form
    if not (own := driver.choose(inner)).backends or len(inner.structure.form.conditions) != len(form.conditions):
        return _after(steps[1:], job, choice)

    def back(iterate: Iterate) -> Iterate:
        return iterate._replace(x=change.back(iterate.x))

    if watch:
        inner.watch = lambda count, cost, iterate, *rest, **more: watch(
            count, cost, iterate and back(iterate), *rest, **more
        )
    try:
        outcome = _after(steps[1:], inner, own)
    except BadStart:
        return driver.solve(job, choice)  # It says so in the model's own terms, or finds a start in them.
    candidate, verdict = outcome.candidate, outcome.verdict
    if verdict.x is not None:
        x = np.clip(change.back(verdict.x), job.box.lower, job.box.upper)
        for side, inside in ((job.box.lower, inner.box.lower), (job.box.upper, inner.box.upper)):
            x = np.where(verdict.x == inside, side, x)
        gradient = None if verdict.gradient is None else verdict.gradient / change.units
        verdict = verdict._replace(x=x, variables=form.variables(x, job.values), gradient=gradient)
    candidate = replace(candidate, x=verdict.x, basis=None, history=list(map(back, candidate.history)))
    outcome = outcome._replace(candidate=candidate, verdict=verdict)
    # The units were a guess. The model's own may serve, unless a variable's entries differ too much for the check.
    even = all(len(np.unique(change.units[rows])) <= 1 for rows in map(form.layout.stretch, form.layout.variables))
    if steps[0] is _scaled and even and not is_final(outcome):
        return min(outcome, driver.solve(job, choice), key=partial(rank, job))
    return outcome
