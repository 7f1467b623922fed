"""A change of the unknowns, x = units · z + shear @ z + centre, and the problem in z."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.job import Job
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, Rewriter, constant, unknown, walk
from plainopt.dsl.model.problem import Problem


def leaves_of(roots: list[Node]) -> list[Node]:
    """The largest affine parts."""
    return [node for node in walk(roots, enter=lambda node: node.degree > 1) if node.degree == 1]


def roots_of(problem: Problem) -> list[Node]:
    return [problem.objective, *(constraint.difference for constraint in problem.constraints)]


class Change(NamedTuple):
    """The `absorbing` unknowns also have `shear` @ z added. Their own columns of that matrix are 0."""

    units: Array
    centre: Array
    absorbing: Array = np.zeros(0, np.intp)
    shear: Array = np.zeros((0, 0))

    def back(self, z: Array) -> Array:
        x: Array = self.units * z[: len(self.units)] + self.centre
        if len(self.absorbing):
            x[self.absorbing] += self.shear @ z[: len(x)]
        return x

    def forward(self, x: Array) -> Array:
        z: Array = (x - self.centre) / self.units
        if len(self.absorbing):
            z[self.absorbing] -= self.shear @ z
        return z


def changed(job: Job, change: Change, unknowns: Mapping[Node, Node], leaves: Mapping[Node, Node]) -> Problem:
    """On these new `unknowns`, with the `leaves` replaced as given, and each variable in the others by its formula."""
    problem, form, values = job.structure.problem, job.structure.form, job.values
    given = {c.node: c.of(values(c.variable.start)) for c in form.coordinates if c.variable.start is not None}
    written = form.layout.pack(given, np.nan)
    start = change.forward(np.where(np.isnan(written), change.centre, written))
    formulas, variables = dict(leaves), []
    for c in form.coordinates:
        variable, rows, new = c.variable, form.layout.stretch(c.node), unknowns[c.variable.node]
        units, centre = (_shaped(own[rows], variable.node) for own in (change.units, change.centre))
        formulas[variable.node] = units * new + centre
        limits = [side and (side - centre) / units for side in (variable.lower, variable.upper, variable.start)]
        if variable.start is not None and c.node is variable.node:
            limits[2] = constant(np.where(np.isnan(written), np.nan, start)[rows].reshape(new.shape))
        variables.append(variable._replace(node=new, lower=limits[0], upper=limits[1], start=limits[2]))
    rewrite = Rewriter(replace=formulas)
    constraints = [constraint._replace(difference=rewrite(constraint.difference)) for constraint in problem.constraints]
    return Problem(variables, rewrite(problem.objective), problem.maximize, constraints)


def twins(job: Job) -> dict[Node, Node]:
    return {v.node: unknown(v.node.shape, v.node.complex) for v in job.structure.problem.variables}


def _shaped(flat: Array, like: Node) -> Node:
    return constant(float(flat[:1].sum()) if (flat == flat[:1]).all() else flat.reshape(like.shape))
