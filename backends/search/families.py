"""The families of methods, in the order in which they look at a model. Each is imported only if it may know it."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from plainopt.backends.numerics.job import Job
from plainopt.backends.search.method import Method
from plainopt.dsl.atoms.losses import Loss
from plainopt.dsl.atoms.matrices import Rank
from plainopt.dsl.atoms.penalties import Inlier
from plainopt.dsl.atoms.piecewise import ABS, LARGEST
from plainopt.dsl.atoms.reductions import Nonzero, Norm2
from plainopt.dsl.atoms.transforms import Correlate
from plainopt.dsl.core.arithmetic import SQUARE
from plainopt.dsl.core.linear import SegmentSum, Sum
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Node, varies, walk
from plainopt.dsl.structure.classify import Structure


class Family(NamedTuple):
    """Its folder has `recognised(job)`, which gives a `Method` or None. `sign` holds for every model that it knows."""

    folder: str
    methods: tuple[str, ...]
    sign: Callable[[Structure], bool]


def mixes(*nodes: Node) -> bool:
    """Whether an entry of one of these rests on many unknowns."""
    return any(
        inner.degree and (inner.op is PRODUCT or inner.op.opaque or isinstance(inner.op, (Correlate, Sum, SegmentSum)))
        for inner in walk(nodes, enter=varies)
    )


def _has_inliers(structure: Structure) -> bool:
    return any(type(node.op) is Inlier for _, node in structure.terms)


def _has_counts_or_kinked_losses(structure: Structure) -> bool:
    if structure.kinks and any(isinstance(node.op, Loss) for _, node in structure.terms):
        return True
    return any(type(node.op) in (Nonzero, Rank) for _, node in structure.atoms)


def _has_magnitudes(structure: Structure) -> bool:
    sizes = [node for _, node in structure.atoms if node.op in (SQUARE, ABS) or type(node.op) is Norm2]
    return mixes(*(node.children[0] for node in sizes if node.children[0].degree == 1))


def _has_picks_or_products(structure: Structure) -> bool:
    return bool(structure.integers) or any(node.op in (LARGEST, PRODUCT) for _, node in structure.atoms)


def _has_constraints(structure: Structure) -> bool:
    return bool(structure.constrained)


def _has_integers_or_constraints(structure: Structure) -> bool:
    return bool(structure.integers or structure.constrained)


FAMILIES = (
    Family("consensus", ("ransac",), _has_inliers),
    Family(
        "counting",
        ("best_subset", "segments", "reweighted", "fixed_rank", "projections", "separation", "proximal_newton"),
        _has_counts_or_kinked_losses,
    ),
    Family("manifolds", ("eigenvectors", "procrustes", "riemannian_trust_region"), _has_constraints),
    Family("phases", ("phase_retrieval",), _has_magnitudes),
    Family("alternation", ("lloyd", "alternation"), _has_picks_or_products),
    Family("assignments", ("reassignment",), _has_integers_or_constraints),
    Family("equations", ("semismooth_newton", "projected_newton"), _has_constraints),
)


def _promising(structure: Structure) -> list[Family]:
    return [family for family in FAMILIES if family.sign(structure)]


def recognised(job: Job) -> Method | None:
    """By the first family that knows the model. Asked for by name, a family may take more than its sign promises."""
    options = job.options
    is_free = options.backend == "auto" and options.method is None
    for family in job.structure.built(_promising) if is_free else FAMILIES:
        if options.method in (None, *family.methods):
            method: Method | None = import_module(f"{__package__}.{family.folder}").recognised(job)
            if method:
                return method
    return None
