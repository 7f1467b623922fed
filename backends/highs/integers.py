"""Branch and bound by HiGHS, with answers whose integers are exactly whole.

HiGHS takes 1e-6 for the integer 0, and a big M turns that into a real amount that is never paid for. So its integers
are rounded and fixed, and the rest is solved again. If that costs more than the bound allows, the search goes on by
splitting on the integer that leaked.
"""

from __future__ import annotations

import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from plainopt.backends.highs.program import LinearProgram, Solver
from plainopt.backends.numerics.job import Job
from plainopt.backends.numerics.written import objective_at
from plainopt.dsl.core.matrix import Array


class Search(NamedTuple):
    outcome: str
    x: Array | None
    cost: float
    bound: float
    nodes: int


def relative_gap(cost: float, bound: float, size: float) -> float:
    """Against the objective, or where that is near 0 against a small share of the terms that cancel in it."""
    scale = max(abs(cost), 1e-6 * size)
    return (
        0.0
        if cost - bound <= 1e-12 * size
        else (cost - bound) / scale
        if scale
        else math.inf
        if cost - bound > 1e-9
        else 0.0
    )


def _dropped_constant(job: Job) -> float:
    """What the normal form leaves out of the objective, as it is minimised."""
    form, problem, x = job.structure.form, job.structure.problem, np.zeros(job.structure.form.layout.size)
    written = objective_at(job, x)
    constant = (-written if problem.maximize else written) - float(form.layout.at(job.values, x)(form.objective))
    return constant if math.isfinite(constant) else 0.0


def search(job: Job, program: LinearProgram, **settings: Any) -> Search:
    gap = job.options.tolerance if job.options.gap is None else job.options.gap
    if job.options.max_iterations is not None:
        settings["mip_max_nodes"] = job.options.max_iterations
    # A gap that the user asks for is a share of the whole objective. A proof must not lean on a large constant.
    constant = _dropped_constant(job)
    if job.options.gap is not None:
        program, constant = program._replace(offset=program.offset + constant), 0.0

    def watch(nodes: int, cost: float, _: None, bound: float) -> None:
        assert job.watch
        job.watch(nodes, cost + constant, None, bound + constant)

    integer = program.integer
    lower = np.where(integer, np.ceil(program.lower - 1e-9), program.lower)
    upper = np.where(integer, np.floor(program.upper + 1e-9), program.upper)
    best, least, size, closed, nodes = None, math.inf, 0.0, math.inf, 0
    pending, outcome = [(-math.inf, 0, lower, upper)], "Optimal"
    while pending and outcome == "Optimal" and (best is None or relative_gap(least, pending[0][0], size) > gap):
        bound, _, lower, upper = heapq.heappop(pending)
        part = program._replace(lower=lower, upper=upper)
        solver = Solver(part, mip_rel_gap=gap, mip_abs_gap=0.0, random_seed=job.options.seed % 2**31, **settings)
        outcome = solver.run(lambda: job.seconds_left, watch if job.watch else None)
        job.trace += solver.improvements
        x, nodes = solver.point(), nodes + max(solver.nodes, 1)
        if outcome == "Infeasible":
            outcome = "Optimal"
            continue
        bound = max(bound, solver.bound)
        whole = None if x is None else _with_whole_integers(part, x)
        if whole is not None and (cost := float(program.costs @ whole) + program.offset) < least:
            best, least, size = whole, cost, float(np.abs(program.costs) @ np.abs(whole))
        leaks = None if x is None else np.abs(x - np.rint(x)) * integer
        if (
            x is None
            or leaks is None
            or not leaks.any()
            or (best is not None and relative_gap(least, bound, size) <= gap)
        ):
            closed = min(closed, bound)
            continue
        j = int(leaks.argmax())
        below, above = upper.copy(), lower.copy()
        below[j], above[j] = math.floor(x[j]), math.ceil(x[j])
        heapq.heappush(pending, (bound, 2 * nodes, lower, below))
        heapq.heappush(pending, (bound, 2 * nodes + 1, above, upper))
    bound = min(closed, least, *(entry[0] for entry in pending))
    return Search(
        "Infeasible" if outcome == "Optimal" and best is None and closed == math.inf else outcome,
        best,
        least,
        bound,
        nodes,
    )


def _with_whole_integers(program: LinearProgram, x: Array) -> Array | None:
    integer, whole = program.integer, np.rint(x) + 0.0
    if (x == whole)[integer].all():
        return x + 0.0
    fixed = program._replace(
        lower=np.where(integer, whole, program.lower),
        upper=np.where(integer, whole, program.upper),
        integer=np.zeros_like(integer),
    )
    solver = Solver(fixed)
    return solver.point() if solver.run(lambda: math.inf) == "Optimal" else None
