"""The conic solvers' runs on a job, each tighter than the last or in other units."""

from __future__ import annotations

import math
import signal
from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from plainopt.backends.cvxpy.matrices import Matrices, Scale
from plainopt.backends.numerics.job import Candidate, Job, Status
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.model.problem import OBJECTIVE, Reason
from plainopt.dsl.structure.form import Box

SCS_INTERRUPTED = -5
NOISE = 1e-7  # In the solver's units, what an interior point leaves between an entry and 0, or its bound.


def candidates(job: Job, method: str) -> Iterator[Candidate]:
    tolerance = job.options.tolerance
    if job.box.contradicts:
        yield Candidate(Status.INFEASIBLE, method)
        return
    matrices = Matrices(job)
    guess = matrices.guessed()
    first, second = (matrices.plain(), guess) if guess.is_ordinary() else (guess, matrices.plain())
    accuracy = tolerance / 100 if method == "clarabel" else tolerance / 10
    # Where no scale is given, it is read from the last answer.
    attempts = [(method, accuracy, first), (method, accuracy / 100, None), (method, accuracy / 1e4, first)]
    attempts += [(method, accuracy / 1e4, None), (method, accuracy / 100, second)]
    if job.options.method is None and method == "clarabel":
        attempts.append(("scs", tolerance / 100, None))
    last = None
    for solver, accuracy, given in attempts:
        scale = given or (second if last is None else matrices.near(last, guess))
        candidate = _run(matrices, scale, solver, accuracy)
        if candidate.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            # A solver's proof holds only to its tolerance, so bad units can fake one. Any answer outweighs it.
            if last is not None:
                continue
            if (other := _run(matrices, second if scale is first else first, solver, accuracy)).x is not None:
                yield other
        if candidate.status is Status.UNBOUNDED:  # Its proof is a direction; there must be a point to go from, too.
            feasible = _run(matrices, scale, solver, accuracy, objective=False).status
            candidate.status = Status.UNBOUNDED if feasible is Status.OPTIMAL else feasible
        found = [candidate]
        if (x := candidate.x) is not None:
            last = x
            if not np.array_equal(clean := _snapped(x, job.box, NOISE * scale.units[: len(x)]), x):
                found.insert(0 if job.structure.kinks else 1, replace(candidate, x=clean))  # Sparse, if it passes.
        yield from found


def _snapped(x: Array, box: Box, noise: Array) -> Array:
    for level in (0, box.lower, box.upper):
        x = np.where(np.abs(x - level) <= noise, level, x)
    return np.asarray(np.clip(x, box.lower, box.upper))


def _run(matrices: Matrices, scale: Scale, solver: str, accuracy: float, *, objective: bool = True) -> Candidate:
    import cvxpy as cp

    from plainopt.backends.cvxpy.translation import Translation

    job, accuracy, candidate = matrices.job, max(accuracy, 1e-14), Candidate(Status.FAILED, solver)
    late, most = Candidate(Status.LIMIT, solver, stopped=True), job.options.max_iterations
    if not job.seconds_left:
        return late
    translation = Translation(matrices, scale, objective=objective)
    settings: dict[str, Any]
    if solver == "clarabel":
        # Its chordal decomposition reports wrong optima as solved.
        settings = {"tol_gap_abs": accuracy, "tol_gap_rel": accuracy, "tol_feas": accuracy}
        settings |= {
            "max_iter": 500 if most is None else most,
            "chordal_decomposition_enable": False,
            "accept_unknown": True,
        }
    else:
        settings = {"eps_abs": accuracy, "eps_rel": accuracy, "max_iters": 50_000 if most is None else max(most, 1)}
    problem = translation.problem
    try:
        data, chain, inverse = problem.get_problem_data(solver.upper(), solver_opts=settings)
        if not (np.isfinite(data["c"]).all() and np.isfinite(data["b"]).all()):  # SCS would say so on standard output.
            raise ValueError("a coefficient is beyond the range of floating point")
        if not (seconds := job.seconds_left):
            return late
        if solver == "clarabel":
            raw = _clarabel(job, data, settings)
        else:
            settings["time_limit_secs"] = seconds if seconds < math.inf else 0
            raw = chain.solve_via_data(problem, data, solver_opts=settings)
            if raw["info"]["status_val"] == SCS_INTERRUPTED:
                signal.raise_signal(signal.SIGINT)  # SCS has taken it for itself, and Python must hear of it.
                return late
        solution = chain.invert(raw, inverse)
    except (cp.SolverError, ValueError) as error:
        candidate.warnings.append(Reason(OBJECTIVE, f"could not be solved by {solver}: {error}"))
        return candidate
    candidate.iterations = solution.attr.get(cp.settings.NUM_ITERS) or 0
    if solution.status in (cp.INFEASIBLE, cp.UNBOUNDED):
        candidate.status = Status(solution.status)
    elif solution.status in cp.settings.SOLUTION_PRESENT:
        problem.unpack(solution)
        if (x := translation.point()) is not None and np.isfinite(x).all():
            candidate.status, candidate.x = Status.OPTIMAL, np.clip(x, job.box.lower, job.box.upper)
            candidate.multipliers, candidate.slopes = translation.multipliers(), translation.slopes()
            primal, dual = (
                (raw.obj_val, raw.obj_val_dual) if solver == "clarabel" else (raw["info"]["pobj"], raw["info"]["dobj"])
            )
            candidate.gap = abs(primal - dual) / max(abs(primal), 1e-3) if solution.status == cp.OPTIMAL else math.inf
    exhausted = not job.seconds_left or (most is not None and candidate.iterations >= most)
    if exhausted and solution.status != cp.OPTIMAL and candidate.status in (Status.OPTIMAL, Status.FAILED):
        candidate.status, candidate.stopped = Status.LIMIT, True
    return candidate


def _clarabel(job: Job, data: dict[str, Any], settings: dict[str, Any]) -> Any:
    """As CVXPY would call it, but with a look at the time in each iteration, which lets Python see Ctrl-C too."""
    import clarabel  # type: ignore[import-untyped]
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL, dims_to_solver_cones
    from scipy import sparse

    n, cones = len(data["c"]), dims_to_solver_cones(data["dims"])
    squares = sparse.triu(data.get("P", sparse.csc_array((n, n)))).tocsc()
    options = CLARABEL.parse_solver_opts(False, settings)
    solver = clarabel.DefaultSolver(squares, data["c"], data["A"], data["b"], cones, options)
    solver.set_termination_callback(lambda _: not job.seconds_left)
    if str((found := solver.solve()).status) != "CallbackTerminated":
        return found
    kept = ("x", "z", "obj_val", "obj_val_dual", "iterations", "solve_time")
    return SimpleNamespace(status="MaxTime", **{name: getattr(found, name) for name in kept})
