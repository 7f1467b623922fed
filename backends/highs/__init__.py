"""Linear and mixed-integer programs, piecewise-linear convex ones included, by HiGHS."""

from __future__ import annotations

from collections.abc import Iterator

from plainopt.backends.numerics.job import Backend, Candidate, Conditioning, Job, Start
from plainopt.dsl.model.problem import OBJECTIVE, Reason

THREAD = "plainopt-highs"


class Highs(Backend):
    name = "highs"
    methods = ("simplex", "interior_point", "branch_and_bound")
    interruptible = False

    def declines(self, job: Job) -> Reason | None:
        structure, options = job.structure, job.options
        if structure.kind != "lp":
            for id, node in structure.atoms:
                if not node.op.pieces(node):
                    return Reason(id, f"uses `{node.op.name}` of a variable, which is not linear")
            return structure.nonconvex or Reason(structure.semidefinite[0], "is semidefinite, which is not linear")
        if options.method not in (None, "branch_and_bound") and structure.integers:
            return Reason(structure.integers[0], f"is integer, and {options.method} needs continuous variables")
        if options.method == "branch_and_bound" and not structure.integers:
            return Reason(OBJECTIVE, "has no integer variable to branch on")
        return None

    def method(self, job: Job) -> str:
        structure, options = job.structure, job.options
        return options.method or ("branch_and_bound" if structure.integers else "simplex")

    def conditioning(self, job: Job) -> Conditioning:
        return Conditioning(centre=False, scale=False)  # It scales its matrix itself.

    def solve(self, job: Job, start: Start) -> Iterator[Candidate]:
        from plainopt.backends.highs.solving import candidates

        return candidates(job, self.method(job))


BACKEND = Highs()
