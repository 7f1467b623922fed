"""Equations with no objective, and smooth objectives over simplices."""

from __future__ import annotations

from collections.abc import Iterator

from plainopt.backends.newton import Newton
from plainopt.backends.numerics.functions import LARGEST_DENSE
from plainopt.backends.numerics.job import Candidate, Job, Start
from plainopt.backends.search.equations.faces import ProjectedNewton
from plainopt.backends.search.equations.semismooth import SemismoothNewton
from plainopt.backends.search.equations.simplices import Simplices
from plainopt.backends.search.method import Method
from plainopt.dsl.core.tree import varies, walk
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.form import Cone


def recognised(job: Job) -> Method | None:
    structure = job.structure
    if not structure.constrained:
        return None
    if structure.built(_is_equations):
        return _Backed(job, SemismoothNewton(job))
    if structure.built(_is_smooth_on_a_polytope) and (simplices := Simplices.of(job)):
        return _Backed(job, ProjectedNewton(job, simplices))
    return None


def _has_derivatives(structure: Structure) -> bool:
    if structure.integers or structure.semidefinite or structure.rotations:
        return False
    return all(node.op.differentiable for _, node in structure.atoms)


def _is_equations(structure: Structure) -> bool:
    form = structure.form
    rows = form.general
    if structure.terms or any(c.cone is not Cone.ZERO for c in rows) or not _has_derivatives(structure):
        return False
    nodes = walk([c.argument for c in rows], enter=varies)
    return form.layout.size <= LARGEST_DENSE or not any(node.op.opaque and node.degree for node in nodes)


def _is_smooth_on_a_polytope(structure: Structure) -> bool:
    linear = all(c.argument.degree <= 1 for c in structure.form.conditions)
    return linear and _has_derivatives(structure) and not any(node.op.kink for _, node in structure.atoms)


class _Backed:
    """Where the check refuses what a method has found, the general one has its turn, unless a method was named."""

    suits = True

    def __init__(self, job: Job, method: Method) -> None:
        self.job, self.method, self.name = job, method, method.name

    def solve(self, start: Start) -> Iterator[Candidate]:
        yield from self.method.solve(start)
        if self.job.options.method is None and not Newton().declines(self.job):
            yield from Newton().solve(self.job, start)
