"""The engine for least squares and other smooth models."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from plainopt.backends.numerics.job import AS_WRITTEN, Backend, Candidate, Conditioning, Job, Start
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.model.problem import OBJECTIVE, Reason


class Newton(Backend):
    name = "newton"
    methods = ("lm", "gauss_newton", "newton", "gradient", "lbfgs", "sgd", "adam")

    def declines(self, job: Job) -> Reason | None:
        structure, options = job.structure, job.options
        if structure.integers:
            return Reason(structure.integers[0], "is integer, and newton needs continuous variables")
        if structure.semidefinite:
            return Reason(structure.semidefinite[0], "is semidefinite, and newton takes no such cone")
        for variable in structure.problem.variables:
            if variable.rotation:
                return Reason(variable.id, "is a rotation; write it as `rotate(w, …)` of a free vector w")
        for id, node in structure.atoms:
            if not node.op.differentiable or (node in structure.kinks and not structure.nonconvex):
                return Reason(id, f"uses `{node.op.name}`, which is not smooth, and newton needs derivatives")
        method, free = options.method, not (structure.constrained or structure.kinks)
        if method in ("lm", "gauss_newton") and not (structure.is_fit and free):
            return Reason(OBJECTIVE, f"is no sum of squares with at most bounds, which {method} needs")
        if method in ("sgd", "adam"):
            from plainopt.backends.newton.stochastic import minibatch

            if not (free and minibatch(structure, None)):
                return Reason(OBJECTIVE, f"is no sum over rows of data with at most bounds, which {method} needs")
        return None

    def suits(self, job: Job) -> bool:
        return bool(job.structure.nonconvex or not job.structure.constrained)

    def method(self, job: Job) -> str:
        from plainopt.backends.newton.solving import method_for

        return method_for(job)

    def conditioning(self, job: Job) -> Conditioning:
        """Damped Newton steps mind no units, nor linear fits any offset. A named method gets the model as it is."""
        structure, options = job.structure, job.options
        if options.method is not None or options.step is not None:
            return AS_WRITTEN
        if structure.constrained or structure.kinks:
            return Conditioning()
        has_starts = not structure.nonconvex or all(v.start is not None for v in structure.problem.variables)
        is_linear_fit = structure.is_least_squares and structure.form.objective.degree == 2
        if is_linear_fit or (structure.nonconvex and has_starts):
            return AS_WRITTEN
        return Conditioning(scale=not has_starts)

    def solve(self, job: Job, start: Start) -> Iterator[Candidate]:
        from plainopt.backends.newton.solving import candidates

        return candidates(job, start)

    def methods_with(self, step: str | float) -> tuple[str, ...]:
        return ("gradient", "newton", "gauss_newton", "lbfgs") + ("sgd", "adam") * isinstance(step, float)

    def batch_size(self, job: Job) -> int:
        from plainopt.backends.newton.batch import batch_size

        return batch_size(job)

    def arrivals(self, jobs: Sequence[Job], starts: Array, dearest: float) -> Mapping[int, Any]:
        from plainopt.backends.newton.batch import arrivals

        return arrivals(jobs, starts, dearest)


BACKEND = Newton()
