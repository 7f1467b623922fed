"""Penalties and counts with a structure."""

from __future__ import annotations

import math

import numpy as np

from plainopt.dsl.atoms.axes import Axes
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.atoms.reductions import length, norm2
from plainopt.dsl.core.arithmetic import add
from plainopt.dsl.core.conditions import Compare
from plainopt.dsl.core.linear import Pad, along, cut, flatten, gather, stack, total, transpose
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.surface.conversion import expression, labels_in, numbers, real_numbers
from plainopt.dsl.surface.expr import Expr, Operand
from plainopt.dsl.surface.operators import aligned, entrywise
from plainopt.dsl.surface.table import function
from plainopt.grammar.errors import ModelError

__all__ = ["group_norm", "inliers", "tv"]


class Inlier(Compare):
    """A residual that has no value, as beyond a logarithm's domain, is no inlier."""

    name, data_only, differentiable, ufunc = "inliers", False, False, np.less_equal

    def value(self, a: Array, b: Array) -> Array:
        return np.asarray(a <= b, float)


@function(r"\sum_l \sqrt{n_l} \|x_l\|_2")
def group_norm(x: Operand, groups: Operand) -> Expr:
    """The sum of the groups' lengths, each times the root of its size. `groups` gives each entry's label."""
    given, labels = numbers(x).alone(), expression(groups).alone()
    if given.shape != labels.shape:
        raise ModelError(
            f"`group_norm` needs a label for each entry, but `{given.text}` has shape {given.shape}"
            f" and `{labels.text}` has shape {labels.shape}.",
            "Give both the same shape.",
        )
    (_, node), _, _, facts = aligned([labels, given], "`group_norm`")
    codes = labels_in(labels).coded().codes.ravel()
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts = np.cumsum(sizes) - sizes
    terms = [
        math.sqrt(size) * total(length(gather(flatten(node), order[starts[sizes == size, None] + np.arange(size)])))
        for size in np.unique(sizes[sizes > 0]).tolist()
    ]
    return Expr(add(terms), (), None, facts)


@function(r"\sum_{ij} \|(\nabla U)_{ij}\|_2", typeset=r"\operatorname{TV}\left( #1 \right)")
def tv(image: Operand) -> Expr:
    """The isotropic total variation, by forward differences; the last difference on each axis is 0."""
    given = numbers(image).alone()
    u, shape = given.node, given.shape
    if not shape or not u.size:
        raise ModelError(f"`tv` needs a vector or an image, and `{given.text}` has shape {shape}.", "Give it an array.")
    steps = [cut(u, axis, 1, n) - cut(u, axis, 0, n - 1) for axis, n in enumerate(shape)]
    if len(shape) == 1:
        return given.with_node(total(ABS(steps[0])))
    padded = [Pad(along(shape, axis, 0, shape[axis] - 1), shape)(step) for axis, step in enumerate(steps)]
    return given.with_node(total(length(transpose(stack(padded), [*range(1, len(shape) + 1), 0]))))


@function(r"\#\{i : |r_i| \le t\}")
def inliers(r: Operand, threshold: Operand, *, axis: Axes = None) -> Expr:
    """How many entries, or with `axis` how many rows, are no larger than the threshold."""
    sizes = abs(numbers(r)) if axis is None else norm2(r, axis=axis)
    count = entrywise(Inlier("<="), [sizes, real_numbers(threshold, "`inliers`")], "`inliers`")
    return count.with_node(total(count.node, range(count.lead, count.node.ndim)))
