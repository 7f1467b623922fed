"""The engine for convex losses and penalties of affine maps: regression, images and matrices."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from plainopt.backends.numerics.job import Backend, Candidate, Conditioning, Job, Start
from plainopt.dsl.model.problem import OBJECTIVE, Reason

if TYPE_CHECKING:
    from plainopt.backends.proximal.reading import Reading

FEWEST_SMOOTH = 40  # With fewer unknowns, newton is faster on a smooth model.


class Proximal(Backend):
    name = "proximal"
    methods = ("working_set", "mehrotra", "admm")

    def defers(self, job: Job) -> bool:
        structure = job.structure
        if structure.kind == "lp" or structure.nonconvex or structure.form.layout.size >= FEWEST_SMOOTH:
            return False
        return not (structure.constrained or structure.kinks or structure.semidefinite)

    def declines(self, job: Job) -> Reason | None:
        structure, method = job.structure, job.options.method
        if structure.integers:
            return Reason(structure.integers[0], "is integer, and proximal needs continuous variables")
        if structure.nonconvex:
            return structure.nonconvex
        if job.options.backend == "auto" and not method and structure.kind == "lp" and not structure.atoms:
            return Reason(OBJECTIVE, "is linear, with no loss or penalty")
        from plainopt.backends.proximal.reading import refusal

        return refusal(job)

    def suits(self, job: Job) -> bool:
        return _reading(job).suits(job.structure)

    def method(self, job: Job) -> str:
        return _reading(job).methods[0]

    def conditioning(self, job: Job) -> Conditioning:
        return Conditioning(scale=bool(job.structure.constrained) or self.method(job) != "working_set")

    def solve(self, job: Job, start: Start) -> Iterator[Candidate]:
        from plainopt.backends.proximal.solving import candidates

        return candidates(job)


def _reading(job: Job) -> Reading:
    from plainopt.backends.proximal.reading import Reading

    return job.shared(Reading)


BACKEND = Proximal()
