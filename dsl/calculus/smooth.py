"""A scalar function, compiled with its first and second derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.calculus.derivatives import flat_gradient, reverse
from plainopt.dsl.calculus.layout import Jacobians, Layout, slopes_of
from plainopt.dsl.calculus.rows import hoist, is_row_local, split
from plainopt.dsl.core.arithmetic import NOTHING, ONE, Elementwise, add
from plainopt.dsl.core.linear import (
    Concatenate,
    Pad,
    SegmentSum,
    Selection,
    broadcast,
    concatenate,
    flatten,
    reshape,
    stack,
    total,
)
from plainopt.dsl.core.matrix import Array, Matrix, Sparse, is_sparse
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.program import Program
from plainopt.dsl.core.tree import Node, Rewriter, unknown, varies, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.form import is_linear_in_children, terms_of

MOST_SCALARS = 40  # A function of more scalar leaves than this gets its Hessian by the chain rule on matrices.
SMALL = 100  # With no more unknowns than this, a matrix is dense whatever its pattern.


class Smooth:
    """`first` computes the value; then the gradient, and the sum of the sizes of the function's terms."""

    def __init__(self, function: Node, layout: Layout) -> None:
        self.function, self.layout = function, layout
        parts = reverse({function: ONE}, layout.variables)
        self.parts = [flatten(broadcast(part or NOTHING, node.shape)) for part, node in zip(parts, layout.variables)]
        self.gradient = concatenate(self.parts)
        size = add([total(ABS(weight * node)) for weight, node in terms_of(function)])
        self.first = layout.compile([function], [self.gradient, size], rewrite=Rewriter(hoist))

    @cached_property
    def second(self) -> Program | None:
        """Where the unknowns enter through a few affine scalars: the Hessian by those, and their matrix."""
        function, leaves = split(self.function, lambda node: node.degree > 1 or is_row_local(node))
        if not 0 < len(leaves) <= MOST_SCALARS or any(leaf.size > 1 for leaf in leaves) or self.layout.size > SMALL:
            return None
        slopes = reverse({function: ONE}, leaves)
        rows = [reverse({slope or NOTHING: ONE}, leaves) for slope in slopes]
        count = range(len(leaves))
        entries = stack([reshape(rows[min(k, l)][max(k, l)] or NOTHING, ()) for k in count for l in count])
        matrix = slopes_of([leaf.children[0] for leaf in leaves], self.layout)
        return self.layout.compile([reshape(entries, (len(leaves), len(leaves))), matrix], rewrite=Rewriter(hoist))

    @cached_property
    def product(self) -> Program:
        """The gradient; then the Hessian times a vector, which follows all the other inputs."""
        layout, vector = self.layout, unknown((self.layout.size,))
        wider = Layout(layout.variables, [*layout.settings, vector])
        return wider.compile(
            [self.gradient], [flat_gradient({self.gradient: vector}, layout.variables)], rewrite=Rewriter(hoist)
        )

    def hessian(self, jacobians: Jacobians, at: Values) -> Array | Sparse:
        n = self.layout.size
        blocks = jacobians(self.parts, at)
        if n <= SMALL or sum(block.stored for block in blocks) > n * n / 8:
            return np.vstack([block.dense() for block in blocks])
        return Matrix.stack(blocks, n).sparse()


class Coupling(NamedTuple):
    """Estimates: how many entries a Hessian has, and how many unknowns one row of a nonlinear atom sees."""

    entries: float
    widest: float


def coupling(roots: Sequence[Node], width: int, values: Values) -> Coupling:
    sees: dict[Node, float] = {}
    count = widest = 0.0
    for node in walk(roots, enter=varies):
        op, children = node.op, [sees[child] for child in node.children if child.degree]
        if not node.degree:
            continue
        if not children or isinstance(op, (Selection, Pad, Concatenate)):
            seen = max(children, default=1)
        elif isinstance(op, Elementwise):
            seen = max(children) + 1 if node.degree > 1 else sum(children)
        elif isinstance(op, SegmentSum):
            seen = children[0] * np.bincount(op.index.ravel(), minlength=1).max()
        elif op is PRODUCT:
            data = [values.stored(child) for child in node.children if not child.degree]
            share = data[0].nnz / max(np.prod(data[0].shape), 1) if data and is_sparse(data[0]) else 1
            seen = sum(children) * max(node.children[0].shape[-1] * share, 1)
        elif op.keeps_rows(node) or node.size < node.children[0].size:
            seen = sum(children) * node.children[0].size / max(node.size, 1)
        else:
            seen = width
        sees[node] = min(seen, width)
        if node.degree > 1 and not is_linear_in_children(node):
            count, widest = max(count, node.size * sees[node] ** 2), max(widest, sees[node])
    return Coupling(min(count, float(width) ** 2), widest)
