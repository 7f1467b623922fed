"""The objective as the model writes it, with the constant and the sign that the normal form drops."""

from __future__ import annotations

from plainopt.backends.numerics.fits import objective_function
from plainopt.backends.numerics.job import Job
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.program import Program, Workspace, expanded
from plainopt.dsl.core.tree import Rewriter
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.coordinates import spelt_out
from plainopt.dsl.structure.normalise import reassociated


def _written(structure: Structure) -> Program:
    form = structure.form
    rewrite = Rewriter(lambda node: expanded(reassociated(node)), spelt_out(form.coordinates))
    return form.layout.compile([structure.problem.objective], rewrite=rewrite)


def _bound(job: Job) -> Workspace:
    return job.structure.built(_written).bind(job.values)


def objective_at(job: Job, x: Array) -> float:
    """As it was written."""
    structure = job.structure
    if structure.form.objective is structure.problem.objective and structure.is_fit and not structure.constrained:
        # The normal form has changed nothing, so this tree is compiled already.
        return job.shared(objective_function).value(x[: structure.form.layout.size])
    work = job.shared(_bound)
    work.x[:] = x[: len(work.x)]
    return float(work.run()[0].real)
