"""From a job to its method, and that method's runs from one start."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, cast

import numpy as np

from plainopt.backends.newton import lines
from plainopt.backends.newton.asymptotes import LEVELS_OFF, on_asymptote
from plainopt.backends.newton.damped import INITIAL_DAMPING, levenberg_marquardt
from plainopt.backends.newton.lagrangian import STRONG_PENALTY, WEAK_PENALTY, Lagrangian
from plainopt.backends.newton.linear import refined
from plainopt.backends.newton.progress import Progress, Stop
from plainopt.backends.newton.stochastic import stochastic
from plainopt.backends.newton.warmup import warmed_up
from plainopt.backends.numerics.fits import FitFunction, has_jacobian, objective_function
from plainopt.backends.numerics.functions import Function, Point, SmoothFunction
from plainopt.backends.numerics.job import Candidate, Job, Options, Start, Status
from plainopt.backends.numerics.optimality import Bounds, job_bounds, way_down
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.model.problem import OBJECTIVE, Reason

if TYPE_CHECKING:
    from plainopt.backends.newton.batch import Arrival

MOST_ITERATIONS = {"gradient": 200_000, "lbfgs": 50_000, "sgd": 10**9, "adam": 10**9}
WARY_DAMPING = 1e3
MOST_ESCAPES = 50
DIRECTIONS: dict[str, Callable[[], lines.Direction]] = {
    "gradient": lambda: lines.steepest,
    "newton": lambda: lines.newton_direction,
    "gauss_newton": lambda: lines.gauss_newton_direction,
    "lbfgs": lines.LimitedMemory,
}


def method_for(job: Job) -> str:
    structure, options = job.structure, job.options
    general = structure.constrained or any(node.op.pieces(node) for node in structure.kinks)
    inner = _inner_method(options, fit=not general and has_jacobian(job))
    return f"augmented_lagrangian with {inner}" if general else inner


def candidates(job: Job, start: Start) -> Iterator[Candidate]:
    name = method_for(job)
    if job.box.contradicts:
        yield Candidate(Status.INFEASIBLE, name)
        return
    if job.arrival:
        yield _arrived(job, job.arrival)
    near = job.neighbour if _may_start_anywhere(job, name) else None
    if near and near.legacy is not False and near.x is not None:
        x, function = job.shared(job_bounds).clip(near.x), job.shared(objective_function)
        warm = _candidate(job, name, x, wary=False) if function.is_finite(x) else None
        if warm and warm.x is not None and not function.curvature(function.at(warm.x)).flat_directions():
            yield warm
    cold = _candidate(job, name, start(), wary=False)
    cold.legacy = False if near else None
    yield cold
    if job.structure.constrained or job.structure.kinks or (job.structure.nonconvex and name == "lm"):
        yield _candidate(job, name, start(), wary=True)


def _arrived(job: Job, arrival: Arrival) -> Candidate:
    x, costs, model, curvature = arrival
    cast(FitFunction, job.shared(objective_function)).adopt(x, costs[-1], model, curvature)
    job.trace += [(cost, np.nan) for cost in costs]
    return Candidate(Status.LOCALLY_OPTIMAL, "lm", x, job.box.multipliers(x, model.gradient), iterations=len(costs) - 1)


def _may_start_anywhere(job: Job, method: str) -> bool:
    """A convex function has one minimum if it is curved there. A linear fit takes one step from any start."""
    structure = job.structure
    if structure.nonconvex or method not in ("lm", "damped_newton") or structure.kinks:
        return False
    is_linear = structure.form.objective.degree == 2 and not job.shared(job_bounds).any
    return not is_linear and job.shared(objective_function).storage == "dense"


def _candidate(job: Job, name: str, x: Array, *, wary: bool) -> Candidate:
    """A second, `wary` run keeps nearer the constraints or takes shorter steps, and so may find another basin."""
    structure = job.structure
    candidate = Candidate(Status.LOCALLY_OPTIMAL if structure.nonconvex else Status.OPTIMAL, name)
    if structure.nonconvex and not structure.terms:  # With no objective, any feasible point is a best one.
        candidate.status, candidate.proven, candidate.gap = Status.OPTIMAL, True, 0.0
    if name.startswith("augmented"):
        outer = Lagrangian(job, x, STRONG_PENALTY if wary else WEAK_PENALTY)
        run = _Run(job, outer.function, outer.bounds, INITIAL_DAMPING)
    else:
        outer, damping = None, WARY_DAMPING if wary else INITIAL_DAMPING
        run = _Run(job, job.shared(objective_function), job.shared(job_bounds), damping)
    try:
        point = outer.solve(run.progress, run.minimise) if outer else run.finish(candidate, x)
    except KeyboardInterrupt:
        point = run.progress.best or run.function.at(outer.start if outer else x)
        candidate.status, candidate.stopped = Status.LIMIT, True
    except Stop as stop:
        point, candidate.status = stop.point, Status.FAILED if stop.reason else Status.LIMIT
        candidate.warnings += [stop.reason] if stop.reason else []
    n = len(x)
    multipliers, candidate.slopes = outer.evidence() if outer else ({}, {})
    candidate.x = point.x if len(point.x) == n else point.x[:n]
    candidate.iterations, candidate.history = run.progress.iterations, run.progress.history
    candidate.multipliers = multipliers | job.box.multipliers(candidate.x, point.gradient[:n])
    return candidate


def _inner_method(options: Options, *, fit: bool) -> str:
    return options.method or ("gradient" if options.step is not None else "lm" if fit else "damped_newton")


class _Run:
    """One start, by the method that is named or that suits."""

    def __init__(self, job: Job, function: FitFunction | SmoothFunction, bounds: Bounds, damping: float) -> None:
        self.job, self.function, self.damping = job, function, damping
        self.method = _inner_method(job.options, fit=isinstance(function, FitFunction))
        self.progress = Progress(job, function, bounds, MOST_ITERATIONS.get(self.method, 5000 + 10 * function.n))
        self.linear = isinstance(function, FitFunction) and function.fit.linear

    def finish(self, candidate: Candidate, start: Array) -> Point:
        function = self.function
        point = self.minimise(function, start)
        if self.linear and isinstance(function, FitFunction) and self.method in ("lm", "gauss_newton"):
            x, freedom = refined(function, point)
            if np.array_equal(self.progress.bounds.clip(x), x) and x is not point.x:
                point = function.at(x)
            if freedom:
                shortest = ", and this one is the shortest" * (point.x is x)
                candidate.warnings.append(
                    Reason(OBJECTIVE, f"is rank-deficient by {freedom}: it has many minimisers{shortest}")
                )
        if on_asymptote(self.job, point, start, self.progress.bounds):
            candidate.status = Status.FEASIBLE
            candidate.warnings.append(LEVELS_OFF)
        return point

    def minimise(self, function: Function, start: Array) -> Point:
        """Until the gradient vanishes at a point that is no saddle."""
        structure = self.job.structure
        point = self._stationary(start, first=True)
        for _ in range(MOST_ESCAPES if structure.nonconvex and self.method not in ("sgd", "adam") else 0):
            if (lower := way_down(function.at(point.x), self.progress.bounds, self.job)) is None:
                break
            point = self._stationary(self.progress.advance(point, function.at(lower), np.inf).x, first=False)
        return point

    def _stationary(self, start: Array, *, first: bool) -> Point:
        function, progress, options = self.function, self.progress, self.job.options
        if self.method in ("sgd", "adam"):
            return stochastic(self.job.structure, function.smooth, start, progress, options)
        if self.method in DIRECTIONS:
            step = options.step
            rules = {
                "armijo": lines.armijo,
                "exact": lines.exact,
                None: lines.wolfe if self.method == "lbfgs" else lines.armijo,
            }
            rule = (lambda *_: step) if isinstance(step, float) else rules[step]
            if self.method in ("gradient", "lbfgs"):
                progress.goal = options.tolerance**2
            own = function if self.method == "gauss_newton" else function.smooth
            return lines.descend(own, start, progress, DIRECTIONS[self.method](), rule)
        mu = 0.0 if self.linear else self.damping
        if first and mu == INITIAL_DAMPING and options.method is None and not progress.recording:
            start, mu = warmed_up(self.job, function, start, progress) or (start, mu)
        wary, hybrid = self.damping == WARY_DAMPING, options.method is None and function.storage == "dense"
        return levenberg_marquardt(function, start, progress, mu, wary=wary, hybrid=hybrid and not self.linear)
