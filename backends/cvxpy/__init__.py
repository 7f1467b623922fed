"""Any convex model, by Clarabel or SCS through CVXPY. Nothing imports CVXPY until a model comes here."""

from __future__ import annotations

from collections.abc import Iterator

from plainopt.backends.numerics.job import Backend, Candidate, Job, Start
from plainopt.dsl.model.problem import Reason
from plainopt.dsl.structure.form import Cone

LARGEST_INTERIOR = 60  # The order of a semidefinite cone. An interior point's work grows with its sixth power.


class Cvxpy(Backend):
    name = "cvxpy"
    methods = ("clarabel", "scs")
    interruptible = False
    trusted_on_infeasibility = False  # A steep objective can make a conic solver claim it.

    def declines(self, job: Job) -> Reason | None:
        structure = job.structure
        if structure.integers:
            return Reason(structure.integers[0], "is integer, and cvxpy's solvers need continuous variables")
        return structure.nonconvex

    def method(self, job: Job) -> str:
        structure, options = job.structure, job.options
        matrices = [(c.argument, False) for c in structure.form.conditions if c.cone is Cone.NEGATIVE_SEMIDEFINITE]
        matrices += [
            (n.children[0], n.op.name != "lambda_max") for _, n in structure.atoms if getattr(n.op, "reduced", 1) == 2
        ]
        order = max(((m.shape[-1] + m.shape[-2] * doubled) * (1 + m.complex) for m, doubled in matrices), default=0)
        return options.method or ("scs" if order > LARGEST_INTERIOR else "clarabel")

    def solve(self, job: Job, start: Start) -> Iterator[Candidate]:
        from plainopt.backends.cvxpy.solving import candidates

        return candidates(job, self.method(job))


BACKEND = Cvxpy()
