"""HiGHS's runs on a job, each tighter than the last."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from plainopt.backends.highs.integers import relative_gap, search
from plainopt.backends.highs.program import LinearProgram, Solver, epigraph, linear_program
from plainopt.backends.numerics.job import Candidate, Job, Status

TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "mip_feasibility_tolerance": 1e-10}
ATTEMPTS: list[dict[str, Any]] = [{}, TIGHT, TIGHT | {"scaled": False, "presolve": "off"}]
LIMITS = ("TimeLimit", "IterationLimit", "SolutionLimit", "Interrupt", "HighsInterrupt")


def candidates(job: Job, method: str) -> Iterator[Candidate]:
    program = job.shared(linear_program)
    if (program.lower > program.upper).any() or np.isposinf(program.lower).any() or np.isneginf(program.upper).any():
        yield Candidate(Status.INFEASIBLE, method)
        return
    if (near := job.neighbour) and near.basis and method == "simplex" and near.basis.has_one_optimum():
        warm = Candidate(Status.OPTIMAL, method)
        if _continuous(job, program, warm, {}, near.basis) == "Optimal" and warm.basis.has_one_optimum():
            yield warm
    for settings in ATTEMPTS:
        candidate = Candidate(Status.FAILED, method)
        outcome = (_integer if program.integer.any() else _continuous)(job, program, candidate, settings)
        if outcome in ("UnboundedOrInfeasible", "Unbounded"):
            costless = Solver(program._replace(costs=np.zeros_like(program.costs)), **settings)
            feasible = costless.run(lambda: job.seconds_left)
            outcome, candidate.x = "Unbounded" if feasible == "Optimal" else feasible, None
        if outcome in LIMITS:
            is_enough = outcome == "SolutionLimit" and candidate.x is not None  # As many nodes as were asked for.
            candidate.status = Status.FEASIBLE if is_enough else Status.LIMIT
            candidate.stopped = True
        else:
            candidate.status = Status.__members__.get(outcome.upper(), Status.FAILED)
        yield candidate


def _continuous(
    job: Job, program: LinearProgram, candidate: Candidate, settings: dict[str, Any], near: Solver | None = None
) -> str:
    if (most := job.options.max_iterations) is not None:
        settings = settings | {"simplex_iteration_limit": most, "ipm_iteration_limit": most}
    solver = Solver(program, solver="simplex" if candidate.method == "simplex" else "ipm", **settings)
    if near:
        solver.highs.setBasis(near.highs.getBasis())
    outcome = solver.run(lambda: job.seconds_left)
    info, lifted = solver.highs.getInfo(), job.structure.built(epigraph)
    candidate.iterations = max(info.simplex_iteration_count, 0) + max(info.ipm_iteration_count, 0)
    if (x := solver.point(feasible=outcome not in LIMITS)) is not None:
        candidate.x = x[: job.structure.form.layout.size] + 0.0
    if outcome == "Optimal":
        y, first, multipliers = solver.multipliers(), 0, {}
        for k, condition in enumerate(lifted.form.conditions):
            multipliers[k] = y[first : (first := first + condition.argument.size)].reshape(condition.argument.shape)
        candidate.slopes = lifted.slopes(multipliers, job.values)
        candidate.multipliers = {k: multipliers[k] for k in range(len(job.structure.form.conditions))}
        candidate.basis = solver
    return outcome


def _integer(job: Job, program: LinearProgram, candidate: Candidate, settings: dict[str, Any]) -> str:
    found = search(job, program, **settings)
    candidate.iterations = found.nodes
    if found.x is not None:
        candidate.x = found.x[: job.structure.form.layout.size]
        candidate.shortfall = found.cost - found.bound
        candidate.gap = relative_gap(found.cost, found.bound, float(np.abs(program.costs) @ np.abs(found.x)))
    return found.outcome
