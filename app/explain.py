"""What kind of problem a model is, which engine takes it, and why."""

from __future__ import annotations

from typing import Any

from plainopt.backends.driver import BACKENDS
from plainopt.backends.numerics.job import Job
from plainopt.plan import Plan
from plainopt.result import FORMAT

CLASSES = {
    "lp": "the objective and the constraints are linear, or convex and linear in pieces",
    "least_squares": "the objective is a sum of squares, with at most bounds",
    "convex": "every local minimum is a global one",
}


def why_class(plan: Plan) -> str:
    structure = plan.structure
    if structure.kind == "nonlinear" and structure.nonconvex:
        return plan.sentence(structure.nonconvex)
    return CLASSES[structure.kind]


class Explanation:
    def __init__(self, plan: Plan, job: Job) -> None:
        structure, options, choice = plan.structure, job.options, plan.choose(job)
        chosen, *others = choice.backends
        self.kind, self.form, self.convex = structure.kind, structure.name, structure.nonconvex is None
        self.backend, self.method = chosen.name, chosen.method(job)
        self.because = why_class(plan)
        self.unknowns = structure.form.layout.size
        self.constraints = sum(constraint.difference.size for constraint in structure.problem.constraints)
        self.relaxed = structure.relaxed
        self.engines = {backend.name: "not asked for" for backend in BACKENDS}
        if options.backend == "auto" and options.method is None and options.step is None:
            self.engines = dict.fromkeys(self.engines, "could take it, but others suit it better")
            self.engines[chosen.name] = "chosen: it is the most specialised engine that suits the model"
        else:
            self.engines[chosen.name] = "chosen: it was asked for"
        self.engines |= {backend.name: "is tried next, if the first answer fails the check" for backend in others}
        self.engines |= {name: f"declines: {plan.sentence(reason)}" for name, reason in choice.refusals.items()}

    def to_dict(self) -> dict[str, Any]:
        found = {
            "format": FORMAT,
            "class": self.kind,
            "form": self.form,
            "convex": self.convex,
            "because": self.because,
        }
        found |= {"backend": self.backend, "method": self.method, "engines": self.engines}
        return found | {"unknowns": self.unknowns, "constraints": self.constraints, "relaxed": self.relaxed}

    def __str__(self) -> str:
        lines = [
            f"Class    {self.kind}: {self.because}",
            f"Form     {self.form}{', relaxed' * self.relaxed}",
            f"Size     {self.unknowns:,} unknowns, {self.constraints:,} constraints",
            f"Convex   {'yes: the optimum is global' if self.convex else 'not provably: the optimum is local'}",
            f"Engine   {self.backend} ({self.method})",
            "",
        ]
        return "\n".join(lines + [f"  {name:10}{why}" for name, why in self.engines.items()])

    __repr__ = __str__
