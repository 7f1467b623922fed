"""Models that are convex in each block of variables, or once each row has picked one of its costs."""

from __future__ import annotations

from plainopt.backends.numerics.job import Job
from plainopt.backends.search.alternation.clusters import clustering
from plainopt.backends.search.alternation.multiconvex import multiconvex
from plainopt.backends.search.alternation.picks import choices_of
from plainopt.backends.search.method import Method
from plainopt.dsl.atoms.piecewise import LARGEST
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.model.problem import Refusal
from plainopt.dsl.structure.classify import Structure
from plainopt.dsl.structure.quadratics import unknowns_in


def _may_choose(structure: Structure) -> bool:
    return bool(structure.integers) or any(node.op is LARGEST for _, node in structure.terms)


def _is_factorisation(structure: Structure) -> bool:
    """A product of two unknown matrices, with a bound, a limit or a kink. newton does well on what is smooth."""
    products = [node for _, node in structure.atoms if node.op is PRODUCT and min(node.shape[-2:]) > 1]
    bounded = any(v.lower is not None or v.upper is not None for v in structure.problem.variables)
    return bool(bounded or structure.kinks or structure.form.conditions) and any(
        not set(unknowns_in(node.children[0])) & set(unknowns_in(node.children[1])) for node in products
    )


def recognised(job: Job) -> Method | None:
    structure, options = job.structure, job.options
    if not structure.nonconvex or structure.rotations:
        return None
    asked = options.backend == "search" or options.method == "alternation"
    try:
        if structure.built(_may_choose) and (choices := choices_of(job)):
            return clustering(job, choices)
        if not structure.integers and (structure.built(_is_factorisation) or (asked and structure.terms)):
            return multiconvex(job)
    except Refusal:  # A block has lost what proved the whole model real or symmetric.
        pass
    return None
